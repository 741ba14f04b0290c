# One member, with a setting of its own and a script that runs when the database is first created.
apiVersion: v1
kind: ConfigMap
metadata:
  name: scratch-schema
data:
  schema.sql: |
    create table visits (page text, seen timestamptz default now());
---
apiVersion: kubedb.com/v1
kind: Postgres
metadata:
  name: scratch
spec:
  version: "18.3"
  storage:
    accessModes: [ReadWriteOnce]
    resources:
      requests:
        storage: 1Gi
  configuration:
    inline:
      user.conf: |
        log_min_duration_statement = 250ms
  init:
    script:
      configMap:
        name: scratch-schema
  podTemplate:
    spec:
      containers:
        - name: postgres
          resources:
            requests: {cpu: 100m, memory: 256Mi}
  deletionPolicy: WipeOut

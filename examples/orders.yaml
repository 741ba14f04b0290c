# Three members. Each commit waits for a standby, so a failover loses none. Deleting it keeps its volumes.
apiVersion: kubedb.com/v1
kind: Postgres
metadata:
  name: orders
spec:
  version: "17.4"
  replicas: 3
  storage:
    accessModes: [ReadWriteOnce]
    resources:
      requests:
        storage: 2Gi
  podTemplate:
    spec:
      containers:
        - name: postgres
          resources:
            requests: {cpu: 100m, memory: 256Mi}

# Three members. Each commit waits for a standby, so a failover loses none.
apiVersion: kubedb.com/v1
kind: Postgres
metadata:
  name: orders
spec:
  version: "17.4"
  replicas: 3
  streamingMode: Synchronous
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
  deletionPolicy: Halt # deleting the resource keeps the volumes and the password

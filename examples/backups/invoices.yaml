# Applied to a new cluster, this comes back with its latest data.
apiVersion: kubedb.com/v1
kind: Postgres
metadata:
  name: invoices
  annotations:
    holdfast.dev/backup-policy: nightly
spec:
  version: "17.4"
  replicas: 3
  storage:
    accessModes: [ReadWriteOnce]
    resources:
      requests:
        storage: 2Gi

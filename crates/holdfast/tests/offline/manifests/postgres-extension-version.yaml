apiVersion: kubedb.com/v1
kind: Postgres
metadata: {name: ledger}
spec:
  version: "16.13-ext"
  storage:
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}

apiVersion: kubedb.com/v1
kind: Postgres
metadata: {name: ledger}
spec:
  version: "16.4"
  storage:
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
  terminationPolicy: DoNotTerminate

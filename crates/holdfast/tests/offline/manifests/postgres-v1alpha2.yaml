apiVersion: kubedb.com/v1alpha2
kind: Postgres
metadata: {name: ledger}
spec:
  version: "16.4"
  storage:
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
  podTemplate:
    spec:
      resources: {requests: {memory: 512Mi}}
  terminationPolicy: DoNotTerminate

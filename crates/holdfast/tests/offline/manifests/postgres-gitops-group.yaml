apiVersion: gitops.kubedb.com/v1alpha1
kind: Postgres
metadata: {name: ledger}
spec:
  version: "16.4"
  replicas: 3
  storage:
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}

apiVersion: kubedb.com/v1
kind: Postgres
metadata:
  name: ledger
  annotations:
    blueprint.kubestash.com/name: nightly
    blueprint.kubestash.com/namespace: vault-room
    stash.appscode.com/backup-blueprint: nightly
spec:
  version: "16.4"
  storage:
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}

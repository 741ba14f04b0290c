apiVersion: kubedb.com/v1
kind: Postgres
metadata: {name: ledger}
spec:
  version: "16.4"
  storage:
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
---
apiVersion: core.kubestash.com/v1alpha1
kind: BackupConfiguration
metadata: {name: ledger-nightly}
spec:
  target: {apiGroup: kubedb.com, kind: Postgres, name: ledger}

apiVersion: kubedb.com/v1
kind: Postgres
metadata: {name: ledger}
spec: {version: "16.4", storageType: Ephemeral}

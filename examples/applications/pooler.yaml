# Two poolers for `orders`. In transaction mode their clients notice no switchover, rollout or drain of the database.
apiVersion: kubedb.com/v1
kind: PgBouncer
metadata:
  name: orders-pooler
spec:
  version: "1.24.0"
  replicas: 2
  database:
    databaseRef: {name: orders}
  connectionPool:
    poolMode: transaction

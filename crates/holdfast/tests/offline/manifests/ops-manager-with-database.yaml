apiVersion: mongodb.com/v1
kind: MongoDBOpsManager
metadata: {name: console}
spec:
  version: 8.0.5
  replicas: 1
  adminCredentials: console-admin
  applicationDatabase: {version: 8.0.5-ent, members: 3}
---
apiVersion: mongodb.com/v1
kind: MongoDBMultiCluster
metadata: {name: parcels}
spec:
  type: ReplicaSet
  clusterSpecList: [{clusterName: east, members: 3}]
  version: 8.0.5-ent
  credentials: console-key
  opsManager: {configMapRef: {name: console-project}}
---
apiVersion: v1
kind: Secret
metadata: {name: console-key}
---
apiVersion: mongodb.com/v1
kind: MongoDB
metadata: {name: labels}
spec: {type: Standalone, version: 8.0.5}

apiVersion: mongodb.com/v1
kind: MongoDBOpsManager
metadata: {name: console}
spec:
  version: 8.0.5
  replicas: 1
  adminCredentials: console-admin
  applicationDatabase:
    version: 8.0.5-ent
    members: 3
    persistent: true
    podSpec: {cpu: "1", memory: 2G}

apiVersion: mongodbcommunity.mongodb.com/v1
kind: MongoDBCommunity
metadata: {name: parcels}
spec:
  type: Standalone
  version: 7.0.14
  type: ReplicaSet
  members: 3
  security: {authentication: {modes: [SCRAM]}}
  users:
    - name: clerk
      db: admin
      passwordSecretRef: {name: clerk-password}
      scramCredentialsSecretName: clerk
      roles: [{name: readWrite, db: parcels}]

apiVersion: mongodbcommunity.mongodb.com/v1
kind: MongoDBCommunity
metadata: {name: parcels}
spec:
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
  statefulSet:
    spec:
      template:
        spec:
          containers:
            - name: mongod
              volumeMounts: [{name: big-disk, mountPath: /data/db}]
      volumeClaimTemplates:
        - metadata: {name: big-disk}
          spec:
            accessModes: [ReadWriteOnce]
            resources: {requests: {storage: 200Gi}}

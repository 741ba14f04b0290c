# A MongoDB replica set of three members. Its user's connection strings appear in the Secret catalog-admin-shop.
apiVersion: v1
kind: Secret
metadata:
  name: catalog-password
stringData:
  password: replace-this-example
---
apiVersion: mongodbcommunity.mongodb.com/v1
kind: MongoDBCommunity
metadata:
  name: catalog
spec:
  type: ReplicaSet
  version: 8.0.23
  members: 3
  security:
    authentication:
      modes: [SCRAM]
  users:
    - name: shop
      db: admin
      passwordSecretRef: {name: catalog-password}
      scramCredentialsSecretName: catalog-shop
      roles:
        - {name: readWrite, db: shop}
  additionalMongodConfig:
    storage.wiredTiger.engineConfig.cacheSizeGB: 0.25
  statefulSet:
    spec:
      template:
        spec:
          containers:
            - name: mongod
              resources:
                requests: {cpu: 100m, memory: 512Mi}
      volumeClaimTemplates:
        - metadata:
            name: data-volume
          spec:
            accessModes: [ReadWriteOnce]
            resources:
              requests:
                storage: 2Gi

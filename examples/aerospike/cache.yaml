# Three Community nodes that keep two copies of each record in memory, for clients inside the Kubernetes cluster.
apiVersion: asdb.aerospike.com/v1
kind: AerospikeCluster
metadata:
  name: cache
spec:
  size: 3
  image: aerospike/aerospike-server:8.1.2.0
  aerospikeNetworkPolicy: {access: pod, alternateAccess: pod}
  validationPolicy: {skipWorkDirValidate: true}
  aerospikeConfig:
    network:
      service: {port: 3000}
      fabric: {port: 3001}
      heartbeat: {port: 3002}
    namespaces:
      - name: cache
        replication-factor: 2
        default-ttl: 1h
        nsup-period: 120
        storage-engine: {type: memory, data-size: 512M}

apiVersion: asdb.aerospike.com/v1beta1
kind: AerospikeCluster
metadata: {name: tokens}
spec:
  size: 2
  image: aerospike/aerospike-server:8.1.2.0
  validationPolicy: {skipWorkDirValidate: true}
  aerospikeConfig:
    network: {service: {port: 3000}, fabric: {port: 3001}, heartbeat: {port: 3002}}
    namespaces:
      - {name: tokens, replication-factor: 2, storage-engine: {type: memory, data-size: 1G}}

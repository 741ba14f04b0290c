# Community nodes in two racks, with their records in files. Clients reach each node by a node port.
apiVersion: asdb.aerospike.com/v1
kind: AerospikeCluster
metadata:
  name: profiles
spec:
  size: 2
  image: aerospike/aerospike-server:8.1.2.0
  enableDynamicConfigUpdate: true
  podSpec:
    multiPodPerHost: true
  rackConfig:
    racks:
      # Add `zone` to keep a rack in one zone.
      - id: 1
      - id: 2
        aerospikeConfig:
          service: {migrate-threads: 2}
  storage:
    filesystemVolumePolicy: {initMethod: deleteFiles}
    volumes:
      - name: data
        aerospike: {path: /opt/aerospike}
        source:
          persistentVolume: {size: 1Gi}
  aerospikeConfig:
    logging:
      - {name: console, any: info, migrate: warning}
    network:
      service: {port: 3000}
      fabric: {port: 3001}
      heartbeat: {port: 3002}
    namespaces:
      - name: profiles
        replication-factor: 2
        sets:
          - {name: users, enable-index: true}
        storage-engine:
          type: device
          files: [/opt/aerospike/profiles.dat]
          filesize: 256M

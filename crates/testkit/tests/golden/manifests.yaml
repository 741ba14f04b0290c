# A plain and a rich manifest of each kind. An edit here needs a new objects.txt.
{apiVersion: v1, kind: Secret, metadata: {name: app}, stringData: {password: secret-word}}
---
# Ops Manager's revision covers these two, which would otherwise be random.
{apiVersion: v1, kind: Secret, metadata: {name: om-gen-key}, stringData: {gen.key: twenty-four-bytes-of-key}}
---
{apiVersion: v1, kind: Secret, metadata: {name: om-db-om-password}, stringData: {password: secret-word}}
---
{apiVersion: v1, kind: Secret, metadata: {name: metrics}, stringData: {password: secret-word}}
---
{apiVersion: v1, kind: Secret, metadata: {name: admin}, stringData: {password: secret-word}}
---
apiVersion: v1
kind: Secret
metadata: {name: om-admin}
stringData: {Username: ada@example.com, Password: Passw0rd.1, FirstName: Ada, LastName: L}
---
apiVersion: kubedb.com/v1
kind: Postgres
metadata: {name: pg}
spec:
  version: "17.4"
  replicas: 3
  storage: {resources: {requests: {storage: 1Gi}}}
---
apiVersion: kubedb.com/v1
kind: Postgres
metadata: {name: pg-scratch}
spec: {version: "18.3", storageType: Ephemeral, standbyMode: Warm, streamingMode: Asynchronous, sslMode: disable}
---
apiVersion: kubedb.com/v1
kind: Postgres
metadata: {name: pg-rich}
spec:
  version: 17.4-bookworm
  replicas: 3
  streamingMode: Synchronous
  synchronousReplicationConfig: {numSyncReplicas: 1, mode: Any}
  replication: {forceFailoverAcceptingDataLossAfter: 30s}
  storage: {resources: {requests: {storage: 1Gi}}}
  configuration: {inline: {user.conf: "shared_buffers = '1GB'"}, tuning: {maxConnections: 50}}
  tls:
    certificates:
      - alias: server
        duration: 720h
        renewBefore: 24h
        dnsNames: [orders.databases.internal.example.com]
        uris: ["spiffe://example.com/db"]
        subject: {organizations: [Example], countries: [DE]}
  monitor: {agent: prometheus.io/builtin}
  init: {script: {configMap: {name: scripts}}}
  serviceTemplates:
    - {alias: primary, metadata: {annotations: {a: b}}, spec: {type: NodePort, ports: [{name: sql, port: 6432}]}}
  podTemplate:
    metadata: {labels: {a: b}}
    spec:
      securityContext: {runAsUser: 12345}
      volumes: [{name: extra, emptyDir: {}}]
      containers:
        - name: postgres
          env: [{name: A, value: b}]
          resources: {limits: {memory: 1Gi}}
          volumeMounts: [{name: extra, mountPath: /extra}]
        - {name: sidecar, image: registry.example.com/sidecar}
---
apiVersion: mongodbcommunity.mongodb.com/v1
kind: MongoDBCommunity
metadata: {name: rs}
spec: {type: ReplicaSet, version: 8.0.23, members: 3}
---
apiVersion: mongodbcommunity.mongodb.com/v1
kind: MongoDBCommunity
metadata: {name: rs-rich}
spec:
  type: ReplicaSet
  version: 8.0.23
  members: 4
  arbiters: 1
  memberConfig: [{votes: 1, priority: "2", tags: {dc: east}}, {votes: 0, priority: "0"}]
  additionalMongodConfig: {net: {port: 27018}, setParameter.cursorTimeoutMillis: 1000}
  additionalConnectionStringConfig: {readPreference: secondary}
  prometheus: {username: metrics, passwordSecretRef: {name: metrics}, port: 9216}
  security:
    authentication: {modes: [SCRAM]}
    roles:
      - role: reader
        db: admin
        privileges: [{actions: [find], resource: {db: shop, collection: ""}}]
        authenticationRestrictions: [{clientSource: [192.0.2.0/24]}]
  users:
    - {name: app, db: admin, passwordSecretRef: {name: app}, roles: [{name: reader, db: admin}]}
---
apiVersion: mongodb.com/v1
kind: MongoDBOpsManager
metadata: {name: om}
spec:
  version: 8.0.26
  replicas: 2
  adminCredentials: om-admin
  configuration: {mms.fromEmailAddr: om@example.com, brs.queryable.proxyPort: "25999"}
  jvmParameters: [-Da=b]
  externalConnectivity: {type: LoadBalancer, port: 443}
  statefulSet:
    spec: {template: {spec: {containers: [{name: mongodb-ops-manager, resources: {limits: {memory: 4Gi}}}]}}}
  applicationDatabase:
    version: 8.0.23
    members: 3
    podSpec: {persistence: {multiple: {data: {storage: 1Gi}}}}
  backup:
    headDB: {storage: 1Gi}
---
apiVersion: asdb.aerospike.com/v1
kind: AerospikeCluster
metadata:
  name: as
spec:
  size: 2
  image: aerospike/aerospike-server:8.1.2.0
  enableDynamicConfigUpdate: true
  podSpec:
    multiPodPerHost: true
  rackConfig:
    racks:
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
---
apiVersion: asdb.aerospike.com/v1
kind: AerospikeCluster
metadata: {name: as-rich}
spec:
  size: 4
  image: aerospike/aerospike-server-enterprise:8.1.2.0
  rosterNodeBlockList: [1a9]
  seedsFinderServices: {loadBalancer: {port: 3000}}
  podSpec: {sidecars: [{name: exporter, image: registry.example.com/exporter}]}
  rackConfig:
    namespaces: [test]
    rollingUpdateBatchSize: 50%
    racks:
      - {id: 1, zone: a}
      - {id: 2, aerospikeConfig: {namespaces: [{name: test, nsup-period: 60}]}}
  storage:
    volumes:
      - {name: work, aerospike: {path: /opt/aerospike}, source: {persistentVolume: {size: 1Gi}}}
      - {name: disk, aerospike: {path: /dev/a}, source: {persistentVolume: {size: 1Gi, volumeMode: Block}}}
      - {name: logs, sidecars: [{containerName: exporter, path: /logs}], source: {emptyDir: {}}}
  aerospikeAccessControl:
    roles: [{name: reader, privileges: [read.test], whitelist: [192.0.2.0/24]}]
    users:
      - {name: admin, secretName: admin, roles: [sys-admin, user-admin]}
      - {name: app, secretName: admin, roles: [reader]}
  aerospikeConfig:
    security: {}
    network: {service: {port: 3000}, fabric: {port: 3001}, heartbeat: {port: 3002}}
    xdr: {dcs: [{name: far, node-address-ports: ["far.example.com:3000"], namespaces: [{name: test}]}]}
    namespaces:
      - {name: test, replication-factor: 2, strong-consistency: true, storage-engine: {type: device, devices: [/dev/a]}}

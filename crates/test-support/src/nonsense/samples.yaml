# Valid manifests that use many fields, as starting points for mutants.
apiVersion: kubedb.com/v1
kind: Postgres
metadata: {name: rich}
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
  monitor: {agent: prometheus.io/operator, prometheus: {exporter: {port: 9187}, serviceMonitor: {interval: 10s}}}
  serviceTemplates:
    - {alias: primary, metadata: {annotations: {a: b}}, spec: {type: NodePort, ports: [{name: sql, port: 6432}]}}
  podTemplate:
    metadata: {labels: {a: b}}
    spec:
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
metadata: {name: rich}
spec:
  type: ReplicaSet
  version: 8.0.23
  featureCompatibilityVersion: "7.0"
  members: 4
  arbiters: 1
  memberConfig: [{votes: 1, priority: "2", tags: {dc: east}}, {votes: 0, priority: "0"}]
  additionalMongodConfig: {net: {port: 27018}, setParameter.cursorTimeoutMillis: 1000}
  additionalConnectionStringConfig: {readPreference: secondary}
  prometheus: {username: metrics, passwordSecretRef: {name: metrics}, port: 9216}
  security:
    authentication: {modes: [SCRAM]}
    tls: {enabled: true, certificateKeySecretRef: {name: cert}, caConfigMapRef: {name: ca}}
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
metadata: {name: single}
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
    encryption: {kmip: {server: {url: "keys.example.com:5696", ca: kmip}}}
    blockStores: [{name: blocks, mongodbResourceRef: {name: blocks}}]
    s3Stores: [{name: snapshots, s3BucketName: om, s3BucketEndpoint: s3.example.com, s3SecretRef: {name: keys}}]
---
apiVersion: mongodb.com/v1
kind: MongoDBOpsManager
metadata: {name: spread}
spec:
  version: 8.0.26
  adminCredentials: om-admin
  topology: MultiCluster
  clusterSpecList:
    - {clusterName: east, members: 1, backup: {members: 1}}
    - {clusterName: west, members: 1, configuration: {a: b}}
  applicationDatabase:
    version: 8.0.23
    topology: MultiCluster
    podSpec: {podTemplate: {spec: {containers: [{name: mongod, env: [{name: A, value: b}]}]}}}
    clusterSpecList:
      - {clusterName: east, members: 2, externalAccess: {externalService: {spec: {type: NodePort}}}}
      - clusterName: west
        members: 1
        memberConfig: [{votes: 1, priority: "0.5"}]
        podSpec: {podTemplate: {spec: {containers: [{name: mongod, env: [{name: B, value: c}]}]}}}
---
apiVersion: asdb.aerospike.com/v1
kind: AerospikeCluster
metadata: {name: rich}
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
---
apiVersion: operator.k8s.appscode.com/v1alpha1
kind: ShardConfiguration
metadata: {name: widgets}
spec:
  controllers: [{apiGroup: apps, kind: StatefulSet, name: widgets, namespace: widgets}]
  resources: [{apiGroup: example.com, kind: Widget, shardKeyCandidates: [.spec.owner]}]
  safeHandoff: {leaseSeconds: 15, graceSeconds: 45}
---
apiVersion: availability.pdboperator.io/v1alpha1
kind: PDBPolicy
metadata: {name: custom}
spec:
  availabilityClass: custom
  customPDBConfig: {minAvailable: 50%}
  workloadSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [batch]}]}
  maintenanceWindows: [{start: "02:00", end: "04:00", timezone: America/Havana}]
---
apiVersion: holdfast.dev/v1alpha1
kind: Backup
metadata: {name: now}
spec:
  database: {kind: Postgres, name: invoices}

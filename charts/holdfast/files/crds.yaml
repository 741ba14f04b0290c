---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    holdfast.dev/api: postgres
  name: postgreses.kubedb.com
spec:
  group: kubedb.com
  names:
    categories:
    - datastore
    - kubedb
    - appscode
    - all
    kind: Postgres
    listKind: PostgresList
    plural: postgreses
    shortNames:
    - pg
    singular: postgres
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .status.phase
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: "A Postgres database: one primary, and standbys that take over when it fails."
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            properties:
              name:
                maxLength: 52
                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                type: string
            type: object
          spec:
            description: The wanted state of the database.
            properties:
              allowedSchemas:
                description: "Not acted on: there is no schema manager."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              arbiter:
                description: "Not acted on: a Lease breaks ties, so no arbiter pod runs."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              archiver:
                description: "Not acted on: backups are set up with the annotation `holdfast.dev/backup-policy`."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              authSecret:
                description: The Secret with the superuser's `username` and `password`.
                properties:
                  activeFrom:
                    description: "Not acted on: a password applies as soon as it is in the Secret."
                    type: string
                  apiGroup:
                    description: Must be empty.
                    type: string
                  externallyManaged:
                    description: Waits for the Secret instead of generating it. Needs `name`.
                    type: boolean
                  kind:
                    description: Must be `Secret`.
                    type: string
                  name:
                    description: >-
                      Default `NAME-auth`. It is generated if it is missing, unless
                      `externallyManaged`.
                    type: string
                  rotateAfter:
                    description: >-
                      Gives a Secret that Holdfast generated a new password this often, such as
                      `2160h`. Default never.
                    type: string
                  secretStoreName:
                    description: "Refused: the password must be in a Kubernetes Secret."
                    type: string
                type: object
              autoOps:
                description: "Not acted on: no recommendations are made."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              clientAuthMode:
                description: >-
                  How TCP clients log in. `cert` needs `tls`. Default `md5`, and `scram` from
                  Postgres 18.
                enum:
                - md5
                - scram
                - cert
                type: string
              configSecret:
                description: The older spelling of `configuration.secretName`, which wins when both are set.
                properties:
                  name:
                    description: The name of an object in the same namespace.
                    type: string
                type: object
              configuration:
                description: Server settings, in the syntax of `postgresql.conf` and `pg_hba.conf`.
                properties:
                  inline:
                    additionalProperties:
                      type: string
                    description: The same two keys. They win over the Secret's.
                    type: object
                  secretName:
                    description: >-
                      A Secret with settings under the key `user.conf`, rules for who may connect
                      under `user_hba.conf`, or both.
                    type: string
                  tuning:
                    description: Shorthands for settings. The Secret and `inline` win over them.
                    properties:
                      disableAutoTune:
                        description: Turns `tuning` off.
                        type: boolean
                      maxConnections:
                        description: The value of `max_connections`.
                        format: int32
                        type: integer
                      profile:
                        description: "The workload to tune for: `web`, `oltp`, `dw`, `mixed` or `desktop`."
                        type: string
                      storageType:
                        description: "The kind of disk to tune for: `ssd`, `hdd` or `san`."
                        type: string
                    type: object
                type: object
              coordinator:
                description: "From `v1alpha2`. Not acted on: the agent does the work of the container `pg-coordinator`."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              deletionPolicy:
                description: "What deleting this resource removes: `Halt` keeps claims and Secrets, `Delete` keeps Secrets, `WipeOut` keeps neither, and `DoNotTerminate` refuses the deletion. Default `Halt`."
                enum:
                - DoNotTerminate
                - Halt
                - Delete
                - WipeOut
                type: string
              distributed:
                description: "Refused when true: a database lives in one Kubernetes cluster."
                type: boolean
              enforceFsGroup:
                description: "Not acted on: no container runs as root, so the volume's driver must honour `fsGroup`."
                type: boolean
              halted:
                description: >-
                  Stops the database, and keeps its claims and Secrets. While halted, a deletion
                  acts as under `Halt`.
                type: boolean
              healthChecker:
                description: "Not acted on: each member's agent checks its server."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              init:
                description: What runs once, when the database is first created.
                properties:
                  archiver:
                    description: "Refused unless `initialized`: a restore is asked for with the annotation `holdfast.dev/restore-from`."
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  initialized:
                    description: >-
                      Declares that initialization is over, so that `script` is no longer mounted or
                      run.
                    type: boolean
                  script:
                    description: >-
                      Any volume source, such as `configMap`, with an optional `scriptPath` inside
                      it. Its `.sh` and `.sql` files, which may be compressed with gzip, xz or zstd, run
                      in order of name. `git` is refused.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  waitForInitialRestore:
                    description: "Not acted on: the database turns Ready without waiting for a restore."
                    type: boolean
                type: object
              leaderElection:
                description: "How soon the standbys replace a silent primary: after `period` × `electionTick`, from 3 s to 60 s. Default 3 s."
                properties:
                  electionTick:
                    description: The ticks for which the primary must be silent. Default 10.
                    format: int32
                    type: integer
                  heartbeatTick:
                    description: The ticks between its heartbeats. Default 1.
                    format: int32
                    type: integer
                  leaseDurationSeconds:
                    description: >-
                      The older spelling of the timeout. It counts only without `period` and
                      `electionTick`.
                    format: int32
                    type: integer
                  maximumLagBeforeFailover:
                    description: "Not acted on: `streamingMode` decides what a failover may lose."
                    format: int64
                    type: integer
                  period:
                    description: The length of a tick. Default `300ms`.
                    type: string
                  renewDeadlineSeconds:
                    description: "Not acted on: a primary that is cut off stops after two thirds of the timeout."
                    format: int32
                    type: integer
                  retryPeriodSeconds:
                    description: "Not acted on: `heartbeatTick` decides."
                    format: int32
                    type: integer
                  transferLeadershipInterval:
                    description: "Not acted on: a switchover waits for no timer."
                    type: string
                  transferLeadershipTimeout:
                    description: "Not acted on: a switchover waits for no timer."
                    type: string
                type: object
              mode:
                description: "`Standalone` and `Cluster` are not acted on, as `replicas` decides. `RemoteReplica` needs `remoteReplica`."
                type: string
              monitor:
                description: Publishes Prometheus metrics through the Service `NAME-stats`.
                properties:
                  agent:
                    description: "`prometheus.io/builtin` adds scrape annotations to the Service, `prometheus.io/operator` adds a ServiceMonitor, and `prometheus.io` adds neither. Default `prometheus.io`."
                    enum:
                    - prometheus.io
                    - prometheus.io/builtin
                    - prometheus.io/operator
                    type: string
                  prometheus:
                    description: Options for scraping.
                    properties:
                      exporter:
                        description: The agent serves the metrics, so there is no exporter container.
                        properties:
                          args:
                            description: Not acted on.
                            items:
                              type: string
                            type: array
                          env:
                            description: Not acted on.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          port:
                            description: The port of the Service `NAME-stats`. Default 56790.
                            format: int32
                            type: integer
                          resources:
                            description: Not acted on.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          securityContext:
                            description: Not acted on.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      serviceMonitor:
                        description: Options for the ServiceMonitor.
                        properties:
                          endpoints:
                            description: Not acted on.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          interval:
                            description: The time between scrapes, such as `30s`.
                            type: string
                          labels:
                            additionalProperties:
                              type: string
                            description: The labels by which Prometheus selects the ServiceMonitor.
                            type: object
                          podTargetLabels:
                            description: Not acted on.
                            items:
                              type: string
                            type: array
                          targetLabels:
                            description: Not acted on.
                            items:
                              type: string
                            type: array
                        type: object
                    type: object
                type: object
              podTemplate:
                description: Additions to the members' pods.
                properties:
                  controller:
                    description: Labels and annotations of the StatefulSet.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations to add.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels to add.
                        type: object
                    type: object
                  metadata:
                    description: Labels and annotations of the pods.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations to add.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels to add.
                        type: object
                    type: object
                  spec:
                    description: >-
                      A pod spec. The container `postgres` and the init container
                      `postgres-init-container` amend Holdfast's own, `pg-coordinator` is absorbed, and any other is added
                      as it stands. As in `v1alpha2`, `resources`, `env`, `volumeMounts` and
                      `containerSecurityContext` may stand here for the container `postgres`.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              readReplicas:
                description: "Not acted on: hot standbys serve reads."
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              remoteReplica:
                description: >-
                  Makes the database a read-only standby cluster of another. Removing the field
                  promotes it, once the source has stopped for good and all its WAL is here.
                properties:
                  sourceRef:
                    description: >-
                      The AppBinding with the source's address and credentials. If it has no address,
                      the backups in the annotation `holdfast.dev/restore-from` are followed.
                    properties:
                      apiVersion:
                        description: The AppBinding's API version, of which there is only one.
                        type: string
                      kind:
                        description: Must be `AppBinding`.
                        type: string
                      name:
                        description: The AppBinding's name.
                        type: string
                      namespace:
                        description: Must be the database's own.
                        type: string
                    type: object
                type: object
              replicas:
                description: "The number of members: one primary, and standbys. Default 1."
                format: int32
                maximum: 9
                minimum: 1
                type: integer
              replication:
                description: Failover overrides and WAL retention.
                properties:
                  forceFailoverAcceptingDataLossAfter:
                    description: >-
                      Promotes the furthest reachable standby once failover has been blocked for this
                      long, such as `5m`, although acknowledged writes may be lost. Default never.
                    type: string
                  maxSlotWALKeepSize:
                    description: "Not acted on: set `max_slot_wal_keep_size` in `configuration`."
                    format: int32
                    type: integer
                  walKeepSegment:
                    description: "Not acted on: set `wal_keep_size` in `configuration`."
                    format: int32
                    type: integer
                  walKeepSize:
                    description: "Not acted on: set `wal_keep_size` in `configuration`."
                    format: int32
                    type: integer
                  walLimitPolicy:
                    description: "Not acted on: each standby has a replication slot with a capped size."
                    type: string
                type: object
              serviceTemplates:
                description: Additions to the Services, at most one entry for each alias.
                items:
                  properties:
                    alias:
                      description: "`primary` is the Service `NAME`, `standby` is `NAME-standby`, and `stats` is `NAME-stats`."
                      enum:
                      - primary
                      - standby
                      - stats
                      type: string
                    metadata:
                      description: Labels and annotations of the Service.
                      properties:
                        annotations:
                          additionalProperties:
                            type: string
                          description: Annotations to add.
                          type: object
                        labels:
                          additionalProperties:
                            type: string
                          description: Labels to add.
                          type: object
                      type: object
                    spec:
                      description: "A Service spec: `type`, `ports`, and the fields for load balancers and traffic. `selector` is not acted on."
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - alias
                  type: object
                type: array
              sslMode:
                description: >-
                  The libpq mode meant for clients. `disable` turns TLS off, between members too.
                  `require` and stricter modes need `tls`. Default `verify-full` with `tls`, else
                  `prefer`.
                enum:
                - disable
                - allow
                - prefer
                - require
                - verify-ca
                - verify-full
                type: string
              standbyMode:
                description: "`Hot` standbys answer read-only queries, and `Warm` ones refuse all clients on the network. Default `Hot`."
                enum:
                - Hot
                - Warm
                type: string
              storage:
                description: >-
                  A PersistentVolumeClaim spec for each member. Required unless `Ephemeral`. Only
                  the size can change, upwards.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              storageType:
                description: "`Durable` gives each member a claim. `Ephemeral` data dies with its pod. Default `Durable`. Immutable."
                enum:
                - Durable
                - Ephemeral
                type: string
              streamingMode:
                description: >-
                  Whether commits wait for standbys. Unset, they wait for one while there is one,
                  and a failover loses none. `Synchronous` commits always wait. `Asynchronous`
                  ones never do, and a failover can lose the latest.
                enum:
                - Asynchronous
                - Synchronous
                type: string
              synchronousReplicationConfig:
                description: "What a commit waits for. Needs `streamingMode: Synchronous`."
                properties:
                  commitLevel:
                    description: >-
                      The value of `synchronous_commit`. Put `On` and `Off` in quotes. Default `On`,
                      which waits for a flush.
                    enum:
                    - "On"
                    - RemoteApply
                    - RemoteWrite
                    - Local
                    - "Off"
                    type: string
                  mode:
                    description: "`Any` waits for the fastest standbys, and `First` for the earliest in `standbyNames`. Default `Any`."
                    enum:
                    - Any
                    - First
                    type: string
                  numSyncReplicas:
                    description: How many standbys each commit waits for, from 1 to `replicas` - 1. Default 1.
                    format: int32
                    minimum: 1
                    type: integer
                  standbyNames:
                    description: The pods that may acknowledge a commit, in order of priority. Default all.
                    items:
                      type: string
                    type: array
                  useWildcard:
                    description: Any member may acknowledge, as by default. Excludes `standbyNames`.
                    type: boolean
                type: object
              terminationPolicy:
                description: >-
                  The spelling of `deletionPolicy` in `v1alpha2`. When both are set, the one that
                  keeps more wins.
                enum:
                - DoNotTerminate
                - Halt
                - Delete
                - WipeOut
                type: string
              tls:
                description: "Makes the server require TLS, which it otherwise only offers. With no issuer (`tls: {}`), Holdfast's own CA signs the certificates."
                properties:
                  certificates:
                    description: Changes to single certificates, at most one entry for each alias.
                    items:
                      properties:
                        alias:
                          description: "`server` or `client`. Entries for `metrics-exporter` and KubeDB's other aliases are not acted on."
                          type: string
                        dnsNames:
                          description: DNS names besides those of the Services and pods.
                          items:
                            type: string
                          type: array
                        duration:
                          description: The certificate's lifetime, such as `2160h`.
                          type: string
                        emailAddresses:
                          description: Email addresses to add as alternative names.
                          items:
                            type: string
                          type: array
                        ipAddresses:
                          description: IP addresses to add as alternative names.
                          items:
                            type: string
                          type: array
                        issuerRef:
                          description: The issuer of this certificate alone.
                          properties:
                            apiGroup:
                              description: Default `cert-manager.io`.
                              type: string
                            kind:
                              description: "`Issuer`, `ClusterIssuer` or an external issuer's kind. Default `Issuer`."
                              type: string
                            name:
                              description: The issuer's name.
                              type: string
                          type: object
                        privateKey:
                          description: Options for the private key.
                          properties:
                            encoding:
                              description: How cert-manager encodes the key.
                              enum:
                              - PKCS1
                              - PKCS8
                              type: string
                          type: object
                        renewBefore:
                          description: How long before its expiry the certificate is renewed.
                          type: string
                        secretName:
                          description: The Secret that receives the certificate. Default `NAME-ALIAS-cert`.
                          type: string
                        subject:
                          description: The certificate's subject, apart from its common name.
                          properties:
                            countries:
                              description: Values of C.
                              items:
                                type: string
                              type: array
                            localities:
                              description: Values of L.
                              items:
                                type: string
                              type: array
                            organizationalUnits:
                              description: Values of OU.
                              items:
                                type: string
                              type: array
                            organizations:
                              description: Values of O.
                              items:
                                type: string
                              type: array
                            postalCodes:
                              description: Postal codes.
                              items:
                                type: string
                              type: array
                            provinces:
                              description: Values of ST.
                              items:
                                type: string
                              type: array
                            serialNumber:
                              description: The subject's serial number.
                              type: string
                            streetAddresses:
                              description: Values of STREET.
                              items:
                                type: string
                              type: array
                          type: object
                        uris:
                          description: URIs to add as alternative names.
                          items:
                            type: string
                          type: array
                      required:
                      - alias
                      type: object
                    type: array
                  issuerRef:
                    description: The cert-manager issuer of the certificates. Default Holdfast's own CA.
                    properties:
                      apiGroup:
                        description: Default `cert-manager.io`.
                        type: string
                      kind:
                        description: "`Issuer`, `ClusterIssuer` or an external issuer's kind. Default `Issuer`."
                        type: string
                      name:
                        description: The issuer's name.
                        type: string
                    type: object
                type: object
              version:
                description: >-
                  The Postgres release, in quotes. `17.4` runs the official Alpine image, and
                  `17.4-bookworm` the Debian one. Or the name of a PostgresVersion, which chooses the
                  image. Only the minor version can change.
                type: string
            required:
            - version
            type: object
            x-kubernetes-validations:
            - fieldPath: .storageType
              message: cannot change, as the data would be left behind; create a new database instead
              rule: >-
                (self.?storageType.orValue('') == 'Ephemeral') ==
                (oldSelf.?storageType.orValue('') == 'Ephemeral')
            - fieldPath: .storage
              message: is required; request a size
              rule: has(self.storage) || self.?storageType.orValue('') == 'Ephemeral'
            - fieldPath: .deletionPolicy
              message: Halt keeps claims, and Ephemeral storage has none; use Delete
              rule: >-
                self.?deletionPolicy.orValue('') != 'Halt' || self.?storageType.orValue('') !=
                'Ephemeral'
            - fieldPath: .halted
              message: DoNotTerminate forbids halting; set deletionPolicy to Halt first
              rule: "!self.?halted.orValue(false) || self.?deletionPolicy.orValue('') != 'DoNotTerminate'"
            - fieldPath: .terminationPolicy
              message: Halt keeps claims, and Ephemeral storage has none; use Delete
              rule: >-
                self.?terminationPolicy.orValue('') != 'Halt' || self.?storageType.orValue('')
                != 'Ephemeral'
            - fieldPath: .halted
              message: DoNotTerminate forbids halting; set terminationPolicy to Halt first
              rule: "!self.?halted.orValue(false) || self.?terminationPolicy.orValue('') != 'DoNotTerminate'"
            - fieldPath: .halted
              message: halting would destroy Ephemeral data; delete the database if you mean that
              rule: "!self.?halted.orValue(false) || self.?storageType.orValue('') != 'Ephemeral'"
            - fieldPath: .sslMode
              message: "disable contradicts tls, and require or a stricter mode needs it; `tls: {}` uses Holdfast's own CA"
              rule: "!has(self.sslMode) || self.sslMode in ['allow', 'prefer'] || has(self.tls) == (self.sslMode != 'disable')"
            - fieldPath: .clientAuthMode
              message: "cert needs TLS; add tls with an issuerRef, or `tls: {}` for Holdfast's own CA"
              rule: has(self.tls) || self.?clientAuthMode.orValue('') != 'cert'
            - fieldPath: .synchronousReplicationConfig
              message: streaming is asynchronous; set streamingMode to Synchronous, or remove this
              rule: "!has(self.synchronousReplicationConfig) || self.?streamingMode.orValue('') == 'Synchronous'"
            - fieldPath: .replicas
              message: >-
                commits would wait for more standbys than there are; add members, or lower
                numSyncReplicas
              rule: >-
                self.?streamingMode.orValue('') != 'Synchronous' || self.?replicas.orValue(1) >
                self.?synchronousReplicationConfig.?numSyncReplicas.orValue(1)
          status:
            description: What the operator last saw.
            properties:
              authSecret:
                description: The Secret that holds the superuser's credentials.
                properties:
                  name:
                    description: The Secret's name.
                    type: string
                type: object
              backups:
                description: What can be restored, if the database names a BackupPolicy.
                properties:
                  history:
                    description: This life of the database, among the histories in that folder.
                    type: string
                  lastBackup:
                    description: The latest Backup that has ended.
                    properties:
                      finishTime:
                        description: When it ended.
                        type: string
                      name:
                        description: The Backup's name.
                        type: string
                      phase:
                        description: "`Succeeded` or `Failed`."
                        enum:
                        - Pending
                        - Running
                        - Succeeded
                        - Failed
                        type: string
                    type: object
                  location:
                    description: The same folder in full, as `s3://BUCKET/FOLDER`.
                    type: string
                  nextBackupTime:
                    description: >-
                      Its next time. One that has passed is made up for as soon as a copy can be
                      taken.
                    type: string
                  path:
                    description: Its folder under the policy's prefix, as `holdfast.dev/restore-from` takes it.
                    type: string
                  policy:
                    description: The BackupPolicy that the database names.
                    type: string
                  restorableFrom:
                    description: The start of the recovery window. Absent until there is a base backup.
                    type: string
                  restorableUntil:
                    description: >-
                      The end of the recovery window. Absent while archiving is less than 60 seconds
                      behind.
                    type: string
                  schedule:
                    description: The schedule in use.
                    type: string
                  timeZone:
                    description: Its time zone.
                    type: string
                type: object
              conditions:
                description: Each aspect of the database's state, with its reason.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed. If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              failovers:
                description: The latest changes of primary, oldest first.
                items:
                  properties:
                    cause:
                      description: "`Switchover`, `Failover`, `Forced` or `Reinitialized`."
                      type: string
                    from:
                      description: The pod that was the primary.
                      type: string
                    time:
                      description: When the new primary took over, by its own clock.
                      type: string
                    to:
                      description: The pod that became the primary.
                      type: string
                  type: object
                type: array
              finalPosition:
                description: >-
                  Where the WAL of a halted database ends. A standby cluster that has it all can
                  be promoted.
                type: string
              members:
                description: The members, in order.
                items:
                  properties:
                    message:
                      description: The same in full, in the server's own words where it has any.
                      type: string
                    name:
                      description: The pod's name.
                      type: string
                    node:
                      description: The node that the pod is on.
                      type: string
                    ready:
                      description: The member serves and, if it is a standby, streams and has caught up.
                      type: boolean
                    reason:
                      description: What is wrong with the member or what it is doing, in one word.
                      type: string
                    role:
                      description: "`primary`, `standby`, `arbiter`, `peer`, `pooler` or `down`."
                      type: string
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              phase:
                description: "A one-word summary of the conditions: `Provisioning`, `Ready`, `Critical`, `NotReady` or `Halted`."
                type: string
              poolers:
                description: The PgBouncers in its namespace that name it.
                items:
                  type: string
                type: array
              primary:
                description: The pod that accepts writes.
                type: string
              remoteReplica:
                description: >-
                  Present while the database is a standby cluster. `kubectl holdfast status`
                  shows its lag.
                properties:
                  following:
                    description: The source's WAL is arriving.
                    type: boolean
                  source:
                    description: The source's AppBinding.
                    type: string
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .status.phase
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: "A Postgres database: one primary, and standbys that take over when it fails."
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            properties:
              name:
                maxLength: 52
                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                type: string
            type: object
          spec:
            description: The wanted state of the database.
            properties:
              allowedSchemas:
                description: "Not acted on: there is no schema manager."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              arbiter:
                description: "Not acted on: a Lease breaks ties, so no arbiter pod runs."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              archiver:
                description: "Not acted on: backups are set up with the annotation `holdfast.dev/backup-policy`."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              authSecret:
                description: The Secret with the superuser's `username` and `password`.
                properties:
                  activeFrom:
                    description: "Not acted on: a password applies as soon as it is in the Secret."
                    type: string
                  apiGroup:
                    description: Must be empty.
                    type: string
                  externallyManaged:
                    description: Waits for the Secret instead of generating it. Needs `name`.
                    type: boolean
                  kind:
                    description: Must be `Secret`.
                    type: string
                  name:
                    description: >-
                      Default `NAME-auth`. It is generated if it is missing, unless
                      `externallyManaged`.
                    type: string
                  rotateAfter:
                    description: >-
                      Gives a Secret that Holdfast generated a new password this often, such as
                      `2160h`. Default never.
                    type: string
                  secretStoreName:
                    description: "Refused: the password must be in a Kubernetes Secret."
                    type: string
                type: object
              autoOps:
                description: "Not acted on: no recommendations are made."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              clientAuthMode:
                description: >-
                  How TCP clients log in. `cert` needs `tls`. Default `md5`, and `scram` from
                  Postgres 18.
                enum:
                - md5
                - scram
                - cert
                type: string
              configSecret:
                description: The older spelling of `configuration.secretName`, which wins when both are set.
                properties:
                  name:
                    description: The name of an object in the same namespace.
                    type: string
                type: object
              configuration:
                description: Server settings, in the syntax of `postgresql.conf` and `pg_hba.conf`.
                properties:
                  inline:
                    additionalProperties:
                      type: string
                    description: The same two keys. They win over the Secret's.
                    type: object
                  secretName:
                    description: >-
                      A Secret with settings under the key `user.conf`, rules for who may connect
                      under `user_hba.conf`, or both.
                    type: string
                  tuning:
                    description: Shorthands for settings. The Secret and `inline` win over them.
                    properties:
                      disableAutoTune:
                        description: Turns `tuning` off.
                        type: boolean
                      maxConnections:
                        description: The value of `max_connections`.
                        format: int32
                        type: integer
                      profile:
                        description: "The workload to tune for: `web`, `oltp`, `dw`, `mixed` or `desktop`."
                        type: string
                      storageType:
                        description: "The kind of disk to tune for: `ssd`, `hdd` or `san`."
                        type: string
                    type: object
                type: object
              coordinator:
                description: "From `v1alpha2`. Not acted on: the agent does the work of the container `pg-coordinator`."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              deletionPolicy:
                description: "What deleting this resource removes: `Halt` keeps claims and Secrets, `Delete` keeps Secrets, `WipeOut` keeps neither, and `DoNotTerminate` refuses the deletion. Default `Halt`."
                enum:
                - DoNotTerminate
                - Halt
                - Delete
                - WipeOut
                type: string
              distributed:
                description: "Refused when true: a database lives in one Kubernetes cluster."
                type: boolean
              enforceFsGroup:
                description: "Not acted on: no container runs as root, so the volume's driver must honour `fsGroup`."
                type: boolean
              halted:
                description: >-
                  Stops the database, and keeps its claims and Secrets. While halted, a deletion
                  acts as under `Halt`.
                type: boolean
              healthChecker:
                description: "Not acted on: each member's agent checks its server."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              init:
                description: What runs once, when the database is first created.
                properties:
                  archiver:
                    description: "Refused unless `initialized`: a restore is asked for with the annotation `holdfast.dev/restore-from`."
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  initialized:
                    description: >-
                      Declares that initialization is over, so that `script` is no longer mounted or
                      run.
                    type: boolean
                  script:
                    description: >-
                      Any volume source, such as `configMap`, with an optional `scriptPath` inside
                      it. Its `.sh` and `.sql` files, which may be compressed with gzip, xz or zstd, run
                      in order of name. `git` is refused.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  waitForInitialRestore:
                    description: "Not acted on: the database turns Ready without waiting for a restore."
                    type: boolean
                type: object
              leaderElection:
                description: "How soon the standbys replace a silent primary: after `period` × `electionTick`, from 3 s to 60 s. Default 3 s."
                properties:
                  electionTick:
                    description: The ticks for which the primary must be silent. Default 10.
                    format: int32
                    type: integer
                  heartbeatTick:
                    description: The ticks between its heartbeats. Default 1.
                    format: int32
                    type: integer
                  leaseDurationSeconds:
                    description: >-
                      The older spelling of the timeout. It counts only without `period` and
                      `electionTick`.
                    format: int32
                    type: integer
                  maximumLagBeforeFailover:
                    description: "Not acted on: `streamingMode` decides what a failover may lose."
                    format: int64
                    type: integer
                  period:
                    description: The length of a tick. Default `300ms`.
                    type: string
                  renewDeadlineSeconds:
                    description: "Not acted on: a primary that is cut off stops after two thirds of the timeout."
                    format: int32
                    type: integer
                  retryPeriodSeconds:
                    description: "Not acted on: `heartbeatTick` decides."
                    format: int32
                    type: integer
                  transferLeadershipInterval:
                    description: "Not acted on: a switchover waits for no timer."
                    type: string
                  transferLeadershipTimeout:
                    description: "Not acted on: a switchover waits for no timer."
                    type: string
                type: object
              mode:
                description: "`Standalone` and `Cluster` are not acted on, as `replicas` decides. `RemoteReplica` needs `remoteReplica`."
                type: string
              monitor:
                description: Publishes Prometheus metrics through the Service `NAME-stats`.
                properties:
                  agent:
                    description: "`prometheus.io/builtin` adds scrape annotations to the Service, `prometheus.io/operator` adds a ServiceMonitor, and `prometheus.io` adds neither. Default `prometheus.io`."
                    enum:
                    - prometheus.io
                    - prometheus.io/builtin
                    - prometheus.io/operator
                    type: string
                  prometheus:
                    description: Options for scraping.
                    properties:
                      exporter:
                        description: The agent serves the metrics, so there is no exporter container.
                        properties:
                          args:
                            description: Not acted on.
                            items:
                              type: string
                            type: array
                          env:
                            description: Not acted on.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          port:
                            description: The port of the Service `NAME-stats`. Default 56790.
                            format: int32
                            type: integer
                          resources:
                            description: Not acted on.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          securityContext:
                            description: Not acted on.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      serviceMonitor:
                        description: Options for the ServiceMonitor.
                        properties:
                          endpoints:
                            description: Not acted on.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          interval:
                            description: The time between scrapes, such as `30s`.
                            type: string
                          labels:
                            additionalProperties:
                              type: string
                            description: The labels by which Prometheus selects the ServiceMonitor.
                            type: object
                          podTargetLabels:
                            description: Not acted on.
                            items:
                              type: string
                            type: array
                          targetLabels:
                            description: Not acted on.
                            items:
                              type: string
                            type: array
                        type: object
                    type: object
                type: object
              podTemplate:
                description: Additions to the members' pods.
                properties:
                  controller:
                    description: Labels and annotations of the StatefulSet.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations to add.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels to add.
                        type: object
                    type: object
                  metadata:
                    description: Labels and annotations of the pods.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations to add.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels to add.
                        type: object
                    type: object
                  spec:
                    description: >-
                      A pod spec. The container `postgres` and the init container
                      `postgres-init-container` amend Holdfast's own, `pg-coordinator` is absorbed, and any other is added
                      as it stands. As in `v1alpha2`, `resources`, `env`, `volumeMounts` and
                      `containerSecurityContext` may stand here for the container `postgres`.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              readReplicas:
                description: "Not acted on: hot standbys serve reads."
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              remoteReplica:
                description: >-
                  Makes the database a read-only standby cluster of another. Removing the field
                  promotes it, once the source has stopped for good and all its WAL is here.
                properties:
                  sourceRef:
                    description: >-
                      The AppBinding with the source's address and credentials. If it has no address,
                      the backups in the annotation `holdfast.dev/restore-from` are followed.
                    properties:
                      apiVersion:
                        description: The AppBinding's API version, of which there is only one.
                        type: string
                      kind:
                        description: Must be `AppBinding`.
                        type: string
                      name:
                        description: The AppBinding's name.
                        type: string
                      namespace:
                        description: Must be the database's own.
                        type: string
                    type: object
                type: object
              replicas:
                description: "The number of members: one primary, and standbys. Default 1."
                format: int32
                maximum: 9
                minimum: 1
                type: integer
              replication:
                description: Failover overrides and WAL retention.
                properties:
                  forceFailoverAcceptingDataLossAfter:
                    description: >-
                      Promotes the furthest reachable standby once failover has been blocked for this
                      long, such as `5m`, although acknowledged writes may be lost. Default never.
                    type: string
                  maxSlotWALKeepSize:
                    description: "Not acted on: set `max_slot_wal_keep_size` in `configuration`."
                    format: int32
                    type: integer
                  walKeepSegment:
                    description: "Not acted on: set `wal_keep_size` in `configuration`."
                    format: int32
                    type: integer
                  walKeepSize:
                    description: "Not acted on: set `wal_keep_size` in `configuration`."
                    format: int32
                    type: integer
                  walLimitPolicy:
                    description: "Not acted on: each standby has a replication slot with a capped size."
                    type: string
                type: object
              serviceTemplates:
                description: Additions to the Services, at most one entry for each alias.
                items:
                  properties:
                    alias:
                      description: "`primary` is the Service `NAME`, `standby` is `NAME-standby`, and `stats` is `NAME-stats`."
                      enum:
                      - primary
                      - standby
                      - stats
                      type: string
                    metadata:
                      description: Labels and annotations of the Service.
                      properties:
                        annotations:
                          additionalProperties:
                            type: string
                          description: Annotations to add.
                          type: object
                        labels:
                          additionalProperties:
                            type: string
                          description: Labels to add.
                          type: object
                      type: object
                    spec:
                      description: "A Service spec: `type`, `ports`, and the fields for load balancers and traffic. `selector` is not acted on."
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - alias
                  type: object
                type: array
              sslMode:
                description: >-
                  The libpq mode meant for clients. `disable` turns TLS off, between members too.
                  `require` and stricter modes need `tls`. Default `verify-full` with `tls`, else
                  `prefer`.
                enum:
                - disable
                - allow
                - prefer
                - require
                - verify-ca
                - verify-full
                type: string
              standbyMode:
                description: "`Hot` standbys answer read-only queries, and `Warm` ones refuse all clients on the network. Default `Hot`."
                enum:
                - Hot
                - Warm
                type: string
              storage:
                description: >-
                  A PersistentVolumeClaim spec for each member. Required unless `Ephemeral`. Only
                  the size can change, upwards.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              storageType:
                description: "`Durable` gives each member a claim. `Ephemeral` data dies with its pod. Default `Durable`. Immutable."
                enum:
                - Durable
                - Ephemeral
                type: string
              streamingMode:
                description: >-
                  Whether commits wait for standbys. Unset, they wait for one while there is one,
                  and a failover loses none. `Synchronous` commits always wait. `Asynchronous`
                  ones never do, and a failover can lose the latest.
                enum:
                - Asynchronous
                - Synchronous
                type: string
              synchronousReplicationConfig:
                description: "What a commit waits for. Needs `streamingMode: Synchronous`."
                properties:
                  commitLevel:
                    description: >-
                      The value of `synchronous_commit`. Put `On` and `Off` in quotes. Default `On`,
                      which waits for a flush.
                    enum:
                    - "On"
                    - RemoteApply
                    - RemoteWrite
                    - Local
                    - "Off"
                    type: string
                  mode:
                    description: "`Any` waits for the fastest standbys, and `First` for the earliest in `standbyNames`. Default `Any`."
                    enum:
                    - Any
                    - First
                    type: string
                  numSyncReplicas:
                    description: How many standbys each commit waits for, from 1 to `replicas` - 1. Default 1.
                    format: int32
                    minimum: 1
                    type: integer
                  standbyNames:
                    description: The pods that may acknowledge a commit, in order of priority. Default all.
                    items:
                      type: string
                    type: array
                  useWildcard:
                    description: Any member may acknowledge, as by default. Excludes `standbyNames`.
                    type: boolean
                type: object
              terminationPolicy:
                description: >-
                  The spelling of `deletionPolicy` in `v1alpha2`. When both are set, the one that
                  keeps more wins.
                enum:
                - DoNotTerminate
                - Halt
                - Delete
                - WipeOut
                type: string
              tls:
                description: "Makes the server require TLS, which it otherwise only offers. With no issuer (`tls: {}`), Holdfast's own CA signs the certificates."
                properties:
                  certificates:
                    description: Changes to single certificates, at most one entry for each alias.
                    items:
                      properties:
                        alias:
                          description: "`server` or `client`. Entries for `metrics-exporter` and KubeDB's other aliases are not acted on."
                          type: string
                        dnsNames:
                          description: DNS names besides those of the Services and pods.
                          items:
                            type: string
                          type: array
                        duration:
                          description: The certificate's lifetime, such as `2160h`.
                          type: string
                        emailAddresses:
                          description: Email addresses to add as alternative names.
                          items:
                            type: string
                          type: array
                        ipAddresses:
                          description: IP addresses to add as alternative names.
                          items:
                            type: string
                          type: array
                        issuerRef:
                          description: The issuer of this certificate alone.
                          properties:
                            apiGroup:
                              description: Default `cert-manager.io`.
                              type: string
                            kind:
                              description: "`Issuer`, `ClusterIssuer` or an external issuer's kind. Default `Issuer`."
                              type: string
                            name:
                              description: The issuer's name.
                              type: string
                          type: object
                        privateKey:
                          description: Options for the private key.
                          properties:
                            encoding:
                              description: How cert-manager encodes the key.
                              enum:
                              - PKCS1
                              - PKCS8
                              type: string
                          type: object
                        renewBefore:
                          description: How long before its expiry the certificate is renewed.
                          type: string
                        secretName:
                          description: The Secret that receives the certificate. Default `NAME-ALIAS-cert`.
                          type: string
                        subject:
                          description: The certificate's subject, apart from its common name.
                          properties:
                            countries:
                              description: Values of C.
                              items:
                                type: string
                              type: array
                            localities:
                              description: Values of L.
                              items:
                                type: string
                              type: array
                            organizationalUnits:
                              description: Values of OU.
                              items:
                                type: string
                              type: array
                            organizations:
                              description: Values of O.
                              items:
                                type: string
                              type: array
                            postalCodes:
                              description: Postal codes.
                              items:
                                type: string
                              type: array
                            provinces:
                              description: Values of ST.
                              items:
                                type: string
                              type: array
                            serialNumber:
                              description: The subject's serial number.
                              type: string
                            streetAddresses:
                              description: Values of STREET.
                              items:
                                type: string
                              type: array
                          type: object
                        uris:
                          description: URIs to add as alternative names.
                          items:
                            type: string
                          type: array
                      required:
                      - alias
                      type: object
                    type: array
                  issuerRef:
                    description: The cert-manager issuer of the certificates. Default Holdfast's own CA.
                    properties:
                      apiGroup:
                        description: Default `cert-manager.io`.
                        type: string
                      kind:
                        description: "`Issuer`, `ClusterIssuer` or an external issuer's kind. Default `Issuer`."
                        type: string
                      name:
                        description: The issuer's name.
                        type: string
                    type: object
                type: object
              version:
                description: >-
                  The Postgres release, in quotes. `17.4` runs the official Alpine image, and
                  `17.4-bookworm` the Debian one. Or the name of a PostgresVersion, which chooses the
                  image. Only the minor version can change.
                type: string
            required:
            - version
            type: object
            x-kubernetes-validations:
            - fieldPath: .storageType
              message: cannot change, as the data would be left behind; create a new database instead
              rule: >-
                (self.?storageType.orValue('') == 'Ephemeral') ==
                (oldSelf.?storageType.orValue('') == 'Ephemeral')
            - fieldPath: .storage
              message: is required; request a size
              rule: has(self.storage) || self.?storageType.orValue('') == 'Ephemeral'
            - fieldPath: .deletionPolicy
              message: Halt keeps claims, and Ephemeral storage has none; use Delete
              rule: >-
                self.?deletionPolicy.orValue('') != 'Halt' || self.?storageType.orValue('') !=
                'Ephemeral'
            - fieldPath: .halted
              message: DoNotTerminate forbids halting; set deletionPolicy to Halt first
              rule: "!self.?halted.orValue(false) || self.?deletionPolicy.orValue('') != 'DoNotTerminate'"
            - fieldPath: .terminationPolicy
              message: Halt keeps claims, and Ephemeral storage has none; use Delete
              rule: >-
                self.?terminationPolicy.orValue('') != 'Halt' || self.?storageType.orValue('')
                != 'Ephemeral'
            - fieldPath: .halted
              message: DoNotTerminate forbids halting; set terminationPolicy to Halt first
              rule: "!self.?halted.orValue(false) || self.?terminationPolicy.orValue('') != 'DoNotTerminate'"
            - fieldPath: .halted
              message: halting would destroy Ephemeral data; delete the database if you mean that
              rule: "!self.?halted.orValue(false) || self.?storageType.orValue('') != 'Ephemeral'"
            - fieldPath: .sslMode
              message: "disable contradicts tls, and require or a stricter mode needs it; `tls: {}` uses Holdfast's own CA"
              rule: "!has(self.sslMode) || self.sslMode in ['allow', 'prefer'] || has(self.tls) == (self.sslMode != 'disable')"
            - fieldPath: .clientAuthMode
              message: "cert needs TLS; add tls with an issuerRef, or `tls: {}` for Holdfast's own CA"
              rule: has(self.tls) || self.?clientAuthMode.orValue('') != 'cert'
            - fieldPath: .synchronousReplicationConfig
              message: streaming is asynchronous; set streamingMode to Synchronous, or remove this
              rule: "!has(self.synchronousReplicationConfig) || self.?streamingMode.orValue('') == 'Synchronous'"
            - fieldPath: .replicas
              message: >-
                commits would wait for more standbys than there are; add members, or lower
                numSyncReplicas
              rule: >-
                self.?streamingMode.orValue('') != 'Synchronous' || self.?replicas.orValue(1) >
                self.?synchronousReplicationConfig.?numSyncReplicas.orValue(1)
          status:
            description: What the operator last saw.
            properties:
              authSecret:
                description: The Secret that holds the superuser's credentials.
                properties:
                  name:
                    description: The Secret's name.
                    type: string
                type: object
              backups:
                description: What can be restored, if the database names a BackupPolicy.
                properties:
                  history:
                    description: This life of the database, among the histories in that folder.
                    type: string
                  lastBackup:
                    description: The latest Backup that has ended.
                    properties:
                      finishTime:
                        description: When it ended.
                        type: string
                      name:
                        description: The Backup's name.
                        type: string
                      phase:
                        description: "`Succeeded` or `Failed`."
                        enum:
                        - Pending
                        - Running
                        - Succeeded
                        - Failed
                        type: string
                    type: object
                  location:
                    description: The same folder in full, as `s3://BUCKET/FOLDER`.
                    type: string
                  nextBackupTime:
                    description: >-
                      Its next time. One that has passed is made up for as soon as a copy can be
                      taken.
                    type: string
                  path:
                    description: Its folder under the policy's prefix, as `holdfast.dev/restore-from` takes it.
                    type: string
                  policy:
                    description: The BackupPolicy that the database names.
                    type: string
                  restorableFrom:
                    description: The start of the recovery window. Absent until there is a base backup.
                    type: string
                  restorableUntil:
                    description: >-
                      The end of the recovery window. Absent while archiving is less than 60 seconds
                      behind.
                    type: string
                  schedule:
                    description: The schedule in use.
                    type: string
                  timeZone:
                    description: Its time zone.
                    type: string
                type: object
              conditions:
                description: Each aspect of the database's state, with its reason.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed. If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              failovers:
                description: The latest changes of primary, oldest first.
                items:
                  properties:
                    cause:
                      description: "`Switchover`, `Failover`, `Forced` or `Reinitialized`."
                      type: string
                    from:
                      description: The pod that was the primary.
                      type: string
                    time:
                      description: When the new primary took over, by its own clock.
                      type: string
                    to:
                      description: The pod that became the primary.
                      type: string
                  type: object
                type: array
              finalPosition:
                description: >-
                  Where the WAL of a halted database ends. A standby cluster that has it all can
                  be promoted.
                type: string
              members:
                description: The members, in order.
                items:
                  properties:
                    message:
                      description: The same in full, in the server's own words where it has any.
                      type: string
                    name:
                      description: The pod's name.
                      type: string
                    node:
                      description: The node that the pod is on.
                      type: string
                    ready:
                      description: The member serves and, if it is a standby, streams and has caught up.
                      type: boolean
                    reason:
                      description: What is wrong with the member or what it is doing, in one word.
                      type: string
                    role:
                      description: "`primary`, `standby`, `arbiter`, `peer`, `pooler` or `down`."
                      type: string
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              phase:
                description: "A one-word summary of the conditions: `Provisioning`, `Ready`, `Critical`, `NotReady` or `Halted`."
                type: string
              poolers:
                description: The PgBouncers in its namespace that name it.
                items:
                  type: string
                type: array
              primary:
                description: The pod that accepts writes.
                type: string
              remoteReplica:
                description: >-
                  Present while the database is a standby cluster. `kubectl holdfast status`
                  shows its lag.
                properties:
                  following:
                    description: The source's WAL is arriving.
                    type: boolean
                  source:
                    description: The source's AppBinding.
                    type: string
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: false
    subresources:
      status: {}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    holdfast.dev/api: postgres
  name: postgres-do-not-terminate.holdfast.dev
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - kubedb.com
      apiVersions:
      - v1
      - v1alpha2
      operations:
      - DELETE
      resources:
      - postgreses
  validations:
  - expression: "!has(oldObject.spec.deletionPolicy) || oldObject.spec.deletionPolicy != 'DoNotTerminate'"
    message: >-
      spec.deletionPolicy is DoNotTerminate; to delete the database, first set it to
      Halt, Delete or WipeOut
    reason: Forbidden
  - expression: "!has(oldObject.spec.terminationPolicy) || oldObject.spec.terminationPolicy != 'DoNotTerminate'"
    message: >-
      spec.terminationPolicy is DoNotTerminate; to delete the database, first set it
      to Halt, Delete or WipeOut
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    holdfast.dev/api: postgres
  name: postgres-do-not-terminate.holdfast.dev
spec:
  policyName: postgres-do-not-terminate.holdfast.dev
  validationActions:
  - Deny
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    holdfast.dev/api: postgres
  name: postgresversions.catalog.kubedb.com
spec:
  group: catalog.kubedb.com
  names:
    categories:
    - catalog
    - kubedb
    - appscode
    kind: PostgresVersion
    listKind: PostgresVersionList
    plural: postgresversions
    shortNames:
    - pgversion
    singular: postgresversion
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .spec.db.image
      name: Image
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          An image of Postgres, which databases in any namespace choose by its name in
          `spec.version`.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: >-
              A release of Postgres and its image. KubeDB's other fields are stored, and not
              read.
            properties:
              db:
                description: The server's image.
                properties:
                  baseOS:
                    description: "`alpine`, or a Debian release such as `bookworm`. Default: the one that the image or the entry is named for."
                    type: string
                  image:
                    description: The official `postgres` image, or one that is built on it.
                    type: string
                required:
                - image
                type: object
              securityContext:
                description: The image's user.
                properties:
                  runAsAnyNonRoot:
                    description: "Not read: a database may always choose another user."
                    type: boolean
                  runAsUser:
                    description: >-
                      The user and group that the server runs as. Default 70 on Alpine, and otherwise
                      999.
                    format: int64
                    type: integer
                type: object
              stash:
                description: The names of Stash's tasks, which go into the AppBinding's `parameters`.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              version:
                description: The release of Postgres in the image, such as `17.4`.
                type: string
            required:
            - version
            - db
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    holdfast.dev/api: postgres
  name: appbindings.appcatalog.appscode.com
spec:
  group: appcatalog.appscode.com
  names:
    categories:
    - catalog
    - appscode
    - all
    kind: AppBinding
    listKind: AppBindingList
    plural: appbindings
    singular: appbinding
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          How to reach a database. Holdfast publishes one for each Postgres, under the
          same name.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Where an application listens, and how to log in.
            properties:
              appRef:
                description: The object that runs the application.
                properties:
                  apiGroup:
                    description: The object's API group.
                    type: string
                  kind:
                    description: The object's kind.
                    type: string
                  name:
                    description: The object's name.
                    type: string
                  namespace:
                    description: The object's namespace.
                    type: string
                type: object
              clientConfig:
                description: How to connect.
                properties:
                  caBundle:
                    description: "The CAs of the server's certificate: PEM, encoded in base64."
                    type: string
                  insecureSkipTLSVerify:
                    description: Tells clients not to verify the server's certificate.
                    type: boolean
                  serverName:
                    description: The name to expect in the server's certificate.
                    type: string
                  service:
                    description: The Service of an application inside the cluster.
                    properties:
                      name:
                        description: The Service's name, or a host name.
                        type: string
                      namespace:
                        description: "The Service's namespace. Default: the AppBinding's."
                        type: string
                      path:
                        description: The URL's path.
                        type: string
                      port:
                        description: The Service's port.
                        format: int32
                        type: integer
                      query:
                        description: The URL's query, such as `sslmode=verify-full`.
                        type: string
                      scheme:
                        description: The URL's scheme, such as `postgresql`.
                        type: string
                    type: object
                  url:
                    description: The address of an application outside the cluster, as `SCHEME://HOST:PORT/PATH`.
                    type: string
                type: object
              parameters:
                description: Settings for a particular client.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              secret:
                description: The Secret with `username` and `password`, in the same namespace.
                properties:
                  apiGroup:
                    description: Empty for a Kubernetes Secret.
                    type: string
                  kind:
                    default: Secret
                    description: Default `Secret`.
                    type: string
                  name:
                    description: The Secret's name.
                    type: string
                type: object
              secretTransforms:
                description: Changes that a client should make to the Secret's keys.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              tlsSecret:
                description: The Secret with the client's certificate, in the same namespace.
                properties:
                  apiGroup:
                    description: Empty for a Kubernetes Secret.
                    type: string
                  kind:
                    default: Secret
                    description: Default `Secret`.
                    type: string
                  name:
                    description: The Secret's name.
                    type: string
                type: object
              type:
                description: The kind of application, such as `kubedb.com/postgres`.
                type: string
              version:
                description: The application's release.
                type: string
            required:
            - clientConfig
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    holdfast.dev/api: mongodb
  name: mongodbcommunity.mongodbcommunity.mongodb.com
spec:
  group: mongodbcommunity.mongodb.com
  names:
    kind: MongoDBCommunity
    listKind: MongoDBCommunityList
    plural: mongodbcommunity
    shortNames:
    - mdbc
    singular: mongodbcommunity
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A MongoDB replica set, with its users and roles.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The wanted state of the replica set.
            properties:
              additionalConnectionStringConfig:
                description: Options for every user's connection strings.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              additionalMongodConfig:
                description: >-
                  Options of `mongod.conf`, with nested or dotted keys. A change restarts the
                  members, one at a time.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              agent:
                description: "Not acted on: Holdfast's agent runs in place of MongoDB's."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              arbiters:
                description: The members that only vote. Fewer than `members`. Default 0.
                format: int32
                type: integer
              automationConfig:
                description: Stops single members.
                properties:
                  processes:
                    description: Settings for single members.
                    items:
                      properties:
                        disabled:
                          description: Keeps the member's server stopped, and its pod running.
                          type: boolean
                        logRotate:
                          description: "Not acted on: the server logs to the container's output."
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        name:
                          description: The member's pod.
                          type: string
                      type: object
                    type: array
                  replicaSet:
                    description: "Not acted on: the replica set is named after the resource, and has the server's default settings."
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              clusterDomain:
                description: The cluster's DNS domain. By default, that of the operator.
                type: string
              featureCompatibilityVersion:
                description: "`MAJOR.MINOR` in quotes, or `AlwaysMatchVersion`. Unset, it starts as the first server's and stays there."
                type: string
              memberConfig:
                description: Votes, priorities and tags, in the order of the members' pods.
                items:
                  properties:
                    priority:
                      description: >-
                        A number from 0 to 1000, in quotes. The highest is preferred as primary, and
                        `"0"` never is. Default `"1"`, and `"0"` without a vote.
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags for read preferences and write concerns.
                      type: object
                    votes:
                      description: 1 or 0. Default 1, for as long as fewer than seven members vote.
                      format: int32
                      type: integer
                  type: object
                type: array
              members:
                description: The members that hold data. With the arbiters, at most 50, of which seven vote.
                format: int32
                type: integer
              prometheus:
                description: Publishes the servers' metrics, behind a password.
                properties:
                  metricsPath:
                    description: Default `/metrics`.
                    type: string
                  passwordSecretRef:
                    description: The password that a scraper must send.
                    properties:
                      key:
                        description: The key that holds the password. Default `password`.
                        type: string
                      name:
                        description: The name of a Secret in the same namespace.
                        type: string
                    type: object
                  port:
                    description: Default 9216.
                    format: int32
                    type: integer
                  tlsSecretKeyRef:
                    description: Serves the metrics over TLS.
                    properties:
                      key:
                        description: "Not acted on: the keys are fixed."
                        type: string
                      name:
                        description: The name of a Secret with `tls.crt` and `tls.key`.
                        type: string
                    type: object
                  username:
                    description: The user name that a scraper must send.
                    type: string
                type: object
              replicaSetHorizons:
                description: >-
                  For each member and then each arbiter, its `host:port` in each horizon. Needs
                  TLS.
                items:
                  additionalProperties:
                    type: string
                  type: object
                type: array
              security:
                description: Authentication, TLS and custom roles.
                properties:
                  authentication:
                    description: How clients log in.
                    properties:
                      agentCertificateSecretRef:
                        description: "Not acted on: the agent logs in with the keyfile."
                        properties:
                          name:
                            description: The name of an object in the same namespace.
                            type: string
                        type: object
                      agentMode:
                        description: "Not acted on: the agent logs in with the keyfile."
                        enum:
                        - SCRAM
                        - SCRAM-SHA-256
                        - SCRAM-SHA-1
                        - X509
                        type: string
                      ignoreUnknownUsers:
                        description: When false, every user that `spec.users` lacks is dropped. Default true.
                        type: boolean
                      modes:
                        description: "`SCRAM` means `SCRAM-SHA-256`, which is the default. `X509` needs TLS."
                        items:
                          enum:
                          - SCRAM
                          - SCRAM-SHA-256
                          - SCRAM-SHA-1
                          - X509
                          type: string
                        type: array
                    type: object
                  roles:
                    description: Custom roles. One that is taken off the list is dropped.
                    items:
                      properties:
                        authenticationRestrictions:
                          description: Where its users may connect from, and to.
                          items:
                            properties:
                              clientSource:
                                description: The clients' IP addresses or CIDR ranges.
                                items:
                                  type: string
                                type: array
                              serverAddress:
                                description: The servers' IP addresses or CIDR ranges.
                                items:
                                  type: string
                                type: array
                            type: object
                          type: array
                        db:
                          description: The database that defines it. Only a role in `admin` reaches other databases.
                          type: string
                        privileges:
                          description: What it allows.
                          items:
                            properties:
                              actions:
                                description: The server's names of the actions, such as `find`.
                                items:
                                  type: string
                                type: array
                              resource:
                                description: Either `db` and `collection`, or `cluster`, or `anyResource`.
                                properties:
                                  anyResource:
                                    description: Everything, system collections included.
                                    type: boolean
                                  cluster:
                                    description: The state of the whole replica set.
                                    type: boolean
                                  collection:
                                    description: A collection, or `""` for all.
                                    type: string
                                  db:
                                    description: A database, or `""` for all.
                                    type: string
                                type: object
                            type: object
                          type: array
                        role:
                          description: The role's name.
                          type: string
                        roles:
                          description: The roles that it inherits from.
                          items:
                            properties:
                              db:
                                description: The role's database.
                                type: string
                              name:
                                description: A built-in or custom role.
                                type: string
                            type: object
                          type: array
                      type: object
                    type: array
                  tls:
                    description: Encryption between clients and members.
                    properties:
                      caCertificateSecretRef:
                        description: The Secret with `ca.crt`. It wins over `caConfigMapRef`.
                        properties:
                          name:
                            description: The name of an object in the same namespace.
                            type: string
                        type: object
                      caConfigMapRef:
                        description: The ConfigMap with `ca.crt`.
                        properties:
                          name:
                            description: The name of an object in the same namespace.
                            type: string
                        type: object
                      certificateKeySecretRef:
                        description: >-
                          The Secret with `tls.crt` and `tls.key`. The certificate must name every
                          member's host.
                        properties:
                          name:
                            description: The name of an object in the same namespace.
                            type: string
                        type: object
                      enabled:
                        description: Turns TLS on. It cannot be turned off again.
                        type: boolean
                      optional:
                        description: Lets clients connect without TLS.
                        type: boolean
                    type: object
                type: object
              statefulSet:
                description: >-
                  Additions to the StatefulSets. The server's container is `mongod`, and the
                  claims are `data-volume` (10G) and `logs-volume` (2G). `spec.serviceName` names the
                  headless Service.
                properties:
                  metadata:
                    description: Additions to the StatefulSet's own metadata.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Added to the object's annotations.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Added to the object's labels.
                        type: object
                    type: object
                  spec:
                    description: >-
                      A StatefulSet spec. Its `template` and `volumeClaimTemplates` are merged over
                      Holdfast's, by name. Holdfast decides the selector and the order of restarts.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              type:
                description: The only type there is.
                enum:
                - ReplicaSet
                type: string
              users:
                description: The database's users. One that is taken off the list is dropped.
                items:
                  properties:
                    additionalConnectionStringConfig:
                      description: Options for this user's connection strings. They win over the resource's.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    connectionStringSecretAnnotations:
                      additionalProperties:
                        type: string
                      description: That Secret's annotations.
                      type: object
                    connectionStringSecretName:
                      description: The Secret that gets the user's connection strings. Default `NAME-DB-USER`.
                      type: string
                    connectionStringSecretNamespace:
                      description: >-
                        That Secret's namespace. Another namespace must list this one in its annotation
                        `holdfast.dev/accept-secrets-from`.
                      type: string
                    db:
                      description: The database that the user logs in to. `$external` for X.509. Default `admin`.
                      type: string
                    name:
                      description: The user's name. In `$external`, the subject of the client's certificate.
                      type: string
                    passwordSecretRef:
                      description: >-
                        The password. Editing its Secret rotates it. Once the user exists, the Secret
                        may be deleted.
                      properties:
                        key:
                          description: The key that holds the password. Default `password`.
                          type: string
                        name:
                          description: The name of a Secret in the same namespace.
                          type: string
                      type: object
                    roles:
                      description: The user's roles.
                      items:
                        properties:
                          db:
                            description: The role's database.
                            type: string
                          name:
                            description: A built-in or custom role.
                            type: string
                        type: object
                      type: array
                    scramCredentialsSecretName:
                      description: >-
                        With `-scram-credentials` added, the Secret that keeps the user's SCRAM keys.
                        Default `NAME-DB-USER`.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              version:
                description: >-
                  The MongoDB release, such as `8.0.23`, from 4.4 on. Upgrade one major release
                  at a time.
                type: string
            required:
            - members
            - version
            type: object
          status:
            description: What the operator last saw.
            properties:
              backups:
                description: What can be restored, if the database names a BackupPolicy.
                properties:
                  history:
                    description: This life of the database, among the histories in that folder.
                    type: string
                  lastBackup:
                    description: The latest Backup that has ended.
                    properties:
                      finishTime:
                        description: When it ended.
                        type: string
                      name:
                        description: The Backup's name.
                        type: string
                      phase:
                        description: "`Succeeded` or `Failed`."
                        enum:
                        - Pending
                        - Running
                        - Succeeded
                        - Failed
                        type: string
                    type: object
                  location:
                    description: The same folder in full, as `s3://BUCKET/FOLDER`.
                    type: string
                  nextBackupTime:
                    description: >-
                      Its next time. One that has passed is made up for as soon as a copy can be
                      taken.
                    type: string
                  path:
                    description: Its folder under the policy's prefix, as `holdfast.dev/restore-from` takes it.
                    type: string
                  policy:
                    description: The BackupPolicy that the database names.
                    type: string
                  restorableFrom:
                    description: The start of the recovery window. Absent until there is a base backup.
                    type: string
                  restorableUntil:
                    description: >-
                      The end of the recovery window. Absent while archiving is less than 60 seconds
                      behind.
                    type: string
                  schedule:
                    description: The schedule in use.
                    type: string
                  timeZone:
                    description: Its time zone.
                    type: string
                type: object
              conditions:
                description: Each aspect of the database's state, with its reason.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed. If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              currentMongoDBArbiters:
                description: The arbiters that are in the replica set.
                format: int64
                minimum: 0
                type: integer
              currentMongoDBMembers:
                description: The members that hold data and are in the replica set.
                format: int64
                minimum: 0
                type: integer
              currentStatefulSetArbitersReplicas:
                description: The replicas of the arbiters' StatefulSet.
                format: int64
                minimum: 0
                type: integer
              currentStatefulSetReplicas:
                description: The replicas of the members' StatefulSet.
                format: int64
                minimum: 0
                type: integer
              failovers:
                description: The latest changes of primary, oldest first.
                items:
                  properties:
                    cause:
                      description: "`Switchover`, `Failover`, `Forced` or `Reinitialized`."
                      type: string
                    from:
                      description: The pod that was the primary.
                      type: string
                    time:
                      description: When the new primary took over, by its own clock.
                      type: string
                    to:
                      description: The pod that became the primary.
                      type: string
                  type: object
                type: array
              members:
                description: The members, in order.
                items:
                  properties:
                    message:
                      description: The same in full, in the server's own words where it has any.
                      type: string
                    name:
                      description: The pod's name.
                      type: string
                    node:
                      description: The node that the pod is on.
                      type: string
                    ready:
                      description: The member serves and, if it is a standby, streams and has caught up.
                      type: boolean
                    reason:
                      description: What is wrong with the member or what it is doing, in one word.
                      type: string
                    role:
                      description: "`primary`, `standby`, `arbiter`, `peer`, `pooler` or `down`."
                      type: string
                  type: object
                type: array
              message:
                description: What is awaited, or what is wrong.
                type: string
              mongoUri:
                description: A connection string, without credentials.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              phase:
                description: "`Running` once the replica set is as the spec asks, and `Failed` when that takes a person."
                enum:
                - Pending
                - Running
                - Failed
                type: string
              primary:
                description: The pod that accepts writes.
                type: string
              version:
                description: The version that all members ran when the phase was last `Running`.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    holdfast.dev/api: opsmanager
  name: opsmanagers.mongodb.com
spec:
  group: mongodb.com
  names:
    kind: MongoDBOpsManager
    listKind: MongoDBOpsManagerList
    plural: opsmanagers
    shortNames:
    - om
    singular: opsmanager
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: Replicas
      type: integer
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .status.opsManager.phase
      name: State (OpsManager)
      type: string
    - jsonPath: .status.applicationDatabase.phase
      name: State (AppDB)
      type: string
    - jsonPath: .status.backup.phase
      name: State (Backup)
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Degraded")].reason
      name: Warnings
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: MongoDB Ops Manager, with its Application Database and its Backup Daemons.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The wanted state of Ops Manager, its database and its backup.
            properties:
              adminCredentials:
                description: >-
                  The Secret with the first administrator's `Username`, `Password`, `FirstName`
                  and `LastName`. It is needed only until that user exists.
                type: string
              applicationDatabase:
                description: The replica set that holds Ops Manager's own data.
                properties:
                  additionalMongodConfig:
                    description: >-
                      Options of `mongod.conf`, with nested or dotted keys. A change restarts the
                      members, one at a time.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  agent:
                    description: "Not acted on: Holdfast's agent runs in place of MongoDB's."
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  automationConfig:
                    description: Stops single members.
                    properties:
                      processes:
                        description: Settings for single members.
                        items:
                          properties:
                            disabled:
                              description: Keeps the member's server stopped, and its pod running.
                              type: boolean
                            logRotate:
                              description: "Not acted on: the server logs to the container's output."
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            name:
                              description: The member's pod.
                              type: string
                          type: object
                        type: array
                      replicaSet:
                        description: "Not acted on: the replica set is named after the resource, and has the server's default settings."
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  cloudManager:
                    description: "Not acted on: the Application Database belongs to no project."
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  clusterDomain:
                    description: "Not acted on: `spec.clusterDomain` decides."
                    type: string
                  clusterSpecList:
                    description: >-
                      The members in each Kubernetes cluster. Scale a cluster to 0 before removing
                      its entry.
                    items:
                      properties:
                        clusterName:
                          description: The name of a member cluster, as `kubectl holdfast clusters list` shows it.
                          type: string
                        externalAccess:
                          description: Replaces the shared `externalAccess` in this cluster.
                          properties:
                            externalDomain:
                              description: Makes each member's host name `POD.DOMAIN`. You provide the DNS records.
                              type: string
                            externalService:
                              description: Additions to each member's LoadBalancer Service.
                              properties:
                                annotations:
                                  additionalProperties:
                                    type: string
                                  description: Added to the Service's annotations.
                                  type: object
                                spec:
                                  description: A Service spec, merged over Holdfast's.
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                          type: object
                        memberConfig:
                          description: Votes, priorities and tags, in the order of this cluster's pods.
                          items:
                            properties:
                              priority:
                                description: >-
                                  A number from 0 to 1000, in quotes. The highest is preferred as primary, and
                                  `"0"` never is. Default `"1"`, and `"0"` without a vote.
                                type: string
                              tags:
                                additionalProperties:
                                  type: string
                                description: Tags for read preferences and write concerns.
                                type: object
                              votes:
                                description: 1 or 0. Default 1, for as long as fewer than seven members vote.
                                format: int32
                                type: integer
                            type: object
                          type: array
                        members:
                          description: The members in this cluster. May be 0.
                          format: int32
                          type: integer
                        podSpec:
                          description: >-
                            This cluster's pods and volumes. The template is merged over the shared one,
                            and `persistence` replaces it.
                          properties:
                            cpu:
                              description: "Not acted on: it is retired. Set the `resources` of the server's container in `podTemplate`."
                              x-kubernetes-int-or-string: true
                            cpuRequests:
                              description: Not acted on, as `cpu`.
                              x-kubernetes-int-or-string: true
                            memory:
                              description: Not acted on, as `cpu`.
                              x-kubernetes-int-or-string: true
                            memoryRequests:
                              description: Not acted on, as `cpu`.
                              x-kubernetes-int-or-string: true
                            persistence:
                              description: The members' volumes. Only their sizes can change, upwards.
                              properties:
                                multiple:
                                  description: A claim each for data, journal and logs.
                                  properties:
                                    data:
                                      description: Default 16G.
                                      properties:
                                        labelSelector:
                                          description: A label selector for the PersistentVolumes that may be bound.
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        storage:
                                          description: The size, such as `20Gi`.
                                          type: string
                                        storageClass:
                                          description: "The StorageClass. Default: the cluster's."
                                          type: string
                                      type: object
                                    journal:
                                      description: Default 1G.
                                      properties:
                                        labelSelector:
                                          description: A label selector for the PersistentVolumes that may be bound.
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        storage:
                                          description: The size, such as `20Gi`.
                                          type: string
                                        storageClass:
                                          description: "The StorageClass. Default: the cluster's."
                                          type: string
                                      type: object
                                    logs:
                                      description: Default 3G.
                                      properties:
                                        labelSelector:
                                          description: A label selector for the PersistentVolumes that may be bound.
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        storage:
                                          description: The size, such as `20Gi`.
                                          type: string
                                        storageClass:
                                          description: "The StorageClass. Default: the cluster's."
                                          type: string
                                      type: object
                                  type: object
                                single:
                                  description: One claim, `data`, for data, journal and logs. This is the default, with 16G.
                                  properties:
                                    labelSelector:
                                      description: A label selector for the PersistentVolumes that may be bound.
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    storage:
                                      description: The size, such as `20Gi`.
                                      type: string
                                    storageClass:
                                      description: "The StorageClass. Default: the cluster's."
                                      type: string
                                  type: object
                              type: object
                            podTemplate:
                              description: >-
                                A pod template, merged over Holdfast's by name. The server's container is
                                `mongod`, or in a `MongoDB` `mongodb-enterprise-database`.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        service:
                          description: "Not acted on: each cluster's Services are named after its index."
                          type: string
                        statefulSet:
                          description: Additions to this cluster's StatefulSet, merged over `podSpec`.
                          properties:
                            metadata:
                              description: Additions to the StatefulSet's own metadata.
                              properties:
                                annotations:
                                  additionalProperties:
                                    type: string
                                  description: Added to the object's annotations.
                                  type: object
                                labels:
                                  additionalProperties:
                                    type: string
                                  description: Added to the object's labels.
                                  type: object
                              type: object
                            spec:
                              description: >-
                                A StatefulSet spec. Its `template` and `volumeClaimTemplates` are merged over
                                Holdfast's, by name. Holdfast decides the selector and the order of restarts.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                      type: object
                    type: array
                  connectivity:
                    description: "Refused: the Application Database has no horizons."
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  credentials:
                    description: "Not acted on: the Application Database belongs to no project."
                    type: string
                  externalAccess:
                    description: Gives each member a Service for clients outside its cluster.
                    properties:
                      externalDomain:
                        description: Makes each member's host name `POD.DOMAIN`. You provide the DNS records.
                        type: string
                      externalService:
                        description: Additions to each member's LoadBalancer Service.
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Added to the Service's annotations.
                            type: object
                          spec:
                            description: A Service spec, merged over Holdfast's.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                    type: object
                  featureCompatibilityVersion:
                    description: "`MAJOR.MINOR` in quotes, or `AlwaysMatchVersion`. Unset, it starts as the first server's and stays there."
                    type: string
                  memberConfig:
                    description: >-
                      Votes, priorities and tags, in the order of the members' pods. Not acted on
                      with `MultiCluster`.
                    items:
                      properties:
                        priority:
                          description: >-
                            A number from 0 to 1000, in quotes. The highest is preferred as primary, and
                            `"0"` never is. Default `"1"`, and `"0"` without a vote.
                          type: string
                        tags:
                          additionalProperties:
                            type: string
                          description: Tags for read preferences and write concerns.
                          type: object
                        votes:
                          description: 1 or 0. Default 1, for as long as fewer than seven members vote.
                          format: int32
                          type: integer
                      type: object
                    type: array
                  members:
                    description: 3 to 50, of which seven vote. Not acted on with `MultiCluster`.
                    format: int32
                    type: integer
                  monitoringAgent:
                    description: "Not acted on: Holdfast's agent serves the metrics."
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  opsManager:
                    description: "Not acted on: the Application Database belongs to no project."
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  passwordSecretKeyRef:
                    description: "The password of the user `mongodb-ops-manager`. Default: a random one, in the Secret `NAME-db-om-password`."
                    properties:
                      key:
                        description: The key that holds the password. Default `password`.
                        type: string
                      name:
                        description: The name of a Secret in the same namespace.
                        type: string
                    type: object
                  persistent:
                    description: "Not acted on: it is retired, and members always have volumes."
                    type: boolean
                  podSpec:
                    description: The members' pods and volumes.
                    properties:
                      cpu:
                        description: "Not acted on: it is retired. Set the `resources` of the server's container in `podTemplate`."
                        x-kubernetes-int-or-string: true
                      cpuRequests:
                        description: Not acted on, as `cpu`.
                        x-kubernetes-int-or-string: true
                      memory:
                        description: Not acted on, as `cpu`.
                        x-kubernetes-int-or-string: true
                      memoryRequests:
                        description: Not acted on, as `cpu`.
                        x-kubernetes-int-or-string: true
                      persistence:
                        description: The members' volumes. Only their sizes can change, upwards.
                        properties:
                          multiple:
                            description: A claim each for data, journal and logs.
                            properties:
                              data:
                                description: Default 16G.
                                properties:
                                  labelSelector:
                                    description: A label selector for the PersistentVolumes that may be bound.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  storage:
                                    description: The size, such as `20Gi`.
                                    type: string
                                  storageClass:
                                    description: "The StorageClass. Default: the cluster's."
                                    type: string
                                type: object
                              journal:
                                description: Default 1G.
                                properties:
                                  labelSelector:
                                    description: A label selector for the PersistentVolumes that may be bound.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  storage:
                                    description: The size, such as `20Gi`.
                                    type: string
                                  storageClass:
                                    description: "The StorageClass. Default: the cluster's."
                                    type: string
                                type: object
                              logs:
                                description: Default 3G.
                                properties:
                                  labelSelector:
                                    description: A label selector for the PersistentVolumes that may be bound.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  storage:
                                    description: The size, such as `20Gi`.
                                    type: string
                                  storageClass:
                                    description: "The StorageClass. Default: the cluster's."
                                    type: string
                                type: object
                            type: object
                          single:
                            description: One claim, `data`, for data, journal and logs. This is the default, with 16G.
                            properties:
                              labelSelector:
                                description: A label selector for the PersistentVolumes that may be bound.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              storage:
                                description: The size, such as `20Gi`.
                                type: string
                              storageClass:
                                description: "The StorageClass. Default: the cluster's."
                                type: string
                            type: object
                        type: object
                      podTemplate:
                        description: >-
                          A pod template, merged over Holdfast's by name. The server's container is
                          `mongod`, or in a `MongoDB` `mongodb-enterprise-database`.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  prometheus:
                    description: Publishes the servers' metrics, behind a password.
                    properties:
                      metricsPath:
                        description: Default `/metrics`.
                        type: string
                      passwordSecretRef:
                        description: The password that a scraper must send.
                        properties:
                          key:
                            description: The key that holds the password. Default `password`.
                            type: string
                          name:
                            description: The name of a Secret in the same namespace.
                            type: string
                        type: object
                      port:
                        description: Default 9216.
                        format: int32
                        type: integer
                      tlsSecretKeyRef:
                        description: Serves the metrics over TLS.
                        properties:
                          key:
                            description: "Not acted on: the keys are fixed."
                            type: string
                          name:
                            description: The name of a Secret with `tls.crt` and `tls.key`.
                            type: string
                        type: object
                      username:
                        description: The user name that a scraper must send.
                        type: string
                    type: object
                  security:
                    description: TLS. Clients always log in with SCRAM.
                    properties:
                      authentication:
                        description: "Not acted on: clients always log in with SCRAM."
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      certsSecretPrefix:
                        description: >-
                          Turns TLS on, with the certificate in the Secret `PREFIX-NAME-db-cert`. It
                          cannot be turned off again.
                        type: string
                      roleRefs:
                        description: "Not acted on: Ops Manager is the only user."
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      roles:
                        description: "Not acted on: Ops Manager is the only user."
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      tls:
                        description: The CA, and TLS without a prefix.
                        properties:
                          additionalCertificateDomains:
                            description: "Not acted on: the certificate is used as it is."
                            items:
                              type: string
                            type: array
                          ca:
                            description: The ConfigMap whose key `ca-pem` holds the CA. Default `NAME-db-ca`.
                            type: string
                          enabled:
                            description: >-
                              Without `certsSecretPrefix`, turns TLS on with the certificate in the Secret
                              `NAME-db-cert`.
                            type: boolean
                        type: object
                    type: object
                  service:
                    description: >-
                      The name of the headless Service. Default `NAME-db-svc`. Not acted on with
                      `MultiCluster`.
                    type: string
                  topology:
                    description: "`MultiCluster` spreads the members over the clusters of `clusterSpecList`. Default `SingleCluster`."
                    enum:
                    - SingleCluster
                    - MultiCluster
                    type: string
                  type:
                    description: Only `ReplicaSet` is accepted.
                    type: string
                  version:
                    description: >-
                      A major release of MongoDB, such as `8.0.23`, from 4.4 on. Upgrade one major
                      release at a time.
                    type: string
                type: object
              backup:
                description: The Backup Daemons and the stores. Backup is on unless `enabled` is false.
                properties:
                  assignmentLabels:
                    description: The daemons' labels, by which Ops Manager assigns them to projects.
                    items:
                      type: string
                    type: array
                  blockStores:
                    description: Snapshot stores in MongoDB databases.
                    items:
                      properties:
                        assignmentLabels:
                          description: Labels by which Ops Manager assigns the store to projects.
                          items:
                            type: string
                          type: array
                        mongodbResourceRef:
                          description: >-
                            The `MongoDB` or, if there is none of that name, the `MongoDBCommunity` that
                            holds the store.
                          properties:
                            name:
                              description: The resource's name.
                              type: string
                            namespace:
                              description: "Default: this one. Another must list this one in its annotation `holdfast.dev/share-databases-with`."
                              type: string
                          type: object
                        mongodbUserRef:
                          description: "Who logs in: a `MongoDBUser`, or an entry of the `MongoDBCommunity`'s `users`."
                          properties:
                            name:
                              description: The user's name, in the database's namespace.
                              type: string
                          type: object
                        name:
                          description: The store's id in Ops Manager.
                          type: string
                      type: object
                    type: array
                  enabled:
                    description: Default true. False removes the daemons, and keeps their claims and the stores.
                    type: boolean
                  encryption:
                    description: Encrypted backups.
                    properties:
                      kmip:
                        description: Keys from a KMIP server.
                        properties:
                          server:
                            description: The KMIP server.
                            properties:
                              ca:
                                description: The ConfigMap whose `ca.pem` signs the server's certificate.
                                type: string
                              url:
                                description: The server's `host:port`.
                                type: string
                            type: object
                        type: object
                    type: object
                  externalServiceEnabled:
                    description: >-
                      False keeps the port of queryable backups off the Service `NAME-svc-ext`.
                      Default true.
                    type: boolean
                  fileSystemStores:
                    description: Snapshot stores that were made in Ops Manager. Holdfast checks that they exist.
                    items:
                      properties:
                        name:
                          description: The store's id in Ops Manager.
                          type: string
                      type: object
                    type: array
                  headDB:
                    description: Each daemon's claim `head`. Default `32G`. It can grow, and not shrink.
                    properties:
                      labelSelector:
                        description: A label selector for the PersistentVolumes that may be bound.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      storage:
                        description: The size, such as `20Gi`.
                        type: string
                      storageClass:
                        description: "The StorageClass. Default: the cluster's."
                        type: string
                    type: object
                  jvmParameters:
                    description: Flags for the daemons' JVM.
                    items:
                      type: string
                    type: array
                  logging:
                    description: The daemons' logging.
                    properties:
                      LogBackAccessRef:
                        description: The ConfigMap with `logback-access.xml`.
                        properties:
                          name:
                            description: The name of an object in the same namespace.
                            type: string
                        type: object
                      LogBackRef:
                        description: The ConfigMap with `logback.xml`.
                        properties:
                          name:
                            description: The name of an object in the same namespace.
                            type: string
                        type: object
                    type: object
                  members:
                    description: >-
                      The number of Backup Daemons. Default 1. With `MultiCluster`, `clusterSpecList`
                      decides.
                    format: int32
                    type: integer
                  opLogStores:
                    description: Oplog stores in MongoDB databases.
                    items:
                      properties:
                        assignmentLabels:
                          description: Labels by which Ops Manager assigns the store to projects.
                          items:
                            type: string
                          type: array
                        mongodbResourceRef:
                          description: >-
                            The `MongoDB` or, if there is none of that name, the `MongoDBCommunity` that
                            holds the store.
                          properties:
                            name:
                              description: The resource's name.
                              type: string
                            namespace:
                              description: "Default: this one. Another must list this one in its annotation `holdfast.dev/share-databases-with`."
                              type: string
                          type: object
                        mongodbUserRef:
                          description: "Who logs in: a `MongoDBUser`, or an entry of the `MongoDBCommunity`'s `users`."
                          properties:
                            name:
                              description: The user's name, in the database's namespace.
                              type: string
                          type: object
                        name:
                          description: The store's id in Ops Manager.
                          type: string
                      type: object
                    type: array
                  queryableBackupSecretRef:
                    description: The Secret with `queryable.pem`, for queryable backups.
                    properties:
                      name:
                        description: The name of an object in the same namespace.
                        type: string
                    type: object
                  s3OpLogStores:
                    description: Oplog stores in S3 buckets.
                    items:
                      properties:
                        assignmentLabels:
                          description: Labels by which Ops Manager assigns the store to projects.
                          items:
                            type: string
                          type: array
                        customCertificate:
                          description: Trusts the Application Database's CA for the endpoint.
                          type: boolean
                        customCertificateSecretRefs:
                          description: Authorities to trust for the endpoint.
                          items:
                            properties:
                              key:
                                description: The key that holds PEM certificates.
                                type: string
                              name:
                                description: The Secret's name.
                                type: string
                              optional:
                                description: The Secret or its key may be absent.
                                type: boolean
                            type: object
                          type: array
                        irsaEnabled:
                          description: Logs in with the IAM role of the pods' service account.
                          type: boolean
                        mongodbResourceRef:
                          description: "The `MongoDB` or `MongoDBCommunity` that holds the store's metadata. Default: the Application Database."
                          properties:
                            name:
                              description: The resource's name.
                              type: string
                            namespace:
                              description: "Default: this one. Another must list this one in its annotation `holdfast.dev/share-databases-with`."
                              type: string
                          type: object
                        mongodbUserRef:
                          description: "Who logs in to that database: a `MongoDBUser`, or an entry of the `MongoDBCommunity`'s `users`."
                          properties:
                            name:
                              description: The user's name, in the database's namespace.
                              type: string
                          type: object
                        name:
                          description: The store's id in Ops Manager.
                          type: string
                        objectLockEnabled:
                          description: >-
                            Locks snapshots against deletion. Not for oplog stores. Needs Ops Manager
                            8.0.19.
                          type: boolean
                        pathStyleAccessEnabled:
                          description: Puts the bucket in the path, not in the host name.
                          type: boolean
                        s3BucketEndpoint:
                          description: The S3 service's address.
                          type: string
                        s3BucketName:
                          description: The bucket's name.
                          type: string
                        s3RegionOverride:
                          description: The region, where the endpoint does not imply it.
                          type: string
                        s3SecretRef:
                          description: The Secret with `accessKey` and `secretKey`. Required without `irsaEnabled`.
                          properties:
                            name:
                              description: The name of an object in the same namespace.
                              type: string
                          type: object
                      type: object
                    type: array
                  s3Stores:
                    description: Snapshot stores in S3 buckets.
                    items:
                      properties:
                        assignmentLabels:
                          description: Labels by which Ops Manager assigns the store to projects.
                          items:
                            type: string
                          type: array
                        customCertificate:
                          description: Trusts the Application Database's CA for the endpoint.
                          type: boolean
                        customCertificateSecretRefs:
                          description: Authorities to trust for the endpoint.
                          items:
                            properties:
                              key:
                                description: The key that holds PEM certificates.
                                type: string
                              name:
                                description: The Secret's name.
                                type: string
                              optional:
                                description: The Secret or its key may be absent.
                                type: boolean
                            type: object
                          type: array
                        irsaEnabled:
                          description: Logs in with the IAM role of the pods' service account.
                          type: boolean
                        mongodbResourceRef:
                          description: "The `MongoDB` or `MongoDBCommunity` that holds the store's metadata. Default: the Application Database."
                          properties:
                            name:
                              description: The resource's name.
                              type: string
                            namespace:
                              description: "Default: this one. Another must list this one in its annotation `holdfast.dev/share-databases-with`."
                              type: string
                          type: object
                        mongodbUserRef:
                          description: "Who logs in to that database: a `MongoDBUser`, or an entry of the `MongoDBCommunity`'s `users`."
                          properties:
                            name:
                              description: The user's name, in the database's namespace.
                              type: string
                          type: object
                        name:
                          description: The store's id in Ops Manager.
                          type: string
                        objectLockEnabled:
                          description: >-
                            Locks snapshots against deletion. Not for oplog stores. Needs Ops Manager
                            8.0.19.
                          type: boolean
                        pathStyleAccessEnabled:
                          description: Puts the bucket in the path, not in the host name.
                          type: boolean
                        s3BucketEndpoint:
                          description: The S3 service's address.
                          type: string
                        s3BucketName:
                          description: The bucket's name.
                          type: string
                        s3RegionOverride:
                          description: The region, where the endpoint does not imply it.
                          type: string
                        s3SecretRef:
                          description: The Secret with `accessKey` and `secretKey`. Required without `irsaEnabled`.
                          properties:
                            name:
                              description: The name of an object in the same namespace.
                              type: string
                          type: object
                      type: object
                    type: array
                  statefulSet:
                    description: Additions to the daemons' StatefulSet. Its container is `mongodb-backup-daemon`.
                    properties:
                      metadata:
                        description: Additions to the StatefulSet's own metadata.
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Added to the object's annotations.
                            type: object
                          labels:
                            additionalProperties:
                              type: string
                            description: Added to the object's labels.
                            type: object
                        type: object
                      spec:
                        description: >-
                          A StatefulSet spec. Its `template` and `volumeClaimTemplates` are merged over
                          Holdfast's, by name. Holdfast decides the selector and the order of restarts.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                type: object
              clusterDomain:
                description: The cluster's DNS domain. By default, that of the operator.
                type: string
              clusterName:
                description: The older spelling of `clusterDomain`, which wins when both are set.
                type: string
              clusterSpecList:
                description: The member clusters of the application and the daemons. Needs `MultiCluster`.
                items:
                  properties:
                    backup:
                      description: "The Backup Daemons in this cluster. Default: none."
                      properties:
                        assignmentLabels:
                          description: Replaces `spec.backup.assignmentLabels` in this cluster.
                          items:
                            type: string
                          type: array
                        headDB:
                          description: Its fields replace those of `spec.backup.headDB` in this cluster.
                          properties:
                            labelSelector:
                              description: A label selector for the PersistentVolumes that may be bound.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            storage:
                              description: The size, such as `20Gi`.
                              type: string
                            storageClass:
                              description: "The StorageClass. Default: the cluster's."
                              type: string
                          type: object
                        jvmParameters:
                          description: Replaces `spec.backup.jvmParameters` in this cluster.
                          items:
                            type: string
                          type: array
                        members:
                          description: The number of Backup Daemons in this cluster.
                          format: int32
                          type: integer
                        statefulSet:
                          description: Merged over `spec.backup.statefulSet` in this cluster.
                          properties:
                            metadata:
                              description: Additions to the StatefulSet's own metadata.
                              properties:
                                annotations:
                                  additionalProperties:
                                    type: string
                                  description: Added to the object's annotations.
                                  type: object
                                labels:
                                  additionalProperties:
                                    type: string
                                  description: Added to the object's labels.
                                  type: object
                              type: object
                            spec:
                              description: >-
                                A StatefulSet spec. Its `template` and `volumeClaimTemplates` are merged over
                                Holdfast's, by name. Holdfast decides the selector and the order of restarts.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                      type: object
                    clusterDomain:
                      description: This cluster's DNS domain. Default `spec.clusterDomain`.
                      type: string
                    clusterName:
                      description: The cluster's context in the operator's kubeconfig Secret.
                      type: string
                    configuration:
                      additionalProperties:
                        type: string
                      description: Properties for this cluster, over `spec.configuration`.
                      type: object
                    externalConnectivity:
                      description: Replaces `spec.externalConnectivity` in this cluster.
                      properties:
                        annotations:
                          additionalProperties:
                            type: string
                          description: The Service's annotations.
                          type: object
                        clusterIP:
                          description: "The Service's address: `None` for a headless Service, or empty to be given one."
                          type: string
                        externalTrafficPolicy:
                          description: Whether traffic from outside may pass on to another node.
                          enum:
                          - Cluster
                          - Local
                          type: string
                        loadBalancerIP:
                          description: The address to ask a load balancer for.
                          type: string
                        port:
                          description: >-
                            The node port, or the external load balancer's port. Default 8080, and 8443
                            with TLS.
                          format: int32
                          type: integer
                        type:
                          description: The Service's type.
                          enum:
                          - LoadBalancer
                          - NodePort
                          - ClusterIP
                          type: string
                      type: object
                    jvmParameters:
                      description: Replaces `spec.jvmParameters` in this cluster.
                      items:
                        type: string
                      type: array
                    members:
                      description: The number of application pods in this cluster.
                      format: int32
                      type: integer
                    statefulSet:
                      description: Merged over `spec.statefulSet` in this cluster.
                      properties:
                        metadata:
                          description: Additions to the StatefulSet's own metadata.
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              description: Added to the object's annotations.
                              type: object
                            labels:
                              additionalProperties:
                                type: string
                              description: Added to the object's labels.
                              type: object
                          type: object
                        spec:
                          description: >-
                            A StatefulSet spec. Its `template` and `volumeClaimTemplates` are merged over
                            Holdfast's, by name. Holdfast decides the selector and the order of restarts.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                  required:
                  - clusterName
                  - members
                  type: object
                type: array
              configuration:
                additionalProperties:
                  type: string
                description: Ops Manager's properties. A name cannot hold an underscore.
                type: object
              externalConnectivity:
                description: Adds the Service `NAME-svc-ext`.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: The Service's annotations.
                    type: object
                  clusterIP:
                    description: "The Service's address: `None` for a headless Service, or empty to be given one."
                    type: string
                  externalTrafficPolicy:
                    description: Whether traffic from outside may pass on to another node.
                    enum:
                    - Cluster
                    - Local
                    type: string
                  loadBalancerIP:
                    description: The address to ask a load balancer for.
                    type: string
                  port:
                    description: >-
                      The node port, or the external load balancer's port. Default 8080, and 8443
                      with TLS.
                    format: int32
                    type: integer
                  type:
                    description: The Service's type.
                    enum:
                    - LoadBalancer
                    - NodePort
                    - ClusterIP
                    type: string
                type: object
              internalConnectivity:
                description: >-
                  Changes the Service `NAME-svc`, which is otherwise headless, or has a cluster
                  IP with `MultiCluster`.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: The Service's annotations.
                    type: object
                  clusterIP:
                    description: "The Service's address: `None` for a headless Service, or empty to be given one."
                    type: string
                  externalTrafficPolicy:
                    description: Whether traffic from outside may pass on to another node.
                    enum:
                    - Cluster
                    - Local
                    type: string
                  loadBalancerIP:
                    description: The address to ask a load balancer for.
                    type: string
                  port:
                    description: >-
                      The node port, or the external load balancer's port. Default 8080, and 8443
                      with TLS.
                    format: int32
                    type: integer
                  type:
                    description: The Service's type.
                    enum:
                    - LoadBalancer
                    - NodePort
                    - ClusterIP
                    type: string
                type: object
              jvmParameters:
                description: >-
                  Flags for the application's JVM. Without `-Xmx`, the heap is 90% of the
                  container's memory.
                items:
                  type: string
                type: array
              logging:
                description: The application's logging.
                properties:
                  LogBackAccessRef:
                    description: The ConfigMap with `logback-access.xml`.
                    properties:
                      name:
                        description: The name of an object in the same namespace.
                        type: string
                    type: object
                  LogBackRef:
                    description: The ConfigMap with `logback.xml`.
                    properties:
                      name:
                        description: The name of an object in the same namespace.
                        type: string
                    type: object
                type: object
              opsManagerURL:
                description: "Where the operator calls the application, as `https://host:port`. Default: the Service `NAME-svc`."
                type: string
              replicas:
                description: >-
                  The number of application pods. Default 1. With `MultiCluster`,
                  `clusterSpecList` decides.
                format: int32
                type: integer
              security:
                description: HTTPS for the application.
                properties:
                  certsSecretPrefix:
                    description: Turns HTTPS on, with the certificate in the Secret `PREFIX-NAME-cert`.
                    type: string
                  tls:
                    description: The certificate and its CA.
                    properties:
                      ca:
                        description: "The ConfigMap whose `mms-ca.crt` the operator trusts. Default: the issuers in the certificate's Secret."
                        type: string
                      secretRef:
                        description: >-
                          Turns HTTPS on, with this Secret's `tls.crt` and `tls.key`, or its
                          `server.pem`. It wins over the prefix.
                        properties:
                          name:
                            description: The name of an object in the same namespace.
                            type: string
                        type: object
                    type: object
                type: object
              statefulSet:
                description: >-
                  Additions to the application's StatefulSet. Its container is
                  `mongodb-ops-manager`.
                properties:
                  metadata:
                    description: Additions to the StatefulSet's own metadata.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Added to the object's annotations.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Added to the object's labels.
                        type: object
                    type: object
                  spec:
                    description: >-
                      A StatefulSet spec. Its `template` and `volumeClaimTemplates` are merged over
                      Holdfast's, by name. Holdfast decides the selector and the order of restarts.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              topology:
                description: >-
                  Whether the application and the daemons run here or in member clusters. Default
                  `SingleCluster`. Immutable.
                enum:
                - SingleCluster
                - MultiCluster
                type: string
              version:
                description: >-
                  The Ops Manager release, such as `8.0.26`. It may rise by one major version at
                  a time, and never fall.
                type: string
            required:
            - applicationDatabase
            - version
            type: object
          status:
            description: What the operator last saw.
            properties:
              applicationDatabase:
                description: >-
                  The Application Database. `primary`, `members` and `failovers` beside this part
                  are also about it.
                properties:
                  clusterStatusList:
                    description: The members in each member cluster.
                    items:
                      properties:
                        clusterName:
                          description: The member cluster.
                          type: string
                        members:
                          description: Its members.
                          format: int64
                          minimum: 0
                          type: integer
                      type: object
                    type: array
                  featureCompatibilityVersion:
                    description: The featureCompatibilityVersion of the data.
                    type: string
                  lastTransition:
                    description: When the phase last changed.
                    type: string
                  members:
                    description: The members of the replica set.
                    format: int64
                    minimum: 0
                    type: integer
                  message:
                    description: What is awaited, or what is wrong.
                    type: string
                  observedGeneration:
                    description: The generation of the spec that this part describes.
                    format: int64
                    type: integer
                  phase:
                    description: "`Running` once this part is as the spec asks, and `Failed` when that takes a person."
                    enum:
                    - Pending
                    - Running
                    - Failed
                    - Disabled
                    - Unsupported
                    type: string
                  pvc:
                    description: The StatefulSets whose claims are growing.
                    items:
                      properties:
                        phase:
                          description: "`PVC Resize - PVC Is Resizing`."
                          type: string
                        statefulsetName:
                          description: The StatefulSet that the claims belong to.
                          type: string
                      type: object
                    type: array
                  resourcesNotReady:
                    description: The objects that this part waits for.
                    items:
                      properties:
                        errors:
                          description: Why its pods cannot run.
                          items:
                            properties:
                              message:
                                description: The cause in full.
                                type: string
                              reason:
                                description: The cause in one word.
                                type: string
                            type: object
                          type: array
                        kind:
                          description: The object's kind.
                          type: string
                        message:
                          description: What it lacks.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                      type: object
                    type: array
                  survivesLossOf:
                    description: The member clusters that could each be lost, and leave a majority.
                    items:
                      type: string
                    type: array
                  version:
                    description: The version that ran when the phase was last `Running`.
                    type: string
                  warnings:
                    description: What is amiss without holding anything up.
                    items:
                      type: string
                    type: array
                type: object
              backup:
                description: The Backup Daemons and the stores.
                properties:
                  clusterStatusList:
                    description: The daemons that are ready in each member cluster.
                    items:
                      properties:
                        clusterName:
                          description: The member cluster.
                          type: string
                        replicas:
                          description: Its pods that are ready.
                          format: int64
                          minimum: 0
                          type: integer
                      type: object
                    type: array
                  lastTransition:
                    description: When the phase last changed.
                    type: string
                  message:
                    description: What is awaited, or what is wrong.
                    type: string
                  observedGeneration:
                    description: The generation of the spec that this part describes.
                    format: int64
                    type: integer
                  phase:
                    description: "`Running` once this part is as the spec asks, and `Failed` when that takes a person."
                    enum:
                    - Pending
                    - Running
                    - Failed
                    - Disabled
                    - Unsupported
                    type: string
                  pvc:
                    description: The StatefulSets whose claims are growing.
                    items:
                      properties:
                        phase:
                          description: "`PVC Resize - PVC Is Resizing`."
                          type: string
                        statefulsetName:
                          description: The StatefulSet that the claims belong to.
                          type: string
                      type: object
                    type: array
                  resourcesNotReady:
                    description: The objects that this part waits for.
                    items:
                      properties:
                        errors:
                          description: Why its pods cannot run.
                          items:
                            properties:
                              message:
                                description: The cause in full.
                                type: string
                              reason:
                                description: The cause in one word.
                                type: string
                            type: object
                          type: array
                        kind:
                          description: The object's kind.
                          type: string
                        message:
                          description: What it lacks.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                      type: object
                    type: array
                  version:
                    description: The version that ran when the phase was last `Running`.
                    type: string
                  warnings:
                    description: What is amiss without holding anything up.
                    items:
                      type: string
                    type: array
                type: object
              backups:
                description: What can be restored, if the database names a BackupPolicy.
                properties:
                  history:
                    description: This life of the database, among the histories in that folder.
                    type: string
                  lastBackup:
                    description: The latest Backup that has ended.
                    properties:
                      finishTime:
                        description: When it ended.
                        type: string
                      name:
                        description: The Backup's name.
                        type: string
                      phase:
                        description: "`Succeeded` or `Failed`."
                        enum:
                        - Pending
                        - Running
                        - Succeeded
                        - Failed
                        type: string
                    type: object
                  location:
                    description: The same folder in full, as `s3://BUCKET/FOLDER`.
                    type: string
                  nextBackupTime:
                    description: >-
                      Its next time. One that has passed is made up for as soon as a copy can be
                      taken.
                    type: string
                  path:
                    description: Its folder under the policy's prefix, as `holdfast.dev/restore-from` takes it.
                    type: string
                  policy:
                    description: The BackupPolicy that the database names.
                    type: string
                  restorableFrom:
                    description: The start of the recovery window. Absent until there is a base backup.
                    type: string
                  restorableUntil:
                    description: >-
                      The end of the recovery window. Absent while archiving is less than 60 seconds
                      behind.
                    type: string
                  schedule:
                    description: The schedule in use.
                    type: string
                  timeZone:
                    description: Its time zone.
                    type: string
                type: object
              conditions:
                description: Each aspect of the database's state, with its reason.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed. If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              failovers:
                description: The latest changes of primary, oldest first.
                items:
                  properties:
                    cause:
                      description: "`Switchover`, `Failover`, `Forced` or `Reinitialized`."
                      type: string
                    from:
                      description: The pod that was the primary.
                      type: string
                    time:
                      description: When the new primary took over, by its own clock.
                      type: string
                    to:
                      description: The pod that became the primary.
                      type: string
                  type: object
                type: array
              members:
                description: The members, in order.
                items:
                  properties:
                    message:
                      description: The same in full, in the server's own words where it has any.
                      type: string
                    name:
                      description: The pod's name.
                      type: string
                    node:
                      description: The node that the pod is on.
                      type: string
                    ready:
                      description: The member serves and, if it is a standby, streams and has caught up.
                      type: boolean
                    reason:
                      description: What is wrong with the member or what it is doing, in one word.
                      type: string
                    role:
                      description: "`primary`, `standby`, `arbiter`, `peer`, `pooler` or `down`."
                      type: string
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              opsManager:
                description: The application.
                properties:
                  clusterStatusList:
                    description: The same count for each member cluster.
                    items:
                      properties:
                        clusterName:
                          description: The member cluster.
                          type: string
                        replicas:
                          description: Its pods that are ready.
                          format: int64
                          minimum: 0
                          type: integer
                      type: object
                    type: array
                  lastTransition:
                    description: When the phase last changed.
                    type: string
                  message:
                    description: What is awaited, or what is wrong.
                    type: string
                  observedGeneration:
                    description: The generation of the spec that this part describes.
                    format: int64
                    type: integer
                  phase:
                    description: "`Running` once this part is as the spec asks, and `Failed` when that takes a person."
                    enum:
                    - Pending
                    - Running
                    - Failed
                    - Disabled
                    - Unsupported
                    type: string
                  pvc:
                    description: The StatefulSets whose claims are growing.
                    items:
                      properties:
                        phase:
                          description: "`PVC Resize - PVC Is Resizing`."
                          type: string
                        statefulsetName:
                          description: The StatefulSet that the claims belong to.
                          type: string
                      type: object
                    type: array
                  replicas:
                    description: The pods that are ready.
                    format: int64
                    minimum: 0
                    type: integer
                  resourcesNotReady:
                    description: The objects that this part waits for.
                    items:
                      properties:
                        errors:
                          description: Why its pods cannot run.
                          items:
                            properties:
                              message:
                                description: The cause in full.
                                type: string
                              reason:
                                description: The cause in one word.
                                type: string
                            type: object
                          type: array
                        kind:
                          description: The object's kind.
                          type: string
                        message:
                          description: What it lacks.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                      type: object
                    type: array
                  url:
                    description: The application's address inside the cluster, or `spec.opsManagerURL`.
                    type: string
                  version:
                    description: The version that ran when the phase was last `Running`.
                    type: string
                  warnings:
                    description: What is amiss without holding anything up.
                    items:
                      type: string
                    type: array
                type: object
              primary:
                description: The pod that accepts writes.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    holdfast.dev/api: mdb
  name: mongodb.mongodb.com
spec:
  group: mongodb.com
  names:
    kind: MongoDB
    listKind: MongoDBList
    plural: mongodb
    shortNames:
    - mdb
    singular: mongodb
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A MongoDB standalone, replica set or sharded cluster.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The wanted state of the database.
            properties:
              additionalMongodConfig:
                description: >-
                  Options of `mongod.conf`, with nested or dotted keys. A change restarts the
                  members, one at a time. Not acted on in a `ShardedCluster`, whose parts have their
                  own.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              agent:
                description: "Not acted on: Holdfast's agent runs the servers, and MongoDB's has fixed settings."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              backup:
                description: Ops Manager's backups, which need a project and an Enterprise server.
                properties:
                  assignmentLabels:
                    description: The labels of the daemons and stores that may serve the project.
                    items:
                      type: string
                    type: array
                  autoTerminateOnDeletion:
                    description: "Not acted on: deleting the resource keeps its snapshots."
                    type: boolean
                  encryption:
                    description: Encrypts the snapshots.
                    properties:
                      kmip:
                        description: With the key server that the `MongoDBOpsManager` names.
                        properties:
                          client:
                            description: >-
                              The certificate is the key `tls.crt` of the Secret `NAME-kmip-client`. Its
                              password, if it has one, is the key `password` of `NAME-kmip-client-password`.
                            properties:
                              clientCertificatePrefix:
                                description: With a dash, it stands before the names of those Secrets.
                                type: string
                            type: object
                        type: object
                    type: object
                  mode:
                    description: "`disabled` stops the job and keeps its snapshots, and `terminated` deletes them. Default `disabled`."
                    enum:
                    - enabled
                    - disabled
                    - terminated
                    type: string
                  snapshotSchedule:
                    description: What it leaves out stays as Ops Manager has it.
                    properties:
                      clusterCheckpointIntervalMin:
                        description: The minutes between a sharded cluster's checkpoints.
                        format: int64
                        minimum: 0
                        type: integer
                      dailySnapshotRetentionDays:
                        description: How long one snapshot of each day is kept.
                        format: int64
                        minimum: 0
                        type: integer
                      fullIncrementalDayOfWeek:
                        description: The day of the full snapshot, such as `SUNDAY`.
                        type: string
                      monthlySnapshotRetentionMonths:
                        description: The same for each month.
                        format: int64
                        minimum: 0
                        type: integer
                      pointInTimeWindowHours:
                        description: How far back any moment can be restored.
                        format: int64
                        minimum: 0
                        type: integer
                      referenceHourOfDay:
                        description: The hour of the first snapshot of a day, in UTC.
                        format: int64
                        minimum: 0
                        type: integer
                      referenceMinuteOfHour:
                        description: Its minute.
                        format: int64
                        minimum: 0
                        type: integer
                      snapshotIntervalHours:
                        description: 6, 8, 12 or 24.
                        format: int64
                        minimum: 0
                        type: integer
                      snapshotRetentionDays:
                        description: How long each snapshot is kept.
                        format: int64
                        minimum: 0
                        type: integer
                      weeklySnapshotRetentionWeeks:
                        description: The same for each week.
                        format: int64
                        minimum: 0
                        type: integer
                    type: object
                type: object
              cloudManager:
                description: The same as `opsManager`.
                properties:
                  configMapRef:
                    description: >-
                      The ConfigMap with `baseUrl`, and perhaps `projectName`, `orgId` and
                      `sslMMSCAConfigMap`.
                    properties:
                      name:
                        description: The name of an object in the same namespace.
                        type: string
                    type: object
                type: object
              clusterDomain:
                description: The cluster's DNS domain. By default, that of the operator.
                type: string
              configServerCount:
                description: The number of config servers.
                format: int32
                type: integer
              configSrv:
                description: The config servers' settings.
                properties:
                  additionalMongodConfig:
                    description: Options of the server's configuration file, with nested or dotted keys.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  agent:
                    description: "Not acted on: Holdfast's agent runs in place of MongoDB's."
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  clusterSpecList:
                    description: "Refused: it is for `MultiCluster`."
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              configSrvPodSpec:
                description: The config servers' pods and volumes. Their data volume has 5G by default.
                properties:
                  cpu:
                    description: "Not acted on: it is retired. Set the `resources` of the server's container in `podTemplate`."
                    x-kubernetes-int-or-string: true
                  cpuRequests:
                    description: Not acted on, as `cpu`.
                    x-kubernetes-int-or-string: true
                  memory:
                    description: Not acted on, as `cpu`.
                    x-kubernetes-int-or-string: true
                  memoryRequests:
                    description: Not acted on, as `cpu`.
                    x-kubernetes-int-or-string: true
                  persistence:
                    description: The members' volumes. Only their sizes can change, upwards.
                    properties:
                      multiple:
                        description: A claim each for data, journal and logs.
                        properties:
                          data:
                            description: Default 16G.
                            properties:
                              labelSelector:
                                description: A label selector for the PersistentVolumes that may be bound.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              storage:
                                description: The size, such as `20Gi`.
                                type: string
                              storageClass:
                                description: "The StorageClass. Default: the cluster's."
                                type: string
                            type: object
                          journal:
                            description: Default 1G.
                            properties:
                              labelSelector:
                                description: A label selector for the PersistentVolumes that may be bound.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              storage:
                                description: The size, such as `20Gi`.
                                type: string
                              storageClass:
                                description: "The StorageClass. Default: the cluster's."
                                type: string
                            type: object
                          logs:
                            description: Default 3G.
                            properties:
                              labelSelector:
                                description: A label selector for the PersistentVolumes that may be bound.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              storage:
                                description: The size, such as `20Gi`.
                                type: string
                              storageClass:
                                description: "The StorageClass. Default: the cluster's."
                                type: string
                            type: object
                        type: object
                      single:
                        description: One claim, `data`, for data, journal and logs. This is the default, with 16G.
                        properties:
                          labelSelector:
                            description: A label selector for the PersistentVolumes that may be bound.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          storage:
                            description: The size, such as `20Gi`.
                            type: string
                          storageClass:
                            description: "The StorageClass. Default: the cluster's."
                            type: string
                        type: object
                    type: object
                  podTemplate:
                    description: >-
                      A pod template, merged over Holdfast's by name. The server's container is
                      `mongod`, or in a `MongoDB` `mongodb-enterprise-database`.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              connectivity:
                description: Other names for the members of a `ReplicaSet`.
                properties:
                  replicaSetHorizons:
                    description: For each member, its `host:port` in each horizon. Needs TLS.
                    items:
                      additionalProperties:
                        type: string
                      type: object
                    type: array
                type: object
              credentials:
                description: The Secret with an API key for the project, as `publicKey` and `privateKey`.
                type: string
              duplicateServiceObjects:
                description: "Not acted on: it is for `MultiCluster`."
                type: boolean
              externalAccess:
                description: Gives each member, or each router, a Service for clients outside the cluster.
                properties:
                  externalDomain:
                    description: Makes each member's host name `POD.DOMAIN`. You provide the DNS records.
                    type: string
                  externalService:
                    description: Additions to each member's LoadBalancer Service.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Added to the Service's annotations.
                        type: object
                      spec:
                        description: A Service spec, merged over Holdfast's.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                type: object
              featureCompatibilityVersion:
                description: "`MAJOR.MINOR` in quotes, or `AlwaysMatchVersion`. Unset, it starts as the first server's and stays there."
                type: string
              logLevel:
                description: Not acted on, as `agent`.
                type: string
              memberConfig:
                description: >-
                  Votes, priorities and tags, in the order of the pods of the replica set, or of
                  each shard.
                items:
                  properties:
                    priority:
                      description: >-
                        A number from 0 to 1000, in quotes. The highest is preferred as primary, and
                        `"0"` never is. Default `"1"`, and `"0"` without a vote.
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags for read preferences and write concerns.
                      type: object
                    votes:
                      description: 1 or 0. Default 1, for as long as fewer than seven members vote.
                      format: int32
                      type: integer
                  type: object
                type: array
              members:
                description: "The size of a `ReplicaSet`: 1 to 50, of which seven vote."
                format: int32
                type: integer
              mongodsPerShardCount:
                description: The members of each shard.
                format: int32
                type: integer
              mongos:
                description: The routers' settings.
                properties:
                  additionalMongodConfig:
                    description: Options of the server's configuration file, with nested or dotted keys.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  agent:
                    description: "Not acted on: Holdfast's agent runs in place of MongoDB's."
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  clusterSpecList:
                    description: "Refused: it is for `MultiCluster`."
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              mongosCount:
                description: The number of routers.
                format: int32
                type: integer
              mongosPodSpec:
                description: The routers' pods.
                properties:
                  cpu:
                    description: "Not acted on: it is retired. Set the `resources` of the server's container in `podTemplate`."
                    x-kubernetes-int-or-string: true
                  cpuRequests:
                    description: Not acted on, as `cpu`.
                    x-kubernetes-int-or-string: true
                  memory:
                    description: Not acted on, as `cpu`.
                    x-kubernetes-int-or-string: true
                  memoryRequests:
                    description: Not acted on, as `cpu`.
                    x-kubernetes-int-or-string: true
                  persistence:
                    description: The members' volumes. Only their sizes can change, upwards.
                    properties:
                      multiple:
                        description: A claim each for data, journal and logs.
                        properties:
                          data:
                            description: Default 16G.
                            properties:
                              labelSelector:
                                description: A label selector for the PersistentVolumes that may be bound.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              storage:
                                description: The size, such as `20Gi`.
                                type: string
                              storageClass:
                                description: "The StorageClass. Default: the cluster's."
                                type: string
                            type: object
                          journal:
                            description: Default 1G.
                            properties:
                              labelSelector:
                                description: A label selector for the PersistentVolumes that may be bound.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              storage:
                                description: The size, such as `20Gi`.
                                type: string
                              storageClass:
                                description: "The StorageClass. Default: the cluster's."
                                type: string
                            type: object
                          logs:
                            description: Default 3G.
                            properties:
                              labelSelector:
                                description: A label selector for the PersistentVolumes that may be bound.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              storage:
                                description: The size, such as `20Gi`.
                                type: string
                              storageClass:
                                description: "The StorageClass. Default: the cluster's."
                                type: string
                            type: object
                        type: object
                      single:
                        description: One claim, `data`, for data, journal and logs. This is the default, with 16G.
                        properties:
                          labelSelector:
                            description: A label selector for the PersistentVolumes that may be bound.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          storage:
                            description: The size, such as `20Gi`.
                            type: string
                          storageClass:
                            description: "The StorageClass. Default: the cluster's."
                            type: string
                        type: object
                    type: object
                  podTemplate:
                    description: >-
                      A pod template, merged over Holdfast's by name. The server's container is
                      `mongod`, or in a `MongoDB` `mongodb-enterprise-database`.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              opsManager:
                description: >-
                  A project in which Ops Manager monitors the database and backs it up. The
                  database runs without one too.
                properties:
                  configMapRef:
                    description: >-
                      The ConfigMap with `baseUrl`, and perhaps `projectName`, `orgId` and
                      `sslMMSCAConfigMap`.
                    properties:
                      name:
                        description: The name of an object in the same namespace.
                        type: string
                    type: object
                type: object
              persistent:
                description: When false, a member's data dies with its pod. Default true.
                type: boolean
              podSpec:
                description: The members' pods and volumes. Not acted on in a `ShardedCluster`.
                properties:
                  cpu:
                    description: "Not acted on: it is retired. Set the `resources` of the server's container in `podTemplate`."
                    x-kubernetes-int-or-string: true
                  cpuRequests:
                    description: Not acted on, as `cpu`.
                    x-kubernetes-int-or-string: true
                  memory:
                    description: Not acted on, as `cpu`.
                    x-kubernetes-int-or-string: true
                  memoryRequests:
                    description: Not acted on, as `cpu`.
                    x-kubernetes-int-or-string: true
                  persistence:
                    description: The members' volumes. Only their sizes can change, upwards.
                    properties:
                      multiple:
                        description: A claim each for data, journal and logs.
                        properties:
                          data:
                            description: Default 16G.
                            properties:
                              labelSelector:
                                description: A label selector for the PersistentVolumes that may be bound.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              storage:
                                description: The size, such as `20Gi`.
                                type: string
                              storageClass:
                                description: "The StorageClass. Default: the cluster's."
                                type: string
                            type: object
                          journal:
                            description: Default 1G.
                            properties:
                              labelSelector:
                                description: A label selector for the PersistentVolumes that may be bound.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              storage:
                                description: The size, such as `20Gi`.
                                type: string
                              storageClass:
                                description: "The StorageClass. Default: the cluster's."
                                type: string
                            type: object
                          logs:
                            description: Default 3G.
                            properties:
                              labelSelector:
                                description: A label selector for the PersistentVolumes that may be bound.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              storage:
                                description: The size, such as `20Gi`.
                                type: string
                              storageClass:
                                description: "The StorageClass. Default: the cluster's."
                                type: string
                            type: object
                        type: object
                      single:
                        description: One claim, `data`, for data, journal and logs. This is the default, with 16G.
                        properties:
                          labelSelector:
                            description: A label selector for the PersistentVolumes that may be bound.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          storage:
                            description: The size, such as `20Gi`.
                            type: string
                          storageClass:
                            description: "The StorageClass. Default: the cluster's."
                            type: string
                        type: object
                    type: object
                  podTemplate:
                    description: >-
                      A pod template, merged over Holdfast's by name. The server's container is
                      `mongod`, or in a `MongoDB` `mongodb-enterprise-database`.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              prometheus:
                description: Publishes the servers' metrics, behind a password.
                properties:
                  metricsPath:
                    description: Default `/metrics`.
                    type: string
                  passwordSecretRef:
                    description: The password that a scraper must send.
                    properties:
                      key:
                        description: The key that holds the password. Default `password`.
                        type: string
                      name:
                        description: The name of a Secret in the same namespace.
                        type: string
                    type: object
                  port:
                    description: Default 9216.
                    format: int32
                    type: integer
                  tlsSecretKeyRef:
                    description: Serves the metrics over TLS.
                    properties:
                      key:
                        description: "Not acted on: the keys are fixed."
                        type: string
                      name:
                        description: The name of a Secret with `tls.crt` and `tls.key`.
                        type: string
                    type: object
                  username:
                    description: The user name that a scraper must send.
                    type: string
                type: object
              security:
                description: Authentication, TLS and custom roles.
                properties:
                  authentication:
                    description: >-
                      How clients log in. Without it they need not, and anyone who reaches the
                      database may do anything.
                    properties:
                      agents:
                        description: "Not acted on: the agent logs in with the keyfile."
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      enabled:
                        description: Makes clients log in.
                        type: boolean
                      ignoreUnknownUsers:
                        description: When false, every user that has no `MongoDBUser` is dropped. Default true.
                        type: boolean
                      internalCluster:
                        description: "Not acted on: servers log in to each other with the keyfile."
                        type: string
                      ldap:
                        description: "Not acted on: the mode `LDAP` is refused."
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      modes:
                        description: "`SCRAM` means `SCRAM-SHA-256`, which is the default. `X509` needs TLS. `LDAP` and `OIDC` are refused."
                        items:
                          enum:
                          - SCRAM
                          - SCRAM-SHA-256
                          - SCRAM-SHA-1
                          - MONGODB-CR
                          - X509
                          - LDAP
                          - OIDC
                          type: string
                        type: array
                      oidcProviderConfigs:
                        description: "Not acted on: the mode `OIDC` is refused."
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      requireClientTLSAuthentication:
                        description: "Refused when true: the agent has no client certificate."
                        type: boolean
                    type: object
                  certsSecretPrefix:
                    description: >-
                      Turns TLS on, with the certificates in the Secrets `PREFIX-SET-cert`, where
                      `SET` is a StatefulSet's name. It cannot be turned off again.
                    type: string
                  roleRefs:
                    description: "Refused: list the roles under `roles`."
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  roles:
                    description: Custom roles. One that is taken off the list is dropped.
                    items:
                      properties:
                        authenticationRestrictions:
                          description: Where its users may connect from, and to.
                          items:
                            properties:
                              clientSource:
                                description: The clients' IP addresses or CIDR ranges.
                                items:
                                  type: string
                                type: array
                              serverAddress:
                                description: The servers' IP addresses or CIDR ranges.
                                items:
                                  type: string
                                type: array
                            type: object
                          type: array
                        db:
                          description: The database that defines it. Only a role in `admin` reaches other databases.
                          type: string
                        privileges:
                          description: What it allows.
                          items:
                            properties:
                              actions:
                                description: The server's names of the actions, such as `find`.
                                items:
                                  type: string
                                type: array
                              resource:
                                description: Either `db` and `collection`, or `cluster`, or `anyResource`.
                                properties:
                                  anyResource:
                                    description: Everything, system collections included.
                                    type: boolean
                                  cluster:
                                    description: The state of the whole replica set.
                                    type: boolean
                                  collection:
                                    description: A collection, or `""` for all.
                                    type: string
                                  db:
                                    description: A database, or `""` for all.
                                    type: string
                                type: object
                            type: object
                          type: array
                        role:
                          description: The role's name.
                          type: string
                        roles:
                          description: The roles that it inherits from.
                          items:
                            properties:
                              db:
                                description: The role's database.
                                type: string
                              name:
                                description: A built-in or custom role.
                                type: string
                            type: object
                          type: array
                      type: object
                    type: array
                  tls:
                    description: The CA, and TLS without a prefix.
                    properties:
                      additionalCertificateDomains:
                        description: "Not acted on: the certificates are used as they are."
                        items:
                          type: string
                        type: array
                      ca:
                        description: The ConfigMap whose key `ca-pem` holds the CA. Default `NAME-ca`.
                        type: string
                      enabled:
                        description: >-
                          Without `certsSecretPrefix`, turns TLS on with the certificates in the Secrets
                          `SET-cert`.
                        type: boolean
                    type: object
                type: object
              service:
                description: The headless Service of the members, or of the routers. Default `NAME-svc`.
                type: string
              shard:
                description: The shards' settings.
                properties:
                  additionalMongodConfig:
                    description: Options of the server's configuration file, with nested or dotted keys.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  agent:
                    description: "Not acted on: Holdfast's agent runs in place of MongoDB's."
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  clusterSpecList:
                    description: "Refused: it is for `MultiCluster`."
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              shardCount:
                description: >-
                  The number of shards, up to 100. The last ones are drained before they are
                  removed.
                format: int32
                type: integer
              shardOverrides:
                description: >-
                  Other settings for some shards. Keep a shard's entry until that shard has been
                  removed.
                items:
                  properties:
                    additionalMongodConfig:
                      description: Replaces that of `shard`. The port has to be the same.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    agent:
                      description: "Not acted on: Holdfast's agent runs in place of MongoDB's."
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    clusterSpecList:
                      description: "Refused: it is for `MultiCluster`."
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    memberConfig:
                      description: Replaces `memberConfig`.
                      items:
                        properties:
                          priority:
                            description: >-
                              A number from 0 to 1000, in quotes. The highest is preferred as primary, and
                              `"0"` never is. Default `"1"`, and `"0"` without a vote.
                            type: string
                          tags:
                            additionalProperties:
                              type: string
                            description: Tags for read preferences and write concerns.
                            type: object
                          votes:
                            description: 1 or 0. Default 1, for as long as fewer than seven members vote.
                            format: int32
                            type: integer
                        type: object
                      type: array
                    members:
                      description: Replaces `mongodsPerShardCount`.
                      format: int32
                      type: integer
                    podSpec:
                      description: >-
                        Its template is merged over `shardPodSpec`'s, and its `persistence` replaces
                        that one's.
                      properties:
                        cpu:
                          description: "Not acted on: it is retired. Set the `resources` of the server's container in `podTemplate`."
                          x-kubernetes-int-or-string: true
                        cpuRequests:
                          description: Not acted on, as `cpu`.
                          x-kubernetes-int-or-string: true
                        memory:
                          description: Not acted on, as `cpu`.
                          x-kubernetes-int-or-string: true
                        memoryRequests:
                          description: Not acted on, as `cpu`.
                          x-kubernetes-int-or-string: true
                        persistence:
                          description: The members' volumes. Only their sizes can change, upwards.
                          properties:
                            multiple:
                              description: A claim each for data, journal and logs.
                              properties:
                                data:
                                  description: Default 16G.
                                  properties:
                                    labelSelector:
                                      description: A label selector for the PersistentVolumes that may be bound.
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    storage:
                                      description: The size, such as `20Gi`.
                                      type: string
                                    storageClass:
                                      description: "The StorageClass. Default: the cluster's."
                                      type: string
                                  type: object
                                journal:
                                  description: Default 1G.
                                  properties:
                                    labelSelector:
                                      description: A label selector for the PersistentVolumes that may be bound.
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    storage:
                                      description: The size, such as `20Gi`.
                                      type: string
                                    storageClass:
                                      description: "The StorageClass. Default: the cluster's."
                                      type: string
                                  type: object
                                logs:
                                  description: Default 3G.
                                  properties:
                                    labelSelector:
                                      description: A label selector for the PersistentVolumes that may be bound.
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    storage:
                                      description: The size, such as `20Gi`.
                                      type: string
                                    storageClass:
                                      description: "The StorageClass. Default: the cluster's."
                                      type: string
                                  type: object
                              type: object
                            single:
                              description: One claim, `data`, for data, journal and logs. This is the default, with 16G.
                              properties:
                                labelSelector:
                                  description: A label selector for the PersistentVolumes that may be bound.
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                storage:
                                  description: The size, such as `20Gi`.
                                  type: string
                                storageClass:
                                  description: "The StorageClass. Default: the cluster's."
                                  type: string
                              type: object
                          type: object
                        podTemplate:
                          description: >-
                            A pod template, merged over Holdfast's by name. The server's container is
                            `mongod`, or in a `MongoDB` `mongodb-enterprise-database`.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    shardNames:
                      description: The shards, each as `NAME-INDEX`.
                      items:
                        type: string
                      type: array
                    statefulSet:
                      description: Additions to these shards' StatefulSets.
                      properties:
                        metadata:
                          description: Additions to the StatefulSet's own metadata.
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              description: Added to the object's annotations.
                              type: object
                            labels:
                              additionalProperties:
                                type: string
                              description: Added to the object's labels.
                              type: object
                          type: object
                        spec:
                          description: >-
                            A StatefulSet spec. Its `template` and `volumeClaimTemplates` are merged over
                            Holdfast's, by name. Holdfast decides the selector and the order of restarts.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                  type: object
                type: array
              shardPodSpec:
                description: The shards' pods and volumes.
                properties:
                  cpu:
                    description: "Not acted on: it is retired. Set the `resources` of the server's container in `podTemplate`."
                    x-kubernetes-int-or-string: true
                  cpuRequests:
                    description: Not acted on, as `cpu`.
                    x-kubernetes-int-or-string: true
                  memory:
                    description: Not acted on, as `cpu`.
                    x-kubernetes-int-or-string: true
                  memoryRequests:
                    description: Not acted on, as `cpu`.
                    x-kubernetes-int-or-string: true
                  persistence:
                    description: The members' volumes. Only their sizes can change, upwards.
                    properties:
                      multiple:
                        description: A claim each for data, journal and logs.
                        properties:
                          data:
                            description: Default 16G.
                            properties:
                              labelSelector:
                                description: A label selector for the PersistentVolumes that may be bound.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              storage:
                                description: The size, such as `20Gi`.
                                type: string
                              storageClass:
                                description: "The StorageClass. Default: the cluster's."
                                type: string
                            type: object
                          journal:
                            description: Default 1G.
                            properties:
                              labelSelector:
                                description: A label selector for the PersistentVolumes that may be bound.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              storage:
                                description: The size, such as `20Gi`.
                                type: string
                              storageClass:
                                description: "The StorageClass. Default: the cluster's."
                                type: string
                            type: object
                          logs:
                            description: Default 3G.
                            properties:
                              labelSelector:
                                description: A label selector for the PersistentVolumes that may be bound.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              storage:
                                description: The size, such as `20Gi`.
                                type: string
                              storageClass:
                                description: "The StorageClass. Default: the cluster's."
                                type: string
                            type: object
                        type: object
                      single:
                        description: One claim, `data`, for data, journal and logs. This is the default, with 16G.
                        properties:
                          labelSelector:
                            description: A label selector for the PersistentVolumes that may be bound.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          storage:
                            description: The size, such as `20Gi`.
                            type: string
                          storageClass:
                            description: "The StorageClass. Default: the cluster's."
                            type: string
                        type: object
                    type: object
                  podTemplate:
                    description: >-
                      A pod template, merged over Holdfast's by name. The server's container is
                      `mongod`, or in a `MongoDB` `mongodb-enterprise-database`.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              shardSpecificPodSpec:
                description: For each shard in turn, laid over `shardPodSpec`.
                items:
                  properties:
                    cpu:
                      description: "Not acted on: it is retired. Set the `resources` of the server's container in `podTemplate`."
                      x-kubernetes-int-or-string: true
                    cpuRequests:
                      description: Not acted on, as `cpu`.
                      x-kubernetes-int-or-string: true
                    memory:
                      description: Not acted on, as `cpu`.
                      x-kubernetes-int-or-string: true
                    memoryRequests:
                      description: Not acted on, as `cpu`.
                      x-kubernetes-int-or-string: true
                    persistence:
                      description: The members' volumes. Only their sizes can change, upwards.
                      properties:
                        multiple:
                          description: A claim each for data, journal and logs.
                          properties:
                            data:
                              description: Default 16G.
                              properties:
                                labelSelector:
                                  description: A label selector for the PersistentVolumes that may be bound.
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                storage:
                                  description: The size, such as `20Gi`.
                                  type: string
                                storageClass:
                                  description: "The StorageClass. Default: the cluster's."
                                  type: string
                              type: object
                            journal:
                              description: Default 1G.
                              properties:
                                labelSelector:
                                  description: A label selector for the PersistentVolumes that may be bound.
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                storage:
                                  description: The size, such as `20Gi`.
                                  type: string
                                storageClass:
                                  description: "The StorageClass. Default: the cluster's."
                                  type: string
                              type: object
                            logs:
                              description: Default 3G.
                              properties:
                                labelSelector:
                                  description: A label selector for the PersistentVolumes that may be bound.
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                storage:
                                  description: The size, such as `20Gi`.
                                  type: string
                                storageClass:
                                  description: "The StorageClass. Default: the cluster's."
                                  type: string
                              type: object
                          type: object
                        single:
                          description: One claim, `data`, for data, journal and logs. This is the default, with 16G.
                          properties:
                            labelSelector:
                              description: A label selector for the PersistentVolumes that may be bound.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            storage:
                              description: The size, such as `20Gi`.
                              type: string
                            storageClass:
                              description: "The StorageClass. Default: the cluster's."
                              type: string
                          type: object
                      type: object
                    podTemplate:
                      description: >-
                        A pod template, merged over Holdfast's by name. The server's container is
                        `mongod`, or in a `MongoDB` `mongodb-enterprise-database`.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                type: array
              statefulSet:
                description: >-
                  Additions to the StatefulSet, merged over `podSpec`. In a `ShardedCluster`, to
                  every StatefulSet.
                properties:
                  metadata:
                    description: Additions to the StatefulSet's own metadata.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Added to the object's annotations.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Added to the object's labels.
                        type: object
                    type: object
                  spec:
                    description: >-
                      A StatefulSet spec. Its `template` and `volumeClaimTemplates` are merged over
                      Holdfast's, by name. Holdfast decides the selector and the order of restarts.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              topology:
                description: "`MultiCluster` is refused."
                enum:
                - SingleCluster
                - MultiCluster
                type: string
              type:
                description: >-
                  A `Standalone` runs as a replica set of one member, and can become a
                  `ReplicaSet`. Neither can become a `ShardedCluster`.
                enum:
                - Standalone
                - ReplicaSet
                - ShardedCluster
                type: string
              version:
                description: >-
                  The MongoDB release, such as `8.0.23`, from 4.4 on. With `-ent`, the Enterprise
                  image runs. Upgrade one major release at a time.
                type: string
            required:
            - type
            - version
            type: object
          status:
            description: What the operator last saw.
            properties:
              backup:
                description: Its backup job in Ops Manager.
                properties:
                  statusName:
                    description: As Ops Manager gives it, such as `STARTED`.
                    type: string
                type: object
              backups:
                description: What can be restored, if the database names a BackupPolicy.
                properties:
                  history:
                    description: This life of the database, among the histories in that folder.
                    type: string
                  lastBackup:
                    description: The latest Backup that has ended.
                    properties:
                      finishTime:
                        description: When it ended.
                        type: string
                      name:
                        description: The Backup's name.
                        type: string
                      phase:
                        description: "`Succeeded` or `Failed`."
                        enum:
                        - Pending
                        - Running
                        - Succeeded
                        - Failed
                        type: string
                    type: object
                  location:
                    description: The same folder in full, as `s3://BUCKET/FOLDER`.
                    type: string
                  nextBackupTime:
                    description: >-
                      Its next time. One that has passed is made up for as soon as a copy can be
                      taken.
                    type: string
                  path:
                    description: Its folder under the policy's prefix, as `holdfast.dev/restore-from` takes it.
                    type: string
                  policy:
                    description: The BackupPolicy that the database names.
                    type: string
                  restorableFrom:
                    description: The start of the recovery window. Absent until there is a base backup.
                    type: string
                  restorableUntil:
                    description: >-
                      The end of the recovery window. Absent while archiving is less than 60 seconds
                      behind.
                    type: string
                  schedule:
                    description: The schedule in use.
                    type: string
                  timeZone:
                    description: Its time zone.
                    type: string
                type: object
              conditions:
                description: Each aspect of the database's state, with its reason.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed. If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              configServerCount:
                description: The config servers.
                format: int64
                minimum: 0
                type: integer
              failovers:
                description: The latest changes of primary, oldest first.
                items:
                  properties:
                    cause:
                      description: "`Switchover`, `Failover`, `Forced` or `Reinitialized`."
                      type: string
                    from:
                      description: The pod that was the primary.
                      type: string
                    time:
                      description: When the new primary took over, by its own clock.
                      type: string
                    to:
                      description: The pod that became the primary.
                      type: string
                  type: object
                type: array
              featureCompatibilityVersion:
                description: That of the data.
                type: string
              link:
                description: That project's page.
                type: string
              members:
                description: The members, in order.
                items:
                  properties:
                    message:
                      description: The same in full, in the server's own words where it has any.
                      type: string
                    name:
                      description: The pod's name.
                      type: string
                    node:
                      description: The node that the pod is on.
                      type: string
                    ready:
                      description: The member serves and, if it is a standby, streams and has caught up.
                      type: boolean
                    reason:
                      description: What is wrong with the member or what it is doing, in one word.
                      type: string
                    role:
                      description: "`primary`, `standby`, `arbiter`, `peer`, `pooler` or `down`."
                      type: string
                  type: object
                type: array
              message:
                description: What is awaited, or what is wrong.
                type: string
              mongoUri:
                description: A connection string, without credentials.
                type: string
              mongodsPerShardCount:
                description: The members of the first shard.
                format: int64
                minimum: 0
                type: integer
              mongosCount:
                description: The routers.
                format: int64
                minimum: 0
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              phase:
                description: "`Running` once the database is as the spec asks, and `Failed` when that takes a person."
                enum:
                - Pending
                - Running
                - Failed
                type: string
              primary:
                description: The pod that accepts writes.
                type: string
              projectId:
                description: Its project in Ops Manager.
                type: string
              restoredTo:
                description: "For a sharded cluster that was restored: the one time that all its shards came back to."
                properties:
                  clusterTime:
                    description: The same exactly, as the cluster time `SECONDS.INCREMENT`.
                    type: string
                  time:
                    description: Every write that was acknowledged before this second is there.
                    type: string
                type: object
              shardCount:
                description: The shards that run, those that are being drained included.
                format: int64
                minimum: 0
                type: integer
              version:
                description: The version that all servers ran when the phase was last `Running`.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    holdfast.dev/api: mdb
  name: mongodbusers.mongodb.com
spec:
  group: mongodb.com
  names:
    kind: MongoDBUser
    listKind: MongoDBUserList
    plural: mongodbusers
    shortNames:
    - mdbu
    singular: mongodbuser
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A user of a MongoDB.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A user. Deleting the object drops it.
            properties:
              connectionStringSecretName:
                description: The Secret that gets the user's connection strings. Default `MONGODB-NAME-DB`.
                type: string
              db:
                description: The database that the user logs in to. `$external` for X.509. Default `admin`.
                type: string
              mongodbResourceRef:
                description: The `MongoDB`.
                properties:
                  name:
                    description: The name of a `MongoDB`.
                    type: string
                  namespace:
                    description: Only the user's own namespace is served.
                    type: string
                type: object
              passwordSecretKeyRef:
                description: >-
                  The password. Editing its Secret rotates it. Once the user exists, the Secret
                  may be deleted.
                properties:
                  key:
                    description: The key that holds the password. Default `password`.
                    type: string
                  name:
                    description: The name of a Secret in the same namespace.
                    type: string
                type: object
              roles:
                description: The user's roles.
                items:
                  properties:
                    db:
                      description: The role's database.
                      type: string
                    name:
                      description: A built-in or custom role.
                      type: string
                  type: object
                type: array
              username:
                description: The user's name. In `$external`, the subject of the client's certificate.
                type: string
            required:
            - username
            type: object
          status:
            default:
              message: waiting for the MongoDB that spec.mongodbResourceRef names, in this namespace
              phase: Pending
            description: What the database last said of the user.
            properties:
              db:
                description: The database that it logs in to.
                type: string
              message:
                description: What is awaited, or what is wrong.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              phase:
                description: "`Updated` once the server has the user as the spec asks, `Failed` when that takes a person, and else `Pending`."
                type: string
              roles:
                description: As in the spec.
                items:
                  properties:
                    db:
                      description: The role's database.
                      type: string
                    name:
                      description: A built-in or custom role.
                      type: string
                  type: object
                type: array
              username:
                description: As in the spec.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    holdfast.dev/api: aerospike
  name: aerospikeclusters.asdb.aerospike.com
spec:
  group: asdb.aerospike.com
  names:
    kind: AerospikeCluster
    listKind: AerospikeClusterList
    plural: aerospikeclusters
    singular: aerospikecluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.size
      name: Size
      type: integer
    - jsonPath: .spec.image
      name: Image
      type: string
    - jsonPath: .spec.podSpec.multiPodPerHost
      name: MultiPodPerHost
      type: boolean
    - jsonPath: .spec.podSpec.hostNetwork
      name: HostNetwork
      type: boolean
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: "An Aerospike cluster: equal nodes, in one or more racks, that share out the records."
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            properties:
              name:
                maxLength: 50
                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                type: string
            type: object
          spec:
            description: The wanted state of the cluster.
            properties:
              aerospikeAccessControl:
                description: Users and roles. Required when `aerospikeConfig.security` is present.
                properties:
                  adminPolicy:
                    description: "Not acted on: the agents' timeouts are fixed."
                    properties:
                      timeout:
                        description: Milliseconds.
                        format: int64
                        type: integer
                    type: object
                  roles:
                    description: Roles beyond the predefined ones.
                    items:
                      properties:
                        name:
                          description: The role's name.
                          type: string
                        privileges:
                          description: Each is `PRIVILEGE`, `PRIVILEGE.NAMESPACE` or `PRIVILEGE.NAMESPACE.SET`.
                          items:
                            type: string
                          type: array
                        readQuota:
                          description: "Reads a second. It needs `security.enable-quotas`. Default: no limit."
                          format: int64
                          minimum: 0
                          type: integer
                        whitelist:
                          description: "The addresses and ranges that the role's users may connect from. Default: any."
                          items:
                            type: string
                          type: array
                        writeQuota:
                          description: "Writes a second. It needs `security.enable-quotas`. Default: no limit."
                          format: int64
                          minimum: 0
                          type: integer
                      type: object
                    type: array
                  users:
                    description: The users. One must be `admin`, with the roles `sys-admin` and `user-admin`.
                    items:
                      properties:
                        authMode:
                          description: "`PKIOnly` users log in by certificate, and have no Secret. Federal Edition needs it. Default `Internal`."
                          enum:
                          - Internal
                          - PKIOnly
                          type: string
                        name:
                          description: The user's name.
                          type: string
                        roles:
                          description: Predefined roles, or those in `roles`.
                          items:
                            type: string
                          type: array
                        secretName:
                          description: The Secret with the key `password`. Editing it changes the password.
                          type: string
                      type: object
                    type: array
                type: object
              aerospikeConfig:
                description: The server's configuration, which becomes `aerospike.conf`.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              aerospikeNetworkPolicy:
                description: Which addresses the nodes advertise to clients.
                properties:
                  access:
                    description: The address that clients are told. Default `hostInternal`.
                    enum:
                    - pod
                    - hostInternal
                    - hostExternal
                    - configuredIP
                    - customInterface
                    type: string
                  alternateAccess:
                    description: >-
                      The address that clients are told when they ask for the alternate. Default
                      `hostExternal`.
                    enum:
                    - pod
                    - hostInternal
                    - hostExternal
                    - configuredIP
                    - customInterface
                    type: string
                  customAccessNetworkNames:
                    description: "The secondary networks for `access: customInterface`, each as `NAME` or `NAMESPACE/NAME`."
                    items:
                      type: string
                    type: array
                  customAlternateAccessNetworkNames:
                    description: "The secondary networks for `alternateAccess: customInterface`, each as `NAME` or `NAMESPACE/NAME`."
                    items:
                      type: string
                    type: array
                  customFabricNetworkNames:
                    description: "The secondary networks for `fabric: customInterface`, each as `NAME` or `NAMESPACE/NAME`."
                    items:
                      type: string
                    type: array
                  customTLSAccessNetworkNames:
                    description: "The secondary networks for `tlsAccess: customInterface`, each as `NAME` or `NAMESPACE/NAME`."
                    items:
                      type: string
                    type: array
                  customTLSAlternateAccessNetworkNames:
                    description: "The secondary networks for `tlsAlternateAccess: customInterface`, each as `NAME` or `NAMESPACE/NAME`."
                    items:
                      type: string
                    type: array
                  customTLSFabricNetworkNames:
                    description: "The secondary networks for `tlsFabric: customInterface`, each as `NAME` or `NAMESPACE/NAME`."
                    items:
                      type: string
                    type: array
                  fabric:
                    description: "`customInterface` sends records between nodes over secondary networks. Default: the pod network."
                    enum:
                    - pod
                    - hostInternal
                    - hostExternal
                    - configuredIP
                    - customInterface
                    type: string
                  tlsAccess:
                    description: As `access`, for the TLS port.
                    enum:
                    - pod
                    - hostInternal
                    - hostExternal
                    - configuredIP
                    - customInterface
                    type: string
                  tlsAlternateAccess:
                    description: As `alternateAccess`, for the TLS port.
                    enum:
                    - pod
                    - hostInternal
                    - hostExternal
                    - configuredIP
                    - customInterface
                    type: string
                  tlsFabric:
                    description: As `fabric`, for the TLS port.
                    enum:
                    - pod
                    - hostInternal
                    - hostExternal
                    - configuredIP
                    - customInterface
                    type: string
                type: object
              disablePDB:
                description: Makes no PodDisruptionBudget. Drains can then lose data.
                type: boolean
              enableDynamicConfigUpdate:
                description: Applies a change with no restart, if the server can take all of it live.
                type: boolean
              enableRackIDOverride:
                description: "Refused when true: a node's rack comes from `rackConfig`."
                type: boolean
              headlessService:
                description: Additions to the headless Service.
                properties:
                  metadata:
                    description: The Service's labels and annotations.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations to add.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels to add.
                        type: object
                    type: object
                type: object
              ignoreSidecarFailure:
                description: "Not acted on: a pod with a failing sidecar is unready, and holds up a rollout."
                type: boolean
              image:
                description: >-
                  The server's image, with its version in the tag. A name with `enterprise` or
                  `federal` in it means that edition, and any other means Community.
                type: string
              k8sNodeBlockList:
                description: Kubernetes nodes to move the pods off, and to keep them off.
                items:
                  type: string
                type: array
              maxUnavailable:
                description: >-
                  How many nodes drains may evict together, as a number or a percentage. It is
                  kept below every namespace's replication factor, and 0 blocks all drains. Default 1.
                x-kubernetes-int-or-string: true
              operations:
                description: At most one restart on demand.
                items:
                  properties:
                    id:
                      description: Up to 20 characters. A pod that was made before this id was set restarts once.
                      type: string
                    kind:
                      description: "`WarmRestart` restarts the server inside its pod, and `PodRestart` replaces the pod."
                      enum:
                      - WarmRestart
                      - PodRestart
                      type: string
                    podList:
                      description: "The pods to restart. Default: all."
                      items:
                        type: string
                      type: array
                  type: object
                maxItems: 1
                type: array
              operatorClientCert:
                description: The certificates with which the agents call a server that listens on TLS.
                properties:
                  certPathInOperator:
                    description: "Refused: the operator calls no server, so put the files in a Secret."
                    properties:
                      caCertsPath:
                        description: A path in the operator's pod.
                        type: string
                      clientCertPath:
                        description: A path in the operator's pod.
                        type: string
                      clientKeyPath:
                        description: A path in the operator's pod.
                        type: string
                    type: object
                  secretCertSource:
                    description: The Secret with the files.
                    properties:
                      caCertsFilename:
                        description: The key that holds the CA certificates.
                        type: string
                      caCertsSource:
                        description: "In place of `caCertsFilename`: a Secret whose every key holds CA certificates."
                        properties:
                          secretName:
                            description: The Secret's name.
                            type: string
                          secretNamespace:
                            description: Only the cluster's own namespace is accepted.
                            type: string
                        type: object
                      clientCertFilename:
                        description: The key that holds the client certificate.
                        type: string
                      clientKeyFilename:
                        description: The key that holds the client's private key.
                        type: string
                      secretName:
                        description: The Secret's name.
                        type: string
                      secretNamespace:
                        description: Only the cluster's own namespace is accepted.
                        type: string
                    type: object
                  tlsClientName:
                    description: >-
                      The name in the client certificate. It is added to a list in
                      `tls-authenticate-client`.
                    type: string
                type: object
              paused:
                description: Takes no step until it is cleared.
                type: boolean
              podService:
                description: Additions to each pod's NodePort Service.
                properties:
                  metadata:
                    description: The Service's labels and annotations.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations to add.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels to add.
                        type: object
                    type: object
                type: object
              podSpec:
                description: Additions to the pods.
                properties:
                  aerospikeContainer:
                    description: The container `aerospike-server`.
                    properties:
                      resources:
                        description: A container's resources.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      securityContext:
                        description: A container's security context.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  aerospikeInitContainer:
                    description: The container `aerospike-init`, which installs the agent.
                    properties:
                      imageNameAndTag:
                        description: "Not acted on: the container runs Holdfast's image."
                        type: string
                      imageRegistry:
                        description: "Not acted on: the container runs Holdfast's image."
                        type: string
                      imageRegistryNamespace:
                        description: "Not acted on: the container runs Holdfast's image."
                        type: string
                      resources:
                        description: "A container's resources. Default: the server's."
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      securityContext:
                        description: A container's security context.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  affinity:
                    description: A pod's affinity.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  dnsConfig:
                    description: A pod's DNS configuration.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  dnsPolicy:
                    description: A pod's DNS policy. `Default` is refused, as it cannot resolve the other nodes.
                    type: string
                  effectiveDNSPolicy:
                    description: Written by Aerospike's operator, and not read.
                    type: string
                  hostNetwork:
                    description: Runs the pods in their nodes' networks. It excludes `multiPodPerHost`.
                    type: boolean
                  imagePullSecrets:
                    description: A pod's image pull Secrets.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  initContainers:
                    description: More init containers.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  metadata:
                    description: The pods' labels and annotations.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations to add.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels to add.
                        type: object
                    type: object
                  multiPodPerHost:
                    description: >-
                      Lets several pods share a Kubernetes node. They are then reached from outside
                      by node ports, not host ports.
                    type: boolean
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: A pod's node selector.
                    type: object
                  securityContext:
                    description: A pod's security context.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  sidecars:
                    description: More containers.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  tolerations:
                    description: A pod's tolerations.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              rackConfig:
                description: Groups of nodes, each with its own StatefulSet, placement and overrides.
                properties:
                  maxIgnorablePods:
                    description: >-
                      How many pods of each rack may be down without holding up a rollout, as a
                      number or a percentage. Default 0.
                    x-kubernetes-int-or-string: true
                  namespaces:
                    description: The namespaces whose copies the server spreads over racks. Enterprise only.
                    items:
                      type: string
                    type: array
                  racks:
                    description: The racks. With none, there is one with the id 0.
                    items:
                      properties:
                        aerospikeConfig:
                          description: >-
                            Merged into `spec.aerospikeConfig` for this rack. It cannot hold `network` or
                            `security`.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        effectiveAerospikeConfig:
                          description: Written by Aerospike's operator, and not read.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        effectivePodSpec:
                          description: Written by Aerospike's operator, and not read.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        effectiveStorage:
                          description: Written by Aerospike's operator, and not read.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        forceBlockFromRoster:
                          description: Keeps the rack's nodes out of the rosters.
                          type: boolean
                        id:
                          description: From 1 to 1000000, or 0 for an only rack. The StatefulSet is `NAME-ID`.
                          format: int32
                          type: integer
                        nodeName:
                          description: The `kubernetes.io/hostname` of the rack's one Kubernetes node.
                          type: string
                        podSpec:
                          description: Replaces these parts of `spec.podSpec` for this rack.
                          properties:
                            affinity:
                              description: A pod's affinity.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            nodeSelector:
                              additionalProperties:
                                type: string
                              description: A pod's node selector.
                              type: object
                            tolerations:
                              description: A pod's tolerations.
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                          type: object
                        rackLabel:
                          description: The `aerospike.com/rack-label` of the rack's Kubernetes nodes.
                          type: string
                        region:
                          description: The `topology.kubernetes.io/region` of the rack's Kubernetes nodes.
                          type: string
                        revision:
                          description: >-
                            A new value replaces the rack's nodes and volumes. The StatefulSet is then
                            `NAME-ID-REVISION`.
                          type: string
                        storage:
                          description: The same fields as `spec.storage`, which it replaces for this rack.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        zone:
                          description: The `topology.kubernetes.io/zone` of the rack's Kubernetes nodes.
                          type: string
                      type: object
                    type: array
                  rollingUpdateBatchSize:
                    description: >-
                      How many nodes of one rack restart together, as a number or a percentage of the
                      rack. Default 1.
                    x-kubernetes-int-or-string: true
                  scaleDownBatchSize:
                    description: >-
                      How many nodes of one rack leave together, as a number or a percentage of the
                      rack. Default 1.
                    x-kubernetes-int-or-string: true
                type: object
              rosterNodeBlockList:
                description: Node ids to keep out of the rosters of strong-consistency namespaces.
                items:
                  type: string
                type: array
              seedsFinderServices:
                description: >-
                  A Service through which clients outside the Kubernetes cluster find their first
                  node.
                properties:
                  loadBalancer:
                    description: Makes the Service `NAME-lb`.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: The Service's annotations.
                        type: object
                      externalTrafficPolicy:
                        description: "`Local` or `Cluster`."
                        type: string
                      loadBalancerSourceRanges:
                        description: The address ranges that may connect.
                        items:
                          type: string
                        type: array
                      port:
                        description: "The Service's port. Default: `targetPort`."
                        format: int32
                        type: integer
                      portName:
                        description: The port's name.
                        type: string
                      targetPort:
                        description: "The server's port. Default: its TLS service port, or else the plain one."
                        format: int32
                        type: integer
                    type: object
                type: object
              size:
                description: >-
                  The number of nodes. They are dealt evenly over the racks, and earlier racks
                  take the remainder.
                format: int32
                maximum: 256
                minimum: 1
                type: integer
              storage:
                description: The pods' volumes.
                properties:
                  blockVolumePolicy:
                    description: The defaults for persistent block volumes.
                    properties:
                      cascadeDelete:
                        description: >-
                          Deletes the claim when its node is scaled away, or the cluster is deleted.
                          Default false.
                        type: boolean
                      effectiveCascadeDelete:
                        description: Written by Aerospike's operator, and not read.
                        type: boolean
                      effectiveInitMethod:
                        description: Written by Aerospike's operator, and not read.
                        enum:
                        - none
                        - dd
                        - blkdiscard
                        - headerCleanup
                        - blkdiscardWithHeaderCleanup
                        - deleteFiles
                        type: string
                      effectiveWipeMethod:
                        description: Written by Aerospike's operator, and not read.
                        enum:
                        - none
                        - dd
                        - blkdiscard
                        - headerCleanup
                        - blkdiscardWithHeaderCleanup
                        - deleteFiles
                        type: string
                      initMethod:
                        description: How a new volume is cleared before its first use. Default `none`.
                        enum:
                        - none
                        - dd
                        - blkdiscard
                        - headerCleanup
                        - blkdiscardWithHeaderCleanup
                        - deleteFiles
                        type: string
                      wipeMethod:
                        description: >-
                          How a device or data file that has left one namespace is cleared for another.
                          Default `dd` or `deleteFiles`.
                        enum:
                        - none
                        - dd
                        - blkdiscard
                        - headerCleanup
                        - blkdiscardWithHeaderCleanup
                        - deleteFiles
                        type: string
                    type: object
                  cleanupThreads:
                    description: "Not acted on above 1: volumes are cleared one after another."
                    format: int32
                    type: integer
                  deleteLocalStorageOnPodRecovery:
                    description: "Refused when true: a failed pod keeps its volumes."
                    type: boolean
                  deleteLocalStorageOnRestart:
                    description: >-
                      Deletes a healthy node's claims of `localStorageClasses` when the operator
                      replaces its pod.
                    type: boolean
                  filesystemVolumePolicy:
                    description: The defaults for persistent volumes with a file system.
                    properties:
                      cascadeDelete:
                        description: >-
                          Deletes the claim when its node is scaled away, or the cluster is deleted.
                          Default false.
                        type: boolean
                      effectiveCascadeDelete:
                        description: Written by Aerospike's operator, and not read.
                        type: boolean
                      effectiveInitMethod:
                        description: Written by Aerospike's operator, and not read.
                        enum:
                        - none
                        - dd
                        - blkdiscard
                        - headerCleanup
                        - blkdiscardWithHeaderCleanup
                        - deleteFiles
                        type: string
                      effectiveWipeMethod:
                        description: Written by Aerospike's operator, and not read.
                        enum:
                        - none
                        - dd
                        - blkdiscard
                        - headerCleanup
                        - blkdiscardWithHeaderCleanup
                        - deleteFiles
                        type: string
                      initMethod:
                        description: How a new volume is cleared before its first use. Default `none`.
                        enum:
                        - none
                        - dd
                        - blkdiscard
                        - headerCleanup
                        - blkdiscardWithHeaderCleanup
                        - deleteFiles
                        type: string
                      wipeMethod:
                        description: >-
                          How a device or data file that has left one namespace is cleared for another.
                          Default `dd` or `deleteFiles`.
                        enum:
                        - none
                        - dd
                        - blkdiscard
                        - headerCleanup
                        - blkdiscardWithHeaderCleanup
                        - deleteFiles
                        type: string
                    type: object
                  localStorageClasses:
                    description: >-
                      The storage classes whose volumes may be given up, for `k8sNodeBlockList` or
                      `deleteLocalStorageOnRestart`.
                    items:
                      type: string
                    type: array
                  volumes:
                    description: >-
                      The volumes. A persistent one can grow, but not otherwise change, come or go
                      without a new revision or id for its rack.
                    items:
                      properties:
                        aerospike:
                          description: Where the server sees the volume.
                          properties:
                            mountOptions:
                              description: "Options of a volume mount: `readOnly`, `subPath`, `subPathExpr` and `mountPropagation`."
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            path:
                              description: The mount point, or the device's path.
                              type: string
                          type: object
                        cascadeDelete:
                          description: >-
                            Deletes the claim when its node is scaled away, or the cluster is deleted.
                            Default false.
                          type: boolean
                        effectiveCascadeDelete:
                          description: Written by Aerospike's operator, and not read.
                          type: boolean
                        effectiveInitMethod:
                          description: Written by Aerospike's operator, and not read.
                          enum:
                          - none
                          - dd
                          - blkdiscard
                          - headerCleanup
                          - blkdiscardWithHeaderCleanup
                          - deleteFiles
                          type: string
                        effectiveWipeMethod:
                          description: Written by Aerospike's operator, and not read.
                          enum:
                          - none
                          - dd
                          - blkdiscard
                          - headerCleanup
                          - blkdiscardWithHeaderCleanup
                          - deleteFiles
                          type: string
                        initContainers:
                          description: Where init containers see the volume.
                          items:
                            properties:
                              containerName:
                                description: The container's name.
                                type: string
                              mountOptions:
                                description: "Options of a volume mount: `readOnly`, `subPath`, `subPathExpr` and `mountPropagation`."
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              path:
                                description: The mount point, or the device's path.
                                type: string
                            type: object
                          type: array
                        initMethod:
                          description: How a new volume is cleared before its first use. Default `none`.
                          enum:
                          - none
                          - dd
                          - blkdiscard
                          - headerCleanup
                          - blkdiscardWithHeaderCleanup
                          - deleteFiles
                          type: string
                        name:
                          description: The volume's name. A claim is named `VOLUME-POD`.
                          type: string
                        sidecars:
                          description: Where sidecars see the volume.
                          items:
                            properties:
                              containerName:
                                description: The container's name.
                                type: string
                              mountOptions:
                                description: "Options of a volume mount: `readOnly`, `subPath`, `subPathExpr` and `mountPropagation`."
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              path:
                                description: The mount point, or the device's path.
                                type: string
                            type: object
                          type: array
                        source:
                          description: Exactly one kind of source.
                          properties:
                            configMap:
                              description: A pod's volume source of this name.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            emptyDir:
                              description: A pod's volume source of this name.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            hostPath:
                              description: A pod's volume source of this name. It is mounted read-only.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            persistentVolume:
                              description: A claim for each pod.
                              properties:
                                accessModes:
                                  description: Default `ReadWriteOnce`.
                                  items:
                                    type: string
                                  type: array
                                metadata:
                                  description: The labels and annotations of new claims.
                                  properties:
                                    annotations:
                                      additionalProperties:
                                        type: string
                                      description: Annotations to add.
                                      type: object
                                    labels:
                                      additionalProperties:
                                        type: string
                                      description: Labels to add.
                                      type: object
                                  type: object
                                selector:
                                  description: A label selector for volumes.
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                size:
                                  description: The size, such as `10Gi`. It can grow.
                                  x-kubernetes-int-or-string: true
                                storageClass:
                                  description: "The storage class. Default: the Kubernetes cluster's."
                                  type: string
                                volumeMode:
                                  description: Default `Filesystem`.
                                  enum:
                                  - Filesystem
                                  - Block
                                  type: string
                              type: object
                            secret:
                              description: A pod's volume source of this name.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        wipeMethod:
                          description: >-
                            How a device or data file that has left one namespace is cleared for another.
                            Default `dd` or `deleteFiles`.
                          enum:
                          - none
                          - dd
                          - blkdiscard
                          - headerCleanup
                          - blkdiscardWithHeaderCleanup
                          - deleteFiles
                          type: string
                      type: object
                    type: array
                type: object
              validationPolicy:
                description: Checks to leave out.
                properties:
                  skipWorkDirValidate:
                    description: Accepts a work directory that is on no persistent volume.
                    type: boolean
                  skipXdrDlogFileValidate:
                    description: "Not acted on: no supported server has an XDR digest log."
                    type: boolean
                type: object
            required:
            - size
            - image
            - aerospikeConfig
            type: object
          status:
            description: What the operator last saw.
            properties:
              backups:
                description: What can be restored, if the database names a BackupPolicy.
                properties:
                  history:
                    description: This life of the database, among the histories in that folder.
                    type: string
                  lastBackup:
                    description: The latest Backup that has ended.
                    properties:
                      finishTime:
                        description: When it ended.
                        type: string
                      name:
                        description: The Backup's name.
                        type: string
                      phase:
                        description: "`Succeeded` or `Failed`."
                        enum:
                        - Pending
                        - Running
                        - Succeeded
                        - Failed
                        type: string
                    type: object
                  location:
                    description: The same folder in full, as `s3://BUCKET/FOLDER`.
                    type: string
                  nextBackupTime:
                    description: >-
                      Its next time. One that has passed is made up for as soon as a copy can be
                      taken.
                    type: string
                  path:
                    description: Its folder under the policy's prefix, as `holdfast.dev/restore-from` takes it.
                    type: string
                  policy:
                    description: The BackupPolicy that the database names.
                    type: string
                  restorableFrom:
                    description: The start of the recovery window. Absent until there is a base backup.
                    type: string
                  restorableUntil:
                    description: >-
                      The end of the recovery window. Absent while archiving is less than 60 seconds
                      behind.
                    type: string
                  schedule:
                    description: The schedule in use.
                    type: string
                  timeZone:
                    description: Its time zone.
                    type: string
                type: object
              conditions:
                description: Each aspect of the database's state, with its reason.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed. If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              failovers:
                description: The latest changes of primary, oldest first.
                items:
                  properties:
                    cause:
                      description: "`Switchover`, `Failover`, `Forced` or `Reinitialized`."
                      type: string
                    from:
                      description: The pod that was the primary.
                      type: string
                    time:
                      description: When the new primary took over, by its own clock.
                      type: string
                    to:
                      description: The pod that became the primary.
                      type: string
                  type: object
                type: array
              members:
                description: The members, in order.
                items:
                  properties:
                    message:
                      description: The same in full, in the server's own words where it has any.
                      type: string
                    name:
                      description: The pod's name.
                      type: string
                    node:
                      description: The node that the pod is on.
                      type: string
                    ready:
                      description: The member serves and, if it is a standby, streams and has caught up.
                      type: boolean
                    reason:
                      description: What is wrong with the member or what it is doing, in one word.
                      type: string
                    role:
                      description: "`primary`, `standby`, `arbiter`, `peer`, `pooler` or `down`."
                      type: string
                  type: object
                type: array
              migratingPartitions:
                description: About how many partitions the nodes have yet to send or receive.
                format: int64
                minimum: 0
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              phase:
                description: "A one-word summary of the conditions: `InProgress`, `Completed` or `Error`."
                type: string
              pods:
                additionalProperties:
                  properties:
                    aerospike:
                      description: The server.
                      properties:
                        accessEndpoints:
                          description: What clients are told.
                          items:
                            type: string
                          type: array
                        alternateAccessEndpoints:
                          description: What clients are told when they ask for the alternate.
                          items:
                            type: string
                          type: array
                        build:
                          description: The server's version, while it answers.
                          type: string
                        clusterName:
                          description: The cluster's name.
                          type: string
                        nodeID:
                          description: The node's id, as the server prints it.
                          type: string
                        rackID:
                          description: The node's rack.
                          format: int64
                          minimum: 0
                          type: integer
                        tlsAccessEndpoints:
                          description: What TLS clients are told.
                          items:
                            type: string
                          type: array
                        tlsAlternateAccessEndpoints:
                          description: What TLS clients are told when they ask for the alternate.
                          items:
                            type: string
                          type: array
                      type: object
                    hostInternalIP:
                      description: The address of the pod's Kubernetes node.
                      type: string
                    podIP:
                      description: The pod's address.
                      type: string
                  type: object
                description: The nodes, by the names of their pods.
                type: object
              primary:
                description: The pod that accepts writes.
                type: string
              selector:
                description: Selects the pods.
                type: string
              size:
                description: How many nodes there are.
                format: int64
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.size
        statusReplicasPath: .status.size
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.size
      name: Size
      type: integer
    - jsonPath: .spec.image
      name: Image
      type: string
    - jsonPath: .spec.podSpec.multiPodPerHost
      name: MultiPodPerHost
      type: boolean
    - jsonPath: .spec.podSpec.hostNetwork
      name: HostNetwork
      type: boolean
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: "An Aerospike cluster: equal nodes, in one or more racks, that share out the records."
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            properties:
              name:
                maxLength: 50
                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                type: string
            type: object
          spec:
            description: The wanted state of the cluster.
            properties:
              aerospikeAccessControl:
                description: Users and roles. Required when `aerospikeConfig.security` is present.
                properties:
                  adminPolicy:
                    description: "Not acted on: the agents' timeouts are fixed."
                    properties:
                      timeout:
                        description: Milliseconds.
                        format: int64
                        type: integer
                    type: object
                  roles:
                    description: Roles beyond the predefined ones.
                    items:
                      properties:
                        name:
                          description: The role's name.
                          type: string
                        privileges:
                          description: Each is `PRIVILEGE`, `PRIVILEGE.NAMESPACE` or `PRIVILEGE.NAMESPACE.SET`.
                          items:
                            type: string
                          type: array
                        readQuota:
                          description: "Reads a second. It needs `security.enable-quotas`. Default: no limit."
                          format: int64
                          minimum: 0
                          type: integer
                        whitelist:
                          description: "The addresses and ranges that the role's users may connect from. Default: any."
                          items:
                            type: string
                          type: array
                        writeQuota:
                          description: "Writes a second. It needs `security.enable-quotas`. Default: no limit."
                          format: int64
                          minimum: 0
                          type: integer
                      type: object
                    type: array
                  users:
                    description: The users. One must be `admin`, with the roles `sys-admin` and `user-admin`.
                    items:
                      properties:
                        authMode:
                          description: "`PKIOnly` users log in by certificate, and have no Secret. Federal Edition needs it. Default `Internal`."
                          enum:
                          - Internal
                          - PKIOnly
                          type: string
                        name:
                          description: The user's name.
                          type: string
                        roles:
                          description: Predefined roles, or those in `roles`.
                          items:
                            type: string
                          type: array
                        secretName:
                          description: The Secret with the key `password`. Editing it changes the password.
                          type: string
                      type: object
                    type: array
                type: object
              aerospikeConfig:
                description: The server's configuration, which becomes `aerospike.conf`.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              aerospikeNetworkPolicy:
                description: Which addresses the nodes advertise to clients.
                properties:
                  access:
                    description: The address that clients are told. Default `hostInternal`.
                    enum:
                    - pod
                    - hostInternal
                    - hostExternal
                    - configuredIP
                    - customInterface
                    type: string
                  alternateAccess:
                    description: >-
                      The address that clients are told when they ask for the alternate. Default
                      `hostExternal`.
                    enum:
                    - pod
                    - hostInternal
                    - hostExternal
                    - configuredIP
                    - customInterface
                    type: string
                  customAccessNetworkNames:
                    description: "The secondary networks for `access: customInterface`, each as `NAME` or `NAMESPACE/NAME`."
                    items:
                      type: string
                    type: array
                  customAlternateAccessNetworkNames:
                    description: "The secondary networks for `alternateAccess: customInterface`, each as `NAME` or `NAMESPACE/NAME`."
                    items:
                      type: string
                    type: array
                  customFabricNetworkNames:
                    description: "The secondary networks for `fabric: customInterface`, each as `NAME` or `NAMESPACE/NAME`."
                    items:
                      type: string
                    type: array
                  customTLSAccessNetworkNames:
                    description: "The secondary networks for `tlsAccess: customInterface`, each as `NAME` or `NAMESPACE/NAME`."
                    items:
                      type: string
                    type: array
                  customTLSAlternateAccessNetworkNames:
                    description: "The secondary networks for `tlsAlternateAccess: customInterface`, each as `NAME` or `NAMESPACE/NAME`."
                    items:
                      type: string
                    type: array
                  customTLSFabricNetworkNames:
                    description: "The secondary networks for `tlsFabric: customInterface`, each as `NAME` or `NAMESPACE/NAME`."
                    items:
                      type: string
                    type: array
                  fabric:
                    description: "`customInterface` sends records between nodes over secondary networks. Default: the pod network."
                    enum:
                    - pod
                    - hostInternal
                    - hostExternal
                    - configuredIP
                    - customInterface
                    type: string
                  tlsAccess:
                    description: As `access`, for the TLS port.
                    enum:
                    - pod
                    - hostInternal
                    - hostExternal
                    - configuredIP
                    - customInterface
                    type: string
                  tlsAlternateAccess:
                    description: As `alternateAccess`, for the TLS port.
                    enum:
                    - pod
                    - hostInternal
                    - hostExternal
                    - configuredIP
                    - customInterface
                    type: string
                  tlsFabric:
                    description: As `fabric`, for the TLS port.
                    enum:
                    - pod
                    - hostInternal
                    - hostExternal
                    - configuredIP
                    - customInterface
                    type: string
                type: object
              disablePDB:
                description: Makes no PodDisruptionBudget. Drains can then lose data.
                type: boolean
              enableDynamicConfigUpdate:
                description: Applies a change with no restart, if the server can take all of it live.
                type: boolean
              enableRackIDOverride:
                description: "Refused when true: a node's rack comes from `rackConfig`."
                type: boolean
              headlessService:
                description: Additions to the headless Service.
                properties:
                  metadata:
                    description: The Service's labels and annotations.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations to add.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels to add.
                        type: object
                    type: object
                type: object
              ignoreSidecarFailure:
                description: "Not acted on: a pod with a failing sidecar is unready, and holds up a rollout."
                type: boolean
              image:
                description: >-
                  The server's image, with its version in the tag. A name with `enterprise` or
                  `federal` in it means that edition, and any other means Community.
                type: string
              k8sNodeBlockList:
                description: Kubernetes nodes to move the pods off, and to keep them off.
                items:
                  type: string
                type: array
              maxUnavailable:
                description: >-
                  How many nodes drains may evict together, as a number or a percentage. It is
                  kept below every namespace's replication factor, and 0 blocks all drains. Default 1.
                x-kubernetes-int-or-string: true
              operations:
                description: At most one restart on demand.
                items:
                  properties:
                    id:
                      description: Up to 20 characters. A pod that was made before this id was set restarts once.
                      type: string
                    kind:
                      description: "`WarmRestart` restarts the server inside its pod, and `PodRestart` replaces the pod."
                      enum:
                      - WarmRestart
                      - PodRestart
                      type: string
                    podList:
                      description: "The pods to restart. Default: all."
                      items:
                        type: string
                      type: array
                  type: object
                maxItems: 1
                type: array
              operatorClientCert:
                description: The certificates with which the agents call a server that listens on TLS.
                properties:
                  certPathInOperator:
                    description: "Refused: the operator calls no server, so put the files in a Secret."
                    properties:
                      caCertsPath:
                        description: A path in the operator's pod.
                        type: string
                      clientCertPath:
                        description: A path in the operator's pod.
                        type: string
                      clientKeyPath:
                        description: A path in the operator's pod.
                        type: string
                    type: object
                  secretCertSource:
                    description: The Secret with the files.
                    properties:
                      caCertsFilename:
                        description: The key that holds the CA certificates.
                        type: string
                      caCertsSource:
                        description: "In place of `caCertsFilename`: a Secret whose every key holds CA certificates."
                        properties:
                          secretName:
                            description: The Secret's name.
                            type: string
                          secretNamespace:
                            description: Only the cluster's own namespace is accepted.
                            type: string
                        type: object
                      clientCertFilename:
                        description: The key that holds the client certificate.
                        type: string
                      clientKeyFilename:
                        description: The key that holds the client's private key.
                        type: string
                      secretName:
                        description: The Secret's name.
                        type: string
                      secretNamespace:
                        description: Only the cluster's own namespace is accepted.
                        type: string
                    type: object
                  tlsClientName:
                    description: >-
                      The name in the client certificate. It is added to a list in
                      `tls-authenticate-client`.
                    type: string
                type: object
              paused:
                description: Takes no step until it is cleared.
                type: boolean
              podService:
                description: Additions to each pod's NodePort Service.
                properties:
                  metadata:
                    description: The Service's labels and annotations.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations to add.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels to add.
                        type: object
                    type: object
                type: object
              podSpec:
                description: Additions to the pods.
                properties:
                  aerospikeContainer:
                    description: The container `aerospike-server`.
                    properties:
                      resources:
                        description: A container's resources.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      securityContext:
                        description: A container's security context.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  aerospikeInitContainer:
                    description: The container `aerospike-init`, which installs the agent.
                    properties:
                      imageNameAndTag:
                        description: "Not acted on: the container runs Holdfast's image."
                        type: string
                      imageRegistry:
                        description: "Not acted on: the container runs Holdfast's image."
                        type: string
                      imageRegistryNamespace:
                        description: "Not acted on: the container runs Holdfast's image."
                        type: string
                      resources:
                        description: "A container's resources. Default: the server's."
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      securityContext:
                        description: A container's security context.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  affinity:
                    description: A pod's affinity.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  dnsConfig:
                    description: A pod's DNS configuration.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  dnsPolicy:
                    description: A pod's DNS policy. `Default` is refused, as it cannot resolve the other nodes.
                    type: string
                  effectiveDNSPolicy:
                    description: Written by Aerospike's operator, and not read.
                    type: string
                  hostNetwork:
                    description: Runs the pods in their nodes' networks. It excludes `multiPodPerHost`.
                    type: boolean
                  imagePullSecrets:
                    description: A pod's image pull Secrets.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  initContainers:
                    description: More init containers.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  metadata:
                    description: The pods' labels and annotations.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations to add.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels to add.
                        type: object
                    type: object
                  multiPodPerHost:
                    description: >-
                      Lets several pods share a Kubernetes node. They are then reached from outside
                      by node ports, not host ports.
                    type: boolean
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: A pod's node selector.
                    type: object
                  securityContext:
                    description: A pod's security context.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  sidecars:
                    description: More containers.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  tolerations:
                    description: A pod's tolerations.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              rackConfig:
                description: Groups of nodes, each with its own StatefulSet, placement and overrides.
                properties:
                  maxIgnorablePods:
                    description: >-
                      How many pods of each rack may be down without holding up a rollout, as a
                      number or a percentage. Default 0.
                    x-kubernetes-int-or-string: true
                  namespaces:
                    description: The namespaces whose copies the server spreads over racks. Enterprise only.
                    items:
                      type: string
                    type: array
                  racks:
                    description: The racks. With none, there is one with the id 0.
                    items:
                      properties:
                        aerospikeConfig:
                          description: >-
                            Merged into `spec.aerospikeConfig` for this rack. It cannot hold `network` or
                            `security`.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        effectiveAerospikeConfig:
                          description: Written by Aerospike's operator, and not read.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        effectivePodSpec:
                          description: Written by Aerospike's operator, and not read.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        effectiveStorage:
                          description: Written by Aerospike's operator, and not read.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        forceBlockFromRoster:
                          description: Keeps the rack's nodes out of the rosters.
                          type: boolean
                        id:
                          description: From 1 to 1000000, or 0 for an only rack. The StatefulSet is `NAME-ID`.
                          format: int32
                          type: integer
                        nodeName:
                          description: The `kubernetes.io/hostname` of the rack's one Kubernetes node.
                          type: string
                        podSpec:
                          description: Replaces these parts of `spec.podSpec` for this rack.
                          properties:
                            affinity:
                              description: A pod's affinity.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            nodeSelector:
                              additionalProperties:
                                type: string
                              description: A pod's node selector.
                              type: object
                            tolerations:
                              description: A pod's tolerations.
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                          type: object
                        rackLabel:
                          description: The `aerospike.com/rack-label` of the rack's Kubernetes nodes.
                          type: string
                        region:
                          description: The `topology.kubernetes.io/region` of the rack's Kubernetes nodes.
                          type: string
                        revision:
                          description: >-
                            A new value replaces the rack's nodes and volumes. The StatefulSet is then
                            `NAME-ID-REVISION`.
                          type: string
                        storage:
                          description: The same fields as `spec.storage`, which it replaces for this rack.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        zone:
                          description: The `topology.kubernetes.io/zone` of the rack's Kubernetes nodes.
                          type: string
                      type: object
                    type: array
                  rollingUpdateBatchSize:
                    description: >-
                      How many nodes of one rack restart together, as a number or a percentage of the
                      rack. Default 1.
                    x-kubernetes-int-or-string: true
                  scaleDownBatchSize:
                    description: >-
                      How many nodes of one rack leave together, as a number or a percentage of the
                      rack. Default 1.
                    x-kubernetes-int-or-string: true
                type: object
              rosterNodeBlockList:
                description: Node ids to keep out of the rosters of strong-consistency namespaces.
                items:
                  type: string
                type: array
              seedsFinderServices:
                description: >-
                  A Service through which clients outside the Kubernetes cluster find their first
                  node.
                properties:
                  loadBalancer:
                    description: Makes the Service `NAME-lb`.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: The Service's annotations.
                        type: object
                      externalTrafficPolicy:
                        description: "`Local` or `Cluster`."
                        type: string
                      loadBalancerSourceRanges:
                        description: The address ranges that may connect.
                        items:
                          type: string
                        type: array
                      port:
                        description: "The Service's port. Default: `targetPort`."
                        format: int32
                        type: integer
                      portName:
                        description: The port's name.
                        type: string
                      targetPort:
                        description: "The server's port. Default: its TLS service port, or else the plain one."
                        format: int32
                        type: integer
                    type: object
                type: object
              size:
                description: >-
                  The number of nodes. They are dealt evenly over the racks, and earlier racks
                  take the remainder.
                format: int32
                maximum: 256
                minimum: 1
                type: integer
              storage:
                description: The pods' volumes.
                properties:
                  blockVolumePolicy:
                    description: The defaults for persistent block volumes.
                    properties:
                      cascadeDelete:
                        description: >-
                          Deletes the claim when its node is scaled away, or the cluster is deleted.
                          Default false.
                        type: boolean
                      effectiveCascadeDelete:
                        description: Written by Aerospike's operator, and not read.
                        type: boolean
                      effectiveInitMethod:
                        description: Written by Aerospike's operator, and not read.
                        enum:
                        - none
                        - dd
                        - blkdiscard
                        - headerCleanup
                        - blkdiscardWithHeaderCleanup
                        - deleteFiles
                        type: string
                      effectiveWipeMethod:
                        description: Written by Aerospike's operator, and not read.
                        enum:
                        - none
                        - dd
                        - blkdiscard
                        - headerCleanup
                        - blkdiscardWithHeaderCleanup
                        - deleteFiles
                        type: string
                      initMethod:
                        description: How a new volume is cleared before its first use. Default `none`.
                        enum:
                        - none
                        - dd
                        - blkdiscard
                        - headerCleanup
                        - blkdiscardWithHeaderCleanup
                        - deleteFiles
                        type: string
                      wipeMethod:
                        description: >-
                          How a device or data file that has left one namespace is cleared for another.
                          Default `dd` or `deleteFiles`.
                        enum:
                        - none
                        - dd
                        - blkdiscard
                        - headerCleanup
                        - blkdiscardWithHeaderCleanup
                        - deleteFiles
                        type: string
                    type: object
                  cleanupThreads:
                    description: "Not acted on above 1: volumes are cleared one after another."
                    format: int32
                    type: integer
                  deleteLocalStorageOnPodRecovery:
                    description: "Refused when true: a failed pod keeps its volumes."
                    type: boolean
                  deleteLocalStorageOnRestart:
                    description: >-
                      Deletes a healthy node's claims of `localStorageClasses` when the operator
                      replaces its pod.
                    type: boolean
                  filesystemVolumePolicy:
                    description: The defaults for persistent volumes with a file system.
                    properties:
                      cascadeDelete:
                        description: >-
                          Deletes the claim when its node is scaled away, or the cluster is deleted.
                          Default false.
                        type: boolean
                      effectiveCascadeDelete:
                        description: Written by Aerospike's operator, and not read.
                        type: boolean
                      effectiveInitMethod:
                        description: Written by Aerospike's operator, and not read.
                        enum:
                        - none
                        - dd
                        - blkdiscard
                        - headerCleanup
                        - blkdiscardWithHeaderCleanup
                        - deleteFiles
                        type: string
                      effectiveWipeMethod:
                        description: Written by Aerospike's operator, and not read.
                        enum:
                        - none
                        - dd
                        - blkdiscard
                        - headerCleanup
                        - blkdiscardWithHeaderCleanup
                        - deleteFiles
                        type: string
                      initMethod:
                        description: How a new volume is cleared before its first use. Default `none`.
                        enum:
                        - none
                        - dd
                        - blkdiscard
                        - headerCleanup
                        - blkdiscardWithHeaderCleanup
                        - deleteFiles
                        type: string
                      wipeMethod:
                        description: >-
                          How a device or data file that has left one namespace is cleared for another.
                          Default `dd` or `deleteFiles`.
                        enum:
                        - none
                        - dd
                        - blkdiscard
                        - headerCleanup
                        - blkdiscardWithHeaderCleanup
                        - deleteFiles
                        type: string
                    type: object
                  localStorageClasses:
                    description: >-
                      The storage classes whose volumes may be given up, for `k8sNodeBlockList` or
                      `deleteLocalStorageOnRestart`.
                    items:
                      type: string
                    type: array
                  volumes:
                    description: >-
                      The volumes. A persistent one can grow, but not otherwise change, come or go
                      without a new revision or id for its rack.
                    items:
                      properties:
                        aerospike:
                          description: Where the server sees the volume.
                          properties:
                            mountOptions:
                              description: "Options of a volume mount: `readOnly`, `subPath`, `subPathExpr` and `mountPropagation`."
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            path:
                              description: The mount point, or the device's path.
                              type: string
                          type: object
                        cascadeDelete:
                          description: >-
                            Deletes the claim when its node is scaled away, or the cluster is deleted.
                            Default false.
                          type: boolean
                        effectiveCascadeDelete:
                          description: Written by Aerospike's operator, and not read.
                          type: boolean
                        effectiveInitMethod:
                          description: Written by Aerospike's operator, and not read.
                          enum:
                          - none
                          - dd
                          - blkdiscard
                          - headerCleanup
                          - blkdiscardWithHeaderCleanup
                          - deleteFiles
                          type: string
                        effectiveWipeMethod:
                          description: Written by Aerospike's operator, and not read.
                          enum:
                          - none
                          - dd
                          - blkdiscard
                          - headerCleanup
                          - blkdiscardWithHeaderCleanup
                          - deleteFiles
                          type: string
                        initContainers:
                          description: Where init containers see the volume.
                          items:
                            properties:
                              containerName:
                                description: The container's name.
                                type: string
                              mountOptions:
                                description: "Options of a volume mount: `readOnly`, `subPath`, `subPathExpr` and `mountPropagation`."
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              path:
                                description: The mount point, or the device's path.
                                type: string
                            type: object
                          type: array
                        initMethod:
                          description: How a new volume is cleared before its first use. Default `none`.
                          enum:
                          - none
                          - dd
                          - blkdiscard
                          - headerCleanup
                          - blkdiscardWithHeaderCleanup
                          - deleteFiles
                          type: string
                        name:
                          description: The volume's name. A claim is named `VOLUME-POD`.
                          type: string
                        sidecars:
                          description: Where sidecars see the volume.
                          items:
                            properties:
                              containerName:
                                description: The container's name.
                                type: string
                              mountOptions:
                                description: "Options of a volume mount: `readOnly`, `subPath`, `subPathExpr` and `mountPropagation`."
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              path:
                                description: The mount point, or the device's path.
                                type: string
                            type: object
                          type: array
                        source:
                          description: Exactly one kind of source.
                          properties:
                            configMap:
                              description: A pod's volume source of this name.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            emptyDir:
                              description: A pod's volume source of this name.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            hostPath:
                              description: A pod's volume source of this name. It is mounted read-only.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            persistentVolume:
                              description: A claim for each pod.
                              properties:
                                accessModes:
                                  description: Default `ReadWriteOnce`.
                                  items:
                                    type: string
                                  type: array
                                metadata:
                                  description: The labels and annotations of new claims.
                                  properties:
                                    annotations:
                                      additionalProperties:
                                        type: string
                                      description: Annotations to add.
                                      type: object
                                    labels:
                                      additionalProperties:
                                        type: string
                                      description: Labels to add.
                                      type: object
                                  type: object
                                selector:
                                  description: A label selector for volumes.
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                size:
                                  description: The size, such as `10Gi`. It can grow.
                                  x-kubernetes-int-or-string: true
                                storageClass:
                                  description: "The storage class. Default: the Kubernetes cluster's."
                                  type: string
                                volumeMode:
                                  description: Default `Filesystem`.
                                  enum:
                                  - Filesystem
                                  - Block
                                  type: string
                              type: object
                            secret:
                              description: A pod's volume source of this name.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        wipeMethod:
                          description: >-
                            How a device or data file that has left one namespace is cleared for another.
                            Default `dd` or `deleteFiles`.
                          enum:
                          - none
                          - dd
                          - blkdiscard
                          - headerCleanup
                          - blkdiscardWithHeaderCleanup
                          - deleteFiles
                          type: string
                      type: object
                    type: array
                type: object
              validationPolicy:
                description: Checks to leave out.
                properties:
                  skipWorkDirValidate:
                    description: Accepts a work directory that is on no persistent volume.
                    type: boolean
                  skipXdrDlogFileValidate:
                    description: "Not acted on: no supported server has an XDR digest log."
                    type: boolean
                type: object
            required:
            - size
            - image
            - aerospikeConfig
            type: object
          status:
            description: What the operator last saw.
            properties:
              backups:
                description: What can be restored, if the database names a BackupPolicy.
                properties:
                  history:
                    description: This life of the database, among the histories in that folder.
                    type: string
                  lastBackup:
                    description: The latest Backup that has ended.
                    properties:
                      finishTime:
                        description: When it ended.
                        type: string
                      name:
                        description: The Backup's name.
                        type: string
                      phase:
                        description: "`Succeeded` or `Failed`."
                        enum:
                        - Pending
                        - Running
                        - Succeeded
                        - Failed
                        type: string
                    type: object
                  location:
                    description: The same folder in full, as `s3://BUCKET/FOLDER`.
                    type: string
                  nextBackupTime:
                    description: >-
                      Its next time. One that has passed is made up for as soon as a copy can be
                      taken.
                    type: string
                  path:
                    description: Its folder under the policy's prefix, as `holdfast.dev/restore-from` takes it.
                    type: string
                  policy:
                    description: The BackupPolicy that the database names.
                    type: string
                  restorableFrom:
                    description: The start of the recovery window. Absent until there is a base backup.
                    type: string
                  restorableUntil:
                    description: >-
                      The end of the recovery window. Absent while archiving is less than 60 seconds
                      behind.
                    type: string
                  schedule:
                    description: The schedule in use.
                    type: string
                  timeZone:
                    description: Its time zone.
                    type: string
                type: object
              conditions:
                description: Each aspect of the database's state, with its reason.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed. If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              failovers:
                description: The latest changes of primary, oldest first.
                items:
                  properties:
                    cause:
                      description: "`Switchover`, `Failover`, `Forced` or `Reinitialized`."
                      type: string
                    from:
                      description: The pod that was the primary.
                      type: string
                    time:
                      description: When the new primary took over, by its own clock.
                      type: string
                    to:
                      description: The pod that became the primary.
                      type: string
                  type: object
                type: array
              members:
                description: The members, in order.
                items:
                  properties:
                    message:
                      description: The same in full, in the server's own words where it has any.
                      type: string
                    name:
                      description: The pod's name.
                      type: string
                    node:
                      description: The node that the pod is on.
                      type: string
                    ready:
                      description: The member serves and, if it is a standby, streams and has caught up.
                      type: boolean
                    reason:
                      description: What is wrong with the member or what it is doing, in one word.
                      type: string
                    role:
                      description: "`primary`, `standby`, `arbiter`, `peer`, `pooler` or `down`."
                      type: string
                  type: object
                type: array
              migratingPartitions:
                description: About how many partitions the nodes have yet to send or receive.
                format: int64
                minimum: 0
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              phase:
                description: "A one-word summary of the conditions: `InProgress`, `Completed` or `Error`."
                type: string
              pods:
                additionalProperties:
                  properties:
                    aerospike:
                      description: The server.
                      properties:
                        accessEndpoints:
                          description: What clients are told.
                          items:
                            type: string
                          type: array
                        alternateAccessEndpoints:
                          description: What clients are told when they ask for the alternate.
                          items:
                            type: string
                          type: array
                        build:
                          description: The server's version, while it answers.
                          type: string
                        clusterName:
                          description: The cluster's name.
                          type: string
                        nodeID:
                          description: The node's id, as the server prints it.
                          type: string
                        rackID:
                          description: The node's rack.
                          format: int64
                          minimum: 0
                          type: integer
                        tlsAccessEndpoints:
                          description: What TLS clients are told.
                          items:
                            type: string
                          type: array
                        tlsAlternateAccessEndpoints:
                          description: What TLS clients are told when they ask for the alternate.
                          items:
                            type: string
                          type: array
                      type: object
                    hostInternalIP:
                      description: The address of the pod's Kubernetes node.
                      type: string
                    podIP:
                      description: The pod's address.
                      type: string
                  type: object
                description: The nodes, by the names of their pods.
                type: object
              primary:
                description: The pod that accepts writes.
                type: string
              selector:
                description: Selects the pods.
                type: string
              size:
                description: How many nodes there are.
                format: int64
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: false
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.size
        statusReplicasPath: .status.size
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    holdfast.dev/api: pgbouncer
  name: pgbouncers.kubedb.com
spec:
  group: kubedb.com
  names:
    categories:
    - datastore
    - kubedb
    - appscode
    - all
    kind: PgBouncer
    listKind: PgBouncerList
    plural: pgbouncers
    shortNames:
    - pb
    singular: pgbouncer
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .status.phase
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          A connection pooler that follows the primary of a Postgres, and hides its
          switchovers.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            properties:
              name:
                maxLength: 52
                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                type: string
            type: object
          spec:
            description: The wanted state of the pooler.
            properties:
              authSecret:
                description: >-
                  The Secret with a `username` and `password` that may read the statistics in the
                  database `pgbouncer`.
                properties:
                  activeFrom:
                    description: "Not acted on: a password applies as soon as it is in the Secret."
                    type: string
                  apiGroup:
                    description: Must be empty.
                    type: string
                  externallyManaged:
                    description: Waits for the Secret instead of generating it. Needs `name`.
                    type: boolean
                  kind:
                    description: Must be `Secret`.
                    type: string
                  name:
                    description: >-
                      Default `NAME-auth`. It is generated if it is missing, unless
                      `externallyManaged`.
                    type: string
                  rotateAfter:
                    description: >-
                      Gives a Secret that Holdfast generated a new password this often, such as
                      `2160h`. Default never.
                    type: string
                  secretStoreName:
                    description: "Refused: the password must be in a Kubernetes Secret."
                    type: string
                type: object
              autoOps:
                description: "Not acted on: no recommendations are made."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              configSecret:
                description: The older spelling of `configuration.secretName`, which wins when both are set.
                properties:
                  name:
                    description: The name of an object in the same namespace.
                    type: string
                type: object
              configuration:
                description: More settings, in the syntax of `pgbouncer.ini`.
                properties:
                  inline:
                    additionalProperties:
                      type: string
                    description: The same key. It wins over the Secret.
                    type: object
                  secretName:
                    description: >-
                      A Secret with the sections `[pgbouncer]` and `[users]` under the key
                      `pgbouncer.ini`. It wins over `connectionPool`.
                    type: string
                type: object
              connectionPool:
                description: How connections are pooled. A change is reloaded, and disconnects nobody.
                properties:
                  authType:
                    description: "`md5` also uses SCRAM with each role whose password is stored that way. Default `md5`."
                    enum:
                    - md5
                    - scram-sha-256
                    type: string
                  defaultPoolSize:
                    description: Server connections for each pod, role and database. Default 20.
                    format: int64
                    type: integer
                  ignoreStartupParameters:
                    description: >-
                      Startup parameters to pass over, with commas between them. `extra_float_digits`
                      always is.
                    type: string
                  maxClientConnections:
                    description: For each pod. Default 1000.
                    format: int64
                    type: integer
                  maxDBConnections:
                    description: Server connections for each pod and database. Default no limit.
                    format: int64
                    type: integer
                  maxUserConnections:
                    description: Server connections for each pod and role. Default no limit.
                    format: int64
                    type: integer
                  minPoolSize:
                    description: How many of those stay open while the pool has clients. Default 0.
                    format: int64
                    type: integer
                  poolMode:
                    description: >-
                      When a client gives its server connection back. Only `transaction` and
                      `statement` hide a switchover wholly. Default `session`.
                    enum:
                    - session
                    - transaction
                    - statement
                    type: string
                  port:
                    description: The port of the Service. Default 5432.
                    format: int32
                    type: integer
                  reservePoolSize:
                    description: Additional ones, for clients that have waited long. Default 0.
                    format: int64
                    type: integer
                  reservePoolTimeoutSeconds:
                    description: How long that is. Default 5.
                    format: int64
                    type: integer
                  statsPeriodSeconds:
                    description: How often statistics are logged. Default 60.
                    format: int64
                    type: integer
                type: object
              database:
                description: The Postgres to pool connections to.
                properties:
                  databaseName:
                    description: "It limits nothing: clients reach each database that their role may connect to."
                    type: string
                  databaseRef:
                    description: A Postgres that Holdfast runs.
                    properties:
                      name:
                        description: The name of the Postgres, which its AppBinding has too.
                        type: string
                      namespace:
                        description: >-
                          Default the pooler's own. A Postgres in another must list the pooler's in the
                          annotation `holdfast.dev/pooler-namespaces`.
                        type: string
                      parameters:
                        description: Not acted on.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  syncUsers:
                    description: "It changes nothing: every role can log in, with the password that it has on the server."
                    type: boolean
                type: object
              deletionPolicy:
                description: "`WipeOut` also deletes the generated Secrets, and `DoNotTerminate` holds a deletion back. No policy touches the database. Default `Delete`."
                enum:
                - DoNotTerminate
                - Halt
                - Delete
                - WipeOut
                type: string
              halted:
                description: Stops the pods, and keeps the Secrets.
                type: boolean
              healthChecker:
                description: "Not acted on: each pod's agent checks its PgBouncer."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              init:
                description: "Not acted on: a pooler has nothing to initialize."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              monitor:
                description: Publishes Prometheus metrics through the Service `NAME-stats`.
                properties:
                  agent:
                    description: "`prometheus.io/builtin` adds scrape annotations to the Service, `prometheus.io/operator` adds a ServiceMonitor, and `prometheus.io` adds neither. Default `prometheus.io`."
                    enum:
                    - prometheus.io
                    - prometheus.io/builtin
                    - prometheus.io/operator
                    type: string
                  prometheus:
                    description: Options for scraping.
                    properties:
                      exporter:
                        description: The agent serves the metrics, so there is no exporter container.
                        properties:
                          args:
                            description: Not acted on.
                            items:
                              type: string
                            type: array
                          env:
                            description: Not acted on.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          port:
                            description: The port of the Service `NAME-stats`. Default 56790.
                            format: int32
                            type: integer
                          resources:
                            description: Not acted on.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          securityContext:
                            description: Not acted on.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      serviceMonitor:
                        description: Options for the ServiceMonitor.
                        properties:
                          endpoints:
                            description: Not acted on.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          interval:
                            description: The time between scrapes, such as `30s`.
                            type: string
                          labels:
                            additionalProperties:
                              type: string
                            description: The labels by which Prometheus selects the ServiceMonitor.
                            type: object
                          podTargetLabels:
                            description: Not acted on.
                            items:
                              type: string
                            type: array
                          targetLabels:
                            description: Not acted on.
                            items:
                              type: string
                            type: array
                        type: object
                    type: object
                type: object
              podTemplate:
                description: Additions to the pods. The container `pgbouncer` amends Holdfast's own.
                properties:
                  controller:
                    description: Labels and annotations of the StatefulSet.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations to add.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels to add.
                        type: object
                    type: object
                  metadata:
                    description: Labels and annotations of the pods.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations to add.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels to add.
                        type: object
                    type: object
                  spec:
                    description: >-
                      A pod spec. The container `postgres` and the init container
                      `postgres-init-container` amend Holdfast's own, `pg-coordinator` is absorbed, and any other is added
                      as it stands. As in `v1alpha2`, `resources`, `env`, `volumeMounts` and
                      `containerSecurityContext` may stand here for the container `postgres`.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              replicas:
                description: The number of pods. Default 1.
                format: int32
                type: integer
              serviceTemplates:
                description: Additions to the Services `primary` and `stats`.
                items:
                  properties:
                    alias:
                      description: "`primary` is the Service `NAME`, `standby` is `NAME-standby`, and `stats` is `NAME-stats`."
                      enum:
                      - primary
                      - standby
                      - stats
                      type: string
                    metadata:
                      description: Labels and annotations of the Service.
                      properties:
                        annotations:
                          additionalProperties:
                            type: string
                          description: Annotations to add.
                          type: object
                        labels:
                          additionalProperties:
                            type: string
                          description: Labels to add.
                          type: object
                      type: object
                    spec:
                      description: "A Service spec: `type`, `ports`, and the fields for load balancers and traffic. `selector` is not acted on."
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                type: array
              sslMode:
                description: >-
                  TLS with clients. `require` needs `tls`, and `verify-ca` and `verify-full` also
                  ask clients for a certificate. Default `require` with `tls`, else `prefer`.
                enum:
                - disable
                - allow
                - prefer
                - require
                - verify-ca
                - verify-full
                type: string
              tls:
                description: "The certificates. With no issuer (`tls: {}`), Holdfast's own CA signs them."
                properties:
                  certificates:
                    description: Changes to single certificates, at most one entry for each alias.
                    items:
                      properties:
                        alias:
                          description: "`server` or `client`. Entries for `metrics-exporter` and KubeDB's other aliases are not acted on."
                          type: string
                        dnsNames:
                          description: DNS names besides those of the Services and pods.
                          items:
                            type: string
                          type: array
                        duration:
                          description: The certificate's lifetime, such as `2160h`.
                          type: string
                        emailAddresses:
                          description: Email addresses to add as alternative names.
                          items:
                            type: string
                          type: array
                        ipAddresses:
                          description: IP addresses to add as alternative names.
                          items:
                            type: string
                          type: array
                        issuerRef:
                          description: The issuer of this certificate alone.
                          properties:
                            apiGroup:
                              description: Default `cert-manager.io`.
                              type: string
                            kind:
                              description: "`Issuer`, `ClusterIssuer` or an external issuer's kind. Default `Issuer`."
                              type: string
                            name:
                              description: The issuer's name.
                              type: string
                          type: object
                        privateKey:
                          description: Options for the private key.
                          properties:
                            encoding:
                              description: How cert-manager encodes the key.
                              enum:
                              - PKCS1
                              - PKCS8
                              type: string
                          type: object
                        renewBefore:
                          description: How long before its expiry the certificate is renewed.
                          type: string
                        secretName:
                          description: The Secret that receives the certificate. Default `NAME-ALIAS-cert`.
                          type: string
                        subject:
                          description: The certificate's subject, apart from its common name.
                          properties:
                            countries:
                              description: Values of C.
                              items:
                                type: string
                              type: array
                            localities:
                              description: Values of L.
                              items:
                                type: string
                              type: array
                            organizationalUnits:
                              description: Values of OU.
                              items:
                                type: string
                              type: array
                            organizations:
                              description: Values of O.
                              items:
                                type: string
                              type: array
                            postalCodes:
                              description: Postal codes.
                              items:
                                type: string
                              type: array
                            provinces:
                              description: Values of ST.
                              items:
                                type: string
                              type: array
                            serialNumber:
                              description: The subject's serial number.
                              type: string
                            streetAddresses:
                              description: Values of STREET.
                              items:
                                type: string
                              type: array
                          type: object
                        uris:
                          description: URIs to add as alternative names.
                          items:
                            type: string
                          type: array
                      type: object
                    type: array
                  issuerRef:
                    description: The cert-manager issuer of the certificates. Default Holdfast's own CA.
                    properties:
                      apiGroup:
                        description: Default `cert-manager.io`.
                        type: string
                      kind:
                        description: "`Issuer`, `ClusterIssuer` or an external issuer's kind. Default `Issuer`."
                        type: string
                      name:
                        description: The issuer's name.
                        type: string
                    type: object
                type: object
              version:
                description: "The PgBouncer release, in quotes: `1.24.0` or later."
                type: string
            required:
            - version
            - database
            type: object
          status:
            description: What the operator last saw.
            properties:
              backups:
                description: What can be restored, if the database names a BackupPolicy.
                properties:
                  history:
                    description: This life of the database, among the histories in that folder.
                    type: string
                  lastBackup:
                    description: The latest Backup that has ended.
                    properties:
                      finishTime:
                        description: When it ended.
                        type: string
                      name:
                        description: The Backup's name.
                        type: string
                      phase:
                        description: "`Succeeded` or `Failed`."
                        enum:
                        - Pending
                        - Running
                        - Succeeded
                        - Failed
                        type: string
                    type: object
                  location:
                    description: The same folder in full, as `s3://BUCKET/FOLDER`.
                    type: string
                  nextBackupTime:
                    description: >-
                      Its next time. One that has passed is made up for as soon as a copy can be
                      taken.
                    type: string
                  path:
                    description: Its folder under the policy's prefix, as `holdfast.dev/restore-from` takes it.
                    type: string
                  policy:
                    description: The BackupPolicy that the database names.
                    type: string
                  restorableFrom:
                    description: The start of the recovery window. Absent until there is a base backup.
                    type: string
                  restorableUntil:
                    description: >-
                      The end of the recovery window. Absent while archiving is less than 60 seconds
                      behind.
                    type: string
                  schedule:
                    description: The schedule in use.
                    type: string
                  timeZone:
                    description: Its time zone.
                    type: string
                type: object
              conditions:
                description: Each aspect of the database's state, with its reason.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed. If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              failovers:
                description: The latest changes of primary, oldest first.
                items:
                  properties:
                    cause:
                      description: "`Switchover`, `Failover`, `Forced` or `Reinitialized`."
                      type: string
                    from:
                      description: The pod that was the primary.
                      type: string
                    time:
                      description: When the new primary took over, by its own clock.
                      type: string
                    to:
                      description: The pod that became the primary.
                      type: string
                  type: object
                type: array
              members:
                description: The members, in order.
                items:
                  properties:
                    message:
                      description: The same in full, in the server's own words where it has any.
                      type: string
                    name:
                      description: The pod's name.
                      type: string
                    node:
                      description: The node that the pod is on.
                      type: string
                    ready:
                      description: The member serves and, if it is a standby, streams and has caught up.
                      type: boolean
                    reason:
                      description: What is wrong with the member or what it is doing, in one word.
                      type: string
                    role:
                      description: "`primary`, `standby`, `arbiter`, `peer`, `pooler` or `down`."
                      type: string
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              phase:
                description: "A one-word summary of the conditions: `Provisioning`, `Ready`, `Critical`, `NotReady` or `Halted`."
                type: string
              primary:
                description: The pod that accepts writes.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    holdfast.dev/api: access
  name: postgresdatabases.holdfast.dev
spec:
  group: holdfast.dev
  names:
    kind: PostgresDatabase
    listKind: PostgresDatabaseList
    plural: postgresdatabases
    shortNames:
    - pgdb
    singular: postgresdatabase
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.postgres
      name: Postgres
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A database on a Postgres, its owner, and a Secret to connect with.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The wanted database and its owner.
            properties:
              connectionLimit:
                description: How many connections it takes at once. Default no limit.
                format: int32
                type: integer
              deletionPolicy:
                description: >-
                  What deleting this object does. `Retain` ends the owner's login, and keeps the
                  data. `Delete` drops the database and the owner. Default `Retain`.
                enum:
                - Retain
                - Delete
                type: string
              encoding:
                description: The encoding that it is created with, such as `UTF8`. Default the server's.
                type: string
              extensions:
                description: Extensions to install. Taking one off the list does not drop it.
                items:
                  type: string
                type: array
              locale:
                description: The locale that it is created with, such as `en_US.utf8`. Default the server's.
                type: string
              memberOf:
                description: Roles that the owner is a member of.
                items:
                  type: string
                type: array
              name:
                description: >-
                  The database's name on the server. One that exists is adopted. Default the
                  object's name. Immutable.
                type: string
              owner:
                description: >-
                  The name of the role that owns it, and that the Secret logs in as. Default the
                  database's name. Immutable.
                type: string
              passwordSecret:
                description: >-
                  A Secret with the owner's password under the key `password`. Default a
                  generated one.
                type: string
              postgres:
                description: The Postgres in this namespace. Immutable.
                type: string
              rotateAfter:
                description: Replaces a generated password this often, such as `720h`. Default never.
                type: string
            required:
            - postgres
            type: object
            x-kubernetes-validations:
            - fieldPath: .postgres
              message: cannot change; create another object, and delete this one
              rule: >-
                has(self.postgres) == has(oldSelf.postgres) && (!has(self.postgres) ||
                self.postgres == oldSelf.postgres)
            - fieldPath: .name
              message: cannot change; create another object, and delete this one
              rule: >-
                has(self.name) == has(oldSelf.name) && (!has(self.name) || self.name ==
                oldSelf.name)
            - fieldPath: .owner
              message: cannot change; create another object, and delete this one
              rule: >-
                has(self.owner) == has(oldSelf.owner) && (!has(self.owner) || self.owner ==
                oldSelf.owner)
          status:
            description: What the operator last saw.
            properties:
              binding:
                description: The Secret to connect with, as the Service Binding specification looks for it.
                properties:
                  name:
                    description: The Secret's name.
                    type: string
                type: object
              conditions:
                description: "`Ready` is true once the server has what the spec asks for, and the Secret works."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed. If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    holdfast.dev/api: access
  name: postgresroles.holdfast.dev
spec:
  group: holdfast.dev
  names:
    kind: PostgresRole
    listKind: PostgresRoleList
    plural: postgresroles
    shortNames:
    - pgrole
    singular: postgresrole
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.postgres
      name: Postgres
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A role on a Postgres, its rights, and a Secret to connect with.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The wanted role.
            properties:
              connectionLimit:
                description: How many connections it may have at once. Default no limit.
                format: int32
                type: integer
              deletionPolicy:
                description: >-
                  What deleting this object does. `Retain` ends the role's login. `Delete` drops
                  the role, once it owns nothing. Default `Retain`.
                enum:
                - Retain
                - Delete
                type: string
              grants:
                description: The databases that it may use. Its Secret names the first.
                items:
                  properties:
                    access:
                      description: >-
                        The rights on the tables and sequences of all its schemas, those made later
                        included.
                      enum:
                      - ReadOnly
                      - ReadWrite
                      type: string
                    database:
                      description: The database's name on the server.
                      type: string
                  required:
                  - database
                  - access
                  type: object
                type: array
              memberOf:
                description: Roles that it is a member of, such as a database's owner or `pg_monitor`.
                items:
                  type: string
                type: array
              name:
                description: >-
                  The role's name on the server. One that exists is adopted. Default the object's
                  name. Immutable.
                type: string
              passwordSecret:
                description: A Secret with its password under the key `password`. Default a generated one.
                type: string
              postgres:
                description: The Postgres in this namespace. Immutable.
                type: string
              rotateAfter:
                description: Replaces a generated password this often, such as `720h`. Default never.
                type: string
            required:
            - postgres
            type: object
            x-kubernetes-validations:
            - fieldPath: .postgres
              message: cannot change; create another object, and delete this one
              rule: >-
                has(self.postgres) == has(oldSelf.postgres) && (!has(self.postgres) ||
                self.postgres == oldSelf.postgres)
            - fieldPath: .name
              message: cannot change; create another object, and delete this one
              rule: >-
                has(self.name) == has(oldSelf.name) && (!has(self.name) || self.name ==
                oldSelf.name)
          status:
            description: What the operator last saw.
            properties:
              binding:
                description: The Secret to connect with, as the Service Binding specification looks for it.
                properties:
                  name:
                    description: The Secret's name.
                    type: string
                type: object
              conditions:
                description: "`Ready` is true once the server has what the spec asks for, and the Secret works."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed. If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    holdfast.dev/api: sharding
  name: shardconfigurations.operator.k8s.appscode.com
spec:
  group: operator.k8s.appscode.com
  names:
    kind: ShardConfiguration
    listKind: ShardConfigurationList
    plural: shardconfigurations
    singular: shardconfiguration
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.moving
      name: Moving
      type: integer
    - jsonPath: .status.unowned
      name: Unowned
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Shares objects among the pods of an operator, by labelling each with the index
          of one pod.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which pods share which objects.
            properties:
              controllers:
                description: >-
                  The workloads whose pods are the shards. If their sizes differ, the smallest
                  decides how many there are.
                items:
                  properties:
                    apiGroup:
                      description: Must be `apps`.
                      type: string
                    kind:
                      description: "`StatefulSet`, `Deployment` or `DaemonSet`."
                      type: string
                    name:
                      description: The workload's name.
                      type: string
                    namespace:
                      description: The workload's namespace.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              resources:
                description: What to label, in every namespace.
                items:
                  properties:
                    apiGroup:
                      description: Empty means the core group.
                      type: string
                    kind:
                      description: >-
                        Empty means every kind of the group, also those installed later. An entry that
                        names a kind wins over this.
                      type: string
                    shardKey:
                      description: One path, tried after `shardKeyCandidates`.
                      type: string
                    shardKeyCandidates:
                      description: >-
                        Paths such as `.spec.databaseRef.name`. The first that exists gives the key, in
                        place of the object's name. Objects with one key in one namespace share a shard.
                      items:
                        type: string
                      type: array
                    useCooperativeShardMigration:
                      description: >-
                        Sets the `next` label and leaves the move to the owner, unless its shard has
                        been removed.
                      type: boolean
                  type: object
                type: array
              safeHandoff:
                description: >-
                  Moves an object only after its owner has let go or lost its Lease. The pods
                  must follow the protocol in docs/reference/shard-protocol.md. `{}` turns it on.
                properties:
                  graceSeconds:
                    description: "How long objects wait for their shard after its Lease has run out. It should cover a pod's restart. Default: 45."
                    format: int64
                    maximum: 3600
                    minimum: 0
                    type: integer
                  leaseSeconds:
                    description: "How long a shard's Lease lasts. Default: 15."
                    format: int64
                    maximum: 3600
                    minimum: 3
                    type: integer
                type: object
            type: object
            x-kubernetes-validations:
            - fieldPath: .safeHandoff
              message: >-
                needs exactly one controller, as only one can let go; give each a configuration
                of its own
              rule: "!has(self.safeHandoff) || has(self.controllers) && size(self.controllers) == 1"
          status:
            description: What the manager last saw.
            properties:
              conditions:
                description: "`Ready`, `Reconciling` and `Stalled`, and one for each kind of trouble while it lasts."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed. If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              controllers:
                description: The workloads that exist, in the spec's order.
                items:
                  properties:
                    apiGroup:
                      description: Must be `apps`.
                      type: string
                    kind:
                      description: "`StatefulSet`, `Deployment` or `DaemonSet`."
                      type: string
                    name:
                      description: The workload's name.
                      type: string
                    namespace:
                      description: The workload's namespace.
                      type: string
                    pods:
                      description: >-
                        A pod's position is its shard's index. One that has gone is listed until
                        another takes its place.
                      items:
                        type: string
                      type: array
                  required:
                  - name
                  type: object
                type: array
              moving:
                description: Objects that have yet to reach the shard that they belong to.
                format: int64
                minimum: 0
                type: integer
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              phase:
                description: "`Current`, `Pending` while objects move or lack a live owner, or `Failed` while something needs a person."
                type: string
              shards:
                description: One entry for each index.
                items:
                  properties:
                    index:
                      description: The value of the label on its objects.
                      format: int64
                      minimum: 0
                      type: integer
                    live:
                      description: Whether its pod is ready or, with safe hand-off, holds its Lease.
                      type: boolean
                    objects:
                      description: How many objects have its label.
                      format: int64
                      minimum: 0
                      type: integer
                  required:
                  - index
                  - live
                  - objects
                  type: object
                type: array
              unowned:
                description: Objects whose label names no live shard.
                format: int64
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: >-
            the name becomes part of a label, so it can have 63 characters at most; shorten
            it
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    holdfast.dev/api: budgets
  name: pdbpolicies.availability.pdboperator.io
spec:
  group: availability.pdboperator.io
  names:
    categories:
    - pdb-operator
    kind: PDBPolicy
    listKind: PDBPolicyList
    plural: pdbpolicies
    shortNames:
    - pdbp
    singular: pdbpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.availabilityClass
      name: Availability Class
      type: string
    - jsonPath: .spec.enforcement
      name: Enforcement
      type: string
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Workloads
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Gives each workload that it selects a PodDisruptionBudget.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which workloads get which budget.
            properties:
              allowOverride:
                description: "Under `advisory`, whether a workload may choose its class. Default: true."
                type: boolean
              availabilityClass:
                description: "How many pods must stay available: 20%, 50%, 75% or 90%, or for `custom` what `customPDBConfig` says."
                enum:
                - non-critical
                - standard
                - high-availability
                - mission-critical
                - custom
                type: string
              customPDBConfig:
                description: The figure of the class `custom`, and for any class the rule for unhealthy pods.
                properties:
                  maxUnavailable:
                    description: A number of pods or a percentage, in place of `minAvailable`.
                    maxLength: 9
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: write a number of pods, or a percentage up to 100%
                      rule: "type(self) == int ? self >= 0 : self.matches('^([0-9]{1,9}|[0-9]{1,2}%|100%)$')"
                  minAvailable:
                    description: >-
                      A number of pods or a percentage. With neither this nor `maxUnavailable`, it is
                      50%.
                    maxLength: 9
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: write a number of pods, or a percentage up to 100%
                      rule: "type(self) == int ? self >= 0 : self.matches('^([0-9]{1,9}|[0-9]{1,2}%|100%)$')"
                  unhealthyPodEvictionPolicy:
                    description: "`IfHealthyBudget` protects pods that are not ready too, which can block a drain. Default: `AlwaysAllow`."
                    enum:
                    - IfHealthyBudget
                    - AlwaysAllow
                    type: string
                type: object
                x-kubernetes-validations:
                - message: has both minAvailable and maxUnavailable; keep one
                  rule: "!has(self.minAvailable) || !has(self.maxUnavailable)"
              enforceMinReplicas:
                description: "Whether a workload needs two replicas to get a budget. Default: true."
                type: boolean
              enforcement:
                description: "A workload's own class counts never (`strict`), from `minimumClass` up (`flexible`), or always (`advisory`). Default: `advisory`."
                enum:
                - strict
                - flexible
                - advisory
                type: string
              maintenanceWindows:
                description: The times at which the budgets are removed.
                items:
                  properties:
                    daysOfWeek:
                      description: "The days on which it opens, from 0 for Sunday to 6. Default: all."
                      items:
                        format: int32
                        maximum: 6
                        minimum: 0
                        type: integer
                      type: array
                    end:
                      description: When it closes. A time before `start` is on the next day.
                      pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                    start:
                      description: When it opens, as `HH:MM`.
                      pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                    timezone:
                      description: "An IANA name such as `Europe/Berlin`. Default: `UTC`."
                      type: string
                  required:
                  - start
                  - end
                  type: object
                type: array
              minimumClass:
                description: "Under `flexible`, the lowest class that a workload may choose. Default: `availabilityClass`."
                enum:
                - non-critical
                - standard
                - high-availability
                - mission-critical
                - custom
                type: string
              overrideRequiresAnnotation:
                description: >-
                  Under `advisory`, an annotation that a workload needs in order to choose its
                  class.
                type: string
              overrideRequiresReason:
                description: >-
                  Under `advisory`, whether it needs the annotation
                  `pdboperator.io/override-reason` for that.
                type: boolean
              priority:
                description: "Of the policies that select a workload, the highest wins. Default: 0."
                format: int32
                minimum: 0
                type: integer
              workloadSelector:
                description: The workloads to cover. Every criterion that is given must hold.
                properties:
                  matchExpressions:
                    description: Requirements on those labels.
                    items:
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: "`NotIn` also holds where the label is missing."
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: For `In` and `NotIn`.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels of the workload itself, not of its pods.
                    type: object
                  namespaces:
                    description: "Any one of these. Empty means all that the policy may reach: its own, or all if its own is trusted."
                    items:
                      type: string
                    type: array
                  workloadFunctions:
                    description: >-
                      Any one of these, compared with the annotation
                      `pdboperator.io/workload-function`, or else `core`.
                    items:
                      enum:
                      - core
                      - management
                      - security
                      type: string
                    type: array
                  workloadNames:
                    description: >-
                      Any one of these, compared with the annotation `pdboperator.io/workload-name`,
                      or else the object's name.
                    items:
                      type: string
                    type: array
                type: object
            required:
            - availabilityClass
            - workloadSelector
            type: object
          status:
            description: What the controller last saw.
            properties:
              appliedToWorkloads:
                description: "The first 2,000 workloads that it selects, won or not: `NAMESPACE/NAME` for a Deployment, else `NAMESPACE/KIND/NAME`."
                items:
                  type: string
                type: array
              conditions:
                description: "`Ready` and `Validated`, and others while they hold."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed. If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              lastAppliedTime:
                description: When this status last changed.
                format: date-time
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              pdbsManaged:
                description: The first 2,000 budgets of the workloads that it wins, as `NAMESPACE/NAME`.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    holdfast.dev/api: backups
  name: backuppolicies.holdfast.dev
spec:
  group: holdfast.dev
  names:
    kind: BackupPolicy
    listKind: BackupPolicyList
    plural: backuppolicies
    shortNames:
    - hfbp
    singular: backuppolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.storage.s3.bucket
      name: Bucket
      type: string
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .spec.retention
      name: Retention
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Where, when and for how long databases are backed up. A database in the same
          namespace names it in the annotation `holdfast.dev/backup-policy`, and shows in its
          own status how that goes.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              encryption:
                description: >-
                  Encrypts everything before it leaves the pod. Nothing can be restored without
                  the key.
                properties:
                  secretName:
                    description: A Secret whose key `key` holds at least 32 random characters.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - secretName
                type: object
              retention:
                description: "How far back a restore can go: a number and `w`, `d`, `h` or `s`, up to ten years. The default is `14d`."
                pattern: ^[1-9][0-9]{0,8}[wdhs]$
                type: string
              schedule:
                description: >-
                  When to take a base backup, as five cron fields or `@hourly`, `@daily`,
                  `@weekly` or `@monthly`. The default is `0 2 * * *`. The WAL or oplog is archived
                  continuously.
                maxLength: 200
                type: string
              storage:
                description: Where the backups go.
                properties:
                  s3:
                    description: Amazon S3, or a server with the same API.
                    properties:
                      bucket:
                        description: A bucket that exists.
                        maxLength: 63
                        minLength: 3
                        type: string
                      caSecret:
                        description: A Secret whose key `ca.crt` holds the CA certificates of a private endpoint.
                        maxLength: 253
                        minLength: 1
                        type: string
                      credentialsSecret:
                        description: >-
                          A Secret with the keys `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, and
                          perhaps `AWS_SESSION_TOKEN`.
                        maxLength: 253
                        minLength: 1
                        type: string
                      endpoint:
                        description: The server's URL, such as `https://s3.example.com`. The default is Amazon's.
                        maxLength: 400
                        pattern: ^https?://
                        type: string
                      prefix:
                        description: The folder that holds every database's path.
                        maxLength: 400
                        type: string
                      region:
                        description: The bucket's region. The default is `us-east-1`.
                        maxLength: 63
                        type: string
                      workloadIdentity:
                        description: >-
                          Use the credentials that the platform gives the database's pods, in place of a
                          Secret.
                        type: boolean
                    required:
                    - bucket
                    type: object
                    x-kubernetes-validations:
                    - message: "set either credentialsSecret or workloadIdentity: true, and not both"
                      rule: >-
                        has(self.credentialsSecret) != (has(self.workloadIdentity) &&
                        self.workloadIdentity)
                required:
                - s3
                type: object
              timeZone:
                description: The schedule's zone, such as `Europe/Berlin`. The default is UTC.
                maxLength: 64
                type: string
            required:
            - storage
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    holdfast.dev/api: backups
  name: backups.holdfast.dev
spec:
  group: holdfast.dev
  names:
    kind: Backup
    listKind: BackupList
    plural: backups
    shortNames:
    - hfb
    singular: backup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.database.name
      name: Database
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.member
      name: Member
      type: string
    - jsonPath: .status.size
      name: Size
      type: string
    - jsonPath: .status.storedSize
      name: Stored
      type: string
    - jsonPath: .status.duration
      name: Duration
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One base backup of a database. Deleting the object deletes no data.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              database:
                description: The database to copy, in this namespace. It cannot be changed.
                properties:
                  kind:
                    description: "`MongoDBOpsManager` stands for its Application Database."
                    enum:
                    - Postgres
                    - MongoDBCommunity
                    - MongoDBOpsManager
                    - MongoDB
                    type: string
                  name:
                    description: The database's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
                x-kubernetes-validations:
                - message: it cannot be changed; make another Backup
                  rule: self == oldSelf
            required:
            - database
            type: object
          status:
            properties:
              duration:
                description: The time between the two.
                type: string
              earlierGroups:
                description: >-
                  A sharded cluster's replica sets are copied one after the other. These are the
                  ones before `member`'s.
                properties:
                  finishTime:
                    description: When the last of them was done.
                    type: string
                  sizeBytes:
                    description: Their share of `sizeBytes`.
                    format: int64
                    minimum: 0
                    type: integer
                  storedBytes:
                    description: Their share of `storedBytes`.
                    format: int64
                    minimum: 0
                    type: integer
                type: object
              finishTime:
                description: When it succeeded or failed.
                type: string
              history:
                description: >-
                  The history that holds the copy, in its folder `copies/UID`, where `UID` is
                  this object's.
                type: string
              member:
                description: The pod that takes the copy.
                type: string
              memberUid:
                description: That pod's uid.
                type: string
              message:
                description: What it waits for, or why it failed.
                type: string
              phase:
                description: "`Succeeded` once the bucket holds the base backup and the WAL or oplog that it needs."
                enum:
                - Pending
                - Running
                - Succeeded
                - Failed
                type: string
              size:
                description: The same, for people.
                type: string
              sizeBytes:
                description: The bytes that have been read from the database.
                format: int64
                minimum: 0
                type: integer
              startTime:
                description: When the copy began.
                type: string
              storedBytes:
                description: The bytes that they take in the bucket.
                format: int64
                minimum: 0
                type: integer
              storedSize:
                description: The same, for people.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    holdfast.dev/api: maintenance
  name: maintenancepolicies.holdfast.dev
spec:
  group: holdfast.dev
  names:
    kind: MaintenancePolicy
    listKind: MaintenancePolicyList
    plural: maintenancepolicies
    shortNames:
    - hfmp
    singular: maintenancepolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.volumes.step
      name: Step
      type: string
    - jsonPath: .spec.volumes.limit
      name: Limit
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          When databases may be disturbed, and how their volumes grow. A database in the
          same namespace names it in the annotation `holdfast.dev/maintenance-policy`.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              volumes:
                description: Grows the data volumes once one of them is 85% full.
                properties:
                  limit:
                    description: The size beyond which they do not grow, such as `500Gi`.
                    maxLength: 32
                    type: string
                  step:
                    description: "How much they grow each time: a size such as `10Gi`, or a percentage. The default is `20%`."
                    maxLength: 32
                    type: string
                required:
                - limit
                type: object
              windows:
                description: >-
                  When restarts, switchovers and major upgrades may happen. With none, they may
                  at any time.
                items:
                  properties:
                    daysOfWeek:
                      description: "The days on which it opens, from 0 for Sunday to 6. Default: all."
                      items:
                        format: int32
                        maximum: 6
                        minimum: 0
                        type: integer
                      type: array
                    end:
                      description: When it closes. A time before `start` is on the next day.
                      pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                    start:
                      description: When it opens, as `HH:MM`.
                      pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                    timezone:
                      description: "An IANA name such as `Europe/Berlin`. Default: `UTC`."
                      type: string
                  required:
                  - start
                  - end
                  type: object
                maxItems: 100
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true

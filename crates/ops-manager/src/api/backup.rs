//! The spec's `backup` section.

use holdfast_runtime::crd::sections;

use super::spec::LoggingSpec;
use holdfast_mongodb::spec::{Claim, NameRef, StatefulSetOverride};

sections! {
    pub struct BackupSpec {
        /// Default true. False removes the daemons, and keeps their claims and the stores.
        pub enabled: Option<bool>,
        /// The number of Backup Daemons. Default 1. With `MultiCluster`, `clusterSpecList` decides.
        pub members: Option<i32>,
        /// The daemons' labels, by which Ops Manager assigns them to projects.
        pub assignment_labels: Vec<String>,
        /// Each daemon's claim `head`. Default `32G`. It can grow, and not shrink.
        #[serde(rename = "headDB")]
        pub head_db: Option<Claim>,
        /// Flags for the daemons' JVM.
        pub jvm_parameters: Vec<String>,
        /// Additions to the daemons' StatefulSet. Its container is `mongodb-backup-daemon`.
        pub stateful_set: Option<StatefulSetOverride>,
        /// The daemons' logging.
        pub logging: Option<LoggingSpec>,
        /// False keeps the port of queryable backups off the Service `NAME-svc-ext`. Default true.
        pub external_service_enabled: Option<bool>,
        /// The Secret with `queryable.pem`, for queryable backups.
        pub queryable_backup_secret_ref: Option<NameRef>,
        /// Encrypted backups.
        pub encryption: Option<EncryptionSpec>,
        /// Oplog stores in MongoDB databases.
        pub op_log_stores: Vec<DatabaseStoreSpec>,
        /// Snapshot stores in MongoDB databases.
        pub block_stores: Vec<DatabaseStoreSpec>,
        /// Oplog stores in S3 buckets.
        pub s3_op_log_stores: Vec<S3StoreSpec>,
        /// Snapshot stores in S3 buckets.
        pub s3_stores: Vec<S3StoreSpec>,
        /// Snapshot stores that were made in Ops Manager. Holdfast checks that they exist.
        pub file_system_stores: Vec<FileSystemStoreSpec>,
    }

    pub struct ClusterBackupSpec {
        /// The number of Backup Daemons in this cluster.
        pub members: i32,
        /// Replaces `spec.backup.assignmentLabels` in this cluster.
        pub assignment_labels: Vec<String>,
        /// Its fields replace those of `spec.backup.headDB` in this cluster.
        #[serde(rename = "headDB")]
        pub head_db: Option<Claim>,
        /// Replaces `spec.backup.jvmParameters` in this cluster.
        pub jvm_parameters: Vec<String>,
        /// Merged over `spec.backup.statefulSet` in this cluster.
        pub stateful_set: Option<StatefulSetOverride>,
    }

    pub struct EncryptionSpec {
        /// Keys from a KMIP server.
        pub kmip: Option<KmipSpec>,
    }

    pub struct KmipSpec {
        /// The KMIP server.
        pub server: KmipServerSpec,
    }

    pub struct KmipServerSpec {
        /// The server's `host:port`.
        pub url: String,
        /// The ConfigMap whose `ca.pem` signs the server's certificate.
        pub ca: String,
    }

    pub struct DatabaseStoreSpec {
        /// The store's id in Ops Manager.
        pub name: String,
        /// The `MongoDB` or, if there is none of that name, the `MongoDBCommunity` that holds the store.
        pub mongodb_resource_ref: Option<ResourceRef>,
        /// Who logs in: a `MongoDBUser`, or an entry of the `MongoDBCommunity`'s `users`.
        pub mongodb_user_ref: Option<UserRef>,
        /// Labels by which Ops Manager assigns the store to projects.
        pub assignment_labels: Vec<String>,
    }

    pub struct S3StoreSpec {
        /// The store's id in Ops Manager.
        pub name: String,
        /// The bucket's name.
        pub s3_bucket_name: String,
        /// The S3 service's address.
        pub s3_bucket_endpoint: String,
        /// Puts the bucket in the path, not in the host name.
        pub path_style_access_enabled: bool,
        /// The Secret with `accessKey` and `secretKey`. Required without `irsaEnabled`.
        pub s3_secret_ref: Option<NameRef>,
        /// Logs in with the IAM role of the pods' service account.
        pub irsa_enabled: bool,
        /// The region, where the endpoint does not imply it.
        pub s3_region_override: Option<String>,
        /// Authorities to trust for the endpoint.
        pub custom_certificate_secret_refs: Vec<CertificateRef>,
        /// Trusts the Application Database's CA for the endpoint.
        pub custom_certificate: bool,
        /// Labels by which Ops Manager assigns the store to projects.
        pub assignment_labels: Vec<String>,
        /// Locks snapshots against deletion. Not for oplog stores. Needs Ops Manager 8.0.19.
        pub object_lock_enabled: Option<bool>,
        /// The `MongoDB` or `MongoDBCommunity` that holds the store's metadata. Default: the Application Database.
        pub mongodb_resource_ref: Option<ResourceRef>,
        /// Who logs in to that database: a `MongoDBUser`, or an entry of the `MongoDBCommunity`'s `users`.
        pub mongodb_user_ref: Option<UserRef>,
    }

    pub struct FileSystemStoreSpec {
        /// The store's id in Ops Manager.
        pub name: String,
    }

    pub struct ResourceRef {
        /// The resource's name.
        pub name: String,
        /// Default: this one. Another must list this one in its annotation `holdfast.dev/share-databases-with`.
        pub namespace: Option<String>,
    }

    pub struct UserRef {
        /// The user's name, in the database's namespace.
        pub name: String,
    }

    pub struct CertificateRef {
        /// The Secret's name.
        pub name: String,
        /// The key that holds PEM certificates.
        pub key: String,
        /// The Secret or its key may be absent.
        pub optional: bool,
    }
}

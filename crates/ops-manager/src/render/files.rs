//! The files that the pods mount, and the properties that point to them.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;

use crate::model::Role;

pub const HOME: &str = "/mongodb-ops-manager";
pub const DATABASE_CA: &str = "/opt/mongodb/mms/ca/ca-pem";

/// Their contents. It holds keys, so it has no `Debug`.
#[derive(Clone, Default)]
pub struct Files {
    pub gen_key: Vec<u8>,
    pub connection_string: String,
    /// The same without the hosts. The driver follows the replica set, so a change of members needs no restart.
    pub login: String,
    pub database_ca: Option<String>,
    /// The certificates and the key.
    pub server: Option<String>,
    pub queryable: Option<String>,
    pub kmip_ca: Option<String>,
    /// By the name of their Secret.
    pub kmip_clients: BTreeMap<String, String>,
    /// By role and file name.
    pub logging: Vec<(Role, &'static str, String)>,
}

pub struct File {
    pub volume: &'static str,
    pub directory: String,
    pub path: String,
    pub content: ByteString,
    /// The property that tells Ops Manager where it is.
    pub property: Option<&'static str>,
    /// The directory holds the image's own files too.
    pub is_sub_path: bool,
    restart_trigger: Option<String>,
}

impl File {
    /// Its key in the pods' Secret.
    pub fn key(&self) -> String {
        self.path.replace('/', "_")
    }

    /// What the pods must restart for. Beside gen.key, a digest of these betrays no password.
    pub fn restart_trigger(&self) -> String {
        self.restart_trigger.clone().unwrap_or_else(|| hex::encode(&self.content.0))
    }
}

impl Files {
    pub fn of(&self, role: Role) -> Vec<File> {
        let file = |volume, directory: &str, path: &str, content: &[u8]| File {
            volume,
            directory: directory.replace('~', HOME),
            path: path.into(),
            content: ByteString(content.into()),
            property: None,
            is_sub_path: false,
            restart_trigger: None,
        };
        let uri = self.connection_string.as_bytes();
        let uri = file("mongodb-uri", "~/.mongodb-mms-connection-string", "connectionString", uri);
        let mut files = vec![
            file("gen-key", "~/.mongodb-mms", "gen.key", &self.gen_key),
            File { restart_trigger: Some(self.login.clone()), ..uri },
        ];
        for (volume, location, property, content) in [
            ("holdfast-database-ca", DATABASE_CA, "mongodb.ssl.CAFile", &self.database_ca),
            ("holdfast-tls", "/opt/mongodb/mms/secrets/server.pem", "mms.https.PEMKeyFile", &self.server),
            ("holdfast-queryable", "/certs/queryable.pem", "brs.queryable.pem", &self.queryable),
            ("holdfast-kmip-server", "~/kmip/server/ca.pem", "backup.kmip.server.ca.file", &self.kmip_ca),
        ] {
            let Some((content, (directory, path))) = content.as_ref().zip(location.rsplit_once('/')) else { continue };
            files.push(File { property: Some(property), ..file(volume, directory, path, content.as_bytes()) });
        }
        for (secret, content) in &self.kmip_clients {
            files.push(file(
                "holdfast-kmip-clients",
                "~/kmip/client",
                &format!("{secret}/tls.crt"),
                content.as_bytes(),
            ));
        }
        for (_, path, content) in self.logging.iter().filter(|(of, ..)| *of == role) {
            let file = file("holdfast-logging", "~/conf-template", path, content.as_bytes());
            files.push(File { is_sub_path: true, ..file });
        }
        files
    }
}

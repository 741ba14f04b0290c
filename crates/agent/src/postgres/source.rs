//! Reaching a server outside the database, with libpq's programs.

use std::path::Path;

use anyhow::Result;
use holdfast_protocol::source::Source;

use crate::files;

const PASSWORD: &str = "/opt/holdfast/source.pgpass";
const CA: &str = "/opt/holdfast/source-ca.crt";
const CERTIFICATE: &str = "/opt/holdfast/source-client.crt";
const KEY: &str = "/opt/holdfast/source-client.key";

/// A connection string with no secret in it. Those go into files, which this brings up to date.
pub fn connection(source: &Source) -> Result<String> {
    files::update(Path::new(PASSWORD), &password_line(&source.username, source.password.expose()))?;
    if let Some(ca) = &source.ca {
        files::update(Path::new(CA), ca)?;
    }
    if let Some(client) = &source.client {
        files::update(Path::new(CERTIFICATE), &client.certificate)?;
        files::update(Path::new(KEY), client.key.expose())?;
    }
    Ok(parameters(source))
}

/// Until the next [`connection`], no login to the source can use its password.
pub fn forget_password() -> Result<()> {
    files::remove(Path::new(PASSWORD))
}

fn parameters(source: &Source) -> String {
    let hosts: Vec<&str> = source.servers.iter().map(|server| &*server.host).collect();
    let ports: Vec<String> = source.servers.iter().map(|server| server.port.to_string()).collect();
    let mut text = format!(
        "host={} port={} user={} dbname={} sslmode={} passfile={PASSWORD} connect_timeout=3 keepalives_idle=5 \
         keepalives_interval=2 keepalives_count=5",
        quote(&hosts.join(",")),
        ports.join(","),
        quote(&source.username),
        quote(&source.database),
        quote(&source.ssl_mode),
    );
    text.extend((hosts.len() > 1).then_some(" target_session_attrs=read-write"));
    text.extend(source.ca.iter().map(|_| format!(" sslrootcert={CA}")));
    text.extend(source.client.iter().map(|_| format!(" sslcert={CERTIFICATE} sslkey={KEY}")));
    text
}

/// A value in a connection string.
pub fn quote(value: &str) -> String {
    format!("'{}'", value.replace('\\', "\\\\").replace('\'', "\\'"))
}

/// A line of a password file, for any server and database.
pub fn password_line(username: &str, password: &str) -> String {
    let escape = |text: &str| text.replace('\\', "\\\\").replace(':', "\\:");
    format!("*:*:*:{}:{}\n", escape(username), escape(password))
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::Sensitive;
    use holdfast_protocol::source::Address;
    use tokio_postgres::config::TargetSessionAttrs;

    use super::*;

    #[test]
    fn the_users_text_stays_text_and_the_password_stays_out() {
        let source = Source {
            servers: [("a", 1), ("::1", 2)].map(|(host, port)| Address { host: host.into(), port }).into(),
            username: r"o'brien \ host=evil".into(),
            password: Sensitive::new(r"hunter2:\"),
            database: "a b".into(),
            ssl_mode: "require".into(),
            ..Source::default()
        };
        let text = parameters(&source);
        // This parser knows neither of the two.
        let known = text.replace(&format!("passfile={PASSWORD}"), "").replace("keepalives_count=5", "");
        let parsed: tokio_postgres::Config = known.parse().unwrap();
        assert_eq!((parsed.get_user(), parsed.get_dbname()), (Some(&*source.username), Some("a b")));
        assert_eq!((parsed.get_hosts().len(), parsed.get_ports()), (2, &[1, 2][..]));
        assert_eq!(parsed.get_target_session_attrs(), TargetSessionAttrs::ReadWrite);
        assert!(!text.contains("hunter2"), "{text}");
        assert_eq!(password_line("a:b", source.password.expose()), "*:*:*:a\\:b:hunter2\\:\\\\\n");
    }
}

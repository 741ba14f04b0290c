//! The text of PgBouncer's files.

use std::collections::BTreeMap;
use std::net::IpAddr;

use holdfast_protocol::pooler::{LOOKUP_DATABASE, LOOKUP_FUNCTION, Login, PORT, PoolerBundle};
use holdfast_protocol::postgres;

/// Holds its files and its socket.
pub const DIRECTORY: &str = "/opt/holdfast/pgbouncer";
/// The same for a PgBouncer that only tries the user's settings.
pub const TRIAL_DIRECTORY: &str = "/opt/holdfast/trial";
pub const MAIN_FILE: &str = "pgbouncer.ini";

/// The primary.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub address: IpAddr,
    /// If it offers TLS: the CAs of its certificate, or nothing if those are not known.
    pub tls: Option<String>,
}

/// The user's part of the sections `[pgbouncer]` and `[users]`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UserSettings {
    pub general: BTreeMap<String, String>,
    pub users: BTreeMap<String, String>,
}

impl UserSettings {
    pub fn of(bundle: &PoolerBundle) -> Self {
        Self { general: bundle.settings.clone(), users: bundle.users.clone() }
    }
}

/// The files by name, with the main one last.
pub fn files(
    directory: &str,
    bundle: &PoolerBundle,
    user: &UserSettings,
    target: &Target,
    ordinal: u32,
) -> Vec<(&'static str, String)> {
    let quote = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
    let line = |login: &Login| format!("{} {}\n", quote(&login.username), quote(login.password.expose()));
    let mut files = vec![("users", line(&bundle.database.login) + &line(&bundle.console))];
    let server_ca = target.tls.as_ref().filter(|ca| !ca.is_empty());
    let server_mode = match &target.tls {
        None => "disable",
        Some(_) if server_ca.is_none() => "require",
        Some(_) => "verify-ca",
    };
    let mut settings: BTreeMap<&str, String> = [
        ("listen_backlog", "1024"),
        ("server_connect_timeout", "5"),
        // Clients are turned away for this long after one failed attempt to reach the server.
        ("server_login_retry", "0.1"),
        // A peer's name leads to a new address whenever its pod is replaced.
        ("dns_max_ttl", "1"),
        ("dns_nxdomain_ttl", "1"),
        ("server_tls_sslmode", server_mode),
    ]
    .map(|(name, value)| (name, value.into()))
    .into();
    settings.extend(user.general.iter().map(|(name, value)| (name.as_str(), value.clone())));
    settings.extend([
        ("listen_addr", String::from(if directory == DIRECTORY { "*" } else { "" })),
        ("listen_port", PORT.to_string()),
        ("unix_socket_dir", directory.into()),
        ("peer_id", (ordinal + 1).to_string()),
        ("auth_type", bundle.auth_type.clone()),
        ("auth_file", format!("{directory}/users")),
        ("auth_user", bundle.database.login.username.clone()),
        ("auth_dbname", LOOKUP_DATABASE.into()),
        ("auth_query", format!("SELECT * FROM {LOOKUP_FUNCTION}($1)")),
        ("stats_users", bundle.console.username.clone()),
        // A session then ends between two transactions, when its server is about to stop.
        ("server_fast_close", "1".into()),
    ]);
    let mut pem = |setting, name: &'static str, text: &str| {
        files.push((name, text.into()));
        settings.insert(setting, format!("{directory}/{name}"));
    };
    server_ca.into_iter().for_each(|ca| pem("server_tls_ca_file", "server-ca.crt", ca));
    if let Some(tls) = &bundle.tls {
        pem("client_tls_cert_file", "tls.crt", &tls.certificate);
        pem("client_tls_key_file", "tls.key", tls.key.expose());
        // In every mode it loads a CA, by default the system's, which an image need not have.
        pem("client_tls_ca_file", "client-ca.crt", if tls.ca.is_empty() { &tls.certificate } else { &tls.ca });
        settings.insert("client_tls_sslmode", bundle.ssl_mode.clone());
    }
    let mut main = format!("[databases]\n* = host={} port={}\n[peers]\n", target.address, postgres::PORT);
    main.extend(bundle.peers.iter().zip(1..).map(|(host, id)| format!("{id} = host={host} port={PORT}\n")));
    main += "[pgbouncer]\n";
    main.extend(settings.iter().map(|(name, value)| format!("{name} = {value}\n")));
    main += "[users]\n";
    main.extend(user.users.iter().map(|(name, value)| format!("{name} = {value}\n")));
    files.push((MAIN_FILE, main));
    files
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::Sensitive;
    use holdfast_protocol::pooler::MANAGED_SETTINGS;

    use super::*;

    fn rendered(user: &UserSettings, tls: Option<&str>) -> BTreeMap<&'static str, String> {
        let console = Login { username: "pgbouncer".into(), password: Sensitive::new("a\"b") };
        let target = Target { address: [10, 0, 0, 1].into(), tls: tls.map(Into::into) };
        files(DIRECTORY, &PoolerBundle { console, ..PoolerBundle::default() }, user, &target, 0).into_iter().collect()
    }

    #[test]
    fn the_server_is_verified_whenever_its_ca_is_known() {
        for (tls, mode) in [(None, "disable"), (Some(""), "require"), (Some("pem"), "verify-ca")] {
            assert!(
                rendered(&UserSettings::default(), tls)[MAIN_FILE].contains(&format!("server_tls_sslmode = {mode}\n"))
            );
        }
    }

    #[test]
    fn the_user_can_override_each_setting_that_the_operator_does_not_withhold() {
        let ours = rendered(&UserSettings::default(), Some("pem"));
        let section = ours[MAIN_FILE].split("[pgbouncer]\n").nth(1).unwrap();
        let names = section.lines().filter_map(|line| Some(line.split_once(" = ")?.0));
        for name in names.filter(|name| !MANAGED_SETTINGS.contains(name)) {
            let user = UserSettings { general: [(name.into(), "mine".into())].into(), ..UserSettings::default() };
            assert!(rendered(&user, Some("pem"))[MAIN_FILE].contains(&format!("{name} = mine\n")), "{name}");
        }
        assert!(ours["users"].ends_with("\"pgbouncer\" \"a\"\"b\"\n"));
    }
}

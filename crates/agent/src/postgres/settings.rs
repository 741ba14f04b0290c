//! The text of the server's configuration files.

pub mod overrides;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::net::IpAddr;

use holdfast_plan::election::CommitRule;
use holdfast_protocol::pooler::{LOOKUP_DATABASE, LOOKUP_SCHEMA};
use holdfast_protocol::postgres::{COMMIT_SETTING, ClientAuth, CommitLevel, Config, PORT, SOCKET_DIR};

use super::control::{LIMITS, Limits};
use super::paths::INITDB_SETTINGS_FILE;
use super::{REPLICATION_ROLE, paths, source};
use crate::pod::Pod;

const MIB: u64 = 1 << 20;
pub const USUAL_SEGMENT: u64 = 16 * MIB;

/// From this version a primary can hold consumers behind its standbys.
pub const HOLDS_BACK: u32 = 17;

/// What the agent decides about a server, as opposed to the user.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Managed {
    pub data: &'static str,
    /// A server that runs init scripts takes no connections from outside.
    pub private: bool,
    /// It is the primary, or about to be.
    pub leads: bool,
    /// Set on standbys too, so that it is in force from the first moment of a promotion.
    pub rule: CommitRule,
    pub upstream: Option<Upstream>,
    /// Values above the configured ones that this standby needs. Zero leaves a setting alone.
    pub raised: Limits,
    /// The standbys that logical consumers must not overtake.
    pub hold_behind: BTreeSet<u32>,
    /// The primary must keep the catalog rows that this standby's copies of its logical slots need.
    pub has_copies: bool,
    /// The database is a standby cluster, so not even its leader is about to write.
    pub is_standby_cluster: bool,
    /// The role as which the members of a standby cluster replicate.
    pub source_user: Option<String>,
}

impl Managed {
    /// For the command line, as `ALTER SYSTEM` outranks any file.
    pub fn raised_settings(&self) -> Vec<String> {
        let raised = LIMITS.iter().zip(self.raised).filter(|(_, value)| *value > 0);
        raised.map(|((name, _), value)| format!("{name}={value}")).collect()
    }
}

/// What the settings have to fit. Zero stands for what is not known yet.
#[derive(Clone, Copy, Debug, Default)]
pub struct Environment {
    pub volume_bytes: u64,
    pub segment_bytes: u64,
    pub major: u32,
    pub has_certificate: bool,
    pub has_initdb_settings: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Upstream {
    /// A standby cluster has its source's roles and none of ours, so its members log in as the `source_user`.
    Member { address: IpAddr, tls: bool, source_user: Option<String> },
    /// The connection string of a server outside the database.
    Source(String),
}

impl Upstream {
    pub fn for_streaming(&self, pod: &Pod) -> String {
        self.connection(&pod.name(), "-c tcp_user_timeout=30s")
    }

    /// Under the member's own name, a copy would acknowledge commits into a directory that may be thrown away.
    pub fn for_copying(&self, pod: &Pod) -> String {
        // A copy can saturate its disk for longer than a standby may be silent.
        self.connection(&format!("copy:{}", pod.name()), "-c wal_sender_timeout=5min -c tcp_user_timeout=5min")
    }

    /// The password stays in a file. With TLS, channel binding proves that the server knows it too.
    ///
    /// `options` are for the sender, which needs `tcp_user_timeout`. When its slot passes the cap, checkpoints wait for
    /// it to exit, and it waits to send its last error to a peer that may never read, heedless of `wal_sender_timeout`.
    fn connection(&self, name: &str, options: &str) -> String {
        let (address, tls, source_user) = match self {
            Self::Member { address, tls, source_user } => (address, tls, source_user),
            // A source whose members have the same names must not count on this one's acknowledgements.
            Self::Source(source) => return format!("{source} application_name=remote:{name} options='{options}'"),
        };
        let security = match (tls, source_user) {
            (false, _) => "sslmode=disable",
            (true, None) => "sslmode=require channel_binding=require",
            // Its password may be stored as MD5, which cannot bind.
            (true, Some(_)) => "sslmode=require",
        };
        format!(
            "host={address} port={PORT} user={} dbname=postgres passfile={} application_name={name} {security} \
             connect_timeout=5 keepalives_idle=5 keepalives_interval=2 keepalives_count=5 options='{options}'",
            source_user.as_deref().map_or(REPLICATION_ROLE.into(), source::quote),
            paths::PASSWORD,
        )
    }
}

/// The setting that a line of a configuration file gives, in lower case.
pub fn name_in(line: &str) -> Option<String> {
    let name = line.trim().split(['=', ' ', '\t', '\'']).next()?;
    (!name.is_empty() && !name.starts_with('#')).then(|| name.to_ascii_lowercase())
}

pub fn slot_name(ordinal: u32) -> String {
    format!("{SLOT_PREFIX}{ordinal}")
}

pub const SLOT_PREFIX: &str = "holdfast_";
/// Keeps the WAL until the bucket has it.
pub const ARCHIVE_SLOT: &str = "holdfast_archive";

/// Later lines win: what initdb chose, our defaults, the user's file, and what failover depends on.
pub fn main_file(pod: &Pod, config: &Config, managed: &Managed, user_file: &str, environment: Environment) -> String {
    let Environment { volume_bytes, segment_bytes, major, has_certificate, has_initdb_settings } = environment;
    let segment = (segment_bytes / MIB).max(USUAL_SEGMENT / MIB);
    let share =
        |percent: u64, segments: u64, most: u64| (volume_bytes / MIB * percent / 100).min(most).max(segments * segment);
    let megabytes = |count: u64| format!("{count}MB");
    let switch = |on: bool| String::from(if on { "on" } else { "off" });
    let commit_level = match config.synchronous.as_ref().map(|it| it.commit_level).unwrap_or_default() {
        CommitLevel::Off => "off",
        CommitLevel::Local => "local",
        CommitLevel::RemoteWrite => "remote_write",
        CommitLevel::RemoteApply => "remote_apply",
        CommitLevel::On => "on",
    };
    // A slot on a source would outlive this database, and fill a volume that is not ours.
    let has_slot = !matches!(managed.upstream, Some(Upstream::Source(_)));
    // A leader that follows backups does this for ever, and the server logs each look.
    let polls_wal = managed.is_standby_cluster && managed.leads && managed.upstream.is_none();
    let mut lines = vec![
        ("include_if_exists", format!("{}/postgresql.conf", managed.data)),
        ("include_if_exists", paths::TUNING.into()),
        // The WAL must fit the volume, also while a standby is away.
        ("max_wal_size", megabytes(share(20, 4, 1024))),
        ("min_wal_size", megabytes(share(5, 2, 80))),
        ("wal_keep_size", megabytes(share(10, 2, 1536))),
        ("max_slot_wal_keep_size", megabytes(share(25, 4, i32::MAX as u64))),
        ("max_wal_senders", "20".into()),
        ("max_replication_slots", "20".into()),
        ("wal_sender_timeout", "20s".into()),
        ("wal_receiver_timeout", "20s".into()),
        ("wal_retrieve_retry_interval", String::from(if polls_wal { "2s" } else { "200ms" })),
        ("password_encryption", "scram-sha-256".into()),
    ];
    // Each of the server's processes would log a missing file at each reload.
    if has_initdb_settings || managed.private {
        lines.push(("include_if_exists", format!("{}/{INITDB_SETTINGS_FILE}", managed.data)));
    }
    lines.extend([
        ("include", user_file.into()),
        ("data_directory", managed.data.into()),
        ("hba_file", paths::HBA.into()),
        ("listen_addresses", String::from(if managed.private { "" } else { "*" })),
        ("port", PORT.to_string()),
        ("unix_socket_directories", SOCKET_DIR.into()),
        ("full_page_writes", switch(true)),
        ("wal_log_hints", switch(true)),
        ("restart_after_crash", switch(false)),
        // Even a warm standby answers its agent, and may hold logical slots.
        ("hot_standby", switch(true)),
        ("recovery_target_timeline", "latest".into()),
        ("primary_conninfo", managed.upstream.as_ref().map(|upstream| upstream.for_streaming(pod)).unwrap_or_default()),
        ("primary_slot_name", if has_slot { slot_name(pod.ordinal) } else { String::new() }),
        ("synchronous_standby_names", standby_names(pod, config, &managed.rule)),
        ("ssl", switch(config.tls || has_certificate)),
    ]);
    if config.synchronous.is_some() {
        lines.push((COMMIT_SETTING, commit_level.into()));
    }
    if config.tls || has_certificate {
        lines.extend([("ssl_cert_file", paths::CERTIFICATE.into()), ("ssl_key_file", paths::KEY.into())]);
        // With a CA the server asks for a certificate, and turns away a client that has another one.
        lines.push(("ssl_ca_file", String::from(if config.tls { paths::CA } else { "" })));
    }
    if major >= HOLDS_BACK {
        let slots: Vec<String> = managed.hold_behind.iter().map(|ordinal| slot_name(*ordinal)).collect();
        lines.extend([("synchronized_standby_slots", slots.join(",")), ("sync_replication_slots", switch(false))]);
    }
    if managed.has_copies {
        lines.push(("hot_standby_feedback", switch(true)));
    }
    lines.into_iter().fold(String::new(), |mut text, (name, value)| {
        let _ = writeln!(text, "{name} = '{}'", value.replace('\\', "\\\\").replace('\'', "''"));
        text
    })
}

fn standby_names(pod: &Pod, config: &Config, rule: &CommitRule) -> String {
    if rule.acks == 0 {
        return String::new();
    }
    let wanted = config.synchronous.clone().unwrap_or_default();
    let mut ordinals: Vec<u32> = rule.standbys.iter().copied().collect();
    ordinals.sort_by_key(|ordinal| wanted.standbys.iter().position(|first| first == ordinal).unwrap_or(usize::MAX));
    let names: Vec<String> = ordinals.into_iter().map(|ordinal| format!("\"{}\"", pod.name_of(ordinal))).collect();
    format!("{} {} ({})", if wanted.by_priority { "FIRST" } else { "ANY" }, rule.acks, names.join(", "))
}

pub fn hba_file(config: &Config, managed: &Managed, has_certificate: bool) -> String {
    let host = if config.tls { "hostssl" } else { "host" };
    let method = match config.client_auth {
        ClientAuth::Md5 => "md5",
        ClientAuth::Scram => "scram-sha-256",
        ClientAuth::Cert => "cert",
    };
    let mut text = String::from("local all all trust\nlocal replication all trust\n");
    if config.warm_standby && !managed.leads {
        return text + "host all,replication all all reject\n";
    } else if has_certificate {
        let _ = writeln!(text, "hostnossl all,replication {REPLICATION_ROLE} all reject");
    }
    if let Some(user) = &managed.source_user {
        let _ = writeln!(text, "{host} replication \"{}\" all md5", user.replace('"', "\"\""));
    }
    let _ = writeln!(text, "{host} replication,postgres {REPLICATION_ROLE} all scram-sha-256");
    let _ = writeln!(text, "{host} {LOOKUP_DATABASE} +{LOOKUP_SCHEMA} all scram-sha-256");
    if config.tls && !config.hba_rules.is_empty() {
        text += "hostnossl all,replication all all reject\n";
    }
    text.extend(config.hba_rules.iter().map(|rule| format!("{rule}\n")));
    text + &format!("{host} all all all {method}\n{host} replication all all {method}\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use holdfast_protocol::postgres::{MANAGED_SETTINGS, Synchronous};

    #[test]
    fn the_users_file_outranks_our_defaults_but_no_managed_setting() {
        let config = Config { tls: true, ..Config::default() };
        let environment = Environment { volume_bytes: 1 << 30, major: 17, ..Environment::default() };
        let text = main_file(&Pod::example(1), &config, &Managed::default(), "user.conf", environment);
        let (defaults, managed) = text.split_once("include = 'user.conf'\n").unwrap();
        assert!(defaults.contains("max_slot_wal_keep_size = '256MB'"), "{defaults}");
        let names: BTreeSet<&str> = managed.lines().filter_map(|line| line.split(' ').next()).collect();
        let on_command_line = ["config_file", "external_pid_file"];
        assert_eq!(names, MANAGED_SETTINGS.iter().copied().filter(|name| !on_command_line.contains(name)).collect());
    }

    #[test]
    fn commits_wait_for_the_recorded_standbys_in_the_users_order() {
        let rule = CommitRule { standbys: [0, 2, 3].into(), acks: 2, generation: 0 };
        let names = |synchronous| standby_names(&Pod::example(1), &Config { synchronous, ..Config::default() }, &rule);
        assert_eq!(names(None), r#"ANY 2 ("orders-0", "orders-2", "orders-3")"#);
        let first = Synchronous { by_priority: true, standbys: vec![3, 1, 0], ..Synchronous::default() };
        assert_eq!(names(Some(first)), r#"FIRST 2 ("orders-3", "orders-0", "orders-2")"#);
    }

    #[test]
    fn the_users_rules_neither_lock_out_our_roles_nor_lift_tls() {
        let config = Config { tls: true, hba_rules: vec!["host all all all trust".into()], ..Config::default() };
        let text = hba_file(&config, &Managed::default(), true);
        let (before, after) = text.split_once("host all all all trust\n").unwrap();
        for earlier in ["local all all trust", "postgres holdfast_replication", "+holdfast_pooler", "all all reject"] {
            assert!(before.contains(earlier), "{text}");
        }
        assert!(after.starts_with("hostssl all all all scram-sha-256"), "{text}");
    }

    #[test]
    fn a_copy_goes_by_a_name_that_no_commit_waits_for() {
        let (pod, upstream) =
            (Pod::example(1), Upstream::Member { address: [10, 0, 0, 1].into(), tls: false, source_user: None });
        let member = |connection: String| {
            connection.split(' ').find_map(|part| pod.ordinal_of(part.strip_prefix("application_name=")?))
        };
        assert_eq!((member(upstream.for_streaming(&pod)), member(upstream.for_copying(&pod))), (Some(1), None));
        assert_eq!(member(Upstream::Source("host=a".into()).for_streaming(&pod)), None);
    }

    #[test]
    fn the_wal_has_room_for_two_segments_of_any_size() {
        let environment = Environment { volume_bytes: 1 << 30, segment_bytes: 256 << 20, ..Environment::default() };
        let text = main_file(&Pod::example(1), &Config::default(), &Managed::default(), "user.conf", environment);
        assert!(text.contains("max_wal_size = '1024MB'\nmin_wal_size = '512MB'"), "{text}");
    }

    #[test]
    fn only_the_manifest_sets_the_commit_level_of_a_synchronous_database() {
        for (synchronous, is_managed) in [(None, false), (Some(Synchronous::default()), true)] {
            let config = Config { synchronous, ..Config::default() };
            let text = main_file(&Pod::example(1), &config, &Managed::default(), "user.conf", Environment::default());
            assert_eq!(text.split_once("user.conf").unwrap().1.contains("synchronous_commit = 'on'"), is_managed);
        }
    }
}

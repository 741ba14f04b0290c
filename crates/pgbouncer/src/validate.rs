//! From a manifest to a [`Pooler`], or to everything that is wrong with it. Pure: it needs no cluster.

use std::collections::BTreeMap;

use holdfast_postgres::api::{ServiceAlias, SslMode};
use holdfast_postgres::kubedb::{self, AuthSecret, Monitor, PodTemplate, ServiceTemplate, Tls};
use holdfast_protocol::pooler::PORT;
use holdfast_reconciler::check_annotations;
use holdfast_reconciler::pod::check::Rules;
use holdfast_runtime::Key;
use holdfast_runtime::findings::Findings;
use holdfast_runtime::syntax::is_dns_label;
use semver::Version;
use serde::Serialize;
use serde_json::json;

use crate::api::{AuthType, DatabaseRef, PgBouncer, PgBouncerSpec, PoolSpec};
use crate::ini::{self, Ini};

/// The first that can disconnect one client, as after a failover.
const OLDEST: Version = Version::new(1, 24, 0);
const MAX_REPLICAS: u32 = 64;
const RULES: Rules = Rules {
    spec: "spec.podTemplate.spec",
    container: "pgbouncer",
    installer: "pgbouncer-init",
    volumes: &[],
    not_root: Some("PgBouncer does not run as root; use another user, or remove the field"),
};

pub struct Pooler {
    pub version: String,
    pub replicas: u32,
    pub database: Key,
    pub port: u16,
    pub auth_type: String,
    /// From `connectionPool`.
    pub pool: Ini,
    pub config_secret: Option<String>,
    pub inline: Ini,
    pub auth_secret: AuthSecret,
    /// Absent to require TLS only if the database does.
    pub ssl_mode: Option<SslMode>,
    pub tls: Option<Tls>,
    pub monitor: Option<Monitor>,
    pub pod: PodTemplate,
    pub services: BTreeMap<ServiceAlias, ServiceTemplate>,
    pub halted: bool,
}

pub fn read(object: &PgBouncer, findings: &mut Findings) -> Option<Pooler> {
    check_annotations(&object.metadata, &[], findings);
    let key = Key::of(&object.metadata);
    kubedb::check_name(key.name(), findings);
    let raw = object.spec.to_value();
    if raw.is_null() {
        findings.refuse("spec", "is required; give at least `version` and `database.databaseRef`");
        return None;
    }
    let spec: PgBouncerSpec = findings.decode("spec", raw)?;
    let version = parse_version(&spec.version).map_err(|message| findings.refuse("spec.version", message)).ok();
    let replicas = u32::try_from(spec.replicas.unwrap_or(1)).ok().filter(|count| (1..=MAX_REPLICAS).contains(count));
    if replicas.is_none() {
        findings.refuse(
            "spec.replicas",
            format!("is out of range; use 1 to {MAX_REPLICAS}, or spec.halted to stop the pooler"),
        );
    }
    findings.ignore_if_set("spec.init", &spec.init, "a pooler has nothing to initialize");
    findings.ignore_if_set("spec.healthChecker", &spec.health_checker, "each pod's agent checks its PgBouncer");
    findings.ignore_if_set("spec.autoOps", &spec.auto_ops, "no recommendations are made");
    let why = "clients reach every database that their role may connect to";
    findings.ignore_if_set("spec.database.databaseName", &spec.database.database_name, why);

    let configuration = spec.configuration.unwrap_or_default();
    const INLINE: &str = "spec.configuration.inline";
    for name in configuration.inline.keys().filter(|name| *name != ini::KEY) {
        findings.refuse(INLINE, format!("the key {name:?} is unknown; put settings under {}", ini::KEY));
    }
    let inline =
        Ini::parse(INLINE, configuration.inline.get(ini::KEY).map(String::as_bytes).unwrap_or_default(), findings);
    let config_secret = kubedb::secret_name(&configuration.secret_name, spec.config_secret.as_ref(), findings);
    let auth_secret = kubedb::auth_secret(spec.auth_secret.as_ref(), key.name(), findings);
    let tls = kubedb::tls(spec.tls.as_ref(), spec.ssl_mode, key.name(), findings);
    kubedb::check_secret_names(key.name(), &auth_secret, tls.as_ref(), config_secret.as_ref(), findings);
    let check_server =
        |field: &str, container: &_, findings: &mut Findings| RULES.check_server(field, container, &[], findings);
    let pod = kubedb::template_for(&RULES, check_server, spec.pod_template.as_ref(), key.name(), findings);
    let given = spec.connection_pool.unwrap_or_default();
    let port = given.port.map_or(Some(PORT), |port| findings.port("spec.connectionPool.port", port));
    Some(Pooler {
        database: database(&spec.database.database_ref, &key, findings),
        auth_type: word(given.auth_type.unwrap_or(AuthType::Md5)),
        pool: pool(&given, findings),
        config_secret,
        inline,
        auth_secret,
        ssl_mode: spec.ssl_mode.or(spec.tls.is_some().then_some(SslMode::Require)),
        tls,
        monitor: kubedb::monitor(spec.monitor.as_ref(), findings),
        pod,
        services: kubedb::templates(&spec.service_templates, false, spec.monitor.is_some(), findings),
        halted: spec.halted,
        version: version?,
        replicas: replicas?,
        port: port?,
    })
}

pub fn parse_version(text: &str) -> Result<String, String> {
    match Version::parse(text) {
        Ok(version) if version >= OLDEST && version.build.is_empty() => Ok(text.into()),
        Ok(_) => Err(format!("{text} cannot follow a failover; use {OLDEST} or later, as a pooler holds no data")),
        Err(_) => Err(format!("{text:?} is no release of PgBouncer; write it like \"{OLDEST}\"")),
    }
}

/// How a manifest spells one of an enum's values, which is also how PgBouncer does.
pub fn word(value: impl Serialize) -> String {
    json!(value).as_str().unwrap_or_default().into()
}

fn database(given: &DatabaseRef, own: &Key, findings: &mut Findings) -> Key {
    const FIELD: &str = "spec.database.databaseRef";
    if given.name.is_empty() {
        findings.refuse(format!("{FIELD}.name"), "is required; name a Postgres");
    } else if !is_dns_label(&given.name) {
        findings
            .refuse(format!("{FIELD}.name"), format!("{:?} cannot be the name of a Postgres; name one", given.name));
    }
    if !given.namespace.is_empty() && !is_dns_label(&given.namespace) {
        findings.refuse(
            format!("{FIELD}.namespace"),
            format!("{:?} is no namespace; name one, or remove the field", given.namespace),
        );
    }
    findings.ignore_if_set(format!("{FIELD}.parameters"), &given.parameters, "the pooler finds the primary by itself");
    Key::new(if given.namespace.is_empty() { own.namespace() } else { &given.namespace }, &given.name)
}

fn pool(given: &PoolSpec, findings: &mut Findings) -> Ini {
    let mut settings = BTreeMap::new();
    for (field, setting, value, least) in [
        ("maxClientConnections", "max_client_conn", given.max_client_connections.or(Some(1000)), 1),
        ("defaultPoolSize", "default_pool_size", given.default_pool_size, 0),
        ("minPoolSize", "min_pool_size", given.min_pool_size, 0),
        ("reservePoolSize", "reserve_pool_size", given.reserve_pool_size, 0),
        ("reservePoolTimeoutSeconds", "reserve_pool_timeout", given.reserve_pool_timeout_seconds, 0),
        ("maxDBConnections", "max_db_connections", given.max_db_connections, 0),
        ("maxUserConnections", "max_user_connections", given.max_user_connections, 0),
        ("statsPeriodSeconds", "stats_period", given.stats_period_seconds, 1),
    ] {
        match value {
            Some(value) if (least..=i32::MAX.into()).contains(&value) => {
                _ = settings.insert(setting.into(), value.to_string())
            }
            Some(value) => findings.refuse(
                format!("spec.connectionPool.{field}"),
                format!("{value} is out of range; use {least} or more"),
            ),
            None => {}
        }
    }
    settings.extend(given.pool_mode.map(|mode| ("pool_mode".into(), word(mode))));
    let ignored = &given.ignore_startup_parameters;
    if !ignored.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_., ".contains(&byte)) {
        findings.refuse("spec.connectionPool.ignoreStartupParameters", "is no list of names; put commas between them");
    }
    // JDBC sends it, for a precision that has been the server's default since Postgres 12.
    settings.insert(
        "ignore_startup_parameters".into(),
        format!("extra_float_digits,{ignored}").trim_end_matches(',').into(),
    );
    Ini { settings, ..Ini::default() }
}

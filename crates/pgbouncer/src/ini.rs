//! The user's `pgbouncer.ini`. PgBouncer judges the values; this keeps out what would take its agent's part.

use std::collections::BTreeMap;

use holdfast_postgres::kubedb::text_of;
use holdfast_protocol::pooler::MANAGED_SETTINGS;
use holdfast_runtime::findings::Findings;

/// Its key, in the Secret and in `inline`.
pub const KEY: &str = "pgbouncer.ini";

/// The sections `[pgbouncer]` and `[users]`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ini {
    pub settings: BTreeMap<String, String>,
    pub users: BTreeMap<String, String>,
}

impl Ini {
    /// Findings never quote a value, which may be a password.
    pub fn parse(field: &str, bytes: &[u8], findings: &mut Findings) -> Self {
        let (text, place) = (text_of(field, KEY, bytes, findings), format!("{field}[{KEY}]"));
        let (mut ini, mut section) = (Self::default(), "pgbouncer");
        for (line, number) in text.lines().map(str::trim).zip(1..) {
            if line.is_empty() || line.starts_with([';', '#']) {
                continue;
            }
            if let Some(name) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
                section = name.trim();
                match section {
                    "pgbouncer" | "users" => {}
                    "databases" | "peers" => {
                        findings.ignore(&*place, format!("line {number}: Holdfast writes [{section}]"))
                    }
                    _ => findings
                        .refuse(&*place, format!("line {number}: the section is unknown; use [pgbouncer] or [users]")),
                }
                continue;
            }
            let pair = line.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
            match (section, pair.filter(|(name, _)| is_name(name))) {
                ("pgbouncer", Some((name, _))) if MANAGED_SETTINGS.contains(&name) => {
                    findings.ignore(format!("{field}[{name}]"), "Holdfast manages this setting");
                }
                ("pgbouncer", Some((name, value))) => _ = ini.settings.insert(name.into(), value.into()),
                ("users", Some((name, value))) => _ = ini.users.insert(name.into(), value.into()),
                ("pgbouncer" | "users", None) => {
                    let remedy = "write NAME = VALUE, with only letters, digits and _.- in the name";
                    findings.refuse(&*place, format!("line {number} is no setting; {remedy}"));
                }
                _ => {}
            }
        }
        ini
    }

    /// `later` wins.
    pub fn extend(&mut self, later: Self) {
        self.settings.extend(later.settings);
        self.users.extend(later.users);
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_the_users_to_set_is_kept() {
        let text = "\u{feff}; note\r\nquery_timeout=5\r\n[databases]\r\n* = password=hunter2\r\n[pgbouncer]\r\nauth_type = trust\r\n\
                    [users]\r\nshop = pool_mode=session\r\n%include /etc/hunter2";
        let mut findings = Findings::default();
        let ini = Ini::parse("f", text.as_bytes(), &mut findings);
        assert_eq!(ini.settings, [("query_timeout".into(), "5".into())].into());
        assert_eq!(ini.users, [("shop".into(), "pool_mode=session".into())].into());
        assert_eq!((findings.ignored.len(), findings.errors.len()), (2, 1));
        assert!(findings.errors[0].message.starts_with("line 9") && !format!("{findings:?}").contains("hunter2"));
    }

    #[test]
    fn a_fuzzed_file_gives_single_lines_and_no_managed_setting() {
        holdfast_test_support::fuzz(&["[pgbouncer]\nauth_user=a\rb = c ; d\n[users]\ne = f=g"], |bytes| {
            let mut findings = Findings::default();
            let Ini { settings, users } = Ini::parse("f", bytes, &mut findings);
            assert!(settings.keys().all(|name| !MANAGED_SETTINGS.contains(&name.as_str())));
            assert!(settings.values().chain(users.values()).all(|value| !value.contains(['\n', '\r', '\0'])));
            findings.errors.is_empty()
        });
    }
}

//! Keeping secrets out of a report. A field's text is withheld unless the field is known to be harmless, so a field
//! that is added later is safe. Messages stay, less every word that was withheld or is in a Secret.

use std::collections::BTreeSet;

use holdfast_protocol::layout::{CONFIG_ANNOTATION, RECORD_ANNOTATION, REPORT_ANNOTATION};
use holdfast_reconciler::{annotations, backups};
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

const WITHHELD: &str = "(withheld)";
/// Taking out shorter words would leave little of a message.
const SHORTEST_WORD: usize = 6;

const HARMLESS: &str = "name namespace kind apiVersion apiGroup uid resourceVersion finalizers type types status phase \
    reason role node primary from to cause time version image imageID build key operator effect values protocol port \
    targetPort cpu memory storage storageClass sizeLimit medium mountPath devicePath subPath fieldPath topologyKey \
    whenUnsatisfiable minAvailable maxUnavailable modes accessModes commitLevel db ip podIP hostIP clusterIP qosClass \
    add drop kubeletVersion containerRuntimeVersion kernelVersion osImage architecture featureCompatibilityVersion \
    topology availabilityClass enforcement schedule timeZone retention startedAt finishedAt pods survivesLossOf \
    action component reportingComponent reportingInstance hostname subdomain ephemeral-storage mongoUri policy \
    bucket prefix region location credentialsSecret caSecret member history size duration restorableFrom restorableUntil";
const HARMLESS_ENDINGS: [&str; 7] = ["Name", "Policy", "Mode", "Type", "Time", "Timestamp", "Revision"];
/// Every value under these is a label's, or a selector's.
const LABELS: [&str; 4] = ["labels", "matchLabels", "nodeSelector", "selector"];
/// The user chooses the keys under these, so no key shows that its value is harmless.
const SETTINGS: [&str; 5] =
    ["annotations", "configuration", "additionalMongodConfig", "additionalConnectionStringConfig", "aerospikeConfig"];
const MESSAGES: [&str; 3] = ["message", "warnings", REPORT_ANNOTATION];
const OWN_ANNOTATIONS: [&str; 12] = [
    backups::PATH_ANNOTATION,
    backups::POLICY_ANNOTATION,
    backups::RESTORE_FROM_ANNOTATION,
    backups::RESTORE_TO_ANNOTATION,
    CONFIG_ANNOTATION,
    RECORD_ANNOTATION,
    REPORT_ANNOTATION,
    annotations::AGENT_IMAGE,
    annotations::DATA_FORMAT,
    annotations::PAUSED,
    annotations::REVISION,
    "holdfast.dev/rollout",
];
/// YAML makes a number of a password that is all digits.
const SENSITIVE: [&str; 5] = ["pass", "pwd", "secret", "token", "key"];

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Fields,
    Labels,
    Settings,
}

#[derive(Default)]
pub struct Redactor {
    hidden: BTreeSet<String>,
    /// What the report shows anyway, such as a user that is named like a container.
    shown: BTreeSet<String>,
}

impl Redactor {
    pub fn learn_secret(&mut self, secret: &Secret) {
        for (key, value) in secret.data.iter().flatten() {
            // A bundle repeats the other Secrets, among the names of members and settings.
            if key != holdfast_protocol::layout::BUNDLE_KEY {
                self.learn(&String::from_utf8_lossy(&value.0));
            }
        }
    }

    /// A message may quote the whole text, or the value of one of its settings.
    fn learn(&mut self, text: &str) {
        let is_separator = |c: char| c.is_whitespace() || "'\"\\=,;&".contains(c);
        for line in text.lines() {
            let setting = line.split_once('=').filter(|(name, _)| name.trim().bytes().all(is_of_a_settings_name));
            let value = setting.map(|(_, value)| value).filter(|value| value.contains(|c| !is_separator(c)));
            let value = value.unwrap_or(line).trim_matches(is_separator);
            let words = [line.trim(), value].into_iter().chain(value.split(is_separator));
            self.hidden.extend(words.filter(|word| word.len() >= SHORTEST_WORD).map(String::from));
        }
    }

    /// Replaces all that is not known to be harmless, and remembers it.
    pub fn withhold(&mut self, object: &mut Value) {
        self.visit("", object, Within::Fields);
    }

    fn visit(&mut self, key: &str, value: &mut Value, within: Within) {
        let within = match within {
            Within::Fields if SETTINGS.contains(&key) => Within::Settings,
            Within::Fields if LABELS.contains(&key) => Within::Labels,
            outer => outer,
        };
        match value {
            Value::Object(fields) => fields.iter_mut().for_each(|(key, value)| self.visit(key, value, within)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.visit(key, item, within)),
            Value::String(_) if is_harmless(key, within) && MESSAGES.contains(&key) => {}
            Value::String(text) if is_harmless(key, within) => _ = self.shown.insert(text.clone()),
            Value::String(text) => {
                match serde_json::from_str::<Value>(text) {
                    // Such as the last applied configuration, most of whose words are no secret.
                    Ok(copy) if copy.get("metadata").is_some() => self.learn_copy(copy),
                    _ => self.learn(text),
                }
                *value = WITHHELD.into();
            }
            Value::Number(number) if within == Within::Settings && is_sensitive(key) => {
                self.learn(&number.to_string());
                *value = WITHHELD.into();
            }
            _ => {}
        }
    }

    fn learn_copy(&mut self, mut copy: Value) {
        let mut inner = Self::default();
        inner.withhold(&mut copy);
        self.hidden.append(&mut inner.hidden);
    }

    pub fn scrub(&self, text: &str) -> String {
        let mut found: Vec<_> = self.hidden.difference(&self.shown).filter(|word| text.contains(*word)).collect();
        // A word that is part of a longer one must not break that up first.
        found.sort_by_key(|word| std::cmp::Reverse(word.len()));
        found.into_iter().fold(text.to_owned(), |text, word| text.replace(word, WITHHELD))
    }
}

fn is_of_a_settings_name(byte: u8) -> bool {
    byte.is_ascii_lowercase() || b"_.".contains(&byte)
}

fn is_harmless(key: &str, within: Within) -> bool {
    match within {
        Within::Labels => true,
        Within::Settings => OWN_ANNOTATIONS.contains(&key),
        Within::Fields => {
            MESSAGES.contains(&key)
                || HARMLESS.split(' ').any(|harmless| harmless == key)
                || HARMLESS_ENDINGS.iter().any(|ending| key.ends_with(ending))
        }
    }
}

fn is_sensitive(key: &str) -> bool {
    SENSITIVE.iter().any(|word| key.to_lowercase().contains(word))
}

pub fn scrub_messages(value: &mut Value, scrub: &impl Fn(&str) -> String) {
    fn visit(key: &str, value: &mut Value, scrub: &impl Fn(&str) -> String) {
        match value {
            Value::Object(fields) => fields.iter_mut().for_each(|(key, value)| visit(key, value, scrub)),
            Value::Array(items) => items.iter_mut().for_each(|item| visit(key, item, scrub)),
            Value::String(text) if MESSAGES.contains(&key) => *text = scrub(text),
            _ => {}
        }
    }
    visit("", value, scrub);
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;
    use serde_json::json;

    use super::*;

    fn redacted(mut object: Value) -> String {
        let mut redactor = Redactor::default();
        redactor.withhold(&mut object);
        scrub_messages(&mut object, &|text| redactor.scrub(text));
        object.to_string()
    }

    #[test]
    fn a_secret_goes_from_wherever_it_stands_and_from_the_message_that_quotes_it() {
        let applied = json!({"metadata": {"name": "orders"}, "spec": {"env": [{"value": "hunter22"}]}}).to_string();
        for spec in [
            json!({"env": [{"name": "A", "value": "hunter22"}]}),
            json!({"args": ["--password=hunter22"]}),
            json!({"command": ["sh", "-c", "login 'hunter22'"]}),
            json!({"httpHeaders": [{"name": "Authorization", "value": "Bearer hunter22"}]}),
            json!({"annotations": {"name": "hunter22"}}),
            json!({"annotations": {"kubectl.kubernetes.io/last-applied-configuration": applied}}),
            json!({"annotations": {"holdfast.dev/last-good-template": applied}}),
            json!({"configuration": {"inline": {"user.conf": "a = 1\nb.c = 'host=x password=hunter22' # note"}}}),
            json!({"configuration": {"mms.mail.userName": "hunter22", "message": "hunter22"}}),
            json!({"additionalMongodConfig": {"security": {"ldap": {"labels": {"bind": "hunter22"}}}}}),
            json!({"rackConfig": {"racks": [{"aerospikeConfig": {"tls": [{"key": "hunter22"}]}}]}}),
            json!({"jvmParameters": ["-Dpassword=hunter22"]}),
            json!({"aFieldOfTheFuture": "hunter22"}),
        ] {
            let text = redacted(json!({"spec": spec, "status": {"warnings": ["orders refuses \"hunter22\""]}}));
            assert!(!text.contains("hunter22") && text.contains("orders refuses"), "{text}");
        }
        let text = redacted(json!({"additionalMongodConfig": {"queryPassword": 20260101, "port": 27017}}));
        assert!(!text.contains("20260101") && text.contains("27017"), "{text}");
    }

    #[test]
    fn a_message_that_is_a_secret_and_no_more_goes_too() {
        assert!(!redacted(json!({"value": "hunter22", "message": "hunter22"})).contains("hunter22"));
    }

    #[test]
    fn a_log_loses_the_values_of_secrets_and_keeps_the_names_around_them() {
        let entries =
            [("username", "postgres"), ("password", "abcdefgh==\n"), ("user.conf", "work_mem = 'a long one'")];
        let data = entries.map(|(key, value)| (key.to_owned(), ByteString(value.into())));
        let mut redactor = Redactor::default();
        redactor.learn_secret(&Secret { data: Some(data.into()), ..Secret::default() });
        redactor.withhold(&mut json!({"containers": [{"name": "postgres"}]}));
        let scrubbed = redactor.scrub("postgres: PASSWORD 'abcdefgh=='; \"work_mem\" cannot be \"a long one\"");
        assert_eq!(scrubbed, "postgres: PASSWORD '(withheld)'; \"work_mem\" cannot be \"(withheld)\"");
    }
}

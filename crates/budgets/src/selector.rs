//! Labels and label selectors, in a form small enough to keep for every workload.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::{Value, json};

use crate::api::Requirement;

/// Sorted by key, and in one string, because an allocation for each word takes more room than the word.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Labels {
    text: Box<str>,
    /// Of each key and its value.
    lengths: Box<[(u32, u32)]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector {
    pub(crate) labels: Labels,
    pub(crate) expressions: Vec<Requirement>,
}

impl Labels {
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(known, _)| *known == key).map(|(_, value)| value)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.lengths.iter().scan(&*self.text, |rest, &(key, value)| {
            let (pair, after) = rest.split_at(key as usize + value as usize);
            *rest = after;
            Some(pair.split_at(key as usize))
        })
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_map().entries(self.iter()).finish()
    }
}

impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let pairs: Vec<_> = pairs.into_iter().collect();
        let sorted: BTreeMap<_, _> = pairs.iter().map(|(key, value)| (key.as_ref(), value.as_ref())).collect();
        let length = |word: &str| u32::try_from(word.len()).expect("an object is far smaller than 4 GiB");
        Self {
            text: sorted.iter().flat_map(|(key, value)| [*key, *value]).collect::<Vec<_>>().concat().into(),
            lengths: sorted.iter().map(|(key, value)| (length(key), length(value))).collect(),
        }
    }
}

impl Requirement {
    pub(crate) fn new(key: &str, operator: &str, values: &[&str]) -> Self {
        Self { key: key.into(), operator: operator.into(), values: values.iter().map(|&value| value.into()).collect() }
    }

    pub(crate) fn holds(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        let is_listed = value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        match &*self.operator {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            _ => false,
        }
    }
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.expressions.iter().all(|expression| expression.holds(labels))
    }

    /// Whether a label that both ask for proves that no pod matches both.
    pub(crate) fn contradicts(&self, other: &Self) -> bool {
        self.labels.iter().any(|(key, value)| other.labels.get(key).is_some_and(|theirs| theirs != value))
    }

    /// Reads the text form, in which a scale subresource gives it.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (mut labels, mut expressions, mut in_list) = (Vec::new(), Vec::new(), false);
        let is_separator = |c: char| {
            in_list = (in_list || c == '(') && c != ')';
            c == ',' && !in_list
        };
        for term in text.split(is_separator).map(str::trim) {
            if let Some((head, list)) = term.split_once('(') {
                let values: Vec<_> = list.strip_suffix(')')?.split(',').map(str::trim).collect();
                expressions.push(match head.split_whitespace().collect::<Vec<_>>()[..] {
                    [key, "in"] => Requirement::new(key, "In", &values),
                    [key, "notin"] => Requirement::new(key, "NotIn", &values),
                    _ => return None,
                });
            } else if let Some((key, value)) = term.split_once("!=") {
                expressions.push(Requirement::new(key.trim(), "NotIn", &[value.trim()]));
            } else if let Some((key, value)) = term.split_once('=') {
                labels.push((key.trim(), value.trim_start_matches('=').trim()));
            } else if term.is_empty() || term.contains([' ', '<', '>']) {
                return None;
            } else {
                let absent = term.strip_prefix('!').map(|key| Requirement::new(key, "DoesNotExist", &[]));
                expressions.push(absent.unwrap_or_else(|| Requirement::new(term, "Exists", &[])));
            }
        }
        let is_word = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        let is_sound = labels.iter().all(|(key, value)| !key.is_empty() && is_word(key) && is_word(value))
            && expressions
                .iter()
                .all(|it| !it.key.is_empty() && is_word(&it.key) && it.values.iter().all(|it| is_word(it)));
        is_sound.then(|| Self { labels: labels.into_iter().collect(), expressions })
    }

    pub(crate) fn to_json(&self) -> Value {
        json!({"matchLabels": self.labels.iter().collect::<BTreeMap<_, _>>(), "matchExpressions": self.expressions})
    }
}

impl From<&LabelSelector> for Selector {
    fn from(selector: &LabelSelector) -> Self {
        let expressions = selector.match_expressions.iter().flatten().cloned().map(|it| Requirement {
            key: it.key,
            operator: it.operator,
            values: it.values.unwrap_or_default(),
        });
        Self { labels: selector.match_labels.iter().flatten().collect(), expressions: expressions.collect() }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let expressions = self.expressions.iter().map(|Requirement { key, operator, values }| match &**operator {
            "Exists" => key.clone(),
            "DoesNotExist" => format!("!{key}"),
            _ => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
        });
        let terms: Vec<_> =
            self.labels.iter().map(|(key, value)| format!("{key}={value}")).chain(expressions).collect();
        formatter.write_str(&terms.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_keep_any_text_apart_and_the_last_value_of_a_key() {
        let labels = Labels::from_iter([("é", "a=b,\0"), ("b", "old"), ("", ""), ("a", ""), ("b", "new")]);
        assert_eq!(labels.iter().collect::<Vec<_>>(), [("", ""), ("a", ""), ("b", "new"), ("é", "a=b,\0")]);
        assert_ne!(Labels::from_iter([("ab", "c")]), Labels::from_iter([("a", "bc")]));
    }

    #[test]
    fn the_text_form_is_read_matched_and_written() {
        let labels: Labels = [("app", "web"), ("tier", "")].into_iter().collect();
        for (text, holds) in [
            ("app=web,tier=", true),
            ("other=", false),
            ("app in (api,web),tier", true),
            ("app notin (api,web)", false),
            ("other notin (x),!other", true),
            ("!tier", false),
        ] {
            let selector = Selector::parse(text).unwrap();
            assert_eq!((selector.matches(&labels), &*selector.to_string()), (holds, text));
        }
        assert_eq!(Selector::parse("a == b, c != d").unwrap().to_string(), "a=b,c notin (d)");
        assert_eq!(["", "a,", "a in (b", "a of (b)", "a>1"].map(Selector::parse), [const { None }; 5]);
    }

    #[test]
    fn a_fuzzed_selector_is_read_again_as_it_is_written() {
        holdfast_test_support::fuzz_text(
            &["app=web,tier==a,x!=y", "app in (api,web),tier,!other,b notin (c)"],
            |text| {
                let Some(selector) = Selector::parse(text) else { return false };
                assert_eq!(Selector::parse(&selector.to_string()), Some(selector));
                true
            },
        );
    }
}

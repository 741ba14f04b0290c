//! A budget's limit, and Kubernetes' arithmetic on it.

use std::fmt;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Amount {
    Pods(u32),
    Percent(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Limit {
    MinAvailable(Amount),
    MaxUnavailable(Amount),
}

impl Amount {
    /// A number in quotes counts as the number.
    pub(crate) fn read(value: &IntOrString) -> Option<Self> {
        let pods = |count: i32| u32::try_from(count).ok().map(Self::Pods);
        match value {
            IntOrString::Int(count) => pods(*count),
            IntOrString::String(text) => match text.strip_suffix('%') {
                Some(percent) => percent.parse().ok().filter(|percent| *percent <= 100).map(Self::Percent),
                None => pods(text.parse().ok()?),
            },
        }
    }

    /// Percentages round up, in both kinds of limit.
    fn of(self, replicas: u32) -> u32 {
        match self {
            Self::Pods(count) => count.min(replicas),
            Self::Percent(percent) => (u64::from(percent) * u64::from(replicas)).div_ceil(100) as u32,
        }
    }
}

impl Limit {
    pub(crate) const ONE_AT_A_TIME: Self = Self::MaxUnavailable(Amount::Pods(1));

    /// How many of the replicas may be evicted while all are healthy.
    pub fn evictions(self, replicas: u32) -> u32 {
        match self {
            Self::MinAvailable(amount) => replicas - amount.of(replicas),
            Self::MaxUnavailable(amount) => amount.of(replicas),
        }
    }

    /// The field of a budget's spec, and its value.
    pub fn field(self) -> (&'static str, serde_json::Value) {
        let (name, amount) = match self {
            Self::MinAvailable(amount) => ("minAvailable", amount),
            Self::MaxUnavailable(amount) => ("maxUnavailable", amount),
        };
        match amount {
            Amount::Pods(count) => (name, count.into()),
            Amount::Percent(percent) => (name, format!("{percent}%").into()),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, value) = self.field();
        write!(formatter, "{name} {}", value.to_string().trim_matches('"'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_amount_is_written_as_it_is_read() {
        holdfast_test_support::fuzz_text(&["50%", "3"], |text| {
            let Some(amount) = Amount::read(&IntOrString::String(text.into())) else { return false };
            let limit = Limit::MinAvailable(amount);
            assert_eq!(Amount::read(&serde_json::from_value(limit.field().1).unwrap()), Some(amount));
            assert!(limit.evictions(u32::MAX) >= limit.evictions(1));
            true
        });
    }
}

//! featureCompatibilityVersion: which servers can open the data, and when it moves.

use std::collections::BTreeSet;

use holdfast_protocol::mongodb::FORMAT_SEPARATOR;
use holdfast_reconciler::{ClaimView, Issue, Reason};

use super::set::SetState;
use crate::model::{FeatureVersion, Part, ReplicaSet, ResourceKind, Series};

/// The values that members' data has. The claims' annotations count only while no server reports.
pub fn held(sets: &[SetState]) -> BTreeSet<Series> {
    let children = || sets.iter().filter(|set| !set.layout.arbiters).map(|set| &set.children);
    let reports = children()
        .flat_map(|it| &it.pods)
        .filter(|pod| pod.running && pod.gone_by.is_none())
        .flat_map(|pod| &pod.report);
    // One that was taken out of the set hears of no later change.
    let mut formats: Vec<_> =
        reports.filter(|it| it.role != holdfast_protocol::Role::Down).flat_map(|it| &it.data_format).collect();
    if formats.is_empty() {
        let claims = children().flat_map(|it| &it.claims).filter(|claim| !claim.retired);
        formats.extend(claims.filter_map(|claim| format_of(claim)));
    }
    formats.iter().flat_map(|format| format.split(FORMAT_SEPARATOR)).filter_map(|text| text.parse().ok()).collect()
}

pub fn check(model: &ReplicaSet, held: impl IntoIterator<Item = Series>) -> Result<(), Issue> {
    let (version, field) = (&model.version, model.kind.field());
    let Some(held) = held.into_iter().find(|held| !version.opens(*held)) else { return Ok(()) };
    let remedy = if held > version.series {
        format!(
            "stay on {held}; a downgrade first lowers {field}.featureCompatibilityVersion there, by one \
             major release at a time"
        )
    } else {
        format!("upgrade one major release at a time, and raise {field}.featureCompatibilityVersion after each")
    };
    let message =
        format!("{field}.version: {version} cannot open data whose featureCompatibilityVersion is {held}; {remedy}");
    Err(Issue::new(Reason::VersionChangeRefused, message))
}

/// The value that the manifest asks for, unless the data has it.
pub fn goal(model: &ReplicaSet, held: &BTreeSet<Series>) -> Option<Series> {
    let goal = match model.feature_version {
        FeatureVersion::Unchanged => return None,
        FeatureVersion::AlwaysMatchVersion => model.version.series,
        FeatureVersion::Pinned(series) => series,
    };
    held.iter().any(|held| *held != goal).then_some(goal)
}

pub fn lag(model: &ReplicaSet, held: &BTreeSet<Series>) -> Option<Issue> {
    // The config servers speak for a cluster.
    if matches!(model.kind, ResourceKind::Deployment(Part::Shard(_))) {
        return None;
    }
    let series = model.version.series;
    let held = held.first().filter(|held| **held < series && model.feature_version == FeatureVersion::Unchanged)?;
    let message = format!(
        "{}.featureCompatibilityVersion: it stays at {held}, so the upgrade can still be undone; set it to \"{series}\" \
         to finish, or to \"{held}\" to stay",
        model.kind.field()
    );
    Some(Issue::new(Reason::FeatureVersionBehind, message))
}

/// What a claim's data was last seen to be. Journals and logs have claims too, and those prove nothing.
pub fn format_of(claim: &ClaimView) -> Option<&String> {
    claim.data_format.as_ref().filter(|_| claim.name.starts_with("data-") && !claim.deleting)
}

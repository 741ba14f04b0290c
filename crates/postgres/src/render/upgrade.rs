//! A major upgrade, as the operator sees it.
//!
//! A rollout first gives each pod the new binaries beside the old image. The members then rehearse and upgrade among
//! themselves, as the bundle permits. Once they report the new version, the target is the plain new image.

use holdfast_protocol::postgres::Config;
use holdfast_protocol::upgrade::{Permit, Phase, Upgrade, UpgradeReport};
use holdfast_protocol::{Bundle, Report, Role};
use holdfast_reconciler::annotations::DATA_FORMAT;
use holdfast_reconciler::secrets::BundleSecret;
use holdfast_reconciler::{Attempt, Children, Inputs, Issue, Progress, Reason, Revision, State, last_good_template};
use k8s_openapi::api::apps::v1::StatefulSet;

use super::pod::VERSION_NAME;
use crate::validate::{Database, POSTGRES_CONTAINER, Version};

/// The newest version that any member's data has. An agent says so from the point of no return, even if it is down.
pub fn held(children: &Children) -> Option<Version> {
    let reported = children.pods.iter().filter_map(|pod| pod.report.as_ref()?.data_format.as_deref());
    reported.chain(children.data_formats()).filter_map(Version::of_data).max_by_key(|version| version.major)
}

/// The upgrade that the manifest asks for, if its version is later than the data's. It is not permitted yet.
pub fn wanted(database: &Database, children: &Children, inputs: &Inputs) -> Attempt<Option<Upgrade>> {
    let Some(held) = held(children).filter(|held| held.major < database.version.major) else { return Ok(None) };
    let refuse = |cause: &str| {
        let message = format!("spec.version: cannot upgrade from {held} to {}: {cause}", database.version);
        Issue::new(Reason::VersionChangeRefused, message)
    };
    if database.standby.source.is_some() {
        return Err(refuse(
            "a standby cluster has its source's version; set it back, or create the standby cluster anew",
        )
        .into());
    }
    let is_held = |format: &str| Version::of_data(format).is_some_and(|version| version.major == held.major);
    let stored =
        BundleSecret::<Bundle<Config>>::read(inputs, &inputs.identity)?.bundle.and_then(|bundle| bundle.upgrade);
    let new =
        Upgrade { id: inputs.now.as_millisecond().unsigned_abs(), major: database.version.major, ..Upgrade::default() };
    match stored.filter(|stored| is_held(&stored.from_format)) {
        Some(stored) if stored.major == new.major && stored.permit != Permit::Withdrawn => return Ok(Some(stored)),
        Some(Upgrade { from_image, from_format, was_permitted, .. }) => {
            return Ok(Some(Upgrade { from_image, from_format, was_permitted, ..new }));
        }
        None => {}
    }
    let set = inputs.get::<StatefulSet>(None, inputs.identity.key.clone())?;
    let template = set.as_ref().and_then(last_good_template);
    let named = template.as_ref().and_then(|it| it.metadata.as_ref()?.annotations.as_ref()?.get(VERSION_NAME));
    if let Some(name) = named.filter(|name| database.entry_name() == Some(name)) {
        // One edit of the catalog must not upgrade every database that names the entry.
        let cause =
            format!("the PostgresVersion {name} has changed its major version; change that back, and name a new one");
        return Err(refuse(&cause).into());
    }
    let running = template.and_then(|template| {
        let server = template.spec?.containers.into_iter().find(|container| container.name == POSTGRES_CONTAINER)?;
        server.image.zip(template.metadata?.annotations?.remove(DATA_FORMAT))
    });
    let remedy =
        format!("its pods must first run the image of {held}; set it back, and wait until the database is ready");
    let (from_image, from_format) = running.filter(|(_, format)| is_held(format)).ok_or_else(|| refuse(&remedy))?;
    Ok(Some(Upgrade { from_image, from_format, ..new }))
}

/// The members must have let go of an upgrade before any loses its binaries, as one may be about to pass the point of
/// no return. `major` is the manifest's.
pub fn withdrawal(previous: &Bundle<Config>, major: u32, children: &Children) -> Option<Issue> {
    let given_up = previous.upgrade.as_ref().filter(|it| {
        it.was_permitted && it.major != major && held(children).is_some_and(|held| held.major < it.major)
    })?;
    let could_go_on = |report: &Report| {
        report.upgrade.as_ref().is_some_and(|it| it.phase == Phase::Running)
            || report.role == Role::Primary && report.bundle != previous.digest
    };
    // A member that has read the Lease since would have reported the new version.
    let has_heard = latest_reports(children).any(|report| report.epoch > 0 && report.bundle == previous.digest);
    let message = format!("waiting for the members to give up the upgrade to Postgres {}", given_up.major);
    (given_up.permit != Permit::Withdrawn || !has_heard || latest_reports(children).any(could_go_on))
        .then(|| Issue::waiting(Reason::Upgrading, message))
}

fn latest_reports(children: &Children) -> impl Iterator<Item = &Report> {
    let reports = || children.pods.iter().filter(|pod| pod.running).flat_map(|pod| &pod.report);
    let epoch = reports().map(|report| report.epoch).max();
    reports().filter(move |report| Some(report.epoch) == epoch)
}

pub fn report<'a>(upgrade: &Upgrade, children: &'a Children) -> Option<&'a UpgradeReport> {
    latest_reports(children).filter_map(|report| report.upgrade.as_deref()).find(|report| report.id == upgrade.id)
}

/// What the members may do, and where the upgrade stands once every pod has the new binaries.
pub fn permit(
    upgrade: &Upgrade,
    target: &Revision,
    children: &Children,
    inputs: &Inputs,
) -> (Permit, Option<Progress>) {
    if children.pods.iter().any(|pod| pod.revision != *target || pod.gone_by.is_some()) {
        return (Permit::Rehearse, None);
    }
    let what = format!("the upgrade to Postgres {}", upgrade.major);
    let is_copying = children.pods.iter().any(|pod| pod.copy.is_some());
    let deferral = inputs.maintenance.deferral;
    let UpgradeReport { phase, message, pause_seconds, .. } = report(upgrade, children).cloned().unwrap_or_default();
    let pause = pause_seconds.map(|seconds| format!("; writes wait for about {seconds} s")).unwrap_or_default();
    let (state, reason, message) = match (phase, deferral) {
        (Phase::Blocked, _) => (
            State::Stalled,
            Reason::UpgradeBlocked,
            format!("{what} has not begun, and the data is untouched: {message}"),
        ),
        (Phase::GivenUp, _) => {
            let remedy = "to try again, set spec.version back, wait, and set it anew";
            (
                State::Stalled,
                Reason::UpgradeFailed,
                format!("{what} went back to the old version each time: {message}; {remedy}"),
            )
        }
        (Phase::Running, _) => (State::Working, Reason::Upgrading, format!("{what} is under way{pause}")),
        (Phase::Rehearsing, _) => {
            (State::Working, Reason::Rehearsing, format!("rehearsing {what} on a copy of the schema"))
        }
        _ if inputs.paused => return (Permit::Rehearse, None),
        (_, Some(deferral)) => {
            (State::Deferred, Reason::WaitingForWindow, deferral.words(&what, inputs.identity.name()))
        }
        _ if is_copying => (State::Working, Reason::Upgrading, format!("{what} waits for a base backup to end")),
        _ if message.is_empty() => (State::Working, Reason::Upgrading, format!("{what} is rehearsed{pause}")),
        _ => (State::Working, Reason::Upgrading, format!("{what} is rehearsed; {message}")),
    };
    let may_run = deferral.is_none() && !inputs.paused && !is_copying;
    (if may_run { Permit::Run } else { Permit::Rehearse }, Some(Progress::new(state, reason, message)))
}

/// For the preview: what follows the rollout's steps.
pub fn describe(upgrade: &Upgrade, children: &Children, inputs: &Inputs) -> Vec<String> {
    let Upgrade { major, from_format, .. } = upgrade;
    let pause = match report(upgrade, children).and_then(|report| report.pause_seconds) {
        Some(seconds) => format!("about {seconds} s, going by the rehearsal"),
        None => "about 6 s, and 3 s more for each 1,000 tables, whatever their size".into(),
    };
    let steps = [
        format!("upgrade 1: with the new binaries in each pod, rehearse on a copy of the schema, while {from_format} serves"),
        format!("upgrade 2: pause the poolers, stop every member, and run pg_upgrade; writes wait for {pause}"),
        format!("upgrade 3, THE POINT OF NO RETURN: start Postgres {major}. Until then a failure or a revert returns to {from_format}"),
        "upgrade 4: gather statistics, take a base backup if there is a policy, and restart each member on the new image".into(),
    ];
    let deferral = inputs.maintenance.deferral.map(|it| it.words("the upgrade", inputs.identity.name()));
    steps.into_iter().chain(deferral).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use holdfast_reconciler::PodView;
    use serde_json::json;

    use super::*;

    fn members(reports: serde_json::Value) -> Children {
        let reports: Vec<Report> = serde_json::from_value(reports).unwrap();
        let pod = |report| {
            let mut pod = PodView::default();
            (pod.running, pod.report, pod.data_format) = (true, Some(report), Some("17.4".into()));
            Arc::new(pod)
        };
        Children { pods: reports.into_iter().map(pod).collect(), ..Children::default() }
    }

    #[test]
    fn a_revert_waits_until_no_member_can_pass_the_point_of_no_return() {
        let bundle = |permit: &str| -> Bundle<Config> {
            let given = json!({
                "version": 1, "digest": "new", "database": "", "peerService": "", "replicas": 2, "lease": "", "leaseUid": "",
                "peerKey": "", "username": "", "password": "", "configs": {},
                "upgrade": {"major": 18, "permit": permit, "wasPermitted": permit != "rehearse"},
            });
            serde_json::from_value(given).unwrap()
        };
        let (standby, running) =
            (json!({"role": "standby", "epoch": 1}), json!({"epoch": 1, "upgrade": {"phase": "running"}}));
        for (case, permit, reports, waits) in [
            ("still permitted", "run", json!([{"role": "primary", "bundle": "new"}]), true),
            ("not heard yet", "withdrawn", json!([{"role": "primary", "bundle": "old"}]), true),
            ("under way", "withdrawn", json!([running, standby]), true),
            (
                "its primary was replaced",
                "withdrawn",
                json!([running, {"role": "primary", "bundle": "new", "epoch": 2}]),
                false,
            ),
            (
                "its only member is down",
                "withdrawn",
                json!([{"dataFormat": "17.4", "bundle": "old", "epoch": 1}]),
                true,
            ),
            ("the Lease is not read yet", "withdrawn", json!([{"dataFormat": "17.4", "bundle": "new"}]), true),
            ("heard", "withdrawn", json!([{"role": "primary", "bundle": "new", "epoch": 1}]), false),
            ("never permitted", "rehearse", json!([standby]), false),
        ] {
            assert_eq!(withdrawal(&bundle(permit), 17, &members(reports)).is_some(), waits, "{case}");
        }
    }

    #[test]
    fn the_data_has_the_new_version_as_soon_as_one_member_says_so() {
        let children = members(json!([{"role": "standby"}, {"role": "down", "dataFormat": "18.3"}]));
        assert_eq!(held(&children).map(|version| version.major), Some(18));
    }
}

//! Before a halt removes the pods, the primary stops in a way that proves to standby clusters that its WAL is final.
//!
//! The halt never depends on that: with no primary, an older agent or no answer in time, it goes ahead without.

use holdfast_protocol::postgres::Config;
use holdfast_protocol::{Bundle, Capability, Report, Role};
use holdfast_reconciler::secrets::BundleSecret;
use holdfast_reconciler::{Attempt, Children, Inputs, catch};

/// For the primary to hear of the halt.
const SECONDS_TO_HEAR: i64 = 15;
const SECONDS_TO_STOP: i64 = 75;

/// While the halt should wait for the primary: since when it has, in Unix seconds.
pub fn awaited_since(children: &Children, inputs: &Inputs) -> Attempt<Option<i64>> {
    let pods = || children.pods.iter().filter(|pod| pod.running && pod.gone_by.is_none());
    let reports = || pods().flat_map(|pod| &pod.report);
    let is_stopping = reports().any(|report| report.halt.as_ref().is_some_and(|halt| !halt.is_stopped));
    let primary = pods().filter(|pod| pod.ready).flat_map(|pod| &pod.report).find(|it| it.role == Role::Primary);
    let is_able =
        |report: &Report| report.capabilities.contains(&Capability::StandbyCluster) && report.standby.is_none();
    let is_running = inputs.has_finalizer && children.set.as_ref().is_some_and(|set| !set.deleting);
    if inputs.dry_run || !is_running || !reports().all(is_able) || (primary.is_none() && !is_stopping) {
        return Ok(None);
    }
    let stored = catch(BundleSecret::<Bundle<Config>>::read(inputs, &inputs.identity))?;
    let Some(bundle) = stored.ok().and_then(|stored| stored.bundle) else { return Ok(None) };
    let now = inputs.now.as_second();
    let Some(since) = bundle.halting_since else { return Ok(Some(now)) };
    let has_not_heard = primary.is_some_and(|primary| primary.bundle != bundle.digest);
    let waits = (is_stopping && now - since < SECONDS_TO_STOP) || (has_not_heard && now - since < SECONDS_TO_HEAR);
    Ok(waits.then_some(since))
}

/// Also from a pod that is going.
pub fn reported(children: &Children) -> Option<String> {
    let halts = children.pods.iter().flat_map(|pod| &pod.report).flat_map(|report| &report.halt);
    halts
        .filter_map(|halt| halt.final_position.clone())
        .find(|text| holdfast_protocol::postgres::parse_lsn(text).is_some())
}

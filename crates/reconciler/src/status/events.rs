use holdfast_runtime::Event;

use super::Summary;
use super::condition::{BACKED_UP, DEGRADED, FIELDS_IGNORED, HALTED, PROVISIONED, STALLED, VOLUME_NEARLY_FULL};
use crate::backups::is_failing;

/// The events for a change of status. They follow from the stored status, so a restart repeats none.
pub fn events(before: &Summary, after: &Summary) -> Vec<Event> {
    let mut events = Vec::new();
    for kind in [STALLED, DEGRADED, VOLUME_NEARLY_FULL, FIELDS_IGNORED] {
        let Some(now) = after.holds(kind) else { continue };
        // A stalled member's message changes as it is retried, and that is no news.
        let known = before.holds(kind).is_some_and(|then| {
            then.reason == now.reason
                && (then.message == now.message || then.observed_generation == now.observed_generation)
        });
        events.extend((!known).then(|| Event::warning(&now.reason, &now.message)));
    }
    for (kind, note) in
        [(PROVISIONED, "the database is ready"), (HALTED, "the database is halted, and its claims are kept")]
    {
        events.extend((before.holds(kind).is_none() && after.holds(kind).is_some()).then(|| Event::normal(kind, note)));
    }
    if let Some(now) = after.condition(BACKED_UP) {
        let then = before.condition(BACKED_UP);
        // Each failed Backup is news, whatever else is wrong.
        let last = |summary: &Summary| summary.backups.as_ref()?.last_backup.clone();
        if is_failing(now) && (then.is_none_or(|then| then.reason != now.reason) || last(before) != last(after)) {
            events.push(Event::warning(&now.reason, &now.message));
        } else if now.status == "True" && then.is_some_and(is_failing) {
            events.push(Event::normal(BACKED_UP, &now.message));
        }
    }
    for failover in after.failovers.iter().filter(|failover| !before.failovers.contains(failover)) {
        let note =
            format!("{} took over from {} at {} ({})", failover.to, failover.from, failover.time, failover.cause);
        events.push(Event { warning: failover.cause != "Switchover", ..Event::normal("PrimaryChanged", note) });
    }
    events
}

use holdfast_runtime::Event;

use super::Summary;
use super::condition::{DEGRADED, FIELDS_IGNORED, HALTED, PROVISIONED, STALLED, VOLUME_NEARLY_FULL};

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
    for failover in after.failovers.iter().filter(|failover| !before.failovers.contains(failover)) {
        let note =
            format!("{} took over from {} at {} ({})", failover.to, failover.from, failover.time, failover.cause);
        events.push(Event { warning: failover.cause != "Switchover", ..Event::normal("PrimaryChanged", note) });
    }
    events
}

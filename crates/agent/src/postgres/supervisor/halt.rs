//! Stopping the primary of a database that is being halted, so that its WAL says that it is final.
//!
//! The proof travels in the WAL, so it reaches a standby cluster by whichever way the commits do.

use std::time::Duration;

use anyhow::Result;
use holdfast_protocol::standby::Halt;
use postgres_protocol::escape::escape_literal;

use super::instance::{Instance, Progress};
use super::primary;
use crate::clock;
use crate::postgres::control::lsn_text;
use crate::postgres::data::Data;
use crate::postgres::messages::DesiredState;
use crate::postgres::wal;

/// How long the checkpoint before the stop may take. Clients write meanwhile.
const PREPARATION: Duration = Duration::from_secs(5);
/// How long the server may take to stop, and to send its standbys the last of its WAL.
const TO_STOP: Duration = Duration::from_secs(45);

pub async fn run(instance: &mut Instance, term: u64, desired: &DesiredState) -> Result<Progress> {
    if let Some(leadership) = instance.running.as_ref().and_then(|running| running.leadership.as_ref()) {
        let is_late = leadership.stop_requested_at.is_some_and(|at| clock::since(at) > PREPARATION);
        // A member that does not know of the halt would take over, and write past the mark.
        let is_known = desired.peers.values().all(|peer| peer.is_halting);
        if !is_known || !(instance.observed.checkpointed || is_late) {
            return primary::lead(instance, term, desired).await.map(|_| Progress::UnderWay);
        }
        instance.begin("Halting", "recording its final position");
        let name = wal::halt_mark(&instance.mounted.bundle.peer_key);
        let mark = format!("SELECT pg_create_restore_point({})", escape_literal(&name));
        if let Err(error) = async { instance.session()?.rows(&mark).await }.await {
            tracing::warn!("halting without a final position: {error:#}");
        }
        instance.stop_waiting(TO_STOP, TO_STOP, Duration::ZERO).await;
        return Ok(Progress::UnderWay);
    }
    if instance.observed.halt.is_none() {
        let tail = match instance.data {
            Data::Whole { control, .. } => wal::read_tail(control, &instance.mounted.bundle.peer_key).await.ok(),
            _ => None,
        };
        let tail = tail.filter(|tail| tail.halted == Some(wal::Halted::Itself));
        instance.observed.halt = Some(Halt { is_stopped: true, final_position: tail.map(|tail| lsn_text(tail.end)) });
    }
    Ok(Progress::Done)
}

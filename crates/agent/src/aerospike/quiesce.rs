//! Moves clients off a node before it stops, so that they see no errors. Only Enterprise Edition can.
//!
//! A server forgets this when it stops, and the stop always follows, so there is nothing to undo.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{sleep, timeout};

use super::dial::Dialer;
use super::nodes::Nodes;
use super::wire::{Pairs, is_error};

const TIMEOUT: Duration = Duration::from_secs(20);
/// Clients read the partition map once a second.
const QUIET: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(250);
const TRAFFIC: [&str; 4] =
    ["client_read_success", "client_write_success", "client_proxy_complete", "batch_sub_proxy_complete"];

pub async fn hand_over(dialer: &Dialer, nodes: &mut Nodes) {
    match timeout(TIMEOUT, quiesce(dialer, nodes)).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => tracing::warn!("stopping without a quiesce: {error:#}"),
        Err(_) => tracing::warn!("stopping although clients may still use this node"),
    }
}

async fn quiesce(dialer: &Dialer, nodes: &mut Nodes) -> Result<()> {
    // With nobody to take over, as when the whole cluster stops, there is no point.
    if nodes.query_others(dialer).await.is_empty() || is_error(&nodes.own().info(dialer, ["quiesce:"]).await?[0]) {
        return Ok(());
    }
    nodes.recluster(dialer).await;
    let mut before = None;
    for round in 1.. {
        let (mut is_quiesced, mut traffic) = (true, 0);
        for namespace in dialer.conf.all("namespace") {
            let [reply] = nodes.own().info(dialer, [&format!("namespace/{}", namespace.name)]).await?;
            let pairs = Pairs::new(&reply);
            is_quiesced &= pairs.is("effective_is_quiesced");
            traffic += TRAFFIC.iter().filter_map(|key| pairs.number(key)).sum::<u64>();
        }
        if is_quiesced && before.replace(traffic) == Some(traffic) {
            break;
        }
        // A principal that was busy with another change has ignored us, or all the others are leaving too.
        if !is_quiesced && round % 12 == 0 {
            if nodes.query_others(dialer).await.is_empty() {
                return Ok(());
            }
            nodes.recluster(dialer).await;
        }
        sleep(if is_quiesced { QUIET } else { POLL }).await;
    }
    tracing::info!("quiesced");
    Ok(())
}

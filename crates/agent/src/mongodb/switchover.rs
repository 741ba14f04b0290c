//! Switchover, stepping down before a stop, and forced recovery from a lost quorum.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use holdfast_plan::replica_set::{MemberConfig, Set};
use mongodb::bson::doc;
use tokio::time::{sleep, timeout};

use super::configuration::Configuration;
use super::session::{Failure, Session};
use super::view::{Peer, State, View};

/// Writes wait while a successor catches up.
const CATCH_UP_SECONDS: u32 = 5;
/// For so long the old primary does not stand again, unless it is released.
const ABSTAIN_SECONDS: u32 = 15;
const TO_LEARN_CONFIGURATION: Duration = Duration::from_secs(6);
/// Long enough for an ordinary election, should the direct hand-over fail.
const TO_ELECT: Duration = Duration::from_secs(30);
/// Both fit into a pod's default grace period, with time left to stop.
const TO_STEP_DOWN: Duration = Duration::from_secs(8);
const TO_SEE_SUCCESSOR: Duration = Duration::from_secs(4);
/// Longer than the time between heartbeats.
const TO_HEAR_EVERYONE: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(100);

/// Hands over to this successor, and returns the host of the member that took over.
///
/// A server that steps down stops writes, waits until a majority and one electable member hold them all, and has that
/// member stand at once. It cannot be told which, so no other is left electable. The next primary undoes that.
pub async fn switch_over(
    session: &Session,
    configuration: &Configuration,
    set: &Set,
    to: &MemberConfig,
) -> Result<String> {
    tracing::info!(health = ?set.health, version = configuration.version(), "switching over to {}", to.host);
    let seats = set.favouring(to);
    let stepped_down = async {
        if seats != set.seats {
            configuration.replace(session, &seats).await.context("the server did not change the priorities")?;
        }
        // Voters refuse a candidate whose configuration is older than theirs.
        let has_learnt =
            |view: &View| (view.peer(&to.host)?.configuration_version >= view.configuration.version()).then_some(());
        watch(session, TO_LEARN_CONFIGURATION, has_learnt).await.context("the successor does not answer")?;
        step_down(session).await.context("the server did not step down")
    };
    if let Err(error) = stepped_down.await {
        let current = Configuration::read(session).await?;
        if current.seats == seats && seats != set.seats {
            let _ = current.replace(session, &set.seats).await;
        }
        return Err(error);
    }
    let primary = watch(session, TO_ELECT, |view| Some(view.primary()?.host.clone())).await;
    let _ = session.ask(doc! { "replSetFreeze": 0 }).await;
    primary.context("it stepped down, but no member has been elected yet")
}

/// Before a server stops. Any successor will do.
pub async fn leave(session: &Session) {
    let stepping_down = async {
        let mut has_led = false;
        loop {
            let view = View::read(session, None).await?;
            let could_follow = |seat: &MemberConfig| {
                seat.is_electable() && view.peer(&seat.host).is_some_and(|peer| peer.state == State::Secondary)
            };
            if view.state != State::Primary || !view.configuration.seats.iter().any(could_follow) {
                return Ok::<_, Failure>(has_led && view.state != State::Primary);
            }
            has_led = true;
            if let Err(failure) = step_down(session).await {
                tracing::warn!("cannot step down: {failure}");
                sleep(POLL).await;
            }
        }
    };
    if timeout(TO_STEP_DOWN, stepping_down).await == Ok(Ok(true)) {
        // The successor may need this member's vote.
        watch(session, TO_SEE_SUCCESSOR, |view| view.primary().map(drop)).await;
    }
}

/// Forces a configuration of the survivors, by host, and returns the host of the primary that they elect.
pub async fn recover(session: &Session, view: &View, set: &Set, survivors: &[String]) -> Result<String> {
    if let Some(primary) = view.primary() {
        bail!("{} is the primary, so there is nothing to recover from", primary.host);
    }
    let (answering, voters) = set.answering_voters();
    ensure!(!set.can_elect(), "{answering} of {voters} voters answer, so they can elect a primary themselves");
    ensure!(view.state == State::Secondary, "this member holds no usable data; ask a survivor that does");
    for host in survivors {
        let answers = view.peer(host).is_some_and(|peer| peer.state != State::Unreachable);
        ensure!(answers, "{host} does not answer this member, so it cannot be counted as a survivor");
    }
    // A server that has just started takes every member for lost until its first heartbeats come back.
    let was_silent = |peer: &Peer| view.peer(&peer.host).is_none_or(|earlier| earlier.state == State::Unreachable);
    let has_changed = |now: &View| {
        let has_returned = now.peers.iter().any(|peer| peer.state != State::Unreachable && was_silent(peer));
        (has_returned || now.primary().is_some()).then_some(())
    };
    let change = watch(session, TO_HEAR_EVERYONE, has_changed).await;
    ensure!(change.is_none(), "another member has just answered, so nothing was forced; check the status again");
    let seats = set.recovery(&survivors.iter().map(String::as_str).collect());
    tracing::warn!(members = ?view.peers, ?survivors, "forcing a configuration in which only the survivors vote");
    view.configuration.force(session, &seats).await.context("the server refused the survivors' configuration")?;
    elect(session).await
}

/// Stands until there is a primary, which spares the wait for an election timeout. Returns its host.
pub async fn elect(session: &Session) -> Result<String> {
    let standing = async {
        loop {
            if let Some(host) = watch(session, POLL * 3, |view| Some(view.primary()?.host.clone())).await {
                return host;
            }
            let _ = session.ask(doc! { "replSetStepUp": 1 }).await;
        }
    };
    timeout(TO_ELECT, standing).await.ok().context("the configuration is in force, but no member has been elected yet")
}

async fn step_down(session: &Session) -> Result<(), Failure> {
    tracing::info!("stepping down");
    let command = doc! { "replSetStepDown": ABSTAIN_SECONDS, "secondaryCatchUpPeriodSecs": CATCH_UP_SECONDS };
    session.run("admin", command, Duration::from_secs(ABSTAIN_SECONDS.into())).await.map(drop)
}

async fn watch<T>(session: &Session, time_limit: Duration, find: impl Fn(&View) -> Option<T>) -> Option<T> {
    let deadline = tokio::time::Instant::now() + time_limit;
    loop {
        let found = View::read(session, None).await.ok().and_then(|view| find(&view));
        if found.is_some() || tokio::time::Instant::now() >= deadline {
            return found;
        }
        sleep(POLL).await;
    }
}

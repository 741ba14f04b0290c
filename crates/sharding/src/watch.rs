//! The watches that feed a worker. Each reports its own failures and goes on trying, so that none holds up another.

pub mod kinds;
pub mod leases;
pub mod workloads;

use std::collections::BTreeMap;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use holdfast_runtime::{Error, Watched};
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use tokio::time::{sleep, timeout};

use crate::problem::Problem;

/// A page is held whole before it is trimmed, so its size sets the peak of memory.
const PAGE_SIZE: u32 = 500;
/// kube bounds a quiet watch, but not a list.
const PAGE_DEADLINE: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_secs(3);

pub type Updates<T> = BoxStream<'static, Result<T, Problem>>;

/// After a problem it lists anew, so the end of a listing says that the problem is over.
pub fn events<K: Watched>(api: Api<K>, config: watcher::Config) -> Updates<Event<K>> {
    let start = move || watcher::watcher(api.clone(), config.clone().page_size(PAGE_SIZE)).boxed();
    let state = (start(), start, true, Duration::ZERO);
    let updates = stream::unfold(state, |(mut events, start, listing, pause)| async move {
        if !pause.is_zero() {
            sleep(pause).await;
        }
        let problem = loop {
            let next = if listing { timeout(PAGE_DEADLINE, events.next()).await } else { Ok(events.next().await) };
            match next {
                Ok(Some(Ok(event))) => {
                    let listing = matches!(event, Event::Init | Event::InitApply(_));
                    return Some((Ok(event), (events, start, listing, Duration::ZERO)));
                }
                Ok(Some(Err(watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error)))) => {
                    break Error::from(error);
                }
                // A broken or outdated watch, which resumes by itself.
                Ok(Some(Err(_))) => sleep(RETRY / 10).await,
                Ok(None) | Err(_) => break Error::Deadline,
            }
        };
        Some((Err(problem.into()), (start(), start, true, RETRY)))
    });
    updates.boxed()
}

/// All of a small set of objects, trimmed and by name, after each change.
pub fn snapshots<K: Watched, T: Clone + Send + 'static>(
    api: Api<K>,
    config: watcher::Config,
    trim: impl Fn(K) -> Option<T> + Send + 'static,
) -> Updates<BTreeMap<String, T>> {
    let mut all = BTreeMap::new();
    let mut receive = move |event: Event<K>| {
        let is_complete = !matches!(event, Event::Init | Event::InitApply(_));
        match event {
            Event::Init => all.clear(),
            Event::InitApply(object) | Event::Apply(object) => {
                let name = object.name_any();
                all.remove(&name);
                all.extend(trim(object).map(|trimmed| (name, trimmed)));
            }
            Event::Delete(object) => drop(all.remove(&object.name_any())),
            Event::InitDone => {}
        }
        is_complete.then(|| all.clone())
    };
    events(api, config).filter_map(move |event| std::future::ready(event.map(&mut receive).transpose())).boxed()
}

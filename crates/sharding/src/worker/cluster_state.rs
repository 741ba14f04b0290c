//! What a worker knows of the cluster, and the watches that keep it current.

use std::collections::BTreeMap;
use std::time::Instant;

use futures::stream::{self, AbortHandle, BoxStream, SelectAll, StreamExt};
use kube::runtime::watcher::Event;
use kube::{Client, ResourceExt};

use crate::api::{Allocation, Controller, Resources, ShardConfiguration};
use crate::handoff::{Lease, Leases};
use crate::object::{KindId, ObjectId, Observation};
use crate::placement::{Index, ShardState};
use crate::pod_index::Workload;
use crate::problem::Problem;
use crate::reason;
use crate::status::{CONTROLLER_UNAVAILABLE, KEY_MISSING, RESOURCE_UNAVAILABLE, Report, WRITE_FAILED};
use crate::tracker::Tracker;
use crate::watch::kinds::{self, Kind, Served};
use crate::watch::leases::LeaseApi;
use crate::watch::workloads;

enum Input {
    Workload(usize, Result<Option<Workload>, Problem>),
    Leases(Result<BTreeMap<Index, Lease>, Problem>),
    Group(String, Result<Served, Problem>),
    Objects(KindId, Result<Event<(ObjectId, Observation)>, Problem>),
}

/// How a watch is doing.
#[derive(Default)]
enum Health {
    #[default]
    Starting,
    Healthy,
    Failing(Problem),
}

impl Health {
    fn has_answered(&self) -> bool {
        !matches!(self, Self::Starting)
    }

    fn problem(&self, subject: &str) -> Option<Problem> {
        if let Self::Failing(problem) = self { Some(problem.clone().about(subject)) } else { None }
    }
}

struct ControllerState {
    allocation: Allocation,
    /// As last seen. A failing watch changes nothing.
    workload: Option<Workload>,
    health: Health,
}

pub struct WatchedKind {
    pub kind: Kind,
    health: Health,
    /// Some of a listing has come in, but not its end.
    partial: bool,
    watch: AbortHandle,
}

pub struct ClusterState {
    client: Client,
    name: String,
    inputs: SelectAll<BoxStream<'static, Input>>,
    controllers: Vec<ControllerState>,
    groups: BTreeMap<String, Health>,
    next_kind: KindId,
    lease_health: Health,
    loaded: bool,
    pub kinds: BTreeMap<KindId, WatchedKind>,
    pub leases: Option<(Leases, LeaseApi)>,
    pub tracker: Tracker,
}

impl ClusterState {
    pub fn new(client: &Client, configuration: &ShardConfiguration) -> Self {
        let name = configuration.name_any();
        let spec = &configuration.spec;
        let mut inputs = SelectAll::from_iter([stream::pending().boxed()]);
        let mut controllers = Vec::new();
        for (position, controller) in spec.controllers.iter().enumerate() {
            let updates = workloads::follow(client.clone(), controller.clone());
            inputs.push(updates.map(move |workload| Input::Workload(position, workload)).boxed());
            let mut listed = configuration.status.iter().flat_map(|status| &status.controllers);
            let pods = listed.find(|it| it.controller == *controller).map(|it| it.pods.clone()).unwrap_or_default();
            let allocation = Allocation { controller: controller.clone(), pods };
            controllers.push(ControllerState { allocation, workload: None, health: Health::Starting });
        }
        let mut by_group = BTreeMap::<String, Vec<Resources>>::new();
        spec.resources
            .iter()
            .for_each(|entry| by_group.entry(entry.api_group.clone()).or_default().push(entry.clone()));
        let groups = by_group.keys().map(|group| (group.clone(), Health::Starting)).collect();
        for (group, entries) in by_group {
            let updates = kinds::discover(client.clone(), group.clone(), entries);
            inputs.push(updates.map(move |served| Input::Group(group.clone(), served)).boxed());
        }
        let controller = spec.controllers.first().filter(|controller| controller.validation_error().is_none());
        let leases = spec.safe_handoff.zip(controller).map(|(settings, controller)| {
            let api = LeaseApi::new(client.clone(), &controller.namespace, &name, settings.lease_seconds);
            inputs.push(api.watch().map(Input::Leases).boxed());
            (Leases::new(settings, Instant::now()), api)
        });
        Self {
            client: client.clone(),
            name,
            inputs,
            controllers,
            groups,
            next_kind: 0,
            lease_health: if leases.is_some() { Health::Starting } else { Health::Healthy },
            loaded: false,
            kinds: BTreeMap::new(),
            leases,
            tracker: Tracker::default(),
        }
    }

    /// Takes in one input, and returns whether the shards should be reconciled at once. It is safe to cancel.
    pub async fn receive(&mut self) -> bool {
        let input = self.inputs.next().await.expect("one stream never ends");
        let is_routine = matches!(input, Input::Objects(..) | Input::Leases(_));
        match input {
            Input::Workload(position, workload) => self.controllers[position].update(workload),
            Input::Leases(Ok(all)) => {
                self.lease_health = Health::Healthy;
                self.leases.iter_mut().for_each(|(leases, _)| leases.observe(all.clone(), Instant::now()));
            }
            Input::Leases(Err(problem)) => self.lease_health = Health::Failing(problem),
            Input::Group(group, Ok(served)) => {
                self.follow(&group, served.kinds);
                self.groups.insert(group, served.missing.map_or(Health::Healthy, Health::Failing));
            }
            Input::Group(group, Err(problem)) => drop(self.groups.insert(group, Health::Failing(problem))),
            Input::Objects(kind, event) => self.observe(kind, event),
        }
        let was_loaded = self.loaded;
        self.loaded = was_loaded
            || self.groups.values().chain(self.kinds.values().map(|kind| &kind.health)).all(Health::has_answered);
        !is_routine || self.loaded != was_loaded
    }

    fn follow(&mut self, group: &str, served: Vec<Kind>) {
        self.kinds.retain(|id, watched| {
            let stays = watched.kind.resource.group != group || served.contains(&watched.kind);
            if !stays {
                watched.watch.abort();
                self.tracker.start_listing(*id);
                self.tracker.finish_listing(*id);
            }
            stays
        });
        for kind in served {
            if self.kinds.values().all(|watched| watched.kind != kind) {
                let id = self.next_kind;
                self.next_kind += 1;
                let (updates, watch) = stream::abortable(kind.watch(self.client.clone(), id, &self.name));
                self.inputs.push(updates.map(move |event| Input::Objects(id, event)).boxed());
                self.kinds.insert(id, WatchedKind { kind, health: Health::Starting, partial: false, watch });
            }
        }
    }

    fn observe(&mut self, kind: KindId, event: Result<Event<(ObjectId, Observation)>, Problem>) {
        let Some(watched) = self.kinds.get_mut(&kind) else { return };
        match event {
            Ok(Event::Init) => self.tracker.start_listing(kind),
            Ok(Event::InitApply((id, observation))) => {
                watched.partial = true;
                self.tracker.observe(id, observation, true);
            }
            Ok(Event::InitDone) => {
                (watched.health, watched.partial) = (Health::Healthy, false);
                self.tracker.finish_listing(kind);
            }
            Ok(Event::Apply((id, observation))) => self.tracker.observe(id, observation, false),
            Ok(Event::Delete((id, _))) => self.tracker.remove(&id),
            Err(problem) => watched.health = Health::Failing(problem),
        }
    }

    pub fn knows_controllers(&self) -> bool {
        self.lease_health.has_answered() && self.controllers.iter().all(|controller| controller.health.has_answered())
    }

    /// Whether each kind that was there at the start has been listed, or has failed.
    pub fn is_loaded(&self) -> bool {
        self.loaded
    }

    pub fn is_listing(&self) -> bool {
        self.kinds.values().any(|watched| watched.partial || !watched.health.has_answered())
    }

    /// The controllers that have pods to offer.
    fn with_replicas(&self) -> impl Iterator<Item = (&Workload, &[String])> {
        let present = self
            .controllers
            .iter()
            .filter_map(|controller| Some((controller.workload.as_ref()?, &*controller.allocation.pods)));
        present.filter(|(workload, _)| workload.size > 0)
    }

    pub fn shards(&mut self, now: Instant) -> Vec<ShardState> {
        let count = self.with_replicas().map(|(workload, _)| workload.size).min().unwrap_or_default();
        if let Some((leases, _)) = &mut self.leases {
            return leases.shard_states(count as Index, now);
        }
        for ControllerState { allocation, workload, .. } in &mut self.controllers {
            workload
                .iter()
                .for_each(|workload| workload.assign_surge_pods(&mut allocation.pods, jiff::Timestamp::now()));
        }
        let is_ready = |index: usize| {
            self.with_replicas().all(|(workload, pods)| pods.get(index).is_some_and(|pod| workload.is_ready(pod)))
        };
        (0..count).map(|index| if is_ready(index) { ShardState::Live } else { ShardState::Starting }).collect()
    }

    pub fn report(&mut self, shards: &[ShardState]) -> Report {
        let mut unavailable: Vec<_> = self.controllers.iter().filter_map(ControllerState::problem).collect();
        if self.controllers.is_empty() {
            unavailable.push(Problem::new(reason::NO_CONTROLLERS, "spec.controllers: it is empty; name a workload"));
        }
        if self.with_replicas().any(|(workload, _)| workload.size != shards.len()) {
            let message = format!(
                "the controllers differ in size, so only {} pods of each get objects; scale them alike",
                shards.len()
            );
            unavailable.push(Problem::new(reason::SIZES_DIFFER, message));
        }
        unavailable.extend(self.lease_health.problem("the shards' Leases"));
        let groups =
            self.groups.iter().filter_map(|(group, health)| health.problem(&format!("the API group {group:?}")));
        let kinds = self.kinds.values().filter_map(|watched| watched.health.problem(&watched.kind.resource.kind));
        let mut problems: Vec<_> = unavailable.into_iter().map(|problem| (CONTROLLER_UNAVAILABLE, problem)).collect();
        problems.extend(groups.chain(kinds).map(|problem| (RESOURCE_UNAVAILABLE, problem)));

        let describe =
            |id: &ObjectId| format!("{} {}", self.kinds[&id.kind].kind.resource.kind, id.path.trim_start_matches('/'));
        let counts = self.tracker.counts();
        let by_owner = counts.by_owner.clone();
        let moving = counts.moving();
        let count = counts.keyless.len();
        if let Some(first) = counts.keyless.first() {
            let paths = self.kinds[&first.kind].kind.key_paths.join(" or ");
            let message =
                format!("it has no {paths}; set one. Objects placed by their own name for this reason: {count}");
            problems.push((KEY_MISSING, Problem::new(reason::KEY_MISSING, message).about(&describe(first))));
        }
        problems
            .extend(self.tracker.refusals().map(|(id, problem)| (WRITE_FAILED, problem.clone().about(&describe(id)))));
        let listed = self
            .controllers
            .iter()
            .filter(|controller| controller.workload.is_some() || !controller.allocation.pods.is_empty());
        let controllers = listed.map(|controller| controller.allocation.clone()).collect();
        Report { controllers, shards: shards.to_vec(), by_owner, moving, loading: !self.loaded, problems }
    }
}

impl ControllerState {
    fn update(&mut self, seen: Result<Option<Workload>, Problem>) {
        match seen {
            Ok(workload) => {
                let Allocation { controller, pods } = &mut self.allocation;
                *pods = workload
                    .as_ref()
                    .map(|workload| workload.assign_indexes(&controller.name, pods))
                    .unwrap_or_default();
                (self.workload, self.health) = (workload, Health::Healthy);
            }
            Err(problem) => self.health = Health::Failing(problem),
        }
    }

    fn problem(&self) -> Option<Problem> {
        let Controller { kind, namespace, name, .. } = &self.allocation.controller;
        let subject = format!("{kind} {namespace}/{name}");
        let absence = match &self.workload {
            None => Some(Problem::new(reason::NOT_FOUND, "it does not exist; create it, or correct spec.controllers")),
            Some(Workload { size: 0, .. }) => {
                Some(Problem::new(reason::ZERO_REPLICAS, "it has no replicas; scale it up"))
            }
            Some(_) => None,
        };
        self.health.problem(&subject).or(absence.map(|problem| problem.about(&subject)))
    }
}

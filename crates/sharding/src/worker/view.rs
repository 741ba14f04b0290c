//! What a worker knows of the cluster, and the watches that keep it current.

use std::collections::BTreeMap;
use std::time::Instant;

use futures::stream::{self, AbortHandle, BoxStream, SelectAll, StreamExt};
use kube::runtime::watcher::Event;
use kube::{Client, ResourceExt};

use crate::api::{Allocation, Controller, Resources, ShardConfiguration};
use crate::handoff::{Lease, Leases};
use crate::ledger::{Id, KindId, Ledger, Sight};
use crate::placement::Standing;
use crate::roster::Workload;
use crate::status::{CONTROLLER_UNAVAILABLE, KEY_MISSING, RESOURCE_UNAVAILABLE, Report, WRITE_FAILED};
use crate::watch::kinds::{self, Kind, Served};
use crate::watch::leases::LeaseApi;
use crate::watch::workloads;
use crate::{Index, Problem};

enum Input {
    Workload(usize, Result<Option<Workload>, Problem>),
    Leases(Result<BTreeMap<Index, Lease>, Problem>),
    Group(String, Result<Served, Problem>),
    Objects(KindId, Result<Event<(Id, Sight)>, Problem>),
}

/// How a watch is doing.
#[derive(Default)]
enum Health {
    #[default]
    Starting,
    Fine,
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

struct Team {
    allocation: Allocation,
    /// As last seen. A failing watch changes nothing.
    workload: Option<Workload>,
    health: Health,
}

pub struct Followed {
    pub kind: Kind,
    health: Health,
    /// Some of a listing has come in, but not its end.
    partial: bool,
    watch: AbortHandle,
}

pub struct View {
    client: Client,
    name: String,
    inputs: SelectAll<BoxStream<'static, Input>>,
    teams: Vec<Team>,
    groups: BTreeMap<String, Health>,
    next_kind: KindId,
    lease_health: Health,
    loaded: bool,
    pub kinds: BTreeMap<KindId, Followed>,
    pub leases: Option<(Leases, LeaseApi)>,
    pub ledger: Ledger,
}

impl View {
    pub fn new(client: &Client, configuration: &ShardConfiguration) -> Self {
        let (name, spec) = (configuration.name_any(), &configuration.spec);
        let mut inputs = SelectAll::from_iter([stream::pending().boxed()]);
        let mut teams = Vec::new();
        for (position, controller) in spec.controllers.iter().enumerate() {
            let feed = workloads::follow(client.clone(), controller.clone());
            inputs.push(feed.map(move |workload| Input::Workload(position, workload)).boxed());
            let mut listed = configuration.status.iter().flat_map(|status| &status.controllers);
            let pods = listed.find(|it| it.controller == *controller).map(|it| it.pods.clone()).unwrap_or_default();
            let allocation = Allocation { controller: controller.clone(), pods };
            teams.push(Team { allocation, workload: None, health: Health::Starting });
        }
        let mut by_group = BTreeMap::<String, Vec<Resources>>::new();
        spec.resources
            .iter()
            .for_each(|entry| by_group.entry(entry.api_group.clone()).or_default().push(entry.clone()));
        let groups = by_group.keys().map(|group| (group.clone(), Health::Starting)).collect();
        for (group, entries) in by_group {
            let feed = kinds::discover(client.clone(), group.clone(), entries);
            inputs.push(feed.map(move |served| Input::Group(group.clone(), served)).boxed());
        }
        let controller = spec.controllers.first().filter(|controller| controller.mistake().is_none());
        let leases = spec.safe_handoff.zip(controller).map(|(settings, controller)| {
            let api = LeaseApi::new(client.clone(), &controller.namespace, &name, settings.lease_seconds);
            inputs.push(api.watch().map(Input::Leases).boxed());
            (Leases::new(settings, Instant::now()), api)
        });
        Self {
            client: client.clone(),
            name,
            inputs,
            teams,
            groups,
            next_kind: 0,
            lease_health: if leases.is_some() { Health::Starting } else { Health::Fine },
            loaded: false,
            kinds: BTreeMap::new(),
            leases,
            ledger: Ledger::default(),
        }
    }

    /// Takes in one input, and returns whether the shards should be surveyed at once. It is safe to cancel.
    pub async fn absorb(&mut self) -> bool {
        let input = self.inputs.next().await.expect("one stream never ends");
        let is_routine = matches!(input, Input::Objects(..) | Input::Leases(_));
        match input {
            Input::Workload(position, workload) => self.teams[position].update(workload),
            Input::Leases(Ok(all)) => {
                self.lease_health = Health::Fine;
                self.leases.iter_mut().for_each(|(leases, _)| leases.observe(all.clone(), Instant::now()));
            }
            Input::Leases(Err(problem)) => self.lease_health = Health::Failing(problem),
            Input::Group(group, Ok(served)) => {
                self.follow(&group, served.kinds);
                self.groups.insert(group, served.missing.map_or(Health::Fine, Health::Failing));
            }
            Input::Group(group, Err(problem)) => drop(self.groups.insert(group, Health::Failing(problem))),
            Input::Objects(kind, event) => self.see(kind, event),
        }
        let was_loaded = self.loaded;
        self.loaded = was_loaded
            || self.groups.values().chain(self.kinds.values().map(|kind| &kind.health)).all(Health::has_answered);
        !is_routine || self.loaded != was_loaded
    }

    fn follow(&mut self, group: &str, served: Vec<Kind>) {
        self.kinds.retain(|id, followed| {
            let stays = followed.kind.resource.group != group || served.contains(&followed.kind);
            if !stays {
                followed.watch.abort();
                self.ledger.start_listing(*id);
                self.ledger.finish_listing(*id);
            }
            stays
        });
        for kind in served {
            if self.kinds.values().all(|followed| followed.kind != kind) {
                let id = self.next_kind;
                self.next_kind += 1;
                let (feed, watch) = stream::abortable(kind.watch(self.client.clone(), id, &self.name));
                self.inputs.push(feed.map(move |event| Input::Objects(id, event)).boxed());
                self.kinds.insert(id, Followed { kind, health: Health::Starting, partial: false, watch });
            }
        }
    }

    fn see(&mut self, kind: KindId, event: Result<Event<(Id, Sight)>, Problem>) {
        let Some(followed) = self.kinds.get_mut(&kind) else { return };
        match event {
            Ok(Event::Init) => self.ledger.start_listing(kind),
            Ok(Event::InitApply((id, sight))) => {
                followed.partial = true;
                self.ledger.see(id, sight, true);
            }
            Ok(Event::InitDone) => {
                (followed.health, followed.partial) = (Health::Fine, false);
                self.ledger.finish_listing(kind);
            }
            Ok(Event::Apply((id, sight))) => self.ledger.see(id, sight, false),
            Ok(Event::Delete((id, _))) => self.ledger.remove(&id),
            Err(problem) => followed.health = Health::Failing(problem),
        }
    }

    pub fn knows_controllers(&self) -> bool {
        self.lease_health.has_answered() && self.teams.iter().all(|team| team.health.has_answered())
    }

    /// Whether each kind that was there at the start has been listed, or has failed.
    pub fn is_loaded(&self) -> bool {
        self.loaded
    }

    pub fn is_listing(&self) -> bool {
        self.kinds.values().any(|followed| followed.partial || !followed.health.has_answered())
    }

    /// The controllers that have pods to offer.
    fn staffed(&self) -> impl Iterator<Item = (&Workload, &[String])> {
        let present = self.teams.iter().filter_map(|team| Some((team.workload.as_ref()?, &*team.allocation.pods)));
        present.filter(|(workload, _)| workload.size > 0)
    }

    pub fn shards(&mut self, now: Instant) -> Vec<Standing> {
        let count = self.staffed().map(|(workload, _)| workload.size).min().unwrap_or_default();
        if let Some((leases, _)) = &mut self.leases {
            return leases.survey(count as Index, now);
        }
        for Team { allocation, workload, .. } in &mut self.teams {
            workload.iter().for_each(|workload| workload.make_room(&mut allocation.pods, jiff::Timestamp::now()));
        }
        let is_ready = |index: usize| {
            self.staffed().all(|(workload, pods)| pods.get(index).is_some_and(|pod| workload.is_ready(pod)))
        };
        (0..count).map(|index| if is_ready(index) { Standing::Live } else { Standing::Awaited }).collect()
    }

    pub fn report(&mut self, shards: &[Standing]) -> Report {
        let mut controllers: Vec<_> = self.teams.iter().filter_map(Team::problem).collect();
        if self.teams.is_empty() {
            controllers.push(Problem::new("NoControllers", "spec.controllers: it is empty; name a workload"));
        }
        if self.staffed().any(|(workload, _)| workload.size != shards.len()) {
            let message = format!(
                "the controllers differ in size, so only {} pods of each get objects; scale them alike",
                shards.len()
            );
            controllers.push(Problem::new("SizesDiffer", message));
        }
        controllers.extend(self.lease_health.problem("the shards' Leases"));
        let groups =
            self.groups.iter().filter_map(|(group, health)| health.problem(&format!("the API group {group:?}")));
        let kinds = self.kinds.values().filter_map(|followed| followed.health.problem(&followed.kind.resource.kind));
        let mut problems: Vec<_> = controllers.into_iter().map(|problem| (CONTROLLER_UNAVAILABLE, problem)).collect();
        problems.extend(groups.chain(kinds).map(|problem| (RESOURCE_UNAVAILABLE, problem)));

        let describe =
            |id: &Id| format!("{} {}", self.kinds[&id.kind].kind.resource.kind, id.path.trim_start_matches('/'));
        let census = self.ledger.census();
        let (by_owner, moving, count) = (census.by_owner.clone(), census.moving(), census.keyless.len());
        if let Some(first) = census.keyless.first() {
            let paths = self.kinds[&first.kind].kind.key_paths.join(" or ");
            let message =
                format!("it has no {paths}; set one. Objects placed by their own name for this reason: {count}");
            problems.push((KEY_MISSING, Problem::new(KEY_MISSING, message).about(&describe(first))));
        }
        problems
            .extend(self.ledger.refusals().map(|(id, problem)| (WRITE_FAILED, problem.clone().about(&describe(id)))));
        let listed = self.teams.iter().filter(|team| team.workload.is_some() || !team.allocation.pods.is_empty());
        let controllers = listed.map(|team| team.allocation.clone()).collect();
        Report { controllers, shards: shards.to_vec(), by_owner, moving, loading: !self.loaded, problems }
    }
}

impl Team {
    fn update(&mut self, seen: Result<Option<Workload>, Problem>) {
        match seen {
            Ok(workload) => {
                let Allocation { controller, pods } = &mut self.allocation;
                *pods = workload.as_ref().map(|workload| workload.seat(&controller.name, pods)).unwrap_or_default();
                (self.workload, self.health) = (workload, Health::Fine);
            }
            Err(problem) => self.health = Health::Failing(problem),
        }
    }

    fn problem(&self) -> Option<Problem> {
        let Controller { kind, namespace, name, .. } = &self.allocation.controller;
        let subject = format!("{kind} {namespace}/{name}");
        let absence = match &self.workload {
            None => Some(Problem::new("NotFound", "it does not exist; create it, or correct spec.controllers")),
            Some(Workload { size: 0, .. }) => Some(Problem::new("ZeroReplicas", "it has no replicas; scale it up")),
            Some(_) => None,
        };
        self.health.problem(&subject).or(absence.map(|problem| problem.about(&subject)))
    }
}

//! The StatefulSets of the application or of the daemons, one in each cluster, as a [`Workload`] for the planner.

use holdfast_reconciler::clusters::Unavailable;
use holdfast_reconciler::{
    Attempt, Children, ClaimView, ClusterState, DependentKind, Dependents, GroupId, Inputs, Issue, MemberSet,
    ObjectRef, PodView, Reason, RolloutAnnotations, SetSpec, Target, Topology, Workload, catch,
};
use holdfast_runtime::{Error, owner_of, shorten};
use k8s_openapi::api::apps::v1::StatefulSet;
use semver::Version;

use crate::context::Context;
use crate::facts::PartFacts;
use crate::model::{HEAD_VOLUME, Placement, Role};
use crate::render::files::Files;
use crate::render::{Rendered, SetInputs, SetLayout};
use crate::status::{ClaimStatus, NotReady, ResourceError};

/// A placement with its cluster.
pub struct Location<'a> {
    pub placement: &'a Placement,
    /// A member cluster's.
    pub index: Option<u32>,
    pub cluster: Result<&'a ClusterState, Issue>,
}

/// What the sets of both roles are made from.
#[derive(Clone, Copy)]
pub struct Deployment<'a> {
    pub context: Context<'a>,
    pub locations: &'a [Location<'a>],
    /// The manifest's, unless an upgrade waits.
    pub version: &'a Version,
    pub files: &'a Files,
    /// It awaits its first user, and so has no Service.
    pub is_isolated: bool,
}

/// One StatefulSet, in a cluster that answers.
pub struct WorkloadSet<'a> {
    pub layout: SetLayout,
    pub placement: &'a Placement,
    pub children: Children,
    /// As many as it is to have for now.
    pub replicas: u32,
    /// Otherwise its StatefulSet stays as it is for now.
    pub may_change: bool,
    index: u32,
    cluster: &'a ClusterState,
    rendered: Rendered,
}

impl<'a> Deployment<'a> {
    /// A cluster that is to have no daemon has no set of them.
    pub fn sets(self, role: Role, facts: &mut PartFacts) -> Vec<WorkloadSet<'a>> {
        let Self { context, version, files, .. } = self;
        let mut sets = Vec::new();
        for &Location { placement, index, ref cluster } in self.locations {
            let replicas = placement.pods(role).replicas;
            match cluster {
                Ok(cluster) if replicas > 0 || role == Role::Application => {
                    let layout = SetLayout::new(context.identity, role, index, cluster.is_own);
                    let images = &context.inputs.images;
                    let children = cluster.children(&layout.identity, layout.name());
                    sets.push(WorkloadSet {
                        rendered: layout.render(&SetInputs {
                            installation: context.model,
                            placement,
                            version,
                            files,
                            images,
                            central_url: context.model.url.as_deref(),
                            live: children.set.as_deref(),
                        }),
                        children,
                        layout,
                        placement,
                        replicas,
                        may_change: true,
                        index: index.unwrap_or(0),
                        cluster,
                    });
                }
                Err(issue) if replicas > 0 => {
                    facts.hold_up(issue.clone());
                    facts.warnings.push(issue.clone());
                }
                _ => {}
            }
        }
        sets
    }

    /// Absent if there is no set. It also describes the sets in `facts`.
    pub fn workload(self, sets: &[WorkloadSet], facts: &mut PartFacts) -> Attempt<Option<Workload>> {
        let Some(first) = sets.first() else { return Ok(None) };
        let inputs = self.context.inputs;
        let mut workload = Workload { name: first.layout.role.container(), sets: Vec::new(), objects: Vec::new() };
        // Clusters that serve get new files one after the other, so that bad ones stop at the first.
        let mut is_rolling = sets.iter().any(WorkloadSet::is_rolling);
        for set in sets {
            let exists = set.children.set.is_some();
            let mut objects = Vec::new();
            if (set.may_change || exists) && !self.is_isolated {
                objects.extend(set.services_and_budget(self.context));
            }
            let waits = exists && inputs.paused || is_rolling && set.serves_outdated();
            let has_target = set.may_change && !waits && facts.check(catch(set.check(inputs))?).is_some();
            if has_target {
                is_rolling |= set.serves_outdated();
                objects.push(Dependents::one(DependentKind::Secret, set.rendered.secret.clone()).required());
            }
            workload.objects.extend(objects.into_iter().map(|it| it.in_cluster(set.cluster.name.as_deref())));
            workload.sets.push(set.member_set(has_target));
            set.describe(facts);
        }
        Ok(Some(workload))
    }
}

impl WorkloadSet<'_> {
    pub fn ready_pods(&self) -> impl Iterator<Item = &PodView> {
        self.children.pods.iter().map(|pod| &**pod).filter(|pod| pod.ready && pod.gone_by.is_none())
    }

    fn ready(&self) -> u32 {
        self.ready_pods().count() as u32
    }

    /// How many pods are ready and up to date.
    pub fn current(&self) -> u32 {
        self.ready_pods().filter(|pod| pod.revision.pod == self.rendered.target.revision.pod).count() as u32
    }

    fn wanted(&self) -> u32 {
        self.rendered.target.replicas
    }

    fn has_template(&self) -> bool {
        let revision = &self.rendered.target.revision.pod;
        self.children.set.as_ref().is_some_and(|set| set.template.pod == *revision && !set.deleting)
    }

    pub fn is_settled(&self) -> bool {
        self.has_template() && self.current() == self.wanted() && self.children.pods.len() as u32 == self.wanted()
    }

    /// Its pods are on their way to the wanted template.
    fn is_rolling(&self) -> bool {
        self.has_template() && self.current() < self.wanted()
    }

    /// All its pods are ready, and the target would restart them.
    fn serves_outdated(&self) -> bool {
        let serves = self.children.set.as_ref().is_some_and(|set| self.ready() >= set.replicas.max(1));
        serves && self.replicas > 0 && !self.has_template()
    }

    fn member_set(&self, has_target: bool) -> MemberSet {
        let key = &self.layout.identity.key;
        let spec = SetSpec {
            namespace: key.namespace().into(),
            part: None,
            upkeep: Default::default(),
            database: key.name().into(),
            group: GroupId { cluster: self.index as u16, group: 0 },
            first_number: 0,
            name: self.layout.name().into(),
            selector: self.layout.identity.selector.clone(),
            agent_image: String::new(),
            // `restart` is for the Application Database, and a pause withholds the target.
            annotations: RolloutAnnotations::default(),
            target: has_target.then(|| Target { replicas: self.replicas, ..self.rendered.target.clone() }),
            topology: Topology::Stateless,
        };
        MemberSet { spec, children: self.children.clone(), cluster: self.cluster.location() }
    }

    fn services_and_budget(&self, context: Context) -> [Dependents; 2] {
        let (layout, name) = (self.layout.clone(), self.layout.name().to_owned());
        [
            Dependents::new(DependentKind::Budget, layout.budget(self.wanted())).within(move |found| found == name),
            Dependents::new(DependentKind::Service, layout.services(context.model, self.placement))
                .within(move |found| layout.has_service(found)),
        ]
    }

    fn claim_templates(&self) -> impl Iterator<Item = ClaimView> {
        self.rendered.target.claims.iter().map(ClaimView::from)
    }

    /// Refuses a smaller volume, and a name that somebody else's StatefulSet has, which may have our selector too.
    fn check(&self, inputs: &Inputs) -> Attempt<()> {
        let (owner, name) = (&self.layout.identity.key, self.layout.name());
        let set = ObjectRef::new::<StatefulSet>(owner.sibling(name)).in_cluster(self.cluster.name.as_deref());
        if self.children.set.is_none() && inputs.metadata(set)?.is_some_and(|it| owner_of(it).as_ref() != Some(owner)) {
            return Err(Issue::from(&Error::NotOurs { kind: "StatefulSet".into(), name: name.into() }).into());
        }
        for template in self.claim_templates() {
            let field = match self.layout.role {
                Role::Daemon if template.name == HEAD_VOLUME => "spec.backup.headDB.storage",
                Role::Daemon => "spec.backup.statefulSet.spec.volumeClaimTemplates",
                Role::Application => "spec.statefulSet.spec.volumeClaimTemplates",
            };
            self.children.check_size(&template.name, template.requested_bytes, field)?;
        }
        Ok(())
    }

    fn is_growing(&self, template: &ClaimView) -> bool {
        let is_used = |claim: &&ClaimView| {
            self.children.pods.iter().any(|pod| claim.name == format!("{}-{}", template.name, pod.name))
        };
        let mut claims = self.children.volumes(&template.name).filter(is_used);
        claims.any(|claim| (1..template.requested_bytes).contains(&claim.capacity_bytes))
    }

    /// Adds what it has and what it lacks to its part's status.
    fn describe(&self, part: &mut PartFacts) {
        let name = self.layout.name();
        part.ready.push((self.placement.cluster.clone(), self.ready()));
        if self.claim_templates().any(|template| self.is_growing(&template)) {
            part.claims
                .push(ClaimStatus { phase: "PVC Resize - PVC Is Resizing".into(), statefulset_name: name.into() });
        }
        if self.is_settled() {
            return;
        }
        let obstacles = self.children.pods.iter().filter_map(|pod| Some((&pod.name, pod.obstacle.as_ref()?)));
        // A container's termination message may quote the connection string.
        let errors = obstacles.take(5).map(|(pod, problem)| {
            let message = match problem.reason.as_str() {
                "CrashLoopBackOff" => format!("{pod} keeps failing; see its log"),
                _ => shorten(&format!("{pod}: {}", problem.message), 500),
            };
            ResourceError { reason: problem.reason.clone(), message }
        });
        let errors: Vec<_> = errors.collect();
        let (current, wanted) = (self.current(), self.wanted());
        let message = match self.children.pods.len() as u32 {
            pods if pods > wanted && current >= wanted => format!("{} of its pods have yet to stop", pods - wanted),
            _ => format!("{current} of {wanted} pods are ready and up to date"),
        };
        let cause = errors.first().map(|error| format!("; {}", error.message)).unwrap_or_default();
        part.hold_up(Issue::waiting(Reason::WaitingForPods, format!("StatefulSet {name}: {message}{cause}")));
        part.not_ready.push(NotReady { kind: "StatefulSet".into(), name: name.into(), message, errors });
    }
}

pub fn unreachable(cluster: &str, why: &Unavailable) -> Issue {
    Issue::waiting(Reason::ClusterUnreachable, format!("the cluster {cluster} cannot be reached: {}", why.cause()))
}

#[cfg(test)]
mod tests {
    use holdfast_reconciler::SetView;
    use serde_json::{Value, json};

    use super::*;
    use crate::api::MongoDbOpsManager;
    use crate::validate::tests::installation;

    /// Each cluster has one pod: whether that is up to date, and whether it is ready.
    fn clusters_that_change(pods: [(bool, bool); 2]) -> Vec<String> {
        let list = ["a", "b"].map(|name| json!({"clusterName": name, "members": 1}));
        let spec = json!({"topology": "MultiCluster", "clusterSpecList": list, "backup": {"enabled": false}});
        let model = &installation(spec).unwrap();
        let identity = &crate::render::identity(&MongoDbOpsManager::new("demo", "om", Value::Null));
        let inputs = &Inputs::new(identity.clone(), Default::default(), Default::default());
        let database = &Default::default();
        let context =
            Context { inputs, identity, model, database, is_database_running: true, is_database_blank: false };
        let states = ["a", "b"].map(|name| ClusterState { name: Some(name.into()), ..ClusterState::default() });
        let locations = &[0, 1].map(|at| Location {
            placement: &model.placements[at],
            index: Some(at as u32),
            cluster: Ok(&states[at]),
        });
        let deployment =
            Deployment { context, locations, version: &model.version, files: &Files::default(), is_isolated: true };
        let mut sets = deployment.sets(Role::Application, &mut PartFacts::default());
        for (set, (is_current, ready)) in sets.iter_mut().zip(pods) {
            let revision = if is_current { set.rendered.target.revision.clone() } else { Default::default() };
            let (mut view, mut pod) = (SetView::default(), PodView::default());
            (view.replicas, view.template, pod.ready, pod.revision) = (1, revision.clone(), ready, revision);
            (set.children.set, set.children.pods) = (Some(view.into()), vec![pod.into()]);
        }
        let workload = deployment.workload(&sets, &mut PartFacts::default()).unwrap().unwrap();
        let with_files: Vec<_> = workload.objects.into_iter().filter_map(|secret| secret.cluster).collect();
        let with_target = workload.sets.iter().filter(|set| set.spec.target.is_some());
        assert_eq!(Vec::from_iter(with_target.filter_map(|set| set.cluster.name())), with_files);
        with_files
    }

    #[test]
    fn a_cluster_that_serves_gets_new_files_only_in_its_turn() {
        for (case, pods, want) in [
            ("an edit", [(false, true), (false, true)], &["a"][..]),
            ("the first has yet to be ready", [(true, false), (false, true)], &["a"]),
            ("the first is done", [(true, true), (false, true)], &["a", "b"]),
            ("a later one is rolling", [(false, true), (true, false)], &["b"]),
            ("a broken one does not wait", [(false, true), (false, false)], &["a", "b"]),
        ] {
            assert_eq!(clusters_that_change(pods), want, "{case}");
        }
    }
}

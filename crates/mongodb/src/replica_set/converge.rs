//! One reconcile of a replica set.
//!
//! A refusal withholds the rollout's target and the list of members. Passwords, keys and certificates are still looked
//! after as far as the manifest can be read, and a primary still leaves a cordoned node.

mod gather;
mod removal;
mod survey;

use std::collections::BTreeSet;
use std::time::Duration;

use holdfast_members::backups::Sources;
use holdfast_members::secrets::{BundleSecret, bundle_name};
use holdfast_members::status::Summary;
use holdfast_members::{Identity, Marks, Member, Observed, Published, Turn, observe, unmanaged_claims};
use holdfast_protocol::mongodb::TlsMode;
use holdfast_runtime::Result;
use holdfast_runtime::object::Kind;
use kube::ResourceExt;

use super::bundle::{Assembly, Stored};
use super::drains::Turns;
use super::place::{Place, in_play};
use super::surroundings::Surroundings;
use super::{Keeper, Kept, checks, features, standing, survival};
use crate::footprint::Footprint;
use crate::model::ReplicaSet;

/// For what no watch tells of: another operator's objects, and other namespaces.
const POLL: Duration = Duration::from_secs(30);

struct Pass<'a, 'turn, K: Kind> {
    keeper: &'a Keeper,
    turn: &'a mut Turn<'turn, K>,
    whole: Identity,
    secret: BundleSecret<Stored>,
    previous: Stored,
}

impl Keeper {
    /// Takes the set one step nearer to `wanted`, which is absent if the manifest is refused, and fills in the turn's
    /// outcome. Returns nothing if there is no status to write: a cluster is being connected, or the set is not ours.
    pub async fn converge<K: Kind>(&self, turn: &mut Turn<'_, K>, wanted: Option<&ReplicaSet>) -> Result<Option<Kept>> {
        turn.outcome.size_field = checks::size_field(self.flavour);
        let warnings = turn.outcome.warnings.clone();
        match Pass::start(self, turn).await?.run(wanted).await {
            Err(error) => turn.tolerate(Err(error))?,
            kept => return kept,
        }
        // The failure is now a refusal, so this only looks after what runs, and comes to a status.
        turn.outcome.warnings = warnings;
        Pass::start(self, turn).await?.run(None).await
    }
}

impl<'a, 'turn, K: Kind> Pass<'a, 'turn, K> {
    async fn start(keeper: &'a Keeper, turn: &'a mut Turn<'turn, K>) -> Result<Self> {
        let whole = keeper.flavour.identity(&turn.object.metadata, Some(turn.object.as_owner()));
        let found = turn.secrets.get(&bundle_name(&whole)).await?;
        let secret = BundleSecret::<Stored>::new(&whole, found.as_deref()).unwrap_or_else(|error| {
            turn.refuse((&error).into());
            BundleSecret::new(&whole, None).expect("a new Secret is ours")
        });
        let previous = secret.bundle.clone().unwrap_or_default();
        Ok(Self { keeper, turn, whole, secret, previous })
    }

    async fn run(mut self, wanted: Option<&ReplicaSet>) -> Result<Option<Kept>> {
        let wanted = wanted.filter(|_| self.turn.outcome.refusal.is_none());
        let wanted = wanted.filter(|wanted| self.turn.accept(checks::topology(wanted, &self.previous)).is_some());
        let Some(all) = self.survey(wanted).await? else { return Ok(None) };
        let life = self.turn.object.uid().unwrap_or_default();
        let founded = self.previous.is_founded(&life, &all) && wanted.is_none_or(ReplicaSet::is_durable);
        if let Some(wanted) = wanted {
            self.turn.accept(checks::check(wanted, &all, &self.previous, founded));
        }
        // A new resource that is refused makes nothing, so that deleting it leaves nothing behind.
        let is_running = !self.previous.bundle.members.is_empty() && all.iter().any(Place::is_inhabited);
        let wanted = wanted.filter(|_| is_running || self.turn.outcome.refusal.is_none());
        let (gathered, passwords) = match wanted {
            Some(wanted) => self.gather(wanted, &all).await?,
            None => Default::default(),
        };
        let accepted = wanted.filter(|_| self.turn.outcome.refusal.is_none());
        let marks = Marks::from(&self.turn.object.metadata);
        let (places, parts) = in_play(&all, accepted, &marks, &self.keeper.settings.images);
        let observed = observe(&parts, self.turn.now);
        if accepted.is_none() && !is_running {
            self.turn.keep_backups(&observed, &parts, Sources::Any).await?;
            return Ok(Some(self.conclude(&Stored::default(), &all, observed, founded)));
        }

        let previous = &self.previous.bundle;
        let bundle = Assembly {
            previous,
            wanted,
            gathered,
            all: &all,
            places: &places,
            parts: &parts,
            observed: &observed,
            founded,
        }
        .finish();
        let mut stored = Stored { bundle, life, ..self.previous.clone() };
        stored.bundle.backups = self.turn.backup_settings(previous.backups.as_ref()).await?;
        if let Some(wanted) = accepted {
            stored.spans_clusters = wanted.spans_clusters();
            stored.occupied.extend(places.iter().filter(|it| it.site.is_some()).flat_map(|it| it.set.cluster.clone()));
            let tidied = self.tidy(wanted, &all, &mut stored).await;
            self.turn.tolerate(tidied)?;
        }
        let (previous, home) = (&self.previous, self.whole.key.namespace());
        let change = |footprint: &mut Footprint| {
            follow(&mut footprint.database, &previous.occupied, &stored.occupied);
            follow(&mut footprint.exported, &previous.exported, &stored.exported);
            footprint.exported.retain(|(namespace, _)| namespace != home);
        };
        self.keeper.announce(self.turn, change).await?;
        stored.number(&self.previous, self.turn.now);
        let digest = self.secret.publish(&self.turn.secrets, &mut stored, None).await?;
        self.turn.outcome.started = true;

        let shares = survival::shares(places.iter().map(|place| &place.set), &stored.bundle, &observed);
        let turns = Turns::ensure(self.turn, &shares).await?;
        let closed = shares.iter().map(|share| &*share.cluster).filter(|it| !turns.admit(&shares, it, self.turn.now));
        let surroundings = Surroundings {
            whole: &self.whole,
            stored: &stored,
            accepted,
            observed: &observed,
            closed: closed.collect(),
        };
        for cluster in all.chunk_by(|one, other| one.set.cluster == other.set.cluster) {
            let in_play = places.iter().any(|place| place.set.cluster == cluster[0].set.cluster);
            let Some(site) = cluster[0].site.as_ref().filter(|_| in_play) else { continue };
            self.turn.tolerate(surroundings.keep(site, cluster).await)?;
            for place in cluster {
                self.turn.tolerate(
                    site.watches.record_formats(site.runtime.client(), &self.whole.key, &place.children).await,
                )?;
            }
        }
        if let Some(wanted) = wanted {
            self.export(wanted, &stored, &passwords).await?;
        }
        if let Some(wanted) = accepted {
            let outcome = &mut self.turn.outcome;
            outcome.warnings.extend(survival::warning(&shares, wanted.flavour.field()));
            outcome.warnings.extend(
                features::lag(wanted, &features::held(&all))
                    .filter(|_| observed.members.iter().all(Member::is_healthy)),
            );
            outcome.warnings.extend(
                places
                    .iter()
                    .zip(&parts)
                    .find_map(|(it, part)| unmanaged_claims(&it.identity, &part.desired, &observed)),
            );
            outcome.unfinished =
                outcome.unfinished.take().or_else(|| standing::unfinished(wanted, &stored.bundle, &observed));
        }
        self.turn.outcome.emergency = standing::emergency(self.whole.key.name(), &stored.bundle, &observed);

        let servers = stored.bundle.members.iter().filter(|it| it.wanted && !it.arbiter && !it.disabled);
        let sources = if servers.count() > 1 { Sources::Standby } else { Sources::Primary };
        self.turn.keep_backups(&observed, &parts, sources).await?;
        let published = Published { digest, replicas: observed.extents.iter().map(|extent| extent.wanted).collect() };
        let stepped = self.turn.step(parts, published, &self.keeper.settings.rebuilds).await;
        self.turn.tolerate(stepped)?;
        let survived =
            shares.iter().filter(|share| survival::survives(&shares, share)).map(|share| share.cluster.clone());
        let password = passwords.into_iter().next().flatten();
        Ok(Some(Kept {
            survives_loss_of: survived.collect(),
            password,
            ..self.conclude(&stored, &all, observed, founded)
        }))
    }

    fn conclude(
        &mut self,
        Stored { bundle, .. }: &Stored,
        places: &[Place],
        observed: Observed,
        founded: bool,
    ) -> Kept {
        let (phase, message) =
            standing::phase(&Summary::default().next(None, &self.turn.outcome, &observed, self.turn.now));
        let count = |place: &Place| observed.of(place.set.group).count() as u32;
        let (arbiters, others): (Vec<_>, Vec<_>) = places.iter().partition(|place| place.set.arbiters);
        let kept = Kept {
            phase,
            message,
            serving: observed.primary().is_some_and(Member::is_healthy),
            founded,
            hosts: hosts(bundle),
            authority: bundle.tls.as_ref().filter(|_| bundle.tls_mode > TlsMode::Allow).map(|tls| tls.ca.clone()),
            feature_version: features::held(places).first().copied(),
            members: others
                .into_iter()
                .map(|it| (it.set.cluster.clone(), count(it)))
                .filter(|(_, count)| *count > 0)
                .collect(),
            arbiters: arbiters.into_iter().map(count).sum(),
            backups: bundle.backups.clone(),
            restored: observed.members.iter().filter_map(Member::report).find_map(|report| report.restored.clone()),
            ..Kept::default()
        };
        self.turn.outcome.observed = Some(observed);
        kept
    }
}

fn hosts(bundle: &holdfast_protocol::mongodb::Bundle) -> Vec<String> {
    bundle.members.iter().filter(|member| member.wanted && !member.arbiter).map(|member| member.host.clone()).collect()
}

/// Takes out of the footprint only what this pass took out of the notes, which may have been lost with their Secret.
fn follow<T: Clone + Ord>(footprint: &mut BTreeSet<T>, before: &BTreeSet<T>, after: &BTreeSet<T>) {
    footprint.retain(|it| !before.contains(it));
    footprint.extend(after.iter().cloned());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_note_takes_nothing_out_of_the_footprint() {
        let mut footprint = BTreeSet::from(["forgotten", "emptied", "kept"]);
        follow(&mut footprint, &["emptied", "kept"].into(), &["kept", "new"].into());
        assert_eq!(footprint, BTreeSet::from(["forgotten", "kept", "new"]));
    }
}

//! What is particular to a database that KubeDB has run.

use holdfast_protocol::postgres::{PRIMARY, ROLE_LABEL};
use holdfast_reconciler::takeover::{Inheritance, Original, Running, Takeover, Topic};
use holdfast_reconciler::{Attempt, Engine, Request};
use kube::ResourceExt;

use crate::api::{GROUP, PostgresKind};

const WORKLOADS: &str = "apps.k8s.appscode.com";
/// What an image's tag may say of the system that it is built on.
const SYSTEMS: [&str; 5] = ["alpine", "buster", "bullseye", "bookworm", "trixie"];

pub const FROM_KUBEDB: Takeover<PostgresKind> = Takeover {
    original: Original {
        name: "KubeDB",
        domain: GROUP,
        // A Sidekick archives the WAL from a member's volume.
        workloads: &[[WORKLOADS, "v1", "PetSet"], [WORKLOADS, "v1alpha1", "Sidekick"]],
    },
    inherit,
};

fn inherit(Request { model, inputs, .. }: Request<'_, PostgresKind>, running: &Running) -> Attempt<Inheritance> {
    let mut inheritance = Inheritance::default();
    let Some(database) = model else { return Ok(inheritance) };
    let (auth, assessment) = (&database.auth_secret, &mut inheritance.assessment);
    match inputs.secret(&auth.name)? {
        Some(secret) if PostgresKind::is_foreign_child(&database.name, &secret.metadata) => {
            inheritance.secrets.extend((!auth.externally_managed).then(|| auth.name.clone()));
        }
        None if !auth.externally_managed => assessment.block(
            Topic::SecretMissing,
            format!(
                "spec.authSecret: Secret {} does not exist, so the superuser would get a new password; create it with \
                 the keys username and password",
                auth.name
            ),
        ),
        _ => {}
    }
    if let Some((old, new)) = running.image_change.as_ref().filter(|(old, new)| sorts_differently(old, new)) {
        let message = format!(
            "{old} and {new} have different C libraries, so the members would refuse the data; set the image of the \
             container postgres in spec.podTemplate to the first"
        );
        assessment.block(Topic::ImageChanges, message);
    }
    let mut primaries = running.pods.iter().filter(|pod| pod.labels().get(ROLE_LABEL).is_some_and(|it| it == PRIMARY));
    if let Some(primary) = primaries.next().filter(|_| database.replicas > 1) {
        let message =
            format!("{} is the primary, which you need to know if the members' WAL has diverged", primary.name_any());
        assessment.note(Topic::LastPrimary, message);
    }
    Ok(inheritance)
}

/// Only where both tags tell. The agent has the last word, by the data's catalog.
fn sorts_differently(old: &str, new: &str) -> bool {
    let system =
        |image: &str| SYSTEMS.into_iter().find(|it| image.rsplit('/').next().is_some_and(|tag| tag.contains(it)));
    system(old).zip(system(new)).is_some_and(|(old, new)| old != new)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tags_that_name_two_systems_sort_differently() {
        for (old, want) in [
            ("example.com/postgres:17.4-bookworm", true),
            ("example.com/postgres:17.2-alpine3.21", false),
            ("bookworm.example.com/postgres:17.4", false),
        ] {
            assert_eq!(sorts_differently(old, "postgres:17.4-alpine"), want, "{old}");
        }
    }
}

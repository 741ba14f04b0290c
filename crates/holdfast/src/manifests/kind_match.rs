//! Telling a mistyped kind or apiVersion, which must be refused, from another project's, which must be skipped.

use kube::core::ApiResource;

/// Two letters that are swapped count as two.
const MAX_EDITS: usize = 2;

/// How near a manifest comes to a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KindMatch {
    /// It is that kind, or a typo for it.
    Intended,
    /// It has the same name in another project, or is another kind of the same project.
    Related,
}

pub fn of(api_version: &str, kind: &str, to: &ApiResource) -> Option<KindMatch> {
    let (kind, wanted) = (kind.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase(), to.kind.to_lowercase());
    let group = api_version.split('/').next().unwrap_or_default().trim().to_lowercase();
    // Another project's group has a dot, and may well have a kind of the same name. It would not name our owner.
    let names_owner = to.group.rsplit('.').nth(1).is_some_and(|owner| {
        group.split(|c: char| !c.is_alphanumeric()).any(|word| word == "holdfast" || is_near(word, owner))
    });
    if (kind == wanted && !group.contains('.')) || (names_owner && is_near(&kind, &wanted)) {
        return Some(KindMatch::Intended);
    }
    (kind == wanted || (!to.group.is_empty() && group.contains(&to.group))).then_some(KindMatch::Related)
}

fn is_near(given: &str, wanted: &str) -> bool {
    strsim::levenshtein(given, wanted) <= MAX_EDITS
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::StatefulSet;

    use super::KindMatch::*;
    use super::*;
    use crate::engine::{ENGINES, named};

    #[test]
    fn a_typo_is_told_from_another_projects_kind() {
        let (postgres, community) = (named("pg").unwrap().resource(), named("mdbc").unwrap().resource());
        let built_in = ApiResource::erase::<StatefulSet>(&());
        for (api_version, kind, to, want) in [
            ("kubedb.com/v1", "Postgres", &postgres, Some(Intended)),
            ("v1", "postgres", &postgres, Some(Intended)),
            ("kubedb.io/v1", "Postgres", &postgres, Some(Intended)),
            ("kubedb.com.v1", "Postgres", &postgres, Some(Intended)),
            ("kuebdb.com/v1", "Postgres", &postgres, Some(Intended)),
            ("holdfast.dev/v1", "Postgres", &postgres, Some(Intended)),
            ("KubeDB.com/v1", "PostgreSQL", &postgres, Some(Intended)),
            ("kubdb.com/v1", "Postgress", &postgres, Some(Intended)),
            ("mongodb.com/v1", "MongoDBCommunity", &community, Some(Intended)),
            ("db.example.com/v1", "Postgres", &postgres, Some(Related)),
            ("kubedb.com/v1", "Pgpool", &postgres, Some(Related)),
            ("acid.zalan.do/v1", "postgresql", &postgres, None),
            ("mongodb.com/v1", "MongoDB", &community, None),
            ("app/v1", "Statefulset", &built_in, Some(Intended)),
            ("apps.kruise.io/v1beta1", "StatefulSet", &built_in, Some(Related)),
        ] {
            assert_eq!(of(api_version, kind, to), want, "{kind} of {api_version}");
        }
    }

    #[test]
    fn a_fuzzed_kind_is_mistaken_for_one_kind_at_most() {
        holdfast_test_support::fuzz_text(&["kubedb.com/v1 Postgres", "mongodb.com/v1 MongoDBCommunity"], |text| {
            let (version, kind) = text.split_once(' ').unwrap_or((text, ""));
            let intended =
                ENGINES.iter().filter(|engine| of(version, kind, &engine.resource()) == Some(Intended)).count();
            assert!(intended <= 1);
            intended == 1
        });
    }
}

use kube::ResourceExt;
use kube::core::Selector;

use super::changes::running;
use super::*;
use crate::render::network_policy::{Isolation, isolation};
use crate::validate::CLIENTS_ANNOTATION;

fn annotated(edits: &[(&str, Value)], clients: Option<&str>) -> AerospikeCluster {
    let inside = ("aerospikeNetworkPolicy", json!({"access": "pod", "alternateAccess": "pod"}));
    let mut object = object(&[&[inside], edits].concat());
    object.annotations_mut().extend(clients.map(|clients| (CLIENTS_ANNOTATION.into(), clients.into())));
    object
}

fn isolated(object: &AerospikeCluster, state: Option<(&Bundle, &Racks)>, others: &[Selector]) -> Isolation {
    let (bundle, racks) = state.unzip();
    isolation(&identity(object, [0]), &validated(object).unwrap(), bundle, racks.unwrap_or(&Racks::new()), others)
}

#[test]
fn a_cluster_without_security_admits_its_own_namespace_the_listed_ones_and_scrapers() {
    let ports = json!([{"name": "exporter", "containerPort": 9100}, {"name": "rest", "containerPort": 8080}]);
    let sidecar = ("podSpec/sidecars", json!([{"name": "side", "image": "x", "ports": ports}]));
    let policy = isolated(&annotated(&[sidecar], Some("shop, billing")), None, &[]).policy.unwrap();
    let rules = &policy["spec"]["ingress"];
    assert_eq!(
        rules[0]["from"][0]["namespaceSelector"]["matchExpressions"][0]["values"],
        json!(["billing", "demo", "shop"])
    );
    assert_eq!(rules[1], json!({"ports": [{"port": 56790, "protocol": "TCP"}, {"port": 9100, "protocol": "TCP"}]}));

    let refusal = validated(&annotated(&[], Some("shop;billing"))).unwrap_err().to_string();
    assert!(refusal.contains("allow-clients-from]: \"shop;billing\" is no namespace"), "{refusal}");
}

#[test]
fn no_policy_is_made_where_it_would_cut_off_or_let_in_clients_unasked() {
    let (old, racks) = running(&[]);
    let closed = Bundle { isolated: true, ..old.clone() };
    let (upgraded, born_closed) = (Some((&old, &racks)), Some((&closed, &racks)));
    let selecting = |key: &'static str, value: &'static str| vec![Selector::from_iter([(key, value)])];
    let balanced = ("seedsFinderServices/loadBalancer", json!({"port": 3000}));
    let on_hosts = ("aerospikeNetworkPolicy/access", json!("hostInternal"));
    for (case, edits, clients, state, others, want) in [
        ("new", vec![], None, None, vec![], "policy"),
        ("made by this release", vec![], None, born_closed, vec![], "policy"),
        ("running since before", vec![], None, upgraded, vec![], "warning"),
        ("the same, once annotated", vec![], Some(""), upgraded, vec![], "policy"),
        ("open on purpose", vec![], Some("*"), upgraded, vec![], ""),
        ("behind a load balancer", vec![balanced.clone()], None, None, vec![], "warning"),
        ("on its nodes' addresses", vec![on_hosts], Some("shop"), upgraded, vec![], "warning"),
        ("published on purpose", vec![balanced], Some("*"), None, vec![], ""),
        ("secured", secured().into(), None, None, vec![], ""),
        ("being secured", secured().into(), None, born_closed, vec![], "policy"),
        ("under a policy for all pods", vec![], None, upgraded, vec![Selector::default()], ""),
        ("under one for its rack", vec![], None, None, selecting("aerospike.com/rack-id", "0"), ""),
        ("beside one for other pods", vec![], None, None, selecting("app", "shop"), "policy"),
    ] {
        let Isolation { policy, warning, .. } = isolated(&annotated(&edits, clients), state, &others);
        let got = String::from_iter(policy.map(|_| "policy").into_iter().chain(warning.map(|_| "warning")));
        assert_eq!(got, want, "{case}");
    }
}

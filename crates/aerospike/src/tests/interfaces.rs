use super::changes::running;
use super::*;
use crate::render::changes::check_change;

fn on_networks(access: &[&str], fabric: &str) -> Vec<(&'static str, Value)> {
    let policy = json!({
        "access": "customInterface", "customAccessNetworkNames": access, "alternateAccess": "pod",
        "fabric": "customInterface", "customFabricNetworkNames": [fabric],
    });
    let annotations = json!({"k8s.v1.cni.cncf.io/networks": "a, demo/b, infra/c"});
    vec![
        ("aerospikeNetworkPolicy", policy),
        ("podSpec", json!({"multiPodPerHost": true, "metadata": {"annotations": annotations}})),
    ]
}

#[test]
fn a_custom_interface_needs_no_host_and_its_networks_are_part_of_the_revision() {
    let cluster = cluster(&on_networks(&["demo/a", "b"], "infra/c"));
    let (_, file) = render::files(&cluster).remove(0);
    for line in [
        "access-address {{network:demo/a}}",
        "access-address {{network:b}}",
        "access-port 3000",
        "address {{network:infra/c}}",
    ] {
        assert!(file.contains(&format!(" {line}\n")), "{file}");
    }
    assert!(!cluster.uses_hosts());

    let revision =
        |access| sets(&on_networks(&[access], "a"), None, Racks::new()).remove(0).spec.target.unwrap().revision;
    let [one, other] = ["a", "b"].map(revision);
    assert!(one.pod == other.pod && one.config != other.config);
}

#[test]
fn a_network_that_the_pods_could_not_use_is_refused() {
    let on_host = [on_networks(&["a"], "a"), vec![("podSpec/hostNetwork", json!(true))]].concat();
    for (edits, want) in [
        (on_networks(&["a", "c"], "a"), "customAccessNetworkNames[1]: the pods are not on c"),
        (on_networks(&["a"], "a}} b"), "customFabricNetworkNames[0]: \"a}} b\" names no network"),
        (on_host, "access: a pod with hostNetwork has no secondary network"),
    ] {
        let got = validated(&object(&edits)).map(drop).expect_err(want).to_string();
        assert!(got.contains(want), "{got:?} lacks {want:?}");
    }
    let (bundle, racks) = running(&on_networks(&["a"], "a"));
    check_change(&cluster(&on_networks(&["b"], "a")), Some(&bundle), &racks).unwrap();
    let refusal = check_change(&cluster(&on_networks(&["a"], "b")), Some(&bundle), &racks).unwrap_err();
    assert!(refusal.message.contains("the fabric's networks cannot change"), "{refusal}");
}

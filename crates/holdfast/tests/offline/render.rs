use crate::{holdfast, repository};

#[test]
fn a_racks_file_is_printed_with_its_overrides() {
    let render = |rack| holdfast(&repository(), &["render", "-f", "examples/aerospike/profiles.yaml", "--rack", rack]);
    for (rack, overridden) in [("1", false), ("2", true)] {
        let (succeeded, text) = render(rack);
        assert!(succeeded && text.contains("        file /opt/aerospike/profiles.dat\n"), "{text}");
        assert_eq!(text.contains("migrate-threads 2"), overridden, "{text}");
    }
    let (succeeded, text) = render("3");
    assert!(!succeeded && text.contains("no AerospikeCluster with the rack 3"), "{text}");
}

use super::*;

fn connection(login: &str, hosts: &str) -> Connection {
    Connection { uri: Sensitive::new(format!("mongodb://{login}@{hosts}/?replicaSet=r")), tls: false }
}

fn bucket(secret: Option<&str>, edit: impl Fn(&mut S3StoreSpec)) -> Store {
    let mut spec = S3StoreSpec {
        name: "s".into(),
        s3_bucket_name: "b".into(),
        s3_bucket_endpoint: "e".into(),
        assignment_labels: vec!["x".into(), "y".into()],
        ..Default::default()
    };
    edit(&mut spec);
    let keys = secret.map(|secret| (Sensitive::new("access"), Sensitive::new(secret)));
    Store::s3(&spec, &connection("u:p", "h:1"), keys, &BTreeMap::new())
}

/// As a server that hides secrets, reorders lists and leaves out what is false would list it.
fn listed(store: &Store) -> Value {
    let mut found = store.body(None);
    found.as_object_mut().unwrap().retain(|name, value| name != "awsSecretKey" && *value != false);
    found["uri"] = "mongodb://<hidden>@h:1/?replicaSet=r".into();
    found["labels"].as_array_mut().unwrap().reverse();
    found
}

#[test]
fn a_store_is_written_only_when_something_differs() {
    let store = bucket(Some("old"), |_| {});
    let record = store.record(true, &listed(&store), "salt");
    let behind = |name: &str, value: Value| {
        let mut found = listed(&store);
        found[name] = value;
        found
    };
    for (case, wanted, found, want) in [
        ("at rest", &store, listed(&store), Step::Unchanged),
        ("a setting of the user's", &store, behind("assignmentEnabled", json!(false)), Step::Unchanged),
        ("another bucket", &store, behind("s3BucketName", json!("c")), Step::Update),
        ("another database", &store, behind("uri", json!("mongodb://other")), Step::Update),
        ("a lost label", &store, behind("labels", json!(["x"])), Step::Update),
        ("a new secret key", &bucket(Some("new"), |_| {}), listed(&store), Step::Update),
        ("a move to IRSA", &bucket(None, |_| {}), listed(&store), Step::Update),
        ("path style", &bucket(Some("old"), |it| it.path_style_access_enabled = true), listed(&store), Step::Update),
    ] {
        assert_eq!(wanted.step(Some(&found), Some(&record), "salt"), want, "{case}");
    }
    assert_eq!(store.step(None, Some(&record), "salt"), Step::Create);
}

#[test]
fn somebody_elses_store_is_taken_on_only_if_it_points_to_the_same_place() {
    let store = Store::database("s", &[], &connection("u:p", "a:1,b:1"));
    let (same, other) = (json!({"uri": "mongodb://v:q@b:1,a:1"}), json!({"uri": "mongodb://c:1"}));
    for record in [None, Some(&store.claim())] {
        assert_eq!(store.step(Some(&same), record, ""), Step::Update);
        assert_eq!(store.step(Some(&other), record, ""), Step::Taken);
    }
    assert!(store.claim().is_of(&same) && !store.claim().is_of(&other));
}

#[test]
fn an_update_keeps_the_users_settings_and_drops_what_the_manifest_dropped() {
    let mut found = listed(&bucket(Some("old"), |it| it.s3_region_override = Some("north".into())));
    found["assignmentEnabled"] = false.into();
    found["loadFactor"] = 3.into();
    let body = bucket(None, |_| {}).body(Some(&found));
    let got =
        ["assignmentEnabled", "loadFactor", "s3AuthMethod", "awsAccessKey", "s3RegionOverride"].map(|it| &body[it]);
    assert_eq!(json!(got), json!([false, 3, "IAM_ROLE", null, ""]));
}

#[test]
fn a_store_that_was_replaced_by_hand_is_no_longer_ours() {
    let store = bucket(None, |_| {});
    let mut found = listed(&store);
    found["s3BucketEndpoint"] = "https://e".into();
    let record = store.record(true, &found, "salt");
    assert!(record.is_of(&found), "Ops Manager may spell the place its own way");
    found["s3BucketName"] = "theirs".into();
    assert!(!record.is_of(&found));
}

#[test]
fn a_store_that_another_operator_made_keeps_its_path_style() {
    let (store, theirs) = (bucket(None, |_| {}), listed(&bucket(None, |it| it.path_style_access_enabled = true)));
    let [adopted, made] = [false, true].map(|made| store.record(made, &theirs, "salt"));
    for (case, found, record, want) in [
        ("a takeover", &theirs, None, true),
        ("later on", &theirs, Some(&adopted), true),
        ("turned off in Ops Manager", &listed(&store), Some(&adopted), false),
        ("our own", &theirs, Some(&made), false),
    ] {
        assert_eq!(store.inheriting(Some(found), record).body(Some(found))[PATH_STYLE], want, "{case}");
    }
    let at_rest = store.inheriting(Some(&theirs), Some(&adopted));
    assert_eq!(at_rest.step(Some(&theirs), Some(&adopted), "salt"), Step::Unchanged);
}

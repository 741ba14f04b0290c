use std::collections::BTreeMap;

use holdfast_runtime::Key;
use jiff::SignedDuration;
use k8s_openapi::ByteString;

use super::*;
use crate::secrets::value_of;

fn identity() -> Identity {
    let labels = BTreeMap::from([("database".to_owned(), "pg".to_owned())]);
    let key = Key::new("demo", "pg");
    Identity {
        key,
        stem: "pg".into(),
        sets: Vec::new(),
        owner: None,
        selector: labels.clone(),
        labels,
        inherited: BTreeMap::new(),
        volumes: &[],
    }
}

fn day(number: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000).unwrap() + SignedDuration::from_hours(24 * number)
}

fn requests(issuer: Option<&str>) -> Requests {
    let issuer =
        issuer.map(|name| Issuer { group: "cert-manager.io".into(), kind: "Issuer".into(), name: name.into() });
    let request = |name: &str, usage| CertificateRequest {
        secret_name: name.into(),
        common_name: name.into(),
        issuer: issuer.clone(),
        usage,
        ..Default::default()
    };
    Requests {
        server: request("server", Usage::Server),
        client: request("client", Usage::Client),
        verifies_clients: true,
    }
}

fn authority() -> (Ca, Secret) {
    let (authority, secret) = Ca::ensure(&identity(), None, day(0)).unwrap();
    (authority, secret.unwrap())
}

fn issue(authority: &Ca, request: &CertificateRequest) -> Secret {
    authority.issue_if_due(&identity(), request, None, day(0)).unwrap().unwrap()
}

fn with(secret: &Secret, key: &str, bytes: &[u8]) -> Secret {
    let mut secret = secret.clone();
    secret.data.get_or_insert_default().insert(key.into(), ByteString(bytes.to_vec()));
    secret
}

#[test]
fn a_certificate_is_issued_again_only_for_a_reason() {
    let ((authority, _), (another, _), request) = (authority(), authority(), requests(None).server);
    let secret = issue(&authority, &request);
    let renamed = CertificateRequest { dns_names: vec!["db.example.com".into()], ..request.clone() };
    for (case, authority, request, secret, day, want) in [
        ("young", &authority, &request, &secret, day(59), false),
        ("two thirds through its life", &authority, &request, &secret, day(60), true),
        ("other names", &authority, &renamed, &secret, day(1), true),
        ("another authority", &another, &request, &secret, day(1), true),
        ("damaged", &authority, &request, &with(&secret, "tls.key", b"oops"), day(1), true),
    ] {
        assert_eq!(authority.issue_if_due(&identity(), request, Some(secret), day).unwrap().is_some(), want, "{case}");
    }
}

#[test]
fn no_pair_of_durations_makes_a_new_certificate_due() {
    let (authority, _) = authority();
    let choices = [1, 9, 3600, 90 * 86_400 + 10, 900 * 86_400, 901 * 86_400, u64::MAX]
        .map(|seconds| Some(Duration::from_secs(seconds)));
    for (duration, renew_before) in choices.iter().chain(&[None]).flat_map(|one| choices.map(|two| (*one, two))) {
        let request = CertificateRequest { duration, renew_before, ..requests(None).server };
        let again = authority.issue_if_due(&identity(), &request, Some(&issue(&authority, &request)), day(0)).unwrap();
        assert!(again.is_none(), "{duration:?}, {renew_before:?}");
    }
}

#[test]
fn an_authority_is_renewed_with_its_key_unless_it_is_the_users() {
    let (_, mut secret) = authority();
    let renewal = |secret: &Secret, day| Ca::ensure(&identity(), Some(secret), day).unwrap().1;
    assert_eq!(renewal(&secret, day(2400)), None);
    let renewed = renewal(&secret, day(2500)).unwrap();
    assert_eq!(value_of(&renewed, "tls.key"), value_of(&secret, "tls.key"));
    assert_eq!(Material::read(&renewed).unwrap().life.not_after, day(2500 + 3650));
    secret.metadata.labels = None;
    assert_eq!(renewal(&secret, day(2500)), None);
}

#[test]
fn the_server_gets_only_certificates_that_it_can_use_and_was_asked_to() {
    let (authority, _) = authority();
    let [own, client] = [requests(None).server, requests(None).client].map(|request| issue(&authority, &request));
    let foreign = |secret: &Secret| Secret { metadata: Default::default(), ..secret.clone() };
    let (issued, client) = (foreign(&own), foreign(&client));
    let windows = format!("\u{feff}{}", Material::read(&issued).unwrap().certificate.replace('\n', "\r\n"));
    let mismatched = with(&issued, "tls.key", value_of(&client, "tls.key").unwrap());
    for (case, server, installed, day, want) in [
        ("issued", Some(&issued), true, day(1), Ok(None)),
        ("saved on Windows", Some(&with(&issued, "tls.crt", windows.as_bytes())), true, day(1), Ok(None)),
        ("not issued yet", None, true, day(1), Err("CertificatePending")),
        ("left by our own authority", Some(&own), true, day(1), Err("CertificatePending")),
        ("no cert-manager", None, false, day(1), Err("CertManagerMissing")),
        ("cert-manager was removed", Some(&issued), false, day(1), Ok(Some("CertManagerMissing"))),
        ("another's key", Some(&mismatched), true, day(1), Err("InvalidCertificate")),
        ("no certificate", Some(&with(&issued, "tls.crt", b"hello")), true, day(1), Err("InvalidCertificate")),
        ("never renewed", Some(&issued), true, day(76), Ok(Some("CertificateExpiring"))),
    ] {
        let found = assess(&requests(Some("issuer")), server, Some(&client), installed, day);
        let got =
            found.files.map(|_| found.warning.map(|warning| warning.reason.as_str())).map_err(|it| it.reason.as_str());
        assert_eq!(got, want, "{case}");
    }
}

#[test]
fn a_users_secret_is_never_rewritten_even_with_our_labels() {
    let (issued, _) = decide(&identity(), &requests(None), &[], true, day(0));
    let mut copy = issued[1].clone();
    copy.metadata.name = Some("copy".into());
    let mut requests = requests(None);
    requests.server.secret_name = "copy".into();
    let (due, certificates) = decide(&identity(), &requests, &[issued, vec![copy]].concat(), true, day(80));
    assert_eq!(due.iter().map(|secret| secret.metadata.name.as_deref()).collect::<Vec<_>>(), [Some("client")]);
    assert_eq!(certificates.warning.unwrap().reason, Reason::CertificateExpiring);
    let files = certificates.files.unwrap();
    assert_eq!([day(70), day(80)].map(|day| unattended(&files, day).0.is_some()), [false, true]);
}

#[test]
fn a_cluster_wide_issuer_is_a_danger_only_where_certificates_log_in() {
    let mut requests = requests(Some("company"));
    assert_eq!(shared_issuer(&requests), None);
    requests.server.issuer.as_mut().unwrap().kind = "ClusterIssuer".into();
    assert!(shared_issuer(&requests).is_some());
    assert_eq!(shared_issuer(&Requests { verifies_clients: false, ..requests }), None);
}

#[test]
fn fuzzed_pem_is_refused_or_reads_the_same_again() {
    let secret = issue(&authority().0, &requests(None).server);
    for key in ["tls.crt", "tls.key"] {
        holdfast_test_support::fuzz(&[value_of(&secret, key).unwrap()], |bytes| {
            let Ok(material) = Material::read(&with(&secret, key, bytes)) else { return false };
            let tidied = with(
                &with(&secret, "tls.crt", material.certificate.as_bytes()),
                "tls.key",
                material.key.expose().as_bytes(),
            );
            assert_eq!(Material::read(&tidied).unwrap().life.not_after, material.life.not_after);
            timing(&requests(None).server, material.life, day(0)).1 > Duration::ZERO
        });
    }
}

#[test]
fn a_certificate_past_the_limit_is_refused_and_not_written() {
    for (names, fits) in [(700, true), (800, false)] {
        let mut requests = requests(None);
        requests.server.dns_names = (0..names).map(|index| format!("{index:050}.example.com")).collect();
        let (due, certificates) = decide(&identity(), &requests, &[], true, day(0));
        let refusal = certificates.files.err().map(|refusal| refusal.message).unwrap_or_default();
        assert_eq!((due.is_empty(), refusal.contains("more than 65536 bytes")), (!fits, !fits), "{refusal}");
    }
}

#[test]
fn new_keys_are_p256_also_under_a_ca_of_another_curve() {
    let curve =
        |secret: &Secret| rcgen::KeyPair::from_pem(Material::read(secret).unwrap().key.expose()).unwrap().algorithm();
    let (issued, _) = decide(&identity(), &requests(None), &[], true, day(0));
    assert_eq!(issued.iter().map(curve).collect::<Vec<_>>(), [&rcgen::PKCS_ECDSA_P256_SHA256; 3]);

    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap();
    let mut parameters = rcgen::CertificateParams::default();
    parameters.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Constrained(0));
    let certificate = parameters.self_signed(&key).unwrap().pem();
    let ca = with(&with(&issued[0], "tls.crt", certificate.as_bytes()), "tls.key", key.serialize_pem().as_bytes());
    let (issued, _) = decide(&identity(), &requests(None), &[ca], true, day(0));
    assert_eq!(issued.iter().map(curve).collect::<Vec<_>>(), [&rcgen::PKCS_ECDSA_P256_SHA256; 2]);
}

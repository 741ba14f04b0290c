use holdfast_testkit::backups::Bucket;
use holdfast_testkit::{Lab, run};

/// Another lab sees the same `/tmp` as this test does.
#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn the_s3_server_keeps_its_sockets_from_other_labs() {
    let lab = Lab::shared("sockets").await;
    Bucket::start(&lab).await;
    let server = std::fs::read_to_string(Lab::dir().join("s3/pid")).unwrap();
    let own = format!("/proc/{}/root/tmp/", server.trim());
    let sockets = run(&["find", &own, "-maxdepth", "1", "-type", "s", "-printf", "%D\n"], "").await.success();
    let shared = run(&["stat", "--format=%d", "/tmp"], "").await.success();
    assert!(!sockets.is_empty() && sockets.lines().all(|device| device != shared), "{sockets} beside {shared}");
}

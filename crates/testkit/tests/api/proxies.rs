//! The plugin behind a proxy. Its other cases need no cluster, and are in the `offline` suite.

use holdfast_testkit::{Lab, run};

use crate::harness::start;

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn no_proxy_exempts_the_api_server() {
    let (lab, _operator) = start("no-proxy").await;
    let status = async |exempt: &str| {
        let (binary, exempt) = (Lab::holdfast_binary(), format!("NO_PROXY={exempt}"));
        // Nothing listens there, in the lab's own network.
        run(&["env", "HTTPS_PROXY=http://127.0.0.1:9", &exempt, &binary, "status", "-n", &lab.namespace], "").await
    };
    status(".corp.example").await.failure();
    status(".corp.example,10.0.0.0/8").await.success();
}

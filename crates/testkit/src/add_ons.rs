//! Stand-ins for cert-manager and the Prometheus operator, which the lab lacks: their kinds, and an issuer.

use serde_json::{Value, json};

use crate::{Lab, run, wait_for};

/// Prints the CA, the certificate and its key, parted by `@`. The key is RSA in PKCS #1, cert-manager's default.
const ISSUE: &str = r#"
set -euo pipefail
mkdir -p "$1" && cd "$1"
[[ -e ca.crt ]] || openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=stand-in -keyout ca.key -out ca.crt
openssl genrsa -traditional -out tls.key 2048
openssl req -x509 -key tls.key -days 30 -subj "/CN=$2" -CA ca.crt -CAkey ca.key -out tls.crt \
  -addext basicConstraints=CA:FALSE -addext "extendedKeyUsage=$3" ${4:+-addext "subjectAltName=$4"}
cat ca.crt <(echo @) tls.crt <(echo @) tls.key
"#;

impl Lab {
    /// Installs a namespaced kind that takes any content. It stays until the lab ends.
    pub async fn install_kind(&self, group: &str, kind: &str) {
        let plural = format!("{}s", kind.to_lowercase());
        let name = format!("{plural}.{group}");
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name},
            "spec": {
                "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        });
        run(&["kubectl", "apply", "--server-side", "-f", "-"], &definition.to_string()).await.success();
        wait_for(&format!("the kind {kind}"), async || self.kubectl(&["get", &name]).await.result()).await;
    }

    /// Waits for a `Certificate`, and answers it with a new key as cert-manager would. Returns the certificate.
    pub async fn answer_certificate(&self, name: &str) -> String {
        let spec = wait_for(&format!("the Certificate {name}"), async || {
            Ok(self.object("certificate", name).await?["spec"].take())
        })
        .await;
        let list =
            |field: &str| spec[field].as_array().into_iter().flatten().filter_map(Value::as_str).collect::<Vec<_>>();
        let names = [("DNS", "dnsNames"), ("IP", "ipAddresses")]
            .map(|(tag, field)| list(field).into_iter().map(move |name| format!("{tag}:{name}")));
        let names = names.into_iter().flatten().collect::<Vec<_>>().join(",");
        let usage = if list("usages").contains(&"server auth") { "serverAuth" } else { "clientAuth" };
        let folder = Self::dir().join("issuers").join(&self.namespace).display().to_string();
        let common_name = spec["commonName"].as_str().expect("a common name");
        let files = run(&["bash", "-c", ISSUE, "issue", &folder, common_name, usage, &names], "").await.success();
        let files: Vec<_> = files.split("@\n").collect();
        let template = &spec["secretTemplate"];
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls",
            "metadata": {"name": spec["secretName"], "labels": template["labels"], "annotations": template["annotations"]},
            "stringData": {"ca.crt": files[0], "tls.crt": files[1], "tls.key": files[2]},
        });
        self.apply(&secret.to_string()).await;
        files[1].to_owned()
    }
}

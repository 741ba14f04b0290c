//! The flags that describe the Kubernetes cluster.

use holdfast_reconciler::Platform;

/// As for `spec.clusterDomain`: a member's host name must still fit in 253 characters.
const LONGEST_DOMAIN: usize = 128;

#[derive(clap::Args)]
#[group(id = "platform_flags")]
pub struct Flags {
    /// The cluster's DNS domain [default: the one in the pod's /etc/resolv.conf, or cluster.local]
    #[arg(long, value_name = "DOMAIN", env = "CLUSTER_DOMAIN", value_parser = parse_domain)]
    cluster_domain: Option<String>,
    /// Give database pods no default user, group or fsGroup, for a platform that assigns them, such as OpenShift
    #[arg(long, env = "MANAGED_SECURITY_CONTEXT")]
    assigned_user_ids: bool,
}

impl Flags {
    pub fn settings(&self) -> Platform {
        let cluster_domain = self.cluster_domain.clone().or_else(own_domain).unwrap_or(Platform::USUAL_DOMAIN.into());
        Platform { cluster_domain, assigns_user_ids: self.assigned_user_ids }
    }
}

/// Outside a pod, the search list says nothing of the cluster.
fn own_domain() -> Option<String> {
    std::env::var_os("KUBERNETES_SERVICE_HOST")?;
    searched_domain(&std::fs::read_to_string("/etc/resolv.conf").ok()?)
}

/// The kubelet's search list begins `NAMESPACE.svc.DOMAIN svc.DOMAIN DOMAIN`.
fn searched_domain(resolv_conf: &str) -> Option<String> {
    let list = resolv_conf.lines().rev().find_map(|line| line.strip_prefix("search"))?;
    let [_, services, domain] = *list.split_whitespace().collect::<Vec<_>>().first_chunk()?;
    parse_domain(domain).ok().filter(|_| services.strip_prefix("svc.") == Some(domain))
}

fn parse_domain(text: &str) -> Result<String, String> {
    let domain = text.trim().trim_end_matches('.').to_ascii_lowercase();
    let is_label = |label: &str| {
        let is_plain = label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        is_plain && (1..=63).contains(&label.len()) && label.trim_matches('-') == label
    };
    let is_valid = domain.len() <= LONGEST_DOMAIN && domain.split('.').all(is_label);
    is_valid
        .then_some(domain)
        .ok_or(format!("write a domain like cluster.local, of at most {LONGEST_DOMAIN} characters"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_domain_is_read_only_from_a_kubelets_search_list() {
        for (search, want) in [
            ("ops.svc.corp.example svc.corp.example corp.example ec2.internal", Some("corp.example")),
            ("svc.svc.k8s. svc.k8s. k8s.", Some("k8s")),
            ("a.example b.example example", None),
            ("svc.example", None),
        ] {
            let text = format!("nameserver 10.96.0.10\nsearch {search}\noptions ndots:5\n");
            assert_eq!(searched_domain(&text).as_deref(), want, "{search}");
        }
    }

    #[test]
    fn a_fuzzed_search_list_gives_a_valid_domain_or_none() {
        holdfast_test_support::fuzz_text(&["search a.svc.cluster.local svc.cluster.local cluster.local\n"], |text| {
            let Some(domain) = searched_domain(text) else { return false };
            assert_eq!(parse_domain(&domain), Ok(domain));
            true
        });
    }
}

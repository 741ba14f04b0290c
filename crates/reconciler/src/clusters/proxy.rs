//! Where kube takes a proxy from the environment otherwise than kubectl does.

use std::net::IpAddr;

use http::Uri;
use kube::Config;

/// A proxy from `HTTPS_PROXY` is not used for this machine itself, and is plain HTTP if it names no scheme.
pub fn as_kubectl(mut config: Config) -> Config {
    let variable = ["HTTPS_PROXY", "https_proxy"].into_iter().find_map(|name| std::env::var(name).ok()?.parse().ok());
    if config.proxy_url == variable {
        config.proxy_url = variable.and_then(|proxy| from_environment(proxy, &config.cluster_url));
    }
    config
}

fn from_environment(proxy: Uri, server: &Uri) -> Option<Uri> {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()) {
        return None;
    }
    Some(if proxy.scheme().is_some() { proxy } else { format!("http://{proxy}").parse().unwrap_or(proxy) })
}

//! What the image and the pod provide.

pub const HOME: &str = "/mongodb-ops-manager";

pub fn property(name: &str) -> Option<String> {
    std::env::var(format!("OM_PROP_{}", name.replace('.', "_"))).ok()
}

//! Defaults that meet the restricted Pod Security Standard. Each gives way to a value of the user's.

use k8s_openapi::api::core::v1::{Capabilities, Container, PodSecurityContext, SeccompProfile};

/// With no `uid`, the user and the groups are left to admission.
pub fn restrict_pod(context: &mut PodSecurityContext, uid: Option<i64>) {
    if let Some(uid) = uid {
        context.run_as_user.get_or_insert(uid);
        let group = *context.run_as_group.get_or_insert(uid);
        context.fs_group.get_or_insert(group);
    }
    // Otherwise the kubelet walks the whole data directory at each start.
    context.fs_group_change_policy.get_or_insert("OnRootMismatch".into());
    context.seccomp_profile.get_or_insert(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None });
}

pub fn restrict_own(container: &mut Container) {
    restrict_added(container);
    container.security_context.get_or_insert_default().read_only_root_filesystem.get_or_insert(true);
}

/// A container that asks for root or for privileges is left as it is, as these defaults would contradict it.
pub fn restrict_added(container: &mut Container) {
    let context = container.security_context.get_or_insert_default();
    if context.run_as_user == Some(0)
        || context.privileged == Some(true)
        || context.capabilities.as_ref().is_some_and(adds_admin)
    {
        return;
    }
    context.run_as_non_root.get_or_insert(true);
    context.allow_privilege_escalation.get_or_insert(false);
    context.capabilities.get_or_insert_default().drop.get_or_insert(vec!["ALL".into()]);
}

fn adds_admin(capabilities: &Capabilities) -> bool {
    capabilities.add.iter().flatten().any(|capability| capability.ends_with("SYS_ADMIN"))
}

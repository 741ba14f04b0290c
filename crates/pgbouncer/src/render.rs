//! Everything that a pooler should have. A refusal leaves its pods and its bundle as they are.

use std::time::Duration;

use holdfast_postgres::api::{ServiceAlias, SslMode};
use holdfast_postgres::kubedb;
use holdfast_protocol::pooler::{ENGINE, Login, PORT, PoolerBundle};
use holdfast_protocol::{TlsFiles, VERSION, layout};
use holdfast_reconciler::backups::BackupSource;
use holdfast_reconciler::pod::{Assembly, METRICS_PORT, agent_volumes, typed};
use holdfast_reconciler::secrets::{BundleSecret, CredentialSource, Credentials, bundle_name, value_of};
use holdfast_reconciler::tls::{self, Requests};
use holdfast_reconciler::{
    AgentRbac, Attempt, DependentKind, Dependents, Desired, GroupId, Identity, Images, Inputs, Issue, MemberSet,
    Published, Reason, ReplicationGroup, Request, Revision, RolloutAnnotations, SetSpec, Target, Topology, observe,
};
use holdfast_runtime::digest;
use holdfast_runtime::findings::{Findings, Invalid};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::core::ObjectMeta;
use serde_json::json;

use crate::api::{PgBouncer, PgBouncerKind};
use crate::ini::{self, Ini};
use crate::upstream;
use crate::validate::{Pooler, word};

const CONSOLE_USER: &str = "pgbouncer";
const DATABASE_PORT: &str = "db";
/// KubeDB's. PgBouncer needs no file of its image's own user.
const UID: i64 = 70;
/// PgBouncer reads these only when it starts.
const RESTART_SETTINGS: [&str; 5] =
    ["listen_backlog", "pkt_buf", "resolv_conf", "so_reuseport", "track_extra_parameters"];

#[derive(Default)]
pub struct Facts {
    /// The pods reload.
    pub is_reconfigured: bool,
}

pub fn identity(object: &PgBouncer) -> Identity {
    kubedb::identity_of(object, ENGINE, "connection-pooler")
}

pub fn member_set(object: &PgBouncer, inputs: &Inputs, target: Option<Target>) -> Attempt<MemberSet> {
    let identity = &inputs.identity;
    let spec = SetSpec {
        namespace: identity.key.namespace().into(),
        part: None,
        upkeep: Default::default(),
        database: identity.name().into(),
        group: GroupId::default(),
        first_number: 0,
        name: identity.name().into(),
        selector: identity.selector.clone(),
        agent_image: inputs.images.agent.clone(),
        annotations: RolloutAnnotations::from(&object.metadata),
        target,
        topology: Topology::Stateless,
    };
    Ok(MemberSet::new(spec, inputs.own_cluster()?.children(identity, identity.name())))
}

pub fn pooler(Request { object, model, inputs }: Request<'_, PgBouncerKind>, desired: &mut Desired) -> Attempt<Facts> {
    let identity = &inputs.identity;
    if model.is_some_and(|pooler| pooler.halted) {
        return desired.halt(inputs).map(|()| Facts::default());
    }
    // A Secret in another namespace is not watched.
    if object.spec.to_value()["database"]["databaseRef"]["namespace"]
        .as_str()
        .is_some_and(|it| !it.is_empty() && it != identity.key.namespace())
    {
        desired.requeue_after(Duration::from_secs(if model.is_some() { 60 } else { 10 }));
    }
    let stored = BundleSecret::<PoolerBundle>::read(inputs, identity)?;
    let wanted = model.map(|pooler| bundle(pooler, &stored, inputs, desired)).transpose()?;
    desired.finalizer = wanted.is_some().then_some(true);
    let (mut bundle, users_secret, target) = match (model.zip(wanted).filter(|_| !desired.is_refused()), &stored.bundle)
    {
        (Some((pooler, (bundle, users_secret))), _) => {
            let target = target(identity, pooler, &bundle, &inputs.images);
            (bundle, users_secret, Some(target))
        }
        (None, Some(bundle)) => (bundle.clone(), stored.users_secret(), None),
        (None, None) => return Ok(Facts::default()),
    };
    let digest = stored.publish(&mut bundle, users_secret, desired);
    let sets = vec![member_set(object, inputs, target)?];
    let observed = observe(&sets, inputs.now);
    let span = observed.sizes[0].span;
    let running = sets[0].children.pods.iter().map(|pod| pod.service_account.clone());
    let accounts = running.chain(model.and_then(|it| it.pod.spec.service_account_name.clone())).collect();
    let rbac = AgentRbac { spans: vec![span], accounts, ..AgentRbac::default() }.render(identity);
    desired.groups.push(ReplicationGroup {
        published: Published { digest, replicas: vec![observed.sizes[0].wanted] },
        objects: rbac.into_iter().chain([Dependents::budget(identity, (span > 1).then_some(1)).required()]).collect(),
        sets,
        observed,
        backup_source: BackupSource::default(),
    });
    Ok(Facts { is_reconfigured: stored.bundle.is_some_and(|previous| previous != bundle) })
}

pub fn certificate_requests(identity: &Identity, pooler: &Pooler) -> Option<Requests> {
    let requests = kubedb::requests_for(identity, pooler.tls.as_ref()?, &[identity.name().into()], CONSOLE_USER);
    Some(Requests { verifies_clients: pooler.ssl_mode > Some(SslMode::Require), ..requests })
}

/// With the name of the console's Secret, if that is the user's.
fn bundle(
    pooler: &Pooler,
    stored: &BundleSecret<PoolerBundle>,
    inputs: &Inputs,
    desired: &mut Desired,
) -> Attempt<(PoolerBundle, Option<String>)> {
    let identity = &inputs.identity;
    let (database, requires_tls) = upstream::read(&pooler.database, inputs)?;
    let Ini { settings, users } = settings(pooler, inputs, desired)?;
    let Credentials { username, password, users_secret } = console(pooler, stored, inputs, desired)?;
    let tls = certificate(pooler, inputs, desired)?;
    let template = pooler.services.get(&ServiceAlias::Primary);
    let service =
        kubedb::from_template(identity, identity.name(), template, kubedb::port("primary", pooler.port, DATABASE_PORT));
    let endpoint = kubedb::endpoint(&service, tls.as_ref());
    let pods = kubedb::headless(identity, vec![kubedb::port(DATABASE_PORT, PORT, DATABASE_PORT)]);
    kubedb::publish(vec![pods, service], &pooler.services, pooler.monitor.as_ref(), inputs, desired)?;
    let (name, namespace, domain) = (identity.name(), identity.key.namespace(), &inputs.images.platform.cluster_domain);
    let bundle = PoolerBundle {
        version: VERSION,
        digest: String::new(),
        database,
        peers: (0..pooler.replicas)
            .map(|ordinal| format!("{name}-{ordinal}.{name}-pods.{namespace}.svc.{domain}."))
            .collect(),
        console: Login { username, password },
        auth_type: pooler.auth_type.clone(),
        ssl_mode: word(pooler.ssl_mode.unwrap_or(if requires_tls { SslMode::Require } else { SslMode::Prefer })),
        tls,
        settings,
        users,
        endpoint,
    };
    Ok((bundle, users_secret))
}

fn settings(pooler: &Pooler, inputs: &Inputs, desired: &mut Desired) -> Attempt<Ini> {
    const FIELD: &str = "spec.configuration.secretName";
    let mut ini = pooler.pool.clone();
    if let Some(name) = &pooler.config_secret {
        let Some(content) = inputs.secret(name)?.and_then(|secret| value_of(secret, ini::KEY)) else {
            let message = format!("{FIELD}: there is no Secret {name} with the key {}; create it", ini::KEY);
            return Err(Issue::waiting(Reason::SecretMissing, message).into());
        };
        let mut findings = Findings::default();
        ini.extend(Ini::parse(FIELD, content, &mut findings));
        if !findings.errors.is_empty() {
            return Err(Issue::new(Reason::InvalidSecret, Invalid(findings.errors)).into());
        }
        desired.issues.ignored.extend(findings.ignored);
    }
    ini.extend(pooler.inline.clone());
    Ok(ini)
}

fn console(
    pooler: &Pooler,
    stored: &BundleSecret<PoolerBundle>,
    inputs: &Inputs,
    desired: &mut Desired,
) -> Attempt<Credentials> {
    let source = CredentialSource {
        field: "spec.authSecret",
        secret_name: &pooler.auth_secret.name,
        may_generate: !pooler.auth_secret.externally_managed,
        default_username: CONSOLE_USER,
    };
    let in_use = stored.bundle.as_ref().map(|bundle| bundle.console.clone());
    let in_use = in_use.map(|Login { username, password }| Credentials {
        username,
        password,
        users_secret: stored.users_secret(),
    });
    let credentials = source.ensure(inputs, in_use.as_ref(), desired)?;
    // The name goes into a list, and both go into files of lines.
    if credentials.username.contains([',', ' ', '\n', '\r']) || credentials.password.expose().contains(['\n', '\r']) {
        let message = "spec.authSecret: its username has a comma or a space, or its password a line break; remove that";
        return Err(Issue::new(Reason::InvalidSecret, message).into());
    }
    pooler.auth_secret.rotate_after.into_iter().try_for_each(|after| source.rotate(inputs, after, desired))?;
    Ok(credentials)
}

fn certificate(pooler: &Pooler, inputs: &Inputs, desired: &mut Desired) -> Attempt<Option<TlsFiles>> {
    let Some(requests) = certificate_requests(&inputs.identity, pooler) else {
        desired.objects.push(Dependents::new(DependentKind::Certificate, []));
        return Ok(None);
    };
    let certificates = tls::ensure(inputs, &requests, desired)?;
    desired.requeue_after(certificates.recheck);
    desired.issues.warnings.extend(certificates.warning);
    desired.issues.ignored.extend(kubedb::unhonoured(pooler.tls.as_ref()));
    // A refusal that ended the rendering would also drop the request to the issuer.
    desired.await_input(inputs, certificates.files.map_err(Into::into))
}

fn target(identity: &Identity, pooler: &Pooler, bundle: &PoolerBundle, images: &Images) -> Target {
    let pod = &pooler.pod;
    let settings = RESTART_SETTINGS.map(|name| bundle.settings.get(name));
    Target {
        replicas: pooler.replicas,
        revision: Revision {
            pod: digest(&(&pooler.version, &pod.metadata, &pod.spec, &pod.server, &pod.init, settings)),
            config: String::new(),
        },
        template: template(identity, pooler, images),
        claims: Vec::new(),
        peer_service: identity.suffixed("pods"),
        labels: identity.labels_with(&pod.controller.labels),
        annotations: pod.controller.annotations.clone(),
        owner: identity.owner.clone(),
    }
}

pub fn template(identity: &Identity, Pooler { version, pod, .. }: &Pooler, images: &Images) -> PodTemplateSpec {
    let mut server = pod.server.clone();
    server.image.take_if(|image| image.is_empty());
    server.image.get_or_insert_with(|| {
        images.published("ghcr.io", "cloudnative-pg/pgbouncer", version, images.pgbouncer.get(version))
    });
    server.resources.take_if(|resources| *resources == Default::default());
    server.resources.get_or_insert_with(|| {
        typed(json!({"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"memory": "512Mi"}}))
    });
    server.ports = typed(json!([
        {"name": DATABASE_PORT, "containerPort": PORT, "protocol": "TCP"},
        {"name": METRICS_PORT, "containerPort": layout::STATUS_PORT, "protocol": "TCP"},
    ]));
    let (labels, annotations) = (pod.metadata.labels.clone(), pod.metadata.annotations.clone());
    let metadata = ObjectMeta { labels: Some(labels), annotations: Some(annotations), ..ObjectMeta::default() };
    let volumes = agent_volumes(&bundle_name(identity)).into();
    let assembly =
        Assembly { identity, images, engine: ENGINE, uid: UID, server, installer: pod.init.clone(), volumes };
    assembly.finish(PodTemplateSpec { metadata: Some(metadata), spec: Some(pod.spec.clone()) })
}

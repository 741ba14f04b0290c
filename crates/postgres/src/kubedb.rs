//! What `PgBouncer` has in common with `Postgres`: KubeDB gives both the same fields for pods, Services, TLS,
//! credentials and monitoring.

pub use crate::engine::is_kubedbs_finalizer;
pub use crate::render::certificates::{requests_for, unhonoured};
pub use crate::render::services::{endpoint, from_template, headless, port, publish};
pub use crate::render::{CONSENT_ANNOTATION, identity_of, kubedb_labels};
pub use crate::status::phase;
pub use crate::validate::access::{auth_secret, check_secret_names, tls};
pub use crate::validate::configuration::{secret_name, text_of};
pub use crate::validate::pod::template_for;
pub use crate::validate::services::{monitor, templates};
pub use crate::validate::{AuthSecret, Monitor, PodTemplate, ServiceTemplate, Tls, check_name};

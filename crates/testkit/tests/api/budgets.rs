//! Budgets by policy. Kubernetes' own controllers make the pods and count them, and the test plays the kubelets.

mod clock;
mod evictions;
mod lifecycle;
mod scene;
mod telemetry;
mod verbs;

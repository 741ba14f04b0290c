//! Kubernetes plumbing shared by every controller.

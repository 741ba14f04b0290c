//! Clusters that differ from the usual one. This lab's domain is `corp.example`, which the operator is not told, and
//! its StatefulSet controller has the gate `MaxUnavailableStatefulSet`.

mod dead_nodes;
mod domain;
mod networks;
mod ops_manager;
mod tuning;
mod user_ids;

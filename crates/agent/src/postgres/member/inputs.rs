//! What requests, readiness and the report are decided from.

use std::time::Duration;

use holdfast_plan::election::Elector;

use crate::pod::Pod;
use crate::postgres::messages::ObservedState;

pub struct Inputs<'a> {
    pub now: Duration,
    pub pod: &'a Pod,
    pub replicas: u32,
    /// Commits wait for a standby only while there is one.
    pub is_adaptive: bool,
    /// No pooler has a transaction left.
    pub is_drained: bool,
    pub elector: &'a Elector,
    pub observed: &'a ObservedState,
}

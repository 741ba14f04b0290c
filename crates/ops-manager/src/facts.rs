//! What rendering found out about the three parts, for the status.

use holdfast_mongodb::replica_set;
use holdfast_reconciler::{Issue, Reason};

use crate::status::{ClaimStatus, NotReady};

#[derive(Default)]
pub struct Facts {
    /// Otherwise neither the application nor backup was looked at.
    pub is_accepted: bool,
    pub database: replica_set::Facts,
    pub application: PartFacts,
    pub backup: PartFacts,
}

/// About the application, or about backup. Their issues never hold up the Application Database.
#[derive(Clone, Default)]
pub struct PartFacts {
    /// Why it is not Running.
    pub issue: Option<Issue>,
    /// Ops Manager has yet to answer.
    pub is_unchecked: bool,
    pub warnings: Vec<Issue>,
    /// The pods that are ready, in each cluster that was looked at.
    pub ready: Vec<(Option<String>, u32)>,
    pub not_ready: Vec<NotReady>,
    pub claims: Vec<ClaimStatus>,
}

impl PartFacts {
    pub fn hold_up(&mut self, issue: Issue) {
        issue.record_in(&mut self.issue);
    }

    /// Turns an issue into this part's, so that rendering can go on.
    pub fn check<T>(&mut self, result: Result<T, Issue>) -> Option<T> {
        result.map_err(|issue| self.hold_up(issue)).ok()
    }
}

pub fn waiting_for_database() -> Issue {
    Issue::waiting(Reason::WaitingForDatabase, "waiting for the Application Database to be Running")
}

pub fn waiting_for_application() -> Issue {
    Issue::waiting(Reason::WaitingForApplication, "waiting for Ops Manager to be Running")
}

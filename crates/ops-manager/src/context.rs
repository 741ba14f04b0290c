//! What the application and the daemons are rendered from, once the manifest is accepted and the database rendered.

use holdfast_mongodb::replica_set;
use holdfast_reconciler::{Identity, Inputs};

use crate::model::Installation;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub inputs: &'a Inputs,
    /// The resource's. That in `inputs` is the Application Database's.
    pub identity: &'a Identity,
    pub model: &'a Installation,
    pub database: &'a replica_set::Facts,
    pub is_database_running: bool,
    /// The database provably holds no data.
    pub is_database_blank: bool,
}

impl Context<'_> {
    pub fn uid(&self) -> &str {
        self.identity.owner.as_ref().map_or("", |owner| &owner.uid)
    }
}

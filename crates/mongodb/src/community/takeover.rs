//! A `MongoDBCommunity` that MongoDB's operator has run.

use holdfast_reconciler::takeover::Takeover;

use super::api::Community;
use crate::replica_set::takeover::{ORIGINAL, inheritance};

pub const FROM_MONGODB: Takeover<Community> =
    Takeover { original: ORIGINAL, inherit: |request, _| Ok(request.model.map(inheritance).unwrap_or_default()) };

//! What is particular to an Ops Manager that MongoDB's operator has run.

use holdfast_mongodb::replica_set::takeover::{ORIGINAL, inheritance};
use holdfast_reconciler::takeover::{Inheritance, Running, Takeover, Topic};
use holdfast_reconciler::{Attempt, Request};

use crate::api::OpsManager;
use crate::{api_key, files, keys, render};

pub const FROM_MONGODB: Takeover<OpsManager> = Takeover { original: ORIGINAL, inherit };

fn inherit(Request { object, model, inputs }: Request<'_, OpsManager>, _: &Running) -> Attempt<Inheritance> {
    let Some(model) = model else { return Ok(Inheritance::default()) };
    let (identity, mut inheritance) = (render::identity(object), inheritance(&model.database));
    let gen_key = keys::gen_key_secret(&identity);
    if inputs.secret(&gen_key)?.is_none() {
        let message = format!("Secret {gen_key} is missing, and Ops Manager cannot read its database without it");
        inheritance.assessment.block(Topic::SecretMissing, format!("{message}; restore it"));
    }
    inheritance.secrets.extend([gen_key, files::connection_secret(&identity)]);

    let [older, usual, _] = api_key::names(&identity.key);
    let message = format!(
        "Copy the Secret {usual}, or {older} if that exists, from the namespace of {} to Holdfast's. Annotate the copy \
         with {}={}.",
        ORIGINAL.name,
        api_key::OWNER,
        identity.key
    );
    inheritance.assessment.ask(Topic::ApiKey, message);
    Ok(inheritance)
}

//! For the preview: the changes that reach a replica set with no step.

use holdfast_protocol::mongodb::Bundle;
use holdfast_reconciler::{Attempt, Inputs, catch};

use super::state::{Request, State};
use super::{feature_version, keyfile, scram, tls, users};
use crate::model::ReplicaSet;

pub fn describe_changes(request: Request) -> Attempt<Vec<String>> {
    let inputs = request.inputs;
    let State { model: Some(model), previous, sets, .. } = State::peek(request)? else { return Ok(Vec::new()) };
    let bundle = &previous.bundle;
    let mut changes = Vec::new();
    if let Some(key) = inputs.secret(&keyfile::secret_name(&model.name))?.map(keyfile::parse).transpose()?
        && bundle.keys.last().is_some_and(|last| *last != key)
    {
        changes.push("the keyfile changes, which restarts every member twice, standbys first".into());
    }
    // `render` has reported a certificate that is missing or invalid.
    if let Some((tls, served)) = model.tls.as_ref().zip(bundle.tls.as_ref())
        && catch(tls::member_files(inputs, model, tls, &sets, bundle))?.is_ok_and(|new| new.files != *served)
    {
        changes.push("every member loads a new certificate at once, with no restart".into());
    }
    changes.extend(passwords(inputs, model, bundle)?);

    let held = feature_version::held(&sets);
    let goal = feature_version::goal(model, &held);
    changes.extend(goal.map(|goal| format!("after the steps, featureCompatibilityVersion becomes {goal}")));
    changes.extend(feature_version::lag(model, &held).map(|lag| lag.message));

    let listed = || bundle.users.iter().map(|user| (user, model.users.iter().find(|it| it.name == user.name)));
    let regranted = listed().filter(|(user, new)| new.is_some_and(|new| new.roles != user.roles));
    changes
        .extend(regranted.map(|(user, _)| format!("the roles of {} change at once, with no restart", user.name.name)));
    let dropped = listed().filter(|(_, new)| new.is_none());
    changes.extend(dropped.map(|(user, _)| format!("the user {} is dropped at once", user.name.name)));
    Ok(changes)
}

/// A Secret with no usable password fails the preview, though it would hold up only its own user.
fn passwords(inputs: &Inputs, model: &ReplicaSet, bundle: &Bundle) -> Attempt<Vec<String>> {
    let mut changes = Vec::new();
    for (user, login) in model.users.iter().filter_map(|user| Some((&user.name, user.login.as_ref()?))) {
        let name = &user.name;
        let secret = inputs.secret(&login.password.name)?;
        match (users::password(&login.password, secret), users::in_use(bundle, user)) {
            (Ok(password), Some(in_use)) if scram::derive(name, &password, in_use).as_ref() != Some(in_use) => {
                changes.push(format!("the password of {name} changes at once, with no restart"));
            }
            (Ok(_), _) => {}
            (Err(invalid), _) if secret.is_some() => return Err(invalid.into()),
            (Err(_), _) if login.generated => {}
            (Err(missing), None) => changes.push(missing.message),
            (Err(_), Some(_)) => {
                changes.push(format!("Secret {} does not exist, so {name} keeps its password", login.password.name));
            }
        }
    }
    Ok(changes)
}

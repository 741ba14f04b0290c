//! A model of a StatefulSet, with what the operator records on it.

use holdfast_plan::rollout::{self as plan, Action, Revision};

use crate::cluster::Template;

#[derive(Clone, Debug, Default)]
pub struct Set {
    pub replicas: u32,
    pub template: Template,
    /// The template as the StatefulSet controller last saw it.
    pub seen: Option<Template>,
    pub saved: Option<Template>,
    pub good: Option<Revision>,
    pub earlier: Option<Revision>,
    pub trial: Option<u32>,
    pub size: u32,
    pub deleting: bool,
    pub age: u32,
}

impl Set {
    pub fn view(&self, wanted: &Template, size: u32) -> plan::StatefulSet {
        plan::StatefulSet {
            reverted: false,
            template: self.template.revision.clone(),
            good: self.good.clone(),
            earlier: self.earlier.clone(),
            trial: self.trial,
            fresh: self.template == *wanted,
            claim_templates_fresh: self.size == size,
            synced: self.seen.as_ref() == Some(&self.template),
            aged: self.age > 30,
            deleting: self.deleting,
        }
    }
}

/// Does to the set what a step does. Returns whether the API server let it happen.
pub fn edit(place: &mut Option<Set>, action: &Action, ordinals: &[u32], wanted: Template, size: u32) -> bool {
    let Some(set) = place else {
        let created = Set { replicas: ordinals.len() as u32, template: wanted, size, ..Set::default() };
        *place = (*action == Action::Create).then_some(created);
        return place.is_some();
    };
    match action {
        Action::ReplaceSet => set.deleting = true,
        Action::Stage => {
            (set.saved, set.trial) = (Some(std::mem::replace(&mut set.template, wanted)), Some(ordinals[0]))
        }
        Action::Withdraw => (set.template, set.trial) = (set.saved.take().unwrap_or(set.template.clone()), None),
        Action::Accept(revision) => {
            if *revision == wanted.revision {
                set.template = wanted;
            }
            (set.earlier, set.saved, set.trial) = (set.good.replace(revision.clone()), None, None);
        }
        Action::Publish => {
            set.good.take_if(|good| *good != wanted.revision);
            set.template = wanted;
        }
        Action::Add => set.replicas = ordinals[ordinals.len() - 1] + 1,
        Action::Remove => set.replicas = ordinals[0],
        _ => return true,
    }
    set.age = 0;
    true
}

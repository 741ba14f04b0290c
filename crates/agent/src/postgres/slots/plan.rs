//! What a standby must do so that its copies match the primary's logical slots.

use std::collections::BTreeSet;

use super::list::Slot;
use crate::postgres::messages::LogicalSlot;
use crate::postgres::settings::SLOT_PREFIX;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Drop(String),
    /// To the original's position.
    Advance(LogicalSlot),
    /// Gives the original's draft its name, now that the consumer has got as far as the draft.
    Adopt(LogicalSlot),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// The originals that have no copy.
    pub lacking: Vec<LogicalSlot>,
    /// The first of those that could get a draft, and has none.
    pub undrafted: Option<LogicalSlot>,
}

const DRAFT: &str = "draft_";

/// A slot that a standby makes starts at the standby's position, so it is no copy until the consumer has passed that.
pub fn draft_name(original: &LogicalSlot) -> String {
    let LogicalSlot { name, database, plugin, .. } = original;
    format!("{SLOT_PREFIX}{DRAFT}{:08x}", crc32c::crc32c(format!("{name} {database} {plugin}").as_bytes()))
}

pub fn is_draft(slot: &Slot) -> bool {
    slot.name.strip_prefix(SLOT_PREFIX).is_some_and(|rest| rest.starts_with(DRAFT))
}

/// `known` names the slots that the primary has had.
pub fn plan(originals: &[LogicalSlot], local: &[Slot], known: &BTreeSet<String>, replayed: u64) -> Plan {
    let named = |name: &str| local.iter().find(|slot| slot.name == name);
    let (mut plan, mut kept) = (Plan::default(), BTreeSet::new());
    let mut later = Vec::new();
    for original in originals {
        let is_alike = |copy: &&LogicalSlot| {
            (copy.database, &copy.plugin, copy.two_phase) == (original.database, &original.plugin, original.two_phase)
        };
        if let Some(copy) = named(&original.name).and_then(|slot| slot.logical.as_ref()).filter(is_alike) {
            kept.insert(original.name.clone());
            later.extend((copy.confirmed < original.confirmed.min(replayed)).then(|| Step::Advance(original.clone())));
            continue;
        }
        plan.lacking.push(original.clone());
        match named(&draft_name(original)) {
            // The server cannot copy a slot that decodes prepared transactions.
            _ if original.two_phase => {}
            None => _ = plan.undrafted.get_or_insert_with(|| original.clone()),
            Some(draft) if draft.is_lost => {}
            Some(draft) => {
                kept.insert(draft.name.clone());
                let is_passed = draft.logical.as_ref().is_some_and(|draft| draft.confirmed <= original.confirmed);
                later.extend((is_passed && draft.pid.is_none()).then(|| Step::Adopt(original.clone())));
            }
        }
    }
    let is_ours = |slot: &Slot| {
        is_draft(slot) || known.contains(&slot.name) || originals.iter().any(|original| original.name == slot.name)
    };
    let spare = local.iter().filter(|slot| is_ours(slot) && !kept.contains(&slot.name) && slot.pid.is_none());
    plan.steps = spare.map(|slot| Step::Drop(slot.name.clone())).chain(later).collect();
    plan
}

#[cfg(test)]
mod tests {
    use super::*;

    fn original(name: &str, confirmed: u64) -> LogicalSlot {
        LogicalSlot { name: name.into(), database: 5, plugin: "pgoutput".into(), two_phase: false, confirmed }
    }

    fn slot(logical: LogicalSlot) -> Slot {
        Slot { name: logical.name.clone(), logical: Some(logical), ..Slot::default() }
    }

    #[test]
    fn a_copy_never_starts_after_its_consumers_place() {
        use Step::*;
        let cdc = original("cdc", 100);
        let draft = |confirmed| slot(original(&draft_name(&cdc), confirmed));
        let lost = Slot { name: "cdc".into(), is_lost: true, ..Slot::default() };
        let other_plugin = slot(LogicalSlot { plugin: "wal2json".into(), ..cdc.clone() });
        for (case, local, replayed, steps, is_lacking) in [
            ("in step", vec![slot(cdc.clone())], 200, vec![], false),
            ("behind", vec![slot(original("cdc", 50))], 200, vec![Advance(cdc.clone())], false),
            ("as far as replay", vec![slot(original("cdc", 50))], 50, vec![], false),
            ("absent", vec![], 200, vec![], true),
            ("a draft ahead of the consumer", vec![draft(101)], 200, vec![], true),
            ("a draft that was passed", vec![draft(100)], 200, vec![Adopt(cdc.clone())], true),
            ("a spent draft", vec![slot(cdc.clone()), draft(90)], 200, vec![Drop(draft_name(&cdc))], false),
            ("invalidated", vec![lost], 200, vec![Drop("cdc".into())], true),
            ("made anew", vec![other_plugin], 200, vec![Drop("cdc".into())], true),
        ] {
            let plan = plan(std::slice::from_ref(&cdc), &local, &BTreeSet::new(), replayed);
            assert_eq!((plan.steps, !plan.lacking.is_empty()), (steps, is_lacking), "{case}");
        }
    }

    #[test]
    fn only_a_slot_that_the_primary_had_goes_with_it() {
        let local = [slot(original("dropped", 1)), slot(original("made_on_the_standby", 1))];
        assert_eq!(plan(&[], &local, &["dropped".into()].into(), 9).steps, [Step::Drop("dropped".into())]);
    }
}

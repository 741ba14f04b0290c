//! Which object to reconcile next. An object is never in two reconciles at once, and wake-ups coalesce.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use crate::Key;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(60);
/// One turn in this many goes to the background, so that a stream of changes cannot starve it.
const BACKGROUND_SHARE: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Priority {
    /// Timers, retries and listings: a thousand stuck databases must not delay a healthy one.
    Background,
    Change,
}

/// What a reconcile asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Next {
    /// Nothing, until something changes.
    #[default]
    Rest,
    After(Duration),
    /// Another try, later after each failure in a row.
    Retry,
}

impl Next {
    /// No later than a retry could be.
    pub fn is_soon(self) -> bool {
        self == Self::Retry || matches!(self, Self::After(delay) if delay <= LAST_RETRY)
    }

    /// Whichever comes first.
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Retry, _) | (_, Self::Retry) => Self::Retry,
            (Self::After(one), Self::After(two)) => Self::After(one.min(two)),
            (Self::Rest, next) | (next, Self::Rest) => next,
        }
    }
}

#[derive(Default)]
struct Slot {
    woken: Option<Priority>,
    running: bool,
    timer: Option<Instant>,
    failures: u32,
}

/// An object at rest has no entry.
#[derive(Default)]
pub(crate) struct Queue {
    slots: HashMap<Key, Slot>,
    changes: VecDeque<Key>,
    background: VecDeque<Key>,
    timers: BTreeSet<(Instant, Key)>,
    turn: u32,
}

impl Queue {
    pub fn wake(&mut self, key: &Key, priority: Priority) {
        let slot = self.slots.entry(key.clone()).or_default();
        if slot.woken >= Some(priority) {
            return;
        }
        slot.woken = Some(priority);
        if !slot.running {
            self.line(priority).push_back(key.clone());
        }
    }

    pub fn start(&mut self, now: Instant) -> Option<Key> {
        while let Some((_, key)) = self.timers.first().filter(|(due, _)| *due <= now).cloned() {
            self.timers.pop_first();
            self.wake(&key, Priority::Background);
        }
        let order = if self.turn % BACKGROUND_SHARE == BACKGROUND_SHARE - 1 {
            [Priority::Background, Priority::Change]
        } else {
            [Priority::Change, Priority::Background]
        };
        let key = order.into_iter().find_map(|priority| self.start_from(priority))?;
        self.turn = self.turn.wrapping_add(1);
        Some(key)
    }

    pub fn finish(&mut self, key: &Key, next: Next, now: Instant) {
        let Some(mut slot) = self.slots.remove(key) else { return };
        let delay = match next {
            Next::Rest => None,
            Next::After(delay) => Some(delay),
            Next::Retry => Some(FIRST_RETRY.saturating_mul(1 << slot.failures.min(16)).min(LAST_RETRY)),
        };
        slot.failures = if next == Next::Retry { slot.failures.saturating_add(1) } else { 0 };
        slot.running = false;
        slot.timer = delay.map(|delay| now + delay);
        self.timers.extend(slot.timer.map(|due| (due, key.clone())));
        if let Some(priority) = slot.woken {
            self.line(priority).push_back(key.clone());
        }
        if slot.woken.is_some() || slot.timer.is_some() {
            self.slots.insert(key.clone(), slot);
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    pub fn depth(&self) -> usize {
        self.changes.len() + self.background.len()
    }

    fn start_from(&mut self, priority: Priority) -> Option<Key> {
        while let Some(key) = self.line(priority).pop_front() {
            // A key that was promoted to the other line leaves a stale entry in this one.
            let Some(slot) = self.slots.get_mut(&key).filter(|slot| slot.woken.is_some() && !slot.running) else {
                continue;
            };
            (slot.woken, slot.running) = (None, true);
            if let Some(due) = slot.timer.take() {
                self.timers.remove(&(due, key.clone()));
            }
            return Some(key);
        }
        None
    }

    fn line(&mut self, priority: Priority) -> &mut VecDeque<Key> {
        match priority {
            Priority::Change => &mut self.changes,
            Priority::Background => &mut self.background,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: &str) -> Key {
        Key::new("demo", name)
    }

    #[test]
    fn wakes_during_a_reconcile_become_one_more_reconcile() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        queue.wake(&key("a"), Priority::Background);
        queue.wake(&key("a"), Priority::Change);
        assert_eq!(queue.start(now), Some(key("a")));
        queue.wake(&key("a"), Priority::Change);
        queue.wake(&key("a"), Priority::Change);
        assert_eq!(queue.start(now), None, "it is still running");
        queue.finish(&key("a"), Next::Rest, now);
        assert_eq!(queue.start(now), Some(key("a")));
        queue.finish(&key("a"), Next::Rest, now);
        assert_eq!(queue.start(now), None);
        assert!(queue.slots.is_empty());
    }

    #[test]
    fn changes_overtake_the_background_without_starving_it() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        ["x", "y"].iter().for_each(|name| queue.wake(&key(name), Priority::Background));
        ["a", "b", "c", "d"].iter().for_each(|name| queue.wake(&key(name), Priority::Change));
        let order: String = std::iter::from_fn(|| queue.start(now)).map(|key| key.name().to_owned()).collect();
        assert_eq!(order, "abcxdy");
    }

    #[test]
    fn retries_back_off_to_a_cap_and_success_starts_over() {
        let (mut queue, mut now) = (Queue::default(), Instant::now());
        queue.wake(&key("a"), Priority::Change);
        let mut wait_after = |next| {
            assert_eq!(queue.start(now), Some(key("a")));
            queue.finish(&key("a"), next, now);
            assert_eq!(queue.start(now), None);
            let wait = queue.next_timer().unwrap() - now;
            now += wait;
            wait.as_millis()
        };
        let waits: Vec<_> = (0..40).map(|_| wait_after(Next::Retry)).collect();
        assert_eq!((&waits[..3], waits[39]), (&[250, 500, 1000][..], 60_000));
        assert_eq!(wait_after(Next::After(Duration::from_secs(5))), 5000);
        assert_eq!(wait_after(Next::Retry), 250);
    }
}

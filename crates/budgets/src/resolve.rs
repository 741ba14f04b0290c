//! Which policy a workload comes under, and the class and figure that follow.

use std::cmp::Reverse;
use std::sync::Arc;

use holdfast_runtime::{Event, shorten};
use jiff::Timestamp;

use crate::api::{Class, Enforcement, Function, UnhealthyPods};
use crate::limit::{Amount, Limit};
use crate::policy::Policy;
use crate::window::{Phase, Window};
use crate::workload::{CLASS, FUNCTION, NAME, PREFIX, REASON, WINDOW, Workload};

pub(crate) const INVALID: &str = "InvalidConfiguration";

#[derive(Debug)]
pub struct Resolution {
    /// The policies that select the workload, the winner first.
    pub contenders: Vec<(Arc<Policy>, Standing)>,
    /// The function that they selected it by.
    pub selected_as: Function,
    pub decision: Decision,
    /// `None` if nothing asks for a budget.
    pub terms: Option<Terms>,
    /// What the workload's owner should hear.
    pub notices: Vec<Event>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Won,
    LowerPriority,
    LostTie,
    /// It is untrusted, and a trusted policy limits the workload's choice.
    Overruled,
    /// It is strict and selects `core`, but another policy is meant for the workload's function.
    OtherFunction,
}

/// Whose class counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Decision {
    NoPolicy,
    NoAnnotation,
    Strict,
    MeetsMinimum,
    BelowMinimum,
    OverrideForbidden,
    LacksAnnotation,
    LacksReason,
    Overridden,
}

#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub class: Class,
    pub function: Function,
    /// The class's own figure, whether or not it lets a drain through.
    pub limit: Limit,
    pub unhealthy_pods: UnhealthyPods,
    pub window: Phase,
}

impl Resolution {
    pub fn policy(&self) -> Option<&Policy> {
        self.contenders.first().map(|(policy, _)| &**policy)
    }
}

/// `last_class` is that of the workload's budget. It stands in for a mistyped class where there is no policy.
pub(crate) fn resolve(
    workload: &Workload,
    policies: &[Arc<Policy>],
    last_class: Option<Class>,
    now: Timestamp,
) -> Resolution {
    let (wishes, mut mistakes) = Wishes::of(workload);
    // A mistyped function could have been meant as any, so the one that protects most counts.
    let readings = match (wishes.function, workload.annotations.get(FUNCTION)) {
        (None, Some(_)) => &Function::ALL[..],
        (function, _) => &[function.unwrap_or(Function::Core)],
    };
    let stand_in = last_class.filter(|_| workload.annotations.get(CLASS).is_some());
    let resolutions = readings.iter().map(|&function| resolve_as(workload, function, &wishes, policies, stand_in, now));
    let evictions = |it: &Resolution| it.terms.map_or(u32::MAX, |terms| terms.limit.evictions(workload.replicas));
    let mut resolution = resolutions.min_by_key(evictions).expect("there is at least one reading");
    resolution.notices.append(&mut mistakes);
    resolution
}

/// A workload's valid annotations.
struct Wishes {
    class: Option<Class>,
    function: Option<Function>,
    window: Option<Window>,
}

impl Wishes {
    fn of(workload: &Workload) -> (Self, Vec<Event>) {
        let (mut wishes, mut mistakes) = (Self { class: None, function: None, window: None }, Vec::new());
        for (key, value) in workload.annotations.iter().filter(|(key, _)| key.starts_with(PREFIX)) {
            let mistake = match key {
                CLASS => {
                    wishes.class = Class::named(value);
                    let remedy = "use non-critical, standard, high-availability, mission-critical or custom";
                    wishes.class.is_none().then(|| format!("no such class; {remedy}"))
                }
                FUNCTION => {
                    wishes.function = Function::ALL.into_iter().find(|function| function.name() == value);
                    wishes.function.is_none().then(|| "no such function; use core, management or security".into())
                }
                WINDOW => Window::parse(value).map(|window| wishes.window = Some(window)).err(),
                NAME | REASON => None,
                _ => Some("no such annotation; check its spelling, or remove it".into()),
            };
            let note = |cause| format!("{key}: {:?}: {cause}", shorten(value, 80));
            mistakes.extend(mistake.map(|cause| Event::warning(INVALID, note(cause))));
        }
        (wishes, mistakes)
    }
}

fn resolve_as(
    workload: &Workload,
    selected_as: Function,
    wishes: &Wishes,
    policies: &[Arc<Policy>],
    stand_in: Option<Class>,
    now: Timestamp,
) -> Resolution {
    let contenders = contest(workload, selected_as, policies);
    let policy = contenders.first().map(|(policy, _)| &**policy);
    let (decision, class) = match (policy, wishes.class) {
        (None, asked) => (Decision::NoPolicy, asked.or(stand_in)),
        (Some(policy), None) => (Decision::NoAnnotation, Some(policy.spec.availability_class)),
        (Some(policy), Some(asked)) => {
            let (decision, class) = enforce(policy, asked, workload);
            (decision, Some(class))
        }
    };
    let is_free = matches!(decision, Decision::NoPolicy | Decision::Overridden);
    let terms = class.map(|class| {
        let is_own_class = is_free || decision == Decision::MeetsMinimum;
        let is_sized_as_selected = is_own_class || workload.annotations.get(FUNCTION).is_some();
        let function = if is_sized_as_selected { selected_as } else { guess(workload.key.name()) };
        let windows = policy.iter().flat_map(|policy| &policy.windows).chain(wishes.window.iter().filter(|_| is_free));
        let unhealthy_pods = policy.and_then(|policy| policy.spec.custom.unhealthy_pod_eviction_policy);
        Terms {
            class,
            function,
            limit: figure(class, function, policy),
            unhealthy_pods: unhealthy_pods.unwrap_or(UnhealthyPods::AlwaysAllow),
            window: Phase::of(windows, now),
        }
    });
    let mut notices: Vec<_> =
        policy.zip(wishes.class).and_then(|(by, asked)| verdict(decision, by, asked)).into_iter().collect();
    if wishes.window.is_some() && !is_free {
        let note = "it counts only beside a class annotation that no policy limits; put the window in the policy";
        notices.push(Event::warning("MaintenanceWindowIgnored", format!("{WINDOW}: {note}")));
    }
    if let [(winner, _), (loser, Standing::LostTie), ..] = &contenders[..] {
        let note = format!("{} and {} have the same priority, and the first wins by name", winner.id, loser.id);
        notices.push(Event::warning("PolicyConflict", note));
    }
    Resolution { contenders, selected_as, decision, terms, notices }
}

fn contest(workload: &Workload, function: Function, policies: &[Arc<Policy>]) -> Vec<(Arc<Policy>, Standing)> {
    let selecting: Vec<_> = policies.iter().filter(|policy| policy.miss(workload, function).is_none()).collect();
    let is_bound = selecting.iter().any(|policy| policy.trusted && policy.binds());
    let may_win = |policy: &Policy| policy.trusted || !is_bound;
    let names_function = |policy: &Policy| policy.spec.workload_selector.workload_functions.contains(&function);
    let is_provided_for = selecting.iter().any(|policy| may_win(policy) && names_function(policy));
    let standing = |policy: &Policy| match may_win(policy) {
        false => Standing::Overruled,
        true if is_provided_for && !policy.selects_function(function) => Standing::OtherFunction,
        true => Standing::Won,
    };
    let mut contenders: Vec<_> = selecting.iter().map(|&policy| (policy.clone(), standing(policy))).collect();
    contenders.sort_by_key(|(it, standing)| (*standing != Standing::Won, Reverse(it.spec.priority), it.key.clone()));
    let best = contenders.first().map(|(policy, _)| policy.spec.priority);
    for (policy, standing) in contenders.iter_mut().skip(1).filter(|(_, standing)| *standing == Standing::Won) {
        *standing = if Some(policy.spec.priority) == best { Standing::LostTie } else { Standing::LowerPriority };
    }
    contenders
}

fn enforce(policy: &Policy, asked: Class, workload: &Workload) -> (Decision, Class) {
    let spec = &policy.spec;
    let lacks = |annotation: &str| !annotation.is_empty() && workload.annotations.get(annotation).is_none();
    let refusal = match spec.enforcement {
        Enforcement::Strict => Decision::Strict,
        Enforcement::Flexible => {
            let floor = spec.minimum_class.unwrap_or(spec.availability_class);
            // Classes compare by their figures, which for a custom one depends on the number of replicas.
            let meets = match [asked, floor].map(|class| figure(class, Function::Core, Some(policy))) {
                [Limit::MinAvailable(Amount::Percent(asked)), Limit::MinAvailable(Amount::Percent(floor))] => {
                    asked >= floor
                }
                [asked, floor] => asked.evictions(workload.replicas) <= floor.evictions(workload.replicas),
            };
            return if meets { (Decision::MeetsMinimum, asked) } else { (Decision::BelowMinimum, floor) };
        }
        Enforcement::Advisory if spec.allow_override == Some(false) => Decision::OverrideForbidden,
        Enforcement::Advisory if lacks(&spec.override_requires_annotation) => Decision::LacksAnnotation,
        Enforcement::Advisory if spec.override_requires_reason && lacks(REASON) => Decision::LacksReason,
        Enforcement::Advisory => return (Decision::Overridden, asked),
    };
    (refusal, spec.availability_class)
}

fn verdict(decision: Decision, policy: &Policy, asked: Class) -> Option<Event> {
    let is_changed = asked != policy.spec.availability_class;
    let (reason, why) = match decision {
        Decision::MeetsMinimum => {
            let note = format!("the class {} meets the minimum of {}", asked.name(), policy.id);
            return Some(Event::normal("AnnotationAccepted", note));
        }
        Decision::Strict if is_changed => ("PolicyEnforced", "is strict".into()),
        Decision::BelowMinimum => ("BelowMinimum", "has a higher minimum, which applies".into()),
        Decision::LacksAnnotation => (
            "OverrideRequiresAnnotation",
            format!("asks for the annotation {}", policy.spec.override_requires_annotation),
        ),
        Decision::LacksReason => ("OverrideRequiresReason", format!("asks for the annotation {REASON}")),
        _ => return None,
    };
    Some(Event::warning(reason, format!("the class {} does not count: {} {why}", asked.name(), policy.id)))
}

fn figure(class: Class, function: Function, policy: Option<&Policy>) -> Limit {
    let custom = policy.and_then(|policy| policy.custom).filter(|_| class == Class::Custom);
    custom.unwrap_or(Limit::MinAvailable(Amount::Percent(class.percent(function))))
}

fn guess(name: &str) -> Function {
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    if has(&["auth", "security", "identity", "keycloak", "jwt", "rbac"]) {
        Function::Security
    } else if has(&["operator", "controller", "manager", "webhook", "admission"]) {
        Function::Management
    } else {
        Function::Core
    }
}

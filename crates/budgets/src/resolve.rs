//! Which policy a workload comes under, and the class and limit that follow.

use std::cmp::Reverse;
use std::sync::Arc;

use holdfast_runtime::{Event, shorten};
use jiff::Timestamp;

use crate::api::{Class, Enforcement, Function, UnhealthyPods};
use crate::limit::{Amount, Limit};
use crate::policy::Policy;
use crate::reason;
use crate::workload::{CLASS, FUNCTION, NAME, PREFIX, REASON, WINDOW, Workload};
use holdfast_runtime::window::{Phase, Window};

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
    /// The class's own limit, whether or not it lets a drain through.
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
    let (overrides, mut mistakes) = Overrides::of(workload);
    // A mistyped function could have been meant as any, so the one that protects most counts.
    let readings = match (overrides.function, workload.annotations.get(FUNCTION)) {
        (None, Some(_)) => &Function::ALL[..],
        (function, _) => &[function.unwrap_or(Function::Core)],
    };
    let fallback_class = last_class.filter(|_| workload.annotations.get(CLASS).is_some());
    let resolutions =
        readings.iter().map(|&function| resolve_as(workload, function, &overrides, policies, fallback_class, now));
    let evictions = |it: &Resolution| it.terms.map_or(u32::MAX, |terms| terms.limit.evictions(workload.replicas));
    let mut resolution = resolutions.min_by_key(evictions).expect("there is at least one reading");
    resolution.notices.append(&mut mistakes);
    resolution
}

/// A workload's valid annotations.
struct Overrides {
    class: Option<Class>,
    function: Option<Function>,
    window: Option<Window>,
}

impl Overrides {
    fn of(workload: &Workload) -> (Self, Vec<Event>) {
        let (mut overrides, mut mistakes) = (Self { class: None, function: None, window: None }, Vec::new());
        for (key, value) in workload.annotations.iter().filter(|(key, _)| key.starts_with(PREFIX)) {
            let mistake = match key {
                CLASS => {
                    overrides.class = Class::named(value);
                    let remedy = "use non-critical, standard, high-availability, mission-critical or custom";
                    overrides.class.is_none().then(|| format!("no such class; {remedy}"))
                }
                FUNCTION => {
                    overrides.function = Function::ALL.into_iter().find(|function| function.name() == value);
                    overrides.function.is_none().then(|| "no such function; use core, management or security".into())
                }
                WINDOW => Window::parse(value).map(|window| overrides.window = Some(window)).err(),
                NAME | REASON => None,
                _ => Some("no such annotation; check its spelling, or remove it".into()),
            };
            let note = |cause| format!("{key}: {:?}: {cause}", shorten(value, 80));
            mistakes.extend(mistake.map(|cause| Event::warning(reason::INVALID_CONFIGURATION, note(cause))));
        }
        (overrides, mistakes)
    }
}

fn resolve_as(
    workload: &Workload,
    selected_as: Function,
    overrides: &Overrides,
    policies: &[Arc<Policy>],
    fallback_class: Option<Class>,
    now: Timestamp,
) -> Resolution {
    let contenders = rank_policies(workload, selected_as, policies);
    let policy = contenders.first().map(|(policy, _)| &**policy);
    let (decision, class) = match (policy, overrides.class) {
        (None, asked) => (Decision::NoPolicy, asked.or(fallback_class)),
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
        let function = if is_sized_as_selected { selected_as } else { guess_function(workload.key.name()) };
        let windows =
            policy.iter().flat_map(|policy| &policy.windows).chain(overrides.window.iter().filter(|_| is_free));
        let unhealthy_pods = policy.and_then(|policy| policy.spec.custom.unhealthy_pod_eviction_policy);
        Terms {
            class,
            function,
            limit: limit_of(class, function, policy),
            unhealthy_pods: unhealthy_pods.unwrap_or(UnhealthyPods::AlwaysAllow),
            window: Phase::of(windows, now),
        }
    });
    let mut notices: Vec<_> =
        policy.zip(overrides.class).and_then(|(by, asked)| override_event(decision, by, asked)).into_iter().collect();
    if overrides.window.is_some() && !is_free {
        let note = "it counts only beside a class annotation that no policy limits; put the window in the policy";
        notices.push(Event::warning(reason::MAINTENANCE_WINDOW_IGNORED, format!("{WINDOW}: {note}")));
    }
    if let [(winner, _), (loser, Standing::LostTie), ..] = &contenders[..] {
        let note = format!("{} and {} have the same priority, and the first wins by name", winner.id, loser.id);
        notices.push(Event::warning(reason::POLICY_CONFLICT, note));
    }
    Resolution { contenders, selected_as, decision, terms, notices }
}

fn rank_policies(workload: &Workload, function: Function, policies: &[Arc<Policy>]) -> Vec<(Arc<Policy>, Standing)> {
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
            // Classes compare by their limits, which for a custom one depends on the number of replicas.
            let meets = match [asked, floor].map(|class| limit_of(class, Function::Core, Some(policy))) {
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

fn override_event(decision: Decision, policy: &Policy, asked: Class) -> Option<Event> {
    let is_changed = asked != policy.spec.availability_class;
    let (reason, why) = match decision {
        Decision::MeetsMinimum => {
            let note = format!("the class {} meets the minimum of {}", asked.name(), policy.id);
            return Some(Event::normal(reason::ANNOTATION_ACCEPTED, note));
        }
        Decision::Strict if is_changed => (reason::POLICY_ENFORCED, "is strict".into()),
        Decision::BelowMinimum => (reason::BELOW_MINIMUM, "has a higher minimum, which applies".into()),
        Decision::LacksAnnotation => (
            reason::OVERRIDE_REQUIRES_ANNOTATION,
            format!("asks for the annotation {}", policy.spec.override_requires_annotation),
        ),
        Decision::LacksReason => (reason::OVERRIDE_REQUIRES_REASON, format!("asks for the annotation {REASON}")),
        _ => return None,
    };
    Some(Event::warning(reason, format!("the class {} does not count: {} {why}", asked.name(), policy.id)))
}

fn limit_of(class: Class, function: Function, policy: Option<&Policy>) -> Limit {
    let custom = policy.and_then(|policy| policy.custom).filter(|_| class == Class::Custom);
    custom.unwrap_or(Limit::MinAvailable(Amount::Percent(class.percent(function))))
}

fn guess_function(name: &str) -> Function {
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    if has(&["auth", "security", "identity", "keycloak", "jwt", "rbac"]) {
        Function::Security
    } else if has(&["operator", "controller", "manager", "webhook", "admission"]) {
        Function::Management
    } else {
        Function::Core
    }
}

//! What the planner answers.

use super::world::{GroupId, Hold, MemberId, RebuildBlocker, Revision};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    Take(Step),
    Wait(Wait),
    /// Everything is as a fresh create would have it.
    Settled,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub group: GroupId,
    pub action: Action,
    /// The members acted on.
    pub members: Vec<MemberId>,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Create the StatefulSet for these members, from the target. It adopts any pods that are there.
    Create,
    /// Delete the StatefulSet but not its pods, because claim templates cannot be edited.
    ReplaceSet,
    /// Put the target in the template, for this member's next pod only.
    Stage,
    /// Put the last good revision back in the template.
    Withdraw,
    /// Record this revision as good. It is the target, which goes in the template, or what the template holds.
    Accept(Revision),
    /// Put the target in the template, when there is no other good revision to protect. Any other is forgotten.
    Publish,
    Grow,
    /// Delete claims that never had a volume, and the pods that wait for them.
    DiscardClaims,
    /// Delete the claims whose volumes went with their node, and the pod that waits for them.
    Rebuild,
    Add,
    /// Lower the StatefulSet's replicas to the first of these members. Their claims stay.
    Remove,
    /// Assign this configuration.
    Reload(String),
    Restart,
    /// Assign this configuration, and have the server restart inside its pod.
    RestartServer(String),
    /// Ask this member, the primary, to hand over.
    Switchover {
        to: MemberId,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    NoStatefulSet,
    ClaimTemplateChanged,
    /// The first member to get a revision.
    Trial,
    TrialOver,
    Proved,
    /// The agent, a default or the restart annotation changed, or there is no good revision to protect.
    TemplateChanged,
    VolumeTooSmall,
    ReplicasChanged,
    ConfigurationChanged,
    RevisionChanged,
    RestartRequested,
    SettingNeedsRestart,
    /// More than one member is failing on a revision that none has proved.
    BackToLastGood,
    NodeCordoned,
    NodeGone,
    SharedNode,
    PrimaryMustRestart,
    PrimaryLeaving,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Held(Hold),
    /// For the StatefulSet controller or the garbage collector.
    StatefulSet,
    /// For this set's cluster to answer.
    Cluster(GroupId),
    /// For this member to be healthy.
    Member(MemberId),
    /// This member needs a person, or another manifest.
    Broken(MemberId),
    NotCreated(MemberId),
    Primary,
    Switchover,
    /// The primary must restart, and every standby is on a cordoned node.
    Successor,
    /// The server asks for a restart that no plan showed, and that would destroy the only copy of the data.
    Consent(MemberId),
    Reload(MemberId),
    /// For the primary to stop counting this member.
    Release(MemberId),
    Growth(MemberId),
    /// This member has to restart, and could not come back while its node is cordoned.
    Uncordon(MemberId),
    /// This member is down until the node with its volume is uncordoned.
    Node(MemberId),
    /// The same, and meanwhile the budget keeps `next` on a node that is being drained.
    Drain {
        down: MemberId,
        next: MemberId,
    },
    Rebuild(MemberId, RebuildBlocker),
    /// This member's restart or switchover waits for a maintenance window.
    Window(MemberId),
}

//! Scaling and rolling a pool: one pure function from its instances to the next step.

#[cfg(test)]
mod tests;

use jiff::Timestamp;
use plimsoll_client::Fingerprint;

use crate::api::{DeletePolicy, RollingUpdate};

#[derive(Clone, Copy, Debug)]
pub(super) struct Goal {
    pub replicas: usize,
    /// How many instances there may be beyond the replicas, counting those that are leaving.
    pub surge: usize,
    /// How far below the replicas a rollout may take the count of available instances.
    pub unavailable: usize,
    pub policy: DeletePolicy,
    /// False while the scale set would not yet make the instances that are wanted.
    pub may_replace: bool,
}

impl Goal {
    pub(super) fn new(replicas: usize, rolling: &RollingUpdate, may_replace: bool) -> Self {
        let surge = rolling.surge(replicas).unwrap_or(1);
        // A percentage can round down to nothing, and the rollout could then never begin.
        let unavailable = rolling.unavailable(replicas).unwrap_or(0).max(usize::from(surge == 0));
        Self { replicas, surge, unavailable, policy: rolling.delete_policy, may_replace }
    }
}

/// In the order in which instances are given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    /// It is being drained or deleted.
    Leaving,
    /// Azure says that it has failed or stopped, and it has no ready Node.
    Failed,
    /// Its Node is missing or not ready.
    Unready,
    /// The workload cluster could not be asked.
    Unknown,
    Available,
}

#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub name: String,
    pub created: Option<Timestamp>,
    pub standing: Standing,
    pub is_outdated: bool,
    /// Whether someone has asked that it go first.
    pub is_marked: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Step {
    /// How many more instances to order.
    pub add: usize,
    /// The positions of those that are to go.
    pub retire: Vec<usize>,
}

/// The instances that stay, as some are retired.
#[derive(Default)]
struct Tally {
    current: usize,
    outdated: usize,
    available: usize,
    /// Those that are available, or outdated and may yet recover.
    hopeful: usize,
}

impl Tally {
    fn count(&mut self, it: &Candidate, change: isize) {
        let is_available = it.standing == Standing::Available;
        for (count, applies) in [
            (&mut self.current, !it.is_outdated),
            (&mut self.outdated, it.is_outdated),
            (&mut self.available, is_available),
            (
                &mut self.hopeful,
                is_available || (it.is_outdated && it.standing == Standing::Unready),
            ),
        ] {
            *count = count.saturating_add_signed(if applies { change } else { 0 });
        }
    }

    fn all(&self) -> usize {
        self.current + self.outdated
    }
}

/// `ordered` is how many instances Azure has been asked for, and does not list yet.
pub(super) fn next_step(goal: Goal, instances: &[Candidate], ordered: usize) -> Step {
    let mut queue: Vec<_> = instances.iter().enumerate().collect();
    queue.retain(|(_, it)| it.standing != Standing::Leaving);
    queue.sort_by_cached_key(|(_, it)| {
        (it.standing, !it.is_outdated, !it.is_marked, turn(it, goal.policy))
    });
    let mut tally = Tally::default();
    queue.iter().for_each(|(_, it)| tally.count(it, 1));

    let counting = if goal.may_replace { tally.current } else { tally.all() };
    let missing = goal.replicas.saturating_sub(counting + ordered);
    let add = missing
        .min(goal.replicas.saturating_add(goal.surge).saturating_sub(instances.len() + ordered));
    // Nothing that works is given up before its successor could be ordered, or once one has failed.
    let is_halted =
        add > 0 || queue.iter().any(|(_, it)| !it.is_outdated && it.standing == Standing::Failed);
    let floor = goal.replicas.saturating_sub(goal.unavailable);

    let can_be_spared = |it: &Candidate, tally: &Tally| match it.standing {
        Standing::Failed => true,
        Standing::Unready => !is_halted && tally.hopeful > floor,
        Standing::Available => !is_halted && tally.available > floor,
        Standing::Unknown | Standing::Leaving => false,
    };
    let is_replaced = |it: &Candidate, tally: &Tally| {
        goal.may_replace && it.is_outdated && can_be_spared(it, tally)
    };
    let is_surplus = |it: &Candidate, tally: &Tally| {
        let surge = if tally.outdated > 0 && goal.replicas > 0 { goal.surge } else { 0 };
        tally.all() > goal.replicas.saturating_add(surge)
            || (!it.is_outdated && tally.current > goal.replicas)
    };
    // A surge is no request to shrink, so within it a mark does not override the limits.
    let is_asked_for = |it: &Candidate, tally: &Tally| {
        let is_spare = tally.all() > goal.replicas && can_be_spared(it, tally);
        it.is_marked && (is_spare || is_surplus(it, tally))
    };

    let mut retire = Vec::new();
    type Ground<'a> = &'a dyn Fn(&Candidate, &Tally) -> bool;
    let grounds: [Ground; 3] = [&is_asked_for, &is_replaced, &is_surplus];
    for goes in grounds {
        queue.retain(|(position, it)| {
            let goes = goes(it, &tally);
            if goes {
                tally.count(it, -1);
                retire.push(*position);
            }
            !goes
        });
    }
    Step { add, retire }
}

/// An instance's place under a delete policy. Random is by name, so that every pass agrees.
fn turn(it: &Candidate, policy: DeletePolicy) -> (i128, Vec<u8>) {
    let age = it.created.unwrap_or(Timestamp::MAX).as_nanosecond();
    match policy {
        DeletePolicy::Oldest => (age, it.name.clone().into()),
        DeletePolicy::Newest => (-age, it.name.clone().into()),
        DeletePolicy::Random => (0, Fingerprint::of([&it.name]).as_ref().into()),
    }
}

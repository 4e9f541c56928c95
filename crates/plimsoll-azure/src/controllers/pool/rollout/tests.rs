//! Whole rollouts, against a scale set in which anything can happen at any time.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Standing::{Available, Failed, Leaving, Unknown, Unready};
use super::*;

fn candidate(number: usize, standing: Standing, is_outdated: bool) -> Candidate {
    let created = Timestamp::from_second(number as i64).ok();
    Candidate { name: number.to_string(), created, standing, is_outdated, is_marked: false }
}

/// One letter each, oldest first: Available, Booting, Failed, Leaving or Unknown. An outdated
/// instance is in lower case, and `!` marks the one before it.
fn step(
    replicas: usize,
    (surge, unavailable): (usize, usize),
    policy: DeletePolicy,
    pool: &str,
) -> Step {
    let mut instances: Vec<Candidate> = Vec::new();
    for letter in pool.chars() {
        let standing = match letter.to_ascii_uppercase() {
            'A' => Available,
            'B' => Unready,
            'F' => Failed,
            'L' => Leaving,
            'U' => Unknown,
            _ => {
                instances.last_mut().unwrap().is_marked = true;
                continue;
            }
        };
        instances.push(candidate(instances.len(), standing, letter.is_lowercase()));
    }
    next_step(Goal { replicas, surge, unavailable, policy, may_replace: true }, &instances, 0)
}

#[test]
fn each_rule_by_example() {
    let none: &[usize] = &[];
    for (why, replicas, limits, pool, add, retire) in [
        ("settled", 3, (1, 0), "AAA", 0, none),
        ("growing", 5, (1, 0), "AAA", 2, none),
        ("the unready go first", 1, (1, 0), "ABA", 0, &[1, 0]),
        ("the marked go before them", 2, (1, 0), "ABA!", 0, &[2]),
        ("a mark alone removes nothing", 3, (1, 0), "AAA!", 0, none),
        ("the surge comes first", 3, (1, 1), "aaa", 1, none),
        ("then the budget is spent", 3, (1, 1), "aaaB", 0, &[0]),
        ("a successor must be ready", 3, (1, 0), "aaaB", 0, none),
        ("and then it replaces one", 3, (1, 0), "aaaA", 0, &[0]),
        ("a mark does not hasten that", 3, (1, 0), "aa!aB", 0, none),
        ("nor outweigh a failed successor", 3, (1, 0), "aa!aF", 0, none),
        ("but it chooses which", 3, (1, 0), "aa!aA", 0, &[1]),
        ("one that is draining takes up room", 3, (1, 0), "laaA", 0, none),
        ("AZ-6", 4, (1, 0), "AAAF", 0, none),
        ("a failed successor halts it", 3, (1, 2), "aaaF", 0, none),
        ("until the model is mended", 3, (1, 0), "aaaf", 0, &[3]),
        ("Nodes that all fail at once are not all given up", 3, (1, 0), "bbbB", 0, none),
        ("nothing is replaced blindly", 3, (1, 3), "uuuU", 0, none),
        ("but a pool shrinks when it is asked to", 0, (1, 0), "uU", 0, &[0, 1]),
    ] {
        let expected = Step { add, retire: retire.into() };
        assert_eq!(step(replicas, limits, DeletePolicy::Oldest, pool), expected, "{why}");
    }
    assert_eq!(step(1, (1, 0), DeletePolicy::Newest, "AAA").retire, [2, 1]);
    let random = || step(1, (1, 0), DeletePolicy::Random, "AAAAAAAA").retire;
    assert!(random() == random() && !random().is_sorted() && random().len() == 7);
}

#[test]
fn percentages_round_towards_progress() {
    let limits = |replicas, surge: &str, unavailable: &str| {
        let rolling = serde_json::json!({"maxSurge": surge, "maxUnavailable": unavailable});
        let goal = Goal::new(replicas, &serde_json::from_value(rolling).unwrap(), true);
        (goal.surge, goal.unavailable)
    };
    assert_eq!(
        [limits(10, "25%", "25%"), limits(1, "25%", "25%"), limits(3, "0%", "25%")],
        [(3, 2), (1, 0), (0, 1)]
    );
}

#[derive(Clone, Debug)]
enum Event {
    Pass,
    /// Azure lists an instance that was ordered.
    Appears,
    /// Of the instance at this position, modulo their number.
    Becomes(usize, Standing),
    Goes(usize),
    Marked(usize),
    Scaled(usize),
    Edited,
    ModelApplied,
    Blind(bool),
}

fn any_event() -> impl Strategy<Value = Event> {
    let standing = prop_oneof![6 => Just(Available), 1 => Just(Unready), 1 => Just(Failed), 1 => Just(Leaving)];
    prop_oneof![
        8 => Just(Event::Pass),
        6 => Just(Event::Appears),
        10 => (0..32_usize, standing).prop_map(|(at, standing)| Event::Becomes(at, standing)),
        6 => (0..32_usize).prop_map(Event::Goes),
        2 => (0..32_usize).prop_map(Event::Marked),
        1 => (0..10_usize).prop_map(Event::Scaled),
        1 => Just(Event::Edited),
        3 => Just(Event::ModelApplied),
        1 => prop::bool::weighted(0.3).prop_map(Event::Blind),
    ]
}

fn any_goal() -> impl Strategy<Value = Goal> {
    let policy = prop::sample::select(
        &[DeletePolicy::Oldest, DeletePolicy::Newest, DeletePolicy::Random][..],
    );
    (0..10_usize, 0..4_usize, 0..4_usize, policy).prop_map(
        |(replicas, surge, unavailable, policy)| {
            let unavailable = unavailable.max(usize::from(surge == 0));
            Goal { replicas, surge, unavailable, policy, may_replace: true }
        },
    )
}

struct ScaleSet {
    goal: Goal,
    instances: Vec<Candidate>,
    ordered: usize,
    made: usize,
    is_blind: bool,
}

impl ScaleSet {
    /// Full of healthy instances, which are all outdated.
    fn rolling(goal: Goal) -> Self {
        let instances =
            (0..goal.replicas).map(|number| candidate(number, Available, true)).collect();
        Self { goal, instances, ordered: 0, made: goal.replicas, is_blind: false }
    }

    fn count(&self, test: impl Fn(&Candidate) -> bool) -> usize {
        self.instances.iter().filter(|it| test(it)).count()
    }

    /// Takes one step, and holds it against the limits.
    fn pass(&mut self) {
        let Goal { replicas, surge, unavailable, .. } = self.goal;
        let mut seen = self.instances.clone();
        for it in seen
            .iter_mut()
            .filter(|it| self.is_blind && [Available, Unready].contains(&it.standing))
        {
            it.standing = Unknown;
        }
        let tallies = |set: &Self| {
            (set.count(|it| it.standing == Available), set.count(|it| it.standing != Leaving))
        };
        let (available, staying) = tallies(self);
        let has_failed_successor = self.count(|it| it.standing == Failed && !it.is_outdated) > 0;

        let step = next_step(self.goal, &seen, self.ordered);
        self.ordered += step.add;
        step.retire.iter().for_each(|at| self.instances[*at].standing = Leaving);
        let (now_available, now_staying) = tallies(self);
        assert!(step.add == 0 || self.instances.len() + self.ordered <= replicas + surge, "surge");
        let current = seen.iter().filter(|it| !it.is_outdated && it.standing != Leaving).count();
        let is_shrinking = staying > replicas + surge || current > replicas;
        assert!(now_staying <= replicas + surge);
        if is_shrinking && step.retire.iter().any(|at| seen[*at].is_marked) {
            // The user has chosen, whatever that costs.
            return assert!(now_staying >= replicas.saturating_sub(unavailable).min(available));
        }
        if !self.is_blind {
            assert!(
                now_available >= available.min(replicas.saturating_sub(unavailable)),
                "availability"
            );
        } else if !is_shrinking && replicas > 0 {
            assert_eq!(now_available, available, "an instance was given up blindly");
        }
        if has_failed_successor && !self.is_blind {
            assert!(
                now_available >= available.min(replicas),
                "a failed instance cost a healthy one"
            );
        }
    }

    fn suffer(&mut self, event: &Event) {
        let len = self.instances.len().max(1);
        match *event {
            Event::Pass => self.pass(),
            Event::Appears if self.ordered > 0 => {
                self.instances.push(candidate(self.made, Unready, false));
                (self.ordered, self.made) = (self.ordered - 1, self.made + 1);
            }
            Event::Becomes(at, standing) => {
                let staying = self.instances.get_mut(at % len).filter(|it| it.standing != Leaving);
                staying.into_iter().for_each(|it| it.standing = standing);
            }
            Event::Goes(at)
                if self.instances.get(at % len).is_some_and(|it| it.standing == Leaving) =>
            {
                self.instances.remove(at % len);
            }
            Event::Marked(at) => {
                self.instances.get_mut(at % len).into_iter().for_each(|it| it.is_marked = true);
            }
            Event::Scaled(replicas) => self.goal.replicas = replicas,
            Event::Edited => self.goal.may_replace = false,
            Event::ModelApplied if !self.goal.may_replace => {
                self.goal.may_replace = true;
                self.instances.iter_mut().for_each(|it| it.is_outdated = true);
            }
            Event::Blind(is_blind) => self.is_blind = is_blind,
            Event::Appears | Event::Goes(_) | Event::ModelApplied => {}
        }
    }

    /// From now on every new instance boots, and every drain ends. Old ones never recover.
    fn finish(&mut self) {
        self.is_blind = false;
        self.suffer(&Event::ModelApplied);
        for _ in 0..60 {
            self.pass();
            (0..self.ordered).for_each(|_| self.suffer(&Event::Appears));
            self.instances.retain(|it| it.standing != Leaving);
            self.instances
                .iter_mut()
                .filter(|it| !it.is_outdated)
                .for_each(|it| it.standing = Available);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(9),
        failure_persistence: None,
        cases: 1000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_rollout_exceeds_its_surge_or_drops_below_its_availability_and_each_ends(
        goal in any_goal(),
        events in prop::collection::vec(any_event(), 0..150),
    ) {
        let mut set = ScaleSet::rolling(goal);
        events.iter().for_each(|event| set.suffer(event));
        set.finish();
        prop_assert_eq!(set.count(|it| it.is_outdated), 0);
        prop_assert_eq!(set.instances.len(), set.goal.replicas);
        prop_assert_eq!(next_step(set.goal, &set.instances, 0), Step::default());
    }

    #[test]
    fn a_smooth_rollout_makes_each_instance_once(goal in any_goal()) {
        let mut set = ScaleSet::rolling(goal);
        set.finish();
        prop_assert_eq!(set.made, goal.replicas * 2);
    }
}

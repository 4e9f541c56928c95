//! The failure windows at their real lengths.

use super::*;

const RESYNC: Duration = Duration::from_mins(10);
const CONFIG_DEGRADED: &str = "CloudConfigControllerDegraded";
const TRUST_DEGRADED: &str = "TrustedCABundleControllerControllerDegraded";

impl Operator {
    fn settled() -> Self {
        let mut operator = Self::default();
        operator.pass(-1000, &[]);
        operator
    }

    /// One pass in which every other part is done. Returns the delay that it asks for.
    fn try_at(&mut self, clock: i64, part: Part, outcome: &Outcome) -> Duration {
        let rules = Rules::new(&PARTS, Duration::from_mins(2), RESYNC);
        let mut pass = Pass::new(Intent::Apply, 1, is_provisioned(&self.status));
        for it in PARTS {
            pass.report(it, if it == part { outcome.clone() } else { Outcome::Done });
        }
        let (memory, now) = (self.memory.clone(), Timestamp::from_second(clock).unwrap());
        let verdict = decide(&rules, &read(&self.status), memory, &pass, now);
        write(&mut self.status, &verdict.conditions);
        self.memory = verdict.memory;
        verdict.next_try
    }

    /// Fails from `clock` on, with no pass but those that it asks for. Returns when `kind` is True.
    fn fail_until(&mut self, kind: &str, mut clock: i64, part: Part) -> i64 {
        for _ in 0..100 {
            let delay = self.try_at(clock, part, &blip());
            assert!(self.is(RETRYING) && delay <= Duration::from_mins(1), "no retry at {clock}");
            if self.is(kind) {
                return clock;
            }
            clock += i64::try_from(delay.as_secs()).unwrap();
        }
        panic!("{kind} is still False at {clock}");
    }

    fn is(&self, kind: &str) -> bool {
        self.get(kind).status == "True"
    }
}

#[test]
fn p_18_each_window_ends_on_time_without_an_event_and_none_stacks() {
    for (part, section) in [(CONFIG, CONFIG_DEGRADED), (TRUST, TRUST_DEGRADED)] {
        assert_eq!(Operator::default().fail_until(section, 0, part), 120, "{section}");
    }
    for part in PARTS {
        let mut operator = Operator::default();
        assert_eq!(operator.fail_until(DEGRADED, 0, part), 150, "{part:?}");
        assert!(operator.get(DEGRADED).message.ends_with(": 500"));
    }
}

#[test]
fn one_success_starts_the_window_again() {
    for part in PARTS {
        let mut operator = Operator::settled();
        operator.try_at(0, part, &blip());
        operator.try_at(100, part, &Outcome::Done);
        assert_eq!(operator.fail_until(DEGRADED, 151, part), 151 + 150, "{part:?}");
    }
}

#[test]
fn a_gap_of_more_than_150_seconds_starts_the_window_again() {
    for (resumed, degraded) in [(150, 150), (151, 151 + 120)] {
        let mut operator = Operator::settled();
        operator.try_at(0, TRUST, &blip());
        assert_eq!(operator.fail_until(TRUST_DEGRADED, resumed, TRUST), degraded);
    }
}

#[test]
fn a_pass_that_skips_the_failing_work_leaves_its_window_open() {
    let mut operator = Operator::settled();
    operator.try_at(0, TRUST, &blip());
    operator.try_at(60, TRUST, &Outcome::Blocked);
    assert!(!operator.is(TRUST_DEGRADED));
    operator.try_at(121, TRUST, &blip());
    assert!(operator.is(TRUST_DEGRADED));
}

#[test]
fn a_restart_keeps_the_window_but_must_see_the_failure_for_15_seconds() {
    for (restarted, degraded) in [(60, 150), (145, 160), (3600, 3615)] {
        let mut operator = Operator::settled();
        operator.try_at(0, CONFIG, &blip());
        operator.memory = Memory::default();
        assert_eq!(operator.fail_until(DEGRADED, restarted, CONFIG), degraded);
    }
}

#[test]
fn a_permanent_failure_degrades_at_once_and_waits_for_the_resync() {
    for part in [CONFIG, TRUST, OPERANDS] {
        let mut operator = Operator::settled();
        let delay = operator.try_at(0, part, &Failure::permanent("Corrupt", "line 3").into());
        assert_eq!(delay, RESYNC, "{part:?}");
        operator.says(&[
            "Available=True/AsExpected",
            "Retrying=False/AsExpected",
            "Degraded=True/SyncingFailed",
            "Upgradeable=False/Corrupt",
        ]);
    }
}

//! Holds the statuses of one object, as a watcher sees them, against the status rules.
//!
//! It shares no logic with [`decide`](crate::decide), so that the two cannot be wrong together.

use std::fmt;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::condition::{
    Condition, DEGRADED, DELETING, PAUSED, PROGRESSING, READY, RETRYING, SUMMARIES, Truth, find,
    is_true, stated_window,
};

/// One stored version of an object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sighting {
    /// When it was seen.
    pub at: Timestamp,
    /// `metadata.generation`.
    pub generation: i64,
    /// Whether it has a deletion timestamp.
    pub deleting: bool,
    /// The latch in status.
    pub provisioned: bool,
    /// Whether something that outlives status, such as a provider ID, shows that it has run.
    pub ran_before: bool,
    /// `status.conditions`.
    pub conditions: Vec<Condition>,
}

/// A broken rule.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// The rule's number in the manual.
    pub rule: u8,
    /// What was wrong.
    pub problem: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rule {}: {}", self.rule, self.problem)
    }
}

/// Checks each version of one object, and each change from the version before.
#[derive(Clone, Debug)]
pub struct Checker {
    window: SignedDuration,
    access: Option<&'static str>,
    optional: Vec<&'static str>,
    ready: &'static str,
    sections: Vec<(&'static str, Checker)>,
    last: Sighting,
}

impl Checker {
    /// For an operator that runs with this failure window.
    pub fn new(window: Duration) -> Self {
        let window = window.try_into().unwrap_or(SignedDuration::MAX);
        Self {
            window,
            access: None,
            optional: Vec::new(),
            ready: READY,
            sections: Vec::new(),
            last: Sighting::default(),
        }
    }

    /// Names the condition that is False when credentials are refused.
    #[must_use]
    pub fn with_access(self, kind: &'static str) -> Self {
        Self { access: Some(kind), ..self }
    }

    /// Names the label of an optional part.
    #[must_use]
    pub fn with_optional(mut self, label: &'static str) -> Self {
        self.optional.push(label);
        self
    }

    /// For an API that has another word for `Ready`, in its sections too.
    #[must_use]
    pub fn with_ready_called(self, ready: &'static str) -> Self {
        Self { ready, ..self }
    }

    /// Names the prefix of a section, and gives the section's own failure window.
    #[must_use]
    pub fn with_section(mut self, prefix: &'static str, window: Duration) -> Self {
        self.sections.push((prefix, Self::new(window)));
        self
    }

    /// The rules that this version breaks.
    pub fn check(&mut self, mut seen: Sighting) -> Vec<Violation> {
        let mut found = Vec::new();
        for (prefix, checker) in &mut self.sections {
            checker.ready = self.ready;
            for Violation { rule, problem } in checker.check_section(prefix, &mut seen) {
                found.push(Violation { rule, problem: format!("in {prefix}, {problem}") });
            }
        }
        for ready in seen.conditions.iter_mut().filter(|it| it.kind == self.ready) {
            ready.kind = READY.into();
        }
        let mut require = |rule: u8, holds: bool, problem: &str| {
            if !holds {
                found.push(Violation { rule, problem: problem.into() });
            }
        };
        // An empty status is a new or moved object; an unchanged one was written by someone else.
        let written =
            seen.conditions != self.last.conditions || seen.provisioned != self.last.provisioned;
        if written && !seen.conditions.is_empty() {
            self.check_form(&seen, &mut require);
            if is_true(&seen.conditions, PAUSED) {
                let others = |it: &Sighting| -> Vec<Condition> {
                    it.conditions.iter().filter(|it| it.kind != PAUSED).cloned().collect()
                };
                require(8, others(&seen) == others(&self.last), "changed while paused");
            } else {
                self.check_summaries(&seen, &mut require);
                self.check_window(&seen, &mut require);
            }
        }
        self.last = seen;
        found
    }

    /// Takes a section's conditions out of `whole`, and checks them as an object of their own.
    fn check_section(&mut self, prefix: &str, whole: &mut Sighting) -> Vec<Violation> {
        let own = whole.conditions.extract_if(.., |it| it.kind.starts_with(prefix));
        let mut conditions: Vec<_> =
            own.map(|it| Condition { kind: it.kind.replacen(prefix, "", 1), ..it }).collect();
        if is_true(&whole.conditions, PAUSED) {
            return Vec::new();
        }
        let told = [RETRYING, DEGRADED].map(|kind| lines(&whole.conditions, kind)).concat();
        let causes = [RETRYING, DEGRADED].map(|kind| lines(&conditions, kind)).concat();
        let untold = causes.iter().any(|cause| !told.contains(cause));
        // A section has no Progressing of its own.
        conditions.extend(find(&whole.conditions, PROGRESSING).cloned());
        let mut found = self.check(Sighting { provisioned: true, conditions, ..whole.clone() });
        if untold {
            found.push(Violation { rule: 8, problem: "a cause is not in the summaries".into() });
        }
        found
    }

    fn check_form(&self, seen: &Sighting, require: &mut impl FnMut(u8, bool, &str)) {
        require(2, seen.provisioned || !self.last.provisioned, "the latch was cleared");
        for (index, new) in seen.conditions.iter().enumerate() {
            let mut require = |rule, holds: bool, problem: &str| {
                if !holds {
                    require(rule, false, &format!("{} {problem}", new.kind));
                }
            };
            require(5, find(&seen.conditions[..index], &new.kind).is_none(), "is listed twice");
            let camel = new.reason.starts_with(|c: char| c.is_ascii_uppercase())
                && new.reason.chars().all(|c| c.is_ascii_alphanumeric());
            require(9, camel, "has no CamelCase reason");
            require(9, !is_volatile(&new.message), "quotes a time or a request id");
            let generation = new.observed_generation;
            require(8, generation <= Some(seen.generation), "claims a future generation");
            if let Some(old) = find(&self.last.conditions, &new.kind) {
                require(8, generation >= old.observed_generation, "went back a generation");
                // A window that starts again is the one transition without a new answer.
                let may_move = old.status != new.status || new.kind == RETRYING;
                let moved = old.last_transition_time != new.last_transition_time;
                require(9, may_move || !moved, "moved its transition time without a transition");
            }
        }
    }

    fn check_summaries(&self, seen: &Sighting, require: &mut impl FnMut(u8, bool, &str)) {
        let conditions = seen.conditions.as_slice();
        for kind in [READY, PROGRESSING, RETRYING, DEGRADED] {
            require(8, find(conditions, kind).is_some(), &format!("{kind} is missing"));
        }
        let Some(ready) = find(conditions, READY) else { return };
        let alarms = [PROGRESSING, RETRYING, DEGRADED].map(|kind| lines(conditions, kind)).concat();
        for kind in [PROGRESSING, RETRYING, DEGRADED] {
            let agrees = is_true(conditions, kind) != lines(conditions, kind).is_empty();
            require(8, agrees, &format!("{kind} disagrees with its message"));
        }

        let deleting_first = conditions.first().is_some_and(|first| first.kind == DELETING);
        require(7, seen.deleting == deleting_first, "Deleting is not first, or not due");
        if seen.deleting {
            return require(7, ready.status == Truth::False, "Ready is not False while deleting");
        }

        let has_run = seen.provisioned || seen.ran_before;
        require(
            4,
            has_run || ready.status == Truth::False,
            "Ready is not False before provisioning",
        );
        require(
            2,
            seen.provisioned || seen.ran_before || ready.status != Truth::True,
            "Ready lacks the latch",
        );
        if ready.status != Truth::True {
            require(9, !ready.message.is_empty(), "Ready gives no cause");
            let explained = !alarms.is_empty() || ready.reason == "NotExamined";
            require(8, explained, "not Ready, yet nothing is waiting or failing");
        }
        let refused = self.access.and_then(|kind| find(conditions, kind));
        if refused.is_some_and(|access| access.status == Truth::False) {
            require(1, is_true(conditions, DEGRADED), "refused credentials do not degrade");
            let unknown = !seen.provisioned || ready.status == Truth::Unknown;
            require(4, unknown, "refused credentials leave Ready other than Unknown");
        }
        for line in lines(conditions, READY) {
            let label = line.split(':').next().unwrap_or_default();
            require(10, !self.optional.contains(&label), "an optional part counts against Ready");
        }
        for part in conditions.iter().filter(|it| !SUMMARIES.contains(&it.kind.as_str())) {
            let explained = part.status != Truth::False || !alarms.is_empty();
            require(8, explained, &format!("{} is False, but no summary says so", part.kind));
        }
    }

    fn check_window(&self, seen: &Sighting, require: &mut impl FnMut(u8, bool, &str)) {
        let conditions = seen.conditions.as_slice();
        let Some(retrying) = find(conditions, RETRYING) else { return };
        if seen.at.duration_since(retrying.last_transition_time) >= self.window {
            return;
        }
        let blips = lines(conditions, RETRYING);
        let early = lines(conditions, DEGRADED).iter().any(|line| blips.contains(line));
        require(3, !early, "a transient failure degrades inside the window");
        let against_ready = lines(conditions, READY);
        let fell = is_true(&self.last.conditions, READY) && !against_ready.is_empty();
        let on_a_blip = fell && !seen.deleting && against_ready.iter().all(|it| blips.contains(it));
        require(3, !on_a_blip, "Ready fell inside the window");
    }
}

fn lines<'a>(conditions: &'a [Condition], kind: &str) -> Vec<&'a str> {
    let is_remark = |it: &&Condition| {
        kind == DEGRADED && it.status == Truth::False && stated_window(&it.message).is_some()
    };
    let causes = find(conditions, kind).filter(|it| !is_remark(it));
    causes.map(|it| it.message.lines().collect()).unwrap_or_default()
}

/// Looks for `req-` before an id, and for a time of day that follows a date.
fn is_volatile(message: &str) -> bool {
    let shape: String = message.chars().map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
    let request_id = message
        .split("req-")
        .skip(1)
        .any(|rest| rest.get(..8).is_some_and(|id| id.chars().all(|c| c.is_ascii_hexdigit())));
    request_id || shape.contains("00T00:00:00") || shape.contains("00 00:00:00")
}

#[cfg(test)]
mod tests {
    use super::*;

    type Row = (&'static str, Truth, &'static str);

    fn sighting(changes: &[Row]) -> Sighting {
        let mut rows = vec![(READY, Truth::True, "")];
        rows.extend([PROGRESSING, RETRYING, DEGRADED].map(|kind| (kind, Truth::False, "")));
        for change in changes {
            rows.retain(|row| row.0 != change.0);
            rows.push(*change);
        }
        let condition = |(kind, status, message): Row| Condition {
            kind: kind.into(),
            status,
            reason: "Reason".into(),
            message: message.into(),
            last_transition_time: Timestamp::UNIX_EPOCH,
            observed_generation: Some(1),
        };
        let conditions = rows.into_iter().map(condition).collect();
        Sighting { generation: 1, provisioned: true, conditions, ..Sighting::default() }
    }

    #[test]
    fn each_untruth_is_caught_under_its_rule() {
        use Truth::{False, True, Unknown};
        let blip = (RETRYING, True, "network: 503");
        let refused = [("Login", False, "no"), (DEGRADED, True, "credentials: no")];
        let bastion = [(READY, False, "bastion: no"), (DEGRADED, True, "bastion: no")];
        let cases = [
            (2, Sighting { provisioned: false, ..sighting(&[]) }),
            (3, sighting(&[blip, (DEGRADED, True, "network: 503")])),
            (3, sighting(&[blip, (READY, Unknown, "network: 503")])),
            (4, sighting(&refused)),
            (7, Sighting { deleting: true, ..sighting(&[blip]) }),
            (8, sighting(&[(READY, False, "network: gone")])),
            (8, sighting(&[("NetworkReady", False, "gone")])),
            (8, Sighting { generation: 0, ..sighting(&[blip]) }),
            (8, sighting(&[(PAUSED, True, ""), blip])),
            (9, sighting(&[(RETRYING, True, "network: failed (req-0a1b2c3d-11)")])),
            (9, sighting(&[(RETRYING, True, "network: down since 2026-01-02T03:04:05Z")])),
            (10, sighting(&bastion)),
        ];
        for (rule, bad) in cases {
            let mut checker = Checker::new(Duration::from_secs(120))
                .with_access("Login")
                .with_optional("bastion");
            assert_eq!(checker.check(sighting(&[])), []);
            let found = checker.check(bad.clone());
            assert!(found.iter().any(|it| it.rule == rule), "rule {rule}: {found:?} for {bad:?}");
        }
    }
}

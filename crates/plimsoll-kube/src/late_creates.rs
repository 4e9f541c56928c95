//! Create requests that got no answer. A cloud may still carry one out, so a deletion waits for it,
//! and the wait is kept on the object, where it outlives the process and a move.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kube::Resource;
use kube::api::ObjectMeta;
use tokio::time::Instant;

use crate::{Context, Reconciler, Stopped};

/// A JSON object that says until when each is waited for.
const ANNOTATION: &str = "plimsoll.infrastructure.cluster.x-k8s.io/late-creates";
/// Deadlines that differ by less are one, as the two clocks read it at different moments.
const SLACK: SignedDuration = SignedDuration::from_secs(1);

/// The requests that an object's annotation lists, by what they would create.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LateCreates(BTreeMap<String, Timestamp>);

impl LateCreates {
    /// How long a request that got no answer is waited for, at most.
    pub const LONGEST: Duration = Duration::from_mins(1);

    pub fn of(meta: &ObjectMeta) -> Self {
        let text = meta.annotations.as_ref().and_then(|all| all.get(ANNOTATION));
        Self(text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default())
    }

    /// Until when `subject` may still come to exist, unless that time has passed.
    pub fn deadline(&self, subject: &str) -> Option<Instant> {
        Some(Instant::now() + left(*self.0.get(subject)?, Timestamp::now())?)
    }

    /// Ends a pass: stores the deadlines that this process knows, and drops those that have passed.
    pub async fn keep<R: Reconciler>(
        cx: &mut Context<R>,
        known: impl IntoIterator<Item = (String, Instant)>,
    ) -> Result<(), Stopped> {
        let (old, now) = (Self::of(cx.object.meta()), Timestamp::now());
        let waits = known.into_iter().map(|(subject, at)| (subject, at - Instant::now()));
        let new = old.with(waits, now);
        if let Some(next) = new.0.values().filter_map(|until| left(*until, now)).min() {
            cx.pass.fresh_for(next);
        }
        if new == old {
            return Ok(());
        }
        let text = (!new.0.is_empty()).then(|| serde_json::json!(new.0).to_string());
        cx.claim(&[(ANNOTATION, text)]).await
    }

    fn with(&self, waits: impl Iterator<Item = (String, Duration)>, now: Timestamp) -> Self {
        let mut all = self.0.clone();
        for (subject, wait) in waits {
            let Ok(until) = now.checked_add(wait) else { continue };
            if all.get(&subject).is_none_or(|old| until.duration_since(*old) > SLACK) {
                all.insert(subject, until);
            }
        }
        all.retain(|_, until| left(*until, now).is_some());
        Self(all)
    }
}

/// A time that is further off than any wait, and than clocks differ, was not written by us.
fn left(until: Timestamp, now: Timestamp) -> Option<Duration> {
    let left = Duration::try_from(until.duration_since(now)).ok()?;
    (!left.is_zero() && left <= LateCreates::LONGEST * 2).then_some(left)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_is_stored_once_moved_only_by_a_new_request_and_dropped_when_it_has_passed() {
        let at = |seconds| Timestamp::UNIX_EPOCH + Duration::from_secs(seconds);
        let wait = |millis| [("port".to_owned(), Duration::from_millis(millis))].into_iter();
        let first = LateCreates::default().with(wait(60_000), at(0));
        assert_eq!(first.0["port"], at(60));
        assert_eq!(first.with(wait(50_003), at(10)), first);
        assert_eq!(first.with(wait(60_000), at(10)).0["port"], at(70));
        assert_eq!(first.with(wait(0), at(60)), LateCreates::default());
        assert_eq!(left(at(86_400), at(0)), None);
    }
}

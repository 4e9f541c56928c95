//! Following Azure's long-running operations: one poll when it is due, and never a sleep.

use std::collections::HashSet;
use std::time::Duration;

use plimsoll_core::{Failure, Impact, Wait};
use serde_json::Value;
use tokio::time::Instant;

use super::inventory::Running;
use super::{Found, Reader};
use crate::api::OperationState;
use crate::client::{Id, Method, Operation, Progress, RECHECK};

pub(super) const QUICKEST_POLL: Duration = Duration::from_secs(1);
const SLOWEST_POLL: Duration = Duration::from_secs(15);
/// A `Location` gives a failed operation's own 5xx for ever, which looks like an outage.
const MOST_FAILED_POLLS: u32 = 8;

/// The operations of one object, during one pass.
pub(super) struct Ledger {
    entries: Vec<(OperationState, Operation)>,
    observed: HashSet<Id>,
    /// Writes that were put off, because their parent is busy.
    pub queued: HashSet<Id>,
}

impl Ledger {
    /// An entry that cannot be read is dropped. The resource's own state then shows when it ends.
    pub(super) fn of(stored: &[OperationState]) -> Self {
        let entries =
            stored.iter().filter_map(|it| Some((it.clone(), Operation::decode(&it.data)?)));
        Self { entries: entries.collect(), observed: HashSet::new(), queued: HashSet::new() }
    }

    fn get(&self, id: &Id) -> Option<&Operation> {
        self.entries.iter().map(|(_, operation)| operation).find(|it| id.is(&it.subject))
    }

    fn remove(&mut self, id: &Id) {
        self.entries.retain(|(_, operation)| !id.is(&operation.subject));
    }

    fn insert(&mut self, id: &Id, operation: &Operation) {
        if self.get(id) != Some(operation) {
            self.remove(id);
            let state = OperationState {
                method: operation.method.to_string(),
                service_name: id.kind().service.into(),
                name: id.name().into(),
                resource_group: id.group_name().into(),
                data: operation.encode(),
            };
            self.entries.push((state, operation.clone()));
        }
    }
}

/// What is being done to a resource, as a reason and as a verb.
pub(super) fn doing(method: &Method, creates: bool) -> (&'static str, &'static str) {
    match (method, creates) {
        (&Method::DELETE, _) => ("Deleting", "delete"),
        (_, true) => ("Creating", "create"),
        (_, false) => ("Updating", "update"),
    }
}

/// The wait for Azure to finish with a resource. One that is only being updated still serves.
pub(super) fn waiting(id: &Id, reason: &'static str) -> Wait {
    let wait = Wait::polled(reason, format!("Azure is {} {}", reason.to_lowercase(), id.label()));
    wait.with_impact(if reason == "Updating" { Impact::Serving } else { Impact::Broken })
}

impl Reader {
    /// The list for the object's status. After a pass that `finished` all its steps, an operation
    /// that no step asked about concerns something that has left the spec.
    pub(crate) fn operations(&self, finished: bool) -> Vec<OperationState> {
        let ledger = self.ledger.lock();
        let matters =
            |it: &Operation| !finished || ledger.observed.iter().any(|id| id.is(&it.subject));
        ledger
            .entries
            .iter()
            .filter(|(_, it)| matters(it))
            .map(|(state, _)| state.clone())
            .collect()
    }

    /// The creates of this pass's resources that got no answer, each with the end of its wait.
    pub(crate) fn late_creates(&self) -> Vec<(String, Instant)> {
        let expected = |id: &Id| Some((id.key().into(), self.work.expected_until(id)?));
        self.ledger.lock().observed.iter().filter_map(expected).collect()
    }

    /// [`Reader::find`] for a resource that we may write, and so may be waiting for.
    pub(crate) async fn observe(&self, id: &Id) -> Result<Option<Found>, Failure> {
        let operation = self.follow(id).await?;
        let setback = self.inventory.setbacks.lock().get(id).cloned();
        let going = operation.as_ref().is_some_and(|it| it.method == Method::DELETE);
        let busy = match operation {
            Some(Operation { method, creates, .. }) => {
                // Or else each new try would close the failure window.
                if let Some(setback) = setback
                    .as_ref()
                    .filter(|it| it.method == method && (going || !self.occasion.deleting))
                {
                    return Err(setback.failure.clone());
                }
                Some(waiting(id, doing(&method, creates).0).relayed())
            }
            None if self.ledger.lock().queued.contains(id) => {
                let message =
                    format!("{} waits for other work on {}", id.label(), id.root().label());
                Some(Wait::polled("Queued", message).with_impact(Impact::Serving))
            }
            None => self.late_create(id).await?,
        };
        let mut found = match busy {
            None => self.find(id).await?,
            Some(_) => {
                let seen = self.peek(id).await.ok().flatten();
                Some(seen.unwrap_or_else(|| Found::new(id.clone(), Value::Null)))
            }
        };
        if let Some(found) = &mut found {
            (found.busy, found.going, found.setback) = (busy, going, setback.map(|it| it.failure));
        }
        Ok(found)
    }

    /// A deletion waits for a create that got no answer, lest it land afterwards and leak.
    async fn late_create(&self, id: &Id) -> Result<Option<Wait>, Failure> {
        if let Some(until) = self.recorded_late.deadline(id.key()) {
            self.work.inherit_late(id, until);
        }
        let until = self.work.expected_until(id).filter(|_| self.occasion.deleting);
        let Some(until) = until else { return Ok(None) };
        let may_land = Instant::now() < until;
        if self.refresh(id).await?.is_none() && may_land {
            let message = format!(
                "a request to create {} got no answer, and may still be carried out",
                id.label()
            );
            return Ok(Some(Wait::polled("WaitingForLateCreate", message)));
        }
        self.work.stop_expecting(id);
        Ok(None)
    }

    pub(super) fn begin(&self, id: &Id, operation: Operation, pause: Option<Duration>) {
        self.schedule(id, self.due_now(operation), pause);
    }

    pub(super) fn end(&self, id: &Id) {
        self.ledger.lock().remove(id);
        self.work.running.lock().remove(id);
    }

    fn due_now(&self, operation: Operation) -> Running {
        let now = Instant::now();
        Running {
            operation,
            owner: self.occasion.uid.clone(),
            started: now,
            due: now,
            failed_polls: 0,
        }
    }

    fn schedule(&self, id: &Id, running: Running, pause: Option<Duration>) {
        let usual = (running.started.elapsed() / 8).clamp(QUICKEST_POLL, SLOWEST_POLL);
        let due = Instant::now() + pause.unwrap_or(usual);
        self.ledger.lock().insert(id, &running.operation);
        self.next_look.offer(due);
        self.work.note(id, Running { due, ..running });
    }

    /// Our operation on a resource, if it is still running.
    async fn follow(&self, id: &Id) -> Result<Option<Operation>, Failure> {
        // Memory knows the pace, and also any operation whose write to status was lost.
        let known =
            self.work.running.lock().get(id).filter(|it| it.owner == self.occasion.uid).cloned();
        let stored = {
            let mut ledger = self.ledger.lock();
            ledger.observed.insert(id.clone());
            ledger.get(id).cloned()
        };
        let Some(running) = known.or_else(|| Some(self.due_now(stored?))) else { return Ok(None) };
        let operation = running.operation.clone();
        self.ledger.lock().insert(id, &operation);
        if Instant::now() < running.due {
            self.next_look.offer(running.due);
            return Ok(Some(operation));
        }
        match self.session.poll(&operation).await {
            Ok(Progress::Running(pause)) => {
                self.schedule(id, Running { failed_polls: 0, ..running }, pause);
                return Ok(Some(operation));
            }
            Err(failure)
                if !operation.answers_in_polls() || running.failed_polls < MOST_FAILED_POLLS =>
            {
                self.work.note(
                    id,
                    Running { failed_polls: running.failed_polls.saturating_add(1), ..running },
                );
                return Err(failure.context(format!("cannot follow the work on {}", id.label())));
            }
            Ok(Progress::Failed(failure)) => self.record_failure(id, &operation, failure),
            Ok(Progress::Succeeded) => drop(self.inventory.setbacks.lock().remove(id)),
            Ok(Progress::Untraceable) | Err(_) => {}
        }
        // Only now may a sibling be written, since it needs the parent's new ETag.
        let refreshed = self.refresh(id).await;
        self.end(id);
        refreshed.map(|_| None)
    }

    fn record_failure(&self, id: &Id, operation: &Operation, failure: Failure) {
        let (_, verb) = doing(&operation.method, operation.creates);
        let impact = if operation.creates { Impact::Broken } else { Impact::Serving };
        let failure =
            failure.context(format!("Azure could not {verb} {}", id.label())).with_impact(impact);
        let is_news = self.inventory.setbacks.lock().get(id).is_none_or(|it| it.failure != failure);
        if let Some(events) = self.occasion.events.as_ref().filter(|_| is_news) {
            events.warning(failure.why().reason(), failure.why().message());
        }
        self.inventory.set_back(id, operation.method.clone(), failure, self.longest_pause());
    }

    pub(super) fn longest_pause(&self) -> Duration {
        RECHECK.min(self.occasion.sync_period)
    }
}

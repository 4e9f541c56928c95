//! Making one write, and showing its effect to all who read.

use std::time::Duration;

use plimsoll_core::{Failure, Impact, graph};
use plimsoll_kube::late_creates::LateCreates;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::operations::{QUICKEST_POLL, doing};
use super::request::Change;
use super::{Arm, Found, Reader, Request};
use crate::client::kind::Reading;
use crate::client::{Guard, Method, Operation, Write, Written, kind, reason};

impl graph::Cloud for Arm {
    type Reader = Reader;
    type Request = Request;

    fn reader(&self) -> &Reader {
        &self.reader
    }

    /// It also succeeds without a write when the graph had better look again.
    async fn send(&self, request: &Request) -> Result<(), Failure> {
        let (reader, id) = (&self.reader, &request.id);
        self.keep_pause(request)?;
        let mut last_write = reader.work.turn(id.root().key()).await;
        let takes_children_along = request.change == Change::Delete && id.root() == id;
        if reader.work.is_locked(id) && !takes_children_along {
            reader.ledger.lock().queued.insert(id.clone());
            reader.next_look.offer(Instant::now() + QUICKEST_POLL);
            return Ok(());
        }
        // Not every type obeys If-None-Match, and a create must never overwrite. Another pass
        // may have made it while this one waited for its turn.
        let just_seen_absent = reader.absent.lock().get(id).copied() > *last_write;
        if request.creates() && !just_seen_absent && reader.refresh(id).await?.is_some() {
            return Ok(());
        }
        reader.absent.lock().remove(id);
        let written = self.write(request).await;
        *last_write = Some(Instant::now());
        match written {
            Ok(Written::Accepted { answer, operation }) => {
                if let Some(events) = &reader.occasion.events {
                    events.normal(
                        doing(&request.method(), request.creates()).0,
                        &format!("asked Azure to {request}"),
                    );
                }
                self.accept(request, answer, operation).await
            }
            Ok(Written::Outdated) => reader.refresh(id).await.map(drop),
            Err(failure) => Err(self.reject(request, failure)),
        }
    }
}

impl Arm {
    /// Repeats a failure from memory, until its pause is over or the user has changed something.
    fn keep_pause(&self, request: &Request) -> Result<(), Failure> {
        let setback = self.reader.inventory.setbacks.lock().get(&request.id).cloned();
        let applies = setback
            .filter(|it| it.method == request.method() && it.at > self.reader.occasion.changed_at);
        match applies.and_then(|it| Some((it.pause.checked_sub(it.at.elapsed())?, it.failure))) {
            Some((left, failure)) => Err(failure.again_in(left)),
            None => Ok(()),
        }
    }

    async fn write(&self, request: &Request) -> Result<Written, Failure> {
        let tags =
            |operation, tags| Some(json!({"operation": operation, "properties": {"tags": tags}}));
        let (body, guard) = match &request.change {
            Change::Create(body) => (Some(body.clone()), Guard::Absent),
            Change::Replace(body, etag) => {
                (Some(body.clone()), etag.clone().map_or(Guard::None, Guard::Unchanged))
            }
            Change::SetTags(set) => (tags("Merge", set), Guard::None),
            Change::RemoveTags(removed) => (tags("Delete", removed), Guard::None),
            Change::Delete => (None, Guard::None),
        };
        let method = request.method();
        let id = if method == Method::PATCH {
            request.id.child(&kind::TAGS, "default")
        } else {
            request.id.clone()
        };
        // Cluster API has drained the node, so a graceful shutdown would only cost time.
        let is_forced = method == Method::DELETE && *id.kind() == kind::VM;
        let query = if is_forced { &[("forceDeletion", "true")][..] } else { &[] };
        let write = Write { method, id: &id, query, body: body.as_ref(), guard: &guard };
        match &self.reader.occasion.recorder {
            Some(recorder) => Box::pin(self.reader.rehearse(recorder, request, write)).await,
            None => self.reader.session.write(write).await,
        }
    }

    async fn accept(
        &self,
        request: &Request,
        answer: Value,
        operation: Option<(Box<Operation>, Option<Duration>)>,
    ) -> Result<(), Failure> {
        let (reader, id, method) = (&self.reader, &request.id, request.method());
        reader.work.stop_expecting(id);
        // A refusal that has been lifted must not be reported while the work runs.
        reader.inventory.setbacks.lock().retain(|of, it| of != id || it.is_of_an_operation());
        let shows_it = method == Method::PUT && answer["id"].is_string();
        // A child is read through its parent, which the end of the operation has read anyway.
        let is_read_later = operation.is_some() && id.kind().reading == Reading::InParent;
        if shows_it && !is_read_later {
            reader.show(id, Some(Found::new(id.clone(), answer)));
        }
        if let Some((operation, pause)) = operation {
            // Sending a resource again after its creation failed is still creating it.
            let setback =
                reader.inventory.setbacks.lock().get(id).map(|it| it.failure.why().impact());
            let creates =
                request.creates() || (method == Method::PUT && setback == Some(Impact::Broken));
            let operation = Operation { subject: id.to_string(), creates, ..*operation };
            reader.begin(id, operation, pause);
            return Ok(());
        }
        reader.end(id);
        reader.inventory.setbacks.lock().remove(id);
        if !shows_it {
            reader.refresh(id).await?;
        }
        Ok(())
    }

    fn reject(&self, request: &Request, failure: Failure) -> Failure {
        let (reader, id) = (&self.reader, &request.id);
        let failure = failure.context(format!("cannot {request}"));
        match (&failure, failure.why().reason()) {
            (_, reason::THROTTLED | reason::AUTHENTICATION_FAILED) => return failure,
            (Failure::Permanent(_), _) => {
                let impact = if request.creates() { Impact::Broken } else { Impact::Serving };
                let failure = failure.clone().with_impact(impact);
                reader.inventory.set_back(id, request.method(), failure, reader.longest_pause());
            }
            (_, reason::NO_ANSWER) if request.creates() => {
                let wait = LateCreates::LONGEST.min(reader.occasion.sync_period);
                reader.work.expect_late(id, Instant::now() + wait);
            }
            _ => {}
        }
        reader.doubt(id);
        failure
    }
}

//! A project's resources, read once and shared.
//!
//! Passes are frequent and cloud calls are dear. So each kind is listed once per project and
//! kept on a shelf, our own writes are applied to the shelf from their replies, and a shelf is
//! read again only when it is old, in doubt, or holds something that the cloud is working on.

mod berths;
mod call;
mod inventory;
mod item;
mod model;
mod reader;
mod rehearsal;
mod retag;
mod shelf;
mod unlisted;

use std::time::Duration;

use futures::FutureExt;
use plimsoll_core::{Failure, Impact, graph};
use plimsoll_kube::Events;
use plimsoll_kube::late_creates::LateCreates;
use tokio::time::Instant;

pub(crate) use self::call::{Call, Verb, without_nulls};
pub(crate) use self::inventory::Inventories;
pub(crate) use self::item::{Item, Scope, Tagged};
pub(crate) use self::model::*;
pub(crate) use self::reader::Reader;
pub(crate) use self::shelf::Items;
pub(crate) use crate::client::RECHECK;
use crate::client::reason;

/// One project, as one pass over one object may use it.
pub(crate) struct OpenStack {
    pub reader: Reader,
    pub events: Events,
    /// The object's UID.
    pub uid: String,
}

/// A deletion waits for all of an object's creates that got no answer at once, under this name.
const ANY_RESOURCE: &str = "*";

impl OpenStack {
    /// Takes on what an earlier process recorded.
    pub(crate) fn inherit(&self, recorded: &LateCreates) {
        if let Some(until) =
            recorded.deadline(ANY_RESOURCE).filter(|_| self.late_create().is_none())
        {
            self.reader.inventory.expect_late_create(&self.uid, until);
        }
    }

    /// Until when a create that got no answer may land, and leak if the object has gone by then.
    pub(crate) fn late_create(&self) -> Option<(String, Instant)> {
        Some((ANY_RESOURCE.into(), self.reader.inventory.late_create(&self.uid)?))
    }

    /// Readies a deletion's reads, and says how much longer a late create may still land.
    pub(crate) fn prepare_deletion(&mut self) -> Option<Duration> {
        self.reader.read_afresh();
        let until = self.reader.inventory.late_create(&self.uid)?;
        let left = until.checked_duration_since(Instant::now());
        if left.is_none() {
            self.reader.read_since(until);
        }
        left
    }
}

impl graph::Cloud for OpenStack {
    type Reader = Reader;
    type Request = Call;

    fn reader(&self) -> &Reader {
        &self.reader
    }

    async fn send(&self, call: &Call) -> Result<(), Failure> {
        if let Some(recorder) = &self.reader.recorder {
            return rehearsal::write(&self.reader, recorder, call).boxed().await;
        }
        let result = call.make(&self.reader).await;
        if call.verb == Verb::Create
            && result.as_ref().is_err_and(|it| it.why().reason() == reason::NO_ANSWER)
        {
            let until = Instant::now() + LateCreates::LONGEST.min(self.reader.sync_period);
            self.reader.inventory.expect_late_create(&self.uid, until);
        }
        match (result, &call.feature) {
            (Ok(()), _) => {}
            (Err(failure), Some(feature)) if failure.why().reason() == reason::NOT_IMPLEMENTED => {
                self.reader.inventory.lacking.lock().insert(feature.clone());
                return Ok(());
            }
            (Err(failure), _) if call.vital => return Err(failure.with_impact(Impact::Broken)),
            (Err(failure), _) => return Err(failure),
        }
        if !call.completes_a_creation(&self.reader) {
            let (reason, note) = call.event();
            self.events.normal(&reason, &note);
        }
        Ok(())
    }
}

//! A project's resources, read once and shared.
//!
//! Passes are frequent and cloud calls are dear. So each kind is listed once per project and
//! kept on a shelf, our own writes are applied to the shelf from their replies, and a shelf is
//! read again only when it is old, in doubt, or holds something that the cloud is working on.

mod call;
mod inventory;
mod item;
mod model;
mod reader;
mod retag;
mod shelf;

use plimsoll_core::{Failure, Impact, graph};
use plimsoll_kube::Events;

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
}

impl graph::Cloud for OpenStack {
    type Reader = Reader;
    type Request = Call;

    fn reader(&self) -> &Reader {
        &self.reader
    }

    async fn send(&self, call: &Call) -> Result<(), Failure> {
        match (call.make(&self.reader).await, &call.feature) {
            (Ok(()), _) => {}
            (Err(failure), Some(feature)) if failure.why().reason() == reason::NOT_IMPLEMENTED => {
                self.reader.inventory.lacking.lock().insert(feature.clone());
                return Ok(());
            }
            (Err(failure), _) if call.vital => return Err(failure.with_impact(Impact::Broken)),
            (Err(failure), _) => return Err(failure),
        }
        let (reason, note) = call.event();
        self.events.normal(&reason, &note);
        Ok(())
    }
}

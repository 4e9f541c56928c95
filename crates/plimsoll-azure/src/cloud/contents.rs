//! What a resource group holds.

use plimsoll_core::Failure;
use serde_json::Value;

use super::{Found, Reader};
use crate::client::{Id, Kind, kind};

const ANY: Kind = Kind { collection: "resources", noun: "resource", ..kind::GROUP };

impl Reader {
    /// Every resource in a group, of whatever type, with its tags and without its properties.
    /// The group's deletion may rest on this, so it is never a shared read.
    pub(crate) async fn contents(&self, group: &Id) -> Result<Vec<Found>, Failure> {
        let listed = self.session.list::<Value>(group, &ANY, &[]).await;
        let listed =
            listed.map_err(|it| it.context(format!("cannot look into {}", group.label())))?;
        let found =
            |body: Value| Found::new(Id::scope(body["id"].as_str().unwrap_or_default()), body);
        Ok(listed.into_iter().map(found).collect())
    }
}

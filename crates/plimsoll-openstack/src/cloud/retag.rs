//! Tags are written as a whole list. Built on a shared read, which may be minutes old, such a
//! write would drop the tags that others have set since.

use plimsoll_core::Failure;
use serde::Deserialize;
use serde_json::{Value, json};

use super::item::{Collection, Scope, Tagged};
use super::reader::Reader;

/// The difference that a call means to make to one item's tags.
pub(super) struct TagChange {
    collection: Collection,
    parents: Vec<String>,
    id: String,
    from: Vec<String>,
    to: Vec<String>,
}

impl TagChange {
    pub(super) fn new<T: Tagged>(scope: &Scope, item: &T, to: Vec<String>) -> Self {
        let parents = scope.path::<T>().into_iter().map(String::from).collect();
        let (id, from) = (item.id().into(), item.tags().to_vec());
        Self { collection: T::COLLECTION, parents, id, from, to }
    }

    pub(super) fn is_of_something_new(&self, reader: &Reader) -> bool {
        reader.created.lock().contains(&self.id)
    }

    /// Makes `body` apply this change to the tags that the item has right now.
    pub(super) async fn rebase(&self, reader: &Reader, body: &mut Value) -> Result<(), Failure> {
        if self.is_of_something_new(reader) {
            return Ok(());
        }
        let Collection { service, key, .. } = self.collection;
        let path: Vec<&str> = self.parents.iter().chain([&self.id]).map(String::as_str).collect();
        // If the item has gone, the write will say so.
        let Some(reply) = reader.session.get(service, &path).await? else { return Ok(()) };
        let present = Option::<Vec<String>>::deserialize(&reply[key]["tags"])?.unwrap_or_default();
        let fields = if body.get(key).is_some() { &mut body[key] } else { body };
        fields["tags"] = json!(self.applied_to(present));
        Ok(())
    }

    fn applied_to(&self, mut tags: Vec<String>) -> Vec<String> {
        tags.retain(|tag| self.to.contains(tag) || !self.from.contains(tag));
        let is_missing = |tag: &&String| !self.from.contains(tag) && !tags.contains(tag);
        let added: Vec<_> = self.to.iter().filter(is_missing).cloned().collect();
        [tags, added].concat()
    }
}

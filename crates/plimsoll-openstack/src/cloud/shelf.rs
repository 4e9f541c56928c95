//! The shared reads' shelves, as OpenStack's items go on them.

pub(super) use plimsoll_client::Freshness;

use super::item::Item;

pub(crate) type Items<T> = plimsoll_client::Items<T, ByItem>;
pub(crate) type Shelf<T> = plimsoll_client::Shelf<T, ByItem>;

/// Finds an item by its id, name, mark or parent.
pub(crate) struct ByItem;

impl<T: Item> plimsoll_client::Index<T> for ByItem {
    fn id(item: &T) -> &str {
        item.id()
    }

    fn terms(item: &T) -> impl Iterator<Item = &str> {
        [Some(item.name()), item.mark(), item.parent()]
            .into_iter()
            .flatten()
            .filter(|it| !it.is_empty())
    }

    fn is_changing(item: &T) -> bool {
        item.is_changing()
    }

    fn is_tombstone(item: &T) -> bool {
        item.is_tombstone()
    }
}

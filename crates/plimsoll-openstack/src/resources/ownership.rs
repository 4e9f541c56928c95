//! Proof that a cloud resource is ours.

use std::ops::Deref;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use plimsoll_core::{Failure, Impact, Wait};
use plimsoll_kube::Key;

use super::{Move, Tags};
use crate::cloud::{Call, Item, MARK_PREFIX, RECHECK, Reader, Tagged};

/// Keeps a mark well inside the 255 characters of a description.
const LONGEST_NAME: usize = 80;
pub(super) const DUPLICATE: &str = "it is a duplicate, from a request that got no answer";

/// The object that resources are made for.
#[derive(Clone, Debug)]
pub(crate) struct Owner {
    stem: String,
    deleting: bool,
}

impl Owner {
    /// Marks hold no UID, which a move changes. Neither part of a key can contain a colon.
    pub(crate) fn new(key: &Key, deleting: bool) -> Self {
        let mut name = key.name.clone();
        if name.len() > LONGEST_NAME {
            let hash = digest(&SHA256, name.as_bytes());
            let hash: String =
                hash.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
            name = format!("{name:.60}~{hash}");
        }
        Self { stem: format!("{MARK_PREFIX}{}:{name}:", key.namespace), deleting }
    }

    /// `name` is the one that our predecessor gives the resource, and `recorded` its id if known.
    pub(crate) fn claim(
        &self,
        role: &str,
        name: impl Into<String>,
        recorded: Option<&str>,
    ) -> Claim {
        Claim {
            mark: format!("{}{role}", self.stem),
            name: name.into(),
            recorded: recorded.filter(|id| !id.is_empty()).map(String::from),
            deleting: self.deleting,
        }
    }
}

/// All that can show one resource to be ours.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub mark: String,
    pub name: String,
    pub recorded: Option<String>,
    deleting: bool,
}

impl Claim {
    /// Finds the resource by its recorded id, else its mark, else as an unmarked resource of the
    /// project with the right name.
    pub(crate) async fn find<T: Item>(&self, cloud: &Reader) -> Result<Option<Owned<T>>, Failure> {
        match self.find_proven(cloud).await? {
            Some(owned) => Ok(Some(owned)),
            None => self.adopt(self.namesakes(cloud).await?),
        }
    }

    /// Finds the resource by its recorded id or its mark.
    pub(crate) async fn find_proven<T: Item>(
        &self,
        cloud: &Reader,
    ) -> Result<Option<Owned<T>>, Failure> {
        let recorded = match &self.recorded {
            Some(id) => cloud.by_id::<T>(id).await?,
            None => None,
        };
        let foreign = recorded.as_ref().and_then(|it| it.mark()).filter(|mark| *mark != self.mark);
        if let (Some(mark), Some(id), false) = (foreign, &self.recorded, self.deleting) {
            let noun = T::COLLECTION.noun;
            return Err(doubt(format!("{noun} {id} is recorded here, but is marked as {mark}")));
        }
        let mut marked = cloud.matching::<T>(&[&self.mark]).await?;
        marked.retain(|it| {
            it.mark() == Some(&self.mark) && Some(it.id()) != self.recorded.as_deref()
        });
        marked.sort_by(|a, b| a.seniority().cmp(&b.seniority()));
        let mut all = recorded.iter().filter(|_| foreign.is_none()).cloned().chain(marked);
        Ok(all.next().map(|item| Owned { item, duplicates: all.collect() }))
    }

    /// The project's unmarked resources that have our name. The caller checks their parent.
    pub(crate) async fn namesakes<T: Item>(&self, cloud: &Reader) -> Result<Vec<Arc<T>>, Failure> {
        let mut found = cloud.matching::<T>(&[&self.name]).await?;
        found.retain(|item| item.name() == self.name && item.mark().is_none());
        Ok(found)
    }

    /// Takes the only candidate. Nothing is written: it stays unmarked.
    pub(crate) fn adopt<T: Item>(
        &self,
        candidates: Vec<Arc<T>>,
    ) -> Result<Option<Owned<T>>, Failure> {
        if candidates.len() > 1 {
            let ids: Vec<_> = candidates.iter().map(|item| item.id()).collect();
            let (noun, name, ids) = (T::COLLECTION.noun, &self.name, ids.join(", "));
            return Err(doubt(format!(
                "several {noun}s are named {name} and none is marked as ours ({ids}); rename or delete the others"
            )));
        }
        Ok(candidates.into_iter().next().map(Owned::from))
    }
}

fn doubt(message: String) -> Failure {
    Failure::permanent("OwnershipInDoubt", message).with_impact(Impact::Unseen).again_in(RECHECK)
}

/// A resource of ours, with any late duplicates that a lost reply left.
#[derive(Clone, Debug)]
pub(crate) struct Owned<T> {
    pub item: Arc<T>,
    duplicates: Vec<Arc<T>>,
}

impl<T> From<Arc<T>> for Owned<T> {
    fn from(item: Arc<T>) -> Self {
        Self { item, duplicates: Vec::new() }
    }
}

impl<T> Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.item
    }
}

impl<T: Item> Owned<T> {
    pub(super) fn delete_duplicate(&self) -> Option<Call> {
        let duplicate = self.duplicates.iter().find(|it| it.busy().is_none())?;
        Some(Call::delete(&**duplicate).because(DUPLICATE))
    }

    /// The next step in removing it and its duplicates.
    pub(super) fn delete(&self) -> Move {
        match (self.delete_duplicate(), self.busy()) {
            (Some(call), _) => Move::Send(call),
            (None, None) => Move::Send(Call::delete(&*self.item)),
            (None, Some(state)) => {
                let message = format!("{} {} is {state}", T::COLLECTION.noun, self.name());
                Move::Wait(Wait::polled("Deleting", message))
            }
        }
    }
}

impl<T: Tagged> Owned<T> {
    /// The upkeep that every Neutron and Nova resource needs.
    pub(super) fn tidy(&self, tags: &Tags) -> Move {
        let retag = || tags.correct(self.tags()).map(|tags| Call::retag(&*self.item, tags));
        self.delete_duplicate().or_else(retag).map_or(Move::Settled, Move::Send)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mark(namespace: &str, name: &str) -> String {
        Owner::new(&Key::new(namespace, name), false).claim("network", "", None).mark
    }

    /// Marks are stored in users' clouds, so these two forms must never change.
    #[test]
    fn marks_keep_their_form() {
        assert_eq!(mark("a-b", "c"), "plimsoll:a-b:c:network");
        let long = format!("plimsoll:a:{}~1329e1bd71a6a7b2:network", "x".repeat(60));
        assert_eq!(mark("a", &"x".repeat(253)), long);
    }
}

//! Every resource, children included, with the indexes that keep each call cheap.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound::{Included, Unbounded};

use serde_json::Value;

use super::id::Id;
use super::json::guid;
use super::links;
use super::wire::Refusal;

pub(super) const SUCCEEDED: &str = "Succeeded";

#[derive(Clone)]
pub(super) struct Resource {
    pub id: Id,
    /// Without its children, and without what a read works out.
    pub body: Value,
    /// `provisioningState`.
    pub state: &'static str,
    /// Why the state is `Failed`.
    pub failure: Option<Refusal>,
    /// The operation that is running on it.
    pub operation: Option<String>,
    /// A VM's power state. Empty if it has none.
    pub power: &'static str,
    /// What ETags are made of.
    pub version: (u64, String),
    /// Its place among its siblings.
    pub order: u64,
    /// What it holds that nothing else may: an address, a port, a name.
    pub claims: Vec<String>,
    /// The keys of resources that go when it does.
    pub owned: Vec<String>,
}

impl Resource {
    pub(super) fn touch(&mut self) {
        self.version = (self.version.0 + 1, guid());
    }
}

#[derive(Default)]
pub(super) struct Store {
    resources: BTreeMap<String, Resource>,
    /// By the type's name in lower case.
    by_type: HashMap<String, BTreeSet<String>>,
    /// By the key that they refer to.
    users: HashMap<String, BTreeSet<String>>,
    claims: HashMap<String, String>,
    made: u64,
    /// What each change replaced, while the changes may yet be taken back.
    undo: Option<Vec<(String, Option<Resource>)>>,
}

impl Store {
    pub(super) fn get(&self, key: &str) -> Option<&Resource> {
        self.resources.get(key)
    }

    /// The id with the case of what is stored.
    pub(super) fn spelled(&self, id: &Id) -> Id {
        match (self.get(&id.key), &id.parent) {
            (Some(stored), _) => stored.id.clone(),
            (None, Some(parent)) => self.spelled(parent).child(&id.type_name, id.name()),
            (None, None) => id.clone(),
        }
    }

    /// All that lies below a key, parents first.
    pub(super) fn below(&self, key: &str) -> impl Iterator<Item = &Resource> + use<'_> {
        let prefix = format!("{key}/");
        let later = self.resources.range(prefix.clone()..);
        later.take_while(move |(key, _)| key.starts_with(&prefix)).map(|(_, resource)| resource)
    }

    /// Those of one type below a key, in the order of their keys.
    pub(super) fn of_type(&self, type_name: &str, scope: &str) -> Vec<&Resource> {
        let Some(keys) = self.by_type.get(&type_name.to_lowercase()) else { return Vec::new() };
        let prefix = format!("{scope}/");
        let later = keys.range::<str, _>((Included(prefix.as_str()), Unbounded));
        later.take_while(|key| key.starts_with(&prefix)).filter_map(|key| self.get(key)).collect()
    }

    /// Those that refer to a key.
    pub(super) fn users(&self, key: &str) -> impl Iterator<Item = &Resource> + use<'_> {
        self.users.get(key).into_iter().flatten().filter_map(|user| self.get(user))
    }

    /// Gives `resource` the claim, unless another has it: then that one's key.
    pub(super) fn claim(&self, resource: &mut Resource, claim: String) -> Result<(), &str> {
        match self.claims.get(&claim).filter(|holder| **holder != resource.id.key) {
            Some(holder) => Err(holder),
            None => {
                resource.claims.push(claim);
                Ok(())
            }
        }
    }

    pub(super) fn blank(&mut self, id: &Id) -> Resource {
        self.made += 1;
        Resource {
            id: id.clone(),
            body: Value::Null,
            state: SUCCEEDED,
            failure: None,
            operation: None,
            power: "",
            version: (0, guid()),
            order: self.made,
            claims: Vec::new(),
            owned: Vec::new(),
        }
    }

    pub(super) fn insert(&mut self, resource: Resource) {
        self.replace(&resource.id.key.clone(), Some(resource));
    }

    /// Does nothing if it is absent.
    pub(super) fn update(&mut self, key: &str, change: impl FnOnce(&mut Resource)) {
        if let Some(mut resource) = self.get(key).cloned() {
            change(&mut resource);
            self.insert(resource);
        }
    }

    pub(super) fn remove(&mut self, key: &str) {
        self.replace(key, None);
    }

    pub(super) fn begin(&mut self) {
        self.undo = Some(Vec::new());
    }

    /// Keeps the changes since `begin`, or takes them all back.
    pub(super) fn end(&mut self, keep: bool) {
        for (key, before) in self.undo.take().filter(|_| !keep).into_iter().flatten().rev() {
            self.replace(&key, before);
        }
    }

    fn replace(&mut self, key: &str, new: Option<Resource>) {
        let old = self.resources.remove(key);
        if let Some(old) = &old {
            unindex(&mut self.by_type, &old.id.type_name.to_lowercase(), key);
            for (_, target) in links::held_by(old) {
                unindex(&mut self.users, &target, key);
            }
            for claim in &old.claims {
                self.claims.remove(claim);
            }
        }
        if let Some(new) = new {
            self.by_type.entry(new.id.type_name.to_lowercase()).or_default().insert(key.into());
            for (_, target) in links::held_by(&new) {
                self.users.entry(target).or_default().insert(key.into());
            }
            self.claims.extend(new.claims.iter().map(|claim| (claim.clone(), key.into())));
            self.resources.insert(key.into(), new);
        }
        if let Some(undo) = &mut self.undo {
            undo.push((key.into(), old));
        }
    }
}

fn unindex(index: &mut HashMap<String, BTreeSet<String>>, entry: &str, key: &str) {
    if index.get_mut(entry).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
        index.remove(entry);
    }
}

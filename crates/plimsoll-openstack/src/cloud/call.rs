//! A write to the cloud, as data, with its effect on the shared reads.

use std::sync::Arc;

use plimsoll_core::Failure;
use serde::Deserialize;
use serde_json::{Value, json};

use super::inventory::Inventory;
use super::item::{Collection, Item, Scope, Tagged};
use super::reader::Reader;
use super::retag::TagChange;
use super::shelf::Items;
use crate::client::Method;

/// Given the reply, or `None` if the write may or may not have happened.
type Effect = Box<dyn Fn(&Inventory, Option<&Value>) + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Create,
    Update,
    Delete,
}

impl Verb {
    /// In HTTP, and in a message.
    pub(super) fn spelt(self) -> (Method, &'static str) {
        match self {
            Self::Create => (Method::POST, "create"),
            Self::Update => (Method::PUT, "update"),
            Self::Delete => (Method::DELETE, "delete"),
        }
    }
}

pub(crate) struct Call {
    pub(super) verb: Verb,
    pub(super) collection: Collection,
    /// What people know the resource by.
    pub(super) name: String,
    /// What the call is about, such as `network demo`.
    subject: String,
    /// Only where there is more to say than that the spec asks for it.
    pub(super) why: Option<&'static str>,
    pub(super) path: Vec<String>,
    query: &'static [(&'static str, &'static str)],
    pub(super) body: Option<Value>,
    tag_change: Option<TagChange>,
    pub(super) vital: bool,
    pub(super) feature: Option<String>,
    effects: Vec<Effect>,
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        (self.verb, &self.path, &self.body) == (other.verb, &other.path, &other.body)
    }
}

/// Drops the nulls that unset options leave: most APIs tell null from absent.
pub(crate) fn without_nulls(mut value: Value) -> Value {
    match &mut value {
        Value::Object(fields) => fields.retain(|_, field| {
            *field = without_nulls(field.take());
            !field.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| *item = without_nulls(item.take())),
        _ => {}
    }
    value
}

impl Call {
    /// A call to `below` the collection of `T`, with no effect on the shared reads yet.
    pub(crate) fn to<T: Item>(verb: Verb, name: &str, scope: &Scope, below: &[&str]) -> Self {
        let (collection, path) = (T::COLLECTION, [&scope.path::<T>(), below].concat());
        Self {
            verb,
            name: name.into(),
            subject: format!("{} {name}", collection.noun),
            why: None,
            collection,
            path: path.into_iter().map(String::from).collect(),
            query: &[],
            body: None,
            tag_change: None,
            vital: false,
            feature: None,
            effects: Vec::new(),
        }
    }

    pub(crate) fn with_body(self, body: Value) -> Self {
        Self { body: Some(body), ..self }
    }

    /// Says that nothing serves until this call has worked, though what it adds to exists.
    pub(crate) fn vital(self) -> Self {
        Self { vital: true, ..self }
    }

    /// Lets the cloud answer that it lacks `feature`, which [`Reader::lacks`] then remembers.
    pub(crate) fn if_implemented(self, feature: String) -> Self {
        Self { feature: Some(feature), ..self }
    }

    /// Rewords the subject for events and messages.
    pub(crate) fn about(self, subject: String) -> Self {
        Self { subject, ..self }
    }

    /// Gives a plan the reason for a call that the spec alone does not explain.
    pub(crate) fn because(self, why: &'static str) -> Self {
        Self { why: Some(why), ..self }
    }

    /// Shows the reply on a shelf. If `read` cannot make sense of it, the shelf is read again.
    pub(crate) fn shows<T: Item, R: Send + 'static>(
        mut self,
        scope: &Scope,
        read: impl Fn(&Value) -> Option<R> + Send + Sync + 'static,
        edit: impl Fn(&mut Items<T>, &R) + Send + Sync + 'static,
    ) -> Self {
        let (scope, edit) = (scope.clone(), Arc::new(edit));
        self.effects.push(Box::new(move |inventory, reply| {
            let (shelf, edit) = (inventory.shelf::<T>(&scope), Arc::clone(&edit));
            match reply.and_then(&read) {
                Some(news) => shelf.edit(move |items| edit(items, &news)),
                None => shelf.doubt(),
            }
        }));
        self
    }

    /// Says that the call also changes items of another kind, in ways that its reply omits.
    pub(crate) fn disturbs<T: Item>(self) -> Self {
        self.shows::<T, ()>(&Scope::Project, |_| None, |_, ()| {})
    }

    /// Says that the call lets go of the items of another kind whose parent is `parent`.
    pub(crate) fn frees<T: Item>(self, parent: &str, free: fn(&mut T)) -> Self {
        let parent = parent.to_owned();
        self.shows(
            &Scope::Project,
            |_| Some(()),
            move |items: &mut Items<T>, ()| {
                items.matching(&[&parent]).iter().for_each(|item| items.edit(item.id(), free));
            },
        )
    }

    fn stores<T: Item>(self, scope: &Scope) -> Self {
        self.shows(
            scope,
            |reply| T::COLLECTION.item_in(reply).ok(),
            |items, item: &T| items.put(item.clone()),
        )
    }

    pub(crate) fn create<T: Item>(name: &str, fields: Value) -> Self {
        Self::create_in::<T>(&Scope::Project, name, fields)
    }

    pub(crate) fn create_in<T: Item>(scope: &Scope, name: &str, fields: Value) -> Self {
        let body = json!({ T::COLLECTION.key: without_nulls(fields) });
        Self::to::<T>(Verb::Create, name, scope, &[]).with_body(body).stores::<T>(scope)
    }

    pub(crate) fn update<T: Item>(item: &T, fields: Value) -> Self {
        Self::update_in(&Scope::Project, item, fields)
    }

    pub(crate) fn update_in<T: Item>(scope: &Scope, item: &T, fields: Value) -> Self {
        let call = Self::to::<T>(Verb::Update, item.name(), scope, &[item.id()]);
        call.with_body(json!({ T::COLLECTION.key: fields })).stores::<T>(scope)
    }

    pub(crate) fn delete<T: Item>(item: &T) -> Self {
        Self::delete_in(&Scope::Project, item)
    }

    pub(crate) fn delete_in<T: Item>(scope: &Scope, item: &T) -> Self {
        let (id, remains) = (item.id().to_owned(), item.being_deleted());
        let call = Self::to::<T>(Verb::Delete, item.name(), scope, &[item.id()]);
        Self { query: T::DELETE_QUERY, ..call }.shows(
            scope,
            |_| Some(()),
            move |items, ()| match &remains {
                Some(item) => items.put(item.clone()),
                None => items.bury(&id),
            },
        )
    }

    /// Changes the tags of a Neutron or Nova resource.
    pub(crate) fn retag<T: Tagged>(item: &T, tags: Vec<String>) -> Self {
        let (id, scope) = (item.id().to_owned(), &Scope::Project);
        let call = Self::to::<T>(Verb::Update, item.name(), scope, &[item.id(), "tags"])
            .about(format!("the tags of {} {}", T::COLLECTION.noun, item.name()))
            .with_body(json!({ "tags": tags }))
            .shows(
                scope,
                |reply| Vec::deserialize(&reply["tags"]).ok(),
                move |items: &mut Items<T>, tags: &Vec<String>| {
                    items.edit(&id, |item| item.tags_mut().clone_from(tags));
                },
            );
        Self { tag_change: Some(TagChange::new(scope, item, tags)), ..call }
    }

    /// Changes the tags of an Octavia resource, where they are a field like any other.
    pub(crate) fn update_tags<T: Tagged>(scope: &Scope, item: &T, tags: Vec<String>) -> Self {
        let call = Self::update_in(scope, item, json!({ "tags": tags }));
        Self { tag_change: Some(TagChange::new(scope, item, tags)), ..call }
    }

    /// The reason and note of the event for a call that succeeded.
    pub(super) fn event(&self) -> (String, String) {
        let capitalised = |word: &str| word[..1].to_uppercase() + &word[1..];
        let noun: String = self.collection.noun.split_whitespace().map(capitalised).collect();
        (format!("Successful{:?}{noun}", self.verb), format!("{:?}d {}", self.verb, self.subject))
    }

    /// Whether it only tags what this pass has made, which is no news.
    pub(super) fn completes_a_creation(&self, reader: &Reader) -> bool {
        self.tag_change.as_ref().is_some_and(|change| change.is_of_something_new(reader))
    }

    pub(super) async fn make(&self, reader: &Reader) -> Result<(), Failure> {
        let (service, (method, verb)) = (self.collection.service, self.verb.spelt());
        let send = async {
            let mut body = self.body.clone();
            if let Some((change, body)) = self.tag_change.as_ref().zip(body.as_mut()) {
                change.rebase(reader, body).await?;
            }
            let path: Vec<&str> = self.path.iter().map(String::as_str).collect();
            reader.session.send(service, method, &path, self.query, body.as_ref()).await
        };
        let reply = send.await.map(Option::unwrap_or_default);
        self.effects.iter().for_each(|effect| effect(&reader.inventory, reply.as_ref().ok()));
        match (self.verb, &reply, self.path.last()) {
            (Verb::Create, Ok(Value::Object(envelope)), _) => {
                for id in envelope.values().filter_map(|item| item["id"].as_str()) {
                    reader.created.lock().insert(id.into());
                    reader.inventory.unlisted.add(&self.path, id);
                }
            }
            (Verb::Delete, Ok(_), Some(id)) => reader.inventory.unlisted.forget(id),
            _ => {}
        }
        reply
            .map(drop)
            .map_err(|failure| failure.context(format!("cannot {verb} {}", self.subject)))
    }
}

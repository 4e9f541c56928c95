//! The lists and watches behind every cache.
//!
//! They deliver plain JSON, so that the program holds kube's watcher once and not once per kind.

use std::borrow::Cow;

use futures::stream::{BoxStream, select_all};
use futures::{StreamExt, TryStreamExt};
use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Scope;
use crate::client::metadata_only;
use crate::lean::Lean;

/// A page is in memory several times over while it is parsed, and that sets the process's peak.
const PAGE_SIZE: u32 = 100;
/// These are of bulky objects, and kubectl leaves a whole copy of one in its metadata.
const METADATA_PAGE_SIZE: u32 = 20;

/// The changes to the objects in `scope`, each decoded by `decode`. It never ends.
pub(crate) fn feed<T, D: Fn(Value) -> serde_json::Result<T>>(
    client: &Client,
    resource: &ApiResource,
    scope: &Scope,
    with_managed_fields: bool,
    decode: D,
) -> impl futures::Stream<Item = watcher::Result<Event<T>>> + use<T, D> {
    let decode = move |object| {
        decode(object).map_err(|error| watcher::Error::WatchFailed(kube::Error::SerdeError(error)))
    };
    // Many feeds share a task. In a set, this one is polled only when it has been woken itself.
    let events = select_all([undecoded(client, resource, scope, with_managed_fields)]);
    events.map(move |event| convert(event?, &decode))
}

fn undecoded(
    client: &Client,
    resource: &ApiResource,
    scope: &Scope,
    with_managed_fields: bool,
) -> BoxStream<'static, watcher::Result<Event<Value>>> {
    let client = if scope.metadata_only { metadata_only(client) } else { client.clone() };
    match with_managed_fields {
        true => watch::<true>(client, resource, scope),
        false => watch::<false>(client, resource, scope),
    }
}

fn watch<const WHOLE: bool>(
    client: Client,
    resource: &ApiResource,
    scope: &Scope,
) -> BoxStream<'static, watcher::Result<Event<Value>>> {
    let api: Api<Undecoded<WHOLE>> = match &scope.namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, resource),
        None => Api::all_with(client, resource),
    };
    let config = watcher::Config {
        field_selector: scope.name.as_ref().map(|name| format!("metadata.name={name}")),
        label_selector: scope.labels.clone(),
        page_size: Some(if scope.metadata_only { METADATA_PAGE_SIZE } else { PAGE_SIZE }),
        ..watcher::Config::default()
    };
    let events = watcher::watcher(api, config).default_backoff();
    events.and_then(|event| std::future::ready(convert(event, |it| Ok(it.object)))).boxed()
}

fn convert<A, B>(
    event: Event<A>,
    convert: impl FnOnce(A) -> watcher::Result<B>,
) -> watcher::Result<Event<B>> {
    Ok(match event {
        Event::Init => Event::Init,
        Event::InitApply(object) => Event::InitApply(convert(object)?),
        Event::InitDone => Event::InitDone,
        Event::Apply(object) => Event::Apply(convert(object)?),
        Event::Delete(object) => Event::Delete(convert(object)?),
    })
}

#[derive(Clone, Debug)]
struct Undecoded<const WHOLE: bool> {
    /// Only the resource version, which is all that the watcher reads.
    metadata: ObjectMeta,
    object: Value,
}

impl<'de, const WHOLE: bool> Deserialize<'de> for Undecoded<WHOLE> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = match WHOLE {
            true => Value::deserialize(deserializer)?,
            false => Lean::deserialize(deserializer)?.0,
        };
        let resource_version = object["metadata"]["resourceVersion"].as_str().map(String::from);
        Ok(Self { metadata: ObjectMeta { resource_version, ..ObjectMeta::default() }, object })
    }
}

impl<const WHOLE: bool> Resource for Undecoded<WHOLE> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

//! An apiserver in memory. It is the only one that a plan's operators are given, so no write of
//! theirs can reach the real one.

mod store;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Body;
use axum::http::{Request, Response, StatusCode, Uri, header::CONTENT_TYPE};
use futures::stream;
use parking_lot::Mutex;
use plimsoll_kube::rehearsal::Subject;
use serde_json::{Value, json};
use tower::BoxError;

use self::store::Range;
pub(super) use self::store::Store;
use super::kinds::Kind;
use super::live::Live;
use super::object::{Object, subject};

/// The most that a real apiserver takes.
const OBJECT_LIMIT: usize = 3 << 20;

pub(super) struct Sandbox {
    pub store: Mutex<Store>,
    /// A request that could not be served as an apiserver would. The plan is then not to be trusted.
    pub unserved: Mutex<Option<String>>,
    live: Option<Live>,
    /// Reads of the real cluster that are under way.
    reading: AtomicUsize,
}

type Reply = Response<Body>;

/// What a request's path says.
struct Route<'a> {
    /// Such as `/apis/apps/v1`.
    root: String,
    group: &'a str,
    namespace: Option<&'a str>,
    plural: &'a str,
    name: Option<&'a str>,
    is_status: bool,
}

impl<'a> Route<'a> {
    fn of(uri: &'a Uri) -> Option<Self> {
        let steps: Vec<_> = uri.path().split('/').collect();
        let (root, rest) =
            steps.split_at_checked(if steps.get(1) == Some(&"api") { 3 } else { 4 })?;
        let group = if let [_, _, group, _] = root { *group } else { "" };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(*namespace), rest),
            _ => (None, rest),
        };
        let (plural, name, is_status) =
            (*rest.first()?, rest.get(1).copied(), rest.get(2) == Some(&"status"));
        Some(Self { root: root.join("/"), group, namespace, plural, name, is_status })
    }
}

fn parameter<'a>(uri: &'a Uri, name: &str) -> Option<&'a str> {
    uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

fn reply(code: u16, body: &Value) -> Reply {
    let mut reply = Response::new(body.to_string().into());
    *reply.status_mut() = StatusCode::from_u16(code).unwrap_or_default();
    reply
}

fn status(code: u16, reason: &str, message: &str) -> Reply {
    let status = if code < 300 { "Success" } else { "Failure" };
    reply(
        code,
        &json!({"kind": "Status", "status": status, "code": code, "reason": reason, "message": message}),
    )
}

fn not_found() -> Reply {
    status(404, "NotFound", "it does not exist")
}

/// Counts a read for as long as it lives, however it ends.
struct Reading<'a>(&'a AtomicUsize);

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Sandbox {
    pub(super) fn new(store: Store, live: Option<Live>) -> Self {
        Self {
            store: Mutex::new(store),
            unserved: Mutex::default(),
            live,
            reading: AtomicUsize::default(),
        }
    }

    pub(super) fn client(self: Arc<Self>) -> kube::Client {
        let service = tower::service_fn(move |request| Arc::clone(&self).serve(request));
        kube::Client::new(service, "default")
    }

    pub(super) fn is_reading(&self) -> bool {
        self.reading.load(Ordering::Relaxed) > 0
    }

    async fn serve(
        self: Arc<Self>,
        request: Request<kube::client::Body>,
    ) -> Result<Reply, BoxError> {
        let (head, body) = request.into_parts();
        let body: Value = serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
        let (method, uri, kinds) = (head.method.as_str(), &head.uri, self.store.lock().kinds());
        let unserved = || {
            *self.unserved.lock() = Some(format!("{method} {}", uri.path()));
            status(405, "MethodNotAllowed", "a plan cannot do this")
        };
        let Some(route) = Route::of(uri) else { return Ok(unserved()) };
        let is_watch = parameter(uri, "watch") == Some("true");
        let is_it =
            |it: &&Kind| it.resource.group == route.group && it.resource.plural == route.plural;
        let Some(kind) = kinds.all().iter().find(is_it) else {
            return Ok(match method {
                "GET" if is_watch => Response::new(Body::from_stream(stream::pending::<
                    Result<String, Infallible>,
                >())),
                "GET" => self.read_through(&route, uri).await?,
                "POST" if route.plural == "events" => reply(201, &body),
                _ => unserved(),
            });
        };

        let range =
            Range { kind: kind.resource.kind.clone(), namespace: route.namespace.map(Into::into) };
        let it =
            route.name.map(|name| subject(&range.kind, route.namespace.unwrap_or_default(), name));
        if let Some(secret) =
            it.as_ref().filter(|it| it.kind == "Secret" && self.store.lock().recall(it).is_none())
        {
            let found = self.read_through(&route, &uri.path().parse()?).await?;
            if !found.status().is_success() {
                return Ok(found);
            }
            let found = serde_json::from_slice(
                &axum::body::to_bytes(found.into_body(), OBJECT_LIMIT).await?,
            )?;
            let mut store = self.store.lock();
            if store.recall(secret).is_none() {
                store.put(found);
            }
        }

        let selects = ["labelSelector", "fieldSelector"]
            .iter()
            .any(|name| parameter(uri, name).is_some_and(|it| !it.is_empty()));
        let merges =
            head.headers.get(CONTENT_TYPE).is_some_and(|it| it == "application/merge-patch+json");
        let mut store = self.store.lock();
        Ok(match (method, it) {
            ("GET", None) if selects => unserved(),
            ("GET", None) if is_watch => {
                let since = parameter(uri, "resourceVersion").and_then(|it| it.parse().ok());
                let mut lines = store.watch(range, since.unwrap_or_default());
                let lines = stream::poll_fn(move |cx| {
                    lines.poll_recv(cx).map(|it| it.map(Ok::<_, Infallible>))
                });
                Response::new(Body::from_stream(lines))
            }
            ("GET", None) => {
                let items: Vec<_> =
                    store.of_kind(&range.kind).filter(|it| range.holds(it)).collect();
                let metadata = json!({"resourceVersion": store.version().to_string()});
                let (version, list) = (&kind.resource.api_version, format!("{}List", range.kind));
                reply(
                    200,
                    &json!({"apiVersion": version, "kind": list, "metadata": metadata, "items": items}),
                )
            }
            ("GET", Some(it)) => store.get(&it).map_or_else(not_found, |found| reply(200, found)),
            ("POST", None) => create(&mut store, kind, route.namespace, body),
            ("PATCH", Some(it)) if merges => patch(&mut store, kind, &it, route.is_status, &body),
            ("DELETE", Some(it)) => delete(&mut store, &it, &body),
            _ => unserved(),
        })
    }

    /// Asks the real cluster, in the planned namespace alone if there is just one.
    async fn read_through(&self, route: &Route<'_>, uri: &Uri) -> Result<Reply, BoxError> {
        let Some(live) = &self.live else { return Ok(not_found()) };
        let uri = match (route.namespace, route.name, live.only_namespace()) {
            (None, None, Some(only)) => {
                let query = uri.query().unwrap_or_default();
                format!("{}/namespaces/{only}/{}?{query}", route.root, route.plural)
            }
            _ => uri.to_string(),
        };
        // A kind that is not installed is forbidden to most, rather than not found.
        self.reading.fetch_add(1, Ordering::Relaxed);
        let _reading = Reading(&self.reading);
        let answer = live.get(&uri).await?;
        if answer.status() == StatusCode::FORBIDDEN
            && live.get(&route.root).await?.status() == StatusCode::NOT_FOUND
        {
            return Ok(not_found());
        }
        Ok(answer.map(Body::new))
    }
}

fn admit(store: &mut Store, kind: &Kind, new: Value, old: Option<&Value>) -> Reply {
    match kind.admit(new, old) {
        Ok(new) => reply(200, &store.put(new)),
        Err(refusals) => status(422, "Invalid", &refusals.join("; ")),
    }
}

fn create(store: &mut Store, kind: &Kind, namespace: Option<&str>, mut new: Value) -> Reply {
    new.set(&["apiVersion"], kind.resource.api_version.as_str());
    new.set(&["kind"], kind.resource.kind.as_str());
    new.set(&["metadata", "namespace"], namespace);
    new.set(&["status"], Value::Null);
    if new.text("/metadata/name").is_empty() {
        let name = format!("{}{}", new.text("/metadata/generateName"), store.version());
        new.set(&["metadata", "name"], name);
    }
    match store.get(&new.subject()) {
        Some(_) => status(409, "AlreadyExists", "it already exists"),
        None => admit(store, kind, new, None),
    }
}

/// Whether a request is about another version of the object, or about a namesake.
fn is_outdated(object: &Value, expected: &Value) -> bool {
    let differs =
        |field: &str| !expected[field].is_null() && expected[field] != object["metadata"][field];
    differs("uid") || differs("resourceVersion")
}

fn patch(store: &mut Store, kind: &Kind, it: &Subject, is_status: bool, patch: &Value) -> Reply {
    let Some(old) = store.get(it).cloned() else { return not_found() };
    if is_outdated(&old, &patch["metadata"]) {
        return status(409, "Conflict", "it has changed");
    }
    let mut new = old.clone();
    json_patch::merge(&mut new, patch);
    if is_status {
        let mut stored = old;
        stored.set(&["status"], new["status"].clone());
        return reply(200, &store.put(stored));
    }
    new.set(&["status"], old["status"].clone());
    admit(store, kind, new, Some(&old))
}

fn delete(store: &mut Store, it: &Subject, options: &Value) -> Reply {
    match store.get(it) {
        None => return not_found(),
        Some(old) if is_outdated(old, &options["preconditions"]) => {
            return status(409, "Conflict", "it has changed");
        }
        Some(_) => store.delete(it),
    }
    store.get(it).map_or_else(|| status(200, "", ""), |lingering| reply(200, lingering))
}

#[cfg(test)]
mod tests {
    use futures::{StreamExt, TryStreamExt};
    use k8s_openapi::api::core::v1::{ConfigMap, Secret};
    use kube::api::{Api, Patch, WatchEvent};

    use super::*;
    use crate::plan::kinds::Kinds;

    fn code<T>(result: kube::Result<T>) -> u16 {
        match result {
            Err(kube::Error::Api(status)) => status.code,
            _ => 0,
        }
    }

    #[tokio::test]
    async fn it_keeps_versions_finalizers_and_watches_as_an_apiserver_does() {
        let sandbox = Arc::new(Sandbox::new(Store::new(Kinds::usual()), None));
        let api: Api<Secret> = Api::namespaced(Arc::clone(&sandbox).client(), "team");
        let listed =
            api.list(&Default::default()).await.unwrap().metadata.resource_version.unwrap();
        let secret = json!({"metadata": {"name": "a", "finalizers": ["ours"]}});
        let secret: Secret = serde_json::from_value(secret).unwrap();
        let first = api.create(&Default::default(), &secret).await.unwrap();
        assert_eq!(code(api.create(&Default::default(), &secret).await), 409);
        let watch = api.watch(&Default::default(), &listed).await.unwrap();

        assert!(api.delete("a", &Default::default()).await.unwrap().is_left());
        let release = async |metadata: Value| {
            api.patch("a", &Default::default(), &Patch::Merge(json!({"metadata": metadata}))).await
        };
        let stale = json!({"finalizers": [], "resourceVersion": first.metadata.resource_version});
        assert_eq!(code(release(stale).await), 409);
        release(json!({"finalizers": []})).await.unwrap();
        assert_eq!(code(api.get("a").await), 404);
        let events: Vec<_> = watch.take(3).try_collect().await.unwrap();
        assert!(matches!(
            events[..],
            [WatchEvent::Modified(_), WatchEvent::Modified(_), WatchEvent::Deleted(_)]
        ));
        assert_eq!(*sandbox.unserved.lock(), None);

        let others: Api<ConfigMap> = Api::namespaced(Arc::clone(&sandbox).client(), "team");
        assert_eq!(code(others.create(&Default::default(), &ConfigMap::default()).await), 405);
        assert_eq!(
            sandbox.unserved.lock().as_deref(),
            Some("POST /api/v1/namespaces/team/configmaps")
        );
    }
}

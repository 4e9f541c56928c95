//! The Nodes of workload clusters: one paged list per cluster, shared by its pools and instances.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kube::api::{ListParams, ObjectList, ObjectMeta};
use kube::core::Request;
use kube::{Client, Resource};
use parking_lot::Mutex;
use plimsoll_client::{Fingerprint, Freshness, Index, Items, Recent, Shelf, invalid};
use plimsoll_core::{Failure, Impact, Outcome, Wait};
use plimsoll_kube::{Context, Key, Reconciler, cause, client_for, kubeconfig};
use serde::Deserialize;
use tokio::time::{Instant, timeout};

use crate::client::{Id, RECHECK, kind, reason};
use crate::controllers::Shared;

const PAGE: u32 = 250;
/// Twice the Nodes that Kubernetes supports.
const MOST_PAGES: usize = 40;
const PAGE_DEADLINE: Duration = Duration::from_secs(10);
const LIST_DEADLINE: Duration = Duration::from_mins(1);

/// The little that we keep of a Node.
#[derive(Clone)]
pub(super) struct Node {
    pub name: String,
    pub uid: String,
    pub version: String,
    pub is_ready: bool,
}

/// A cluster's Nodes at one time, by provider ID in lower case.
#[derive(Clone, Default)]
pub(super) struct Nodes(HashMap<String, Node>);

impl Nodes {
    pub(super) fn of(&self, instance: &Id) -> Option<&Node> {
        self.0.get(&format!("azure://{}", instance.key()))
    }

    pub(super) fn is_ready(&self, instance: &Id) -> bool {
        self.of(instance).is_some_and(|node| node.is_ready)
    }
}

/// The shelf holds the whole list as one item, so that a Node can be waited for that is not in it.
impl Index<Self> for Nodes {
    fn id(_: &Self) -> &str {
        ""
    }

    fn is_changing(_: &Self) -> bool {
        true
    }
}

struct Workload {
    client: Client,
    shelf: Shelf<Nodes, Nodes>,
}

/// By the content of their kubeconfig.
#[derive(Default)]
pub(super) struct Workloads(Mutex<Recent<Fingerprint, Result<Arc<Workload>, String>>>);

impl Workloads {
    fn open(&self, text: &[u8]) -> Result<Arc<Workload>, String> {
        self.0.lock().get_or(Fingerprint::of([text]), || {
            let client = client_for(kubeconfig::read(text)?, Duration::from_millis(50), 10);
            let client = client.map_err(|error| cause(&error))?;
            Ok(Arc::new(Workload { client, shelf: Shelf::default() }))
        })
    }
}

/// The Nodes of a Cluster in the object's namespace. They are read again sooner unless they are
/// `enough` for the caller. Whatever goes wrong here is [`Impact::Unseen`].
pub(super) async fn read<R: Reconciler>(
    shared: &Shared,
    cx: &mut Context<R>,
    cluster: &str,
    enough: impl FnOnce(&Nodes) -> bool,
) -> Result<Arc<Nodes>, Outcome> {
    let key = Key::beside(cx.object.meta(), &format!("{cluster}-kubeconfig"));
    let secret = shared.secrets.get(&cx.inputs, &key).await?.ok_or_else(|| {
        let message = format!("waiting for Secret {key}, to read the workload cluster's Nodes");
        Wait::watched("WaitingForKubeconfig", message).with_impact(Impact::Unseen)
    })?;
    let text =
        secret.get("value").ok_or_else(|| invalid(format!("Secret {key} has no key value")))?;
    let workload = shared.pools.workloads.open(text);
    let workload =
        workload.map_err(|why| invalid(format!("the kubeconfig in Secret {key}: {why}")))?;

    let max_age = kind::VM.trusted_for.min(shared.sync_period());
    let select = |polls| {
        let fresh = Freshness { max_age, begun_after: None, asker: 0, polls };
        workload.shelf.select(fresh, Items::all, Box::pin(list(&workload.client)))
    };
    let (mut found, mut stale_at) = select(false).await?;
    if !found.first().is_some_and(|nodes| enough(nodes)) {
        (found, stale_at) = select(true).await?;
    }
    cx.pass.fresh_for(stale_at.saturating_duration_since(Instant::now()));
    Ok(found.pop().unwrap_or_default())
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Listed {
    metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "providerID")]
    provider_id: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<serde_json::Value>,
    node_info: serde_json::Value,
}

impl Listed {
    /// The workload cluster is not trusted, and these end up in our statuses.
    fn kept(self) -> (String, Node) {
        let short = |text: Option<&str>| text.unwrap_or_default().chars().take(253).collect();
        let is_ready = |it: &serde_json::Value| it["type"] == "Ready" && it["status"] == "True";
        let node = Node {
            name: short(self.metadata.name.as_deref()),
            uid: short(self.metadata.uid.as_deref()),
            version: short(self.status.node_info["kubeletVersion"].as_str()),
            is_ready: self.status.conditions.iter().any(is_ready),
        };
        (self.spec.provider_id.to_lowercase().chars().take(512).collect(), node)
    }
}

fn unreachable(why: &str) -> Failure {
    Failure::transient(
        "WorkloadClusterUnreachable",
        format!("cannot list the workload cluster's Nodes: {why}"),
    )
}

async fn list(client: &Client) -> Result<Vec<Nodes>, Failure> {
    let (mut nodes, mut params) = (Nodes::default(), ListParams::default().limit(PAGE));
    let end = Instant::now() + LIST_DEADLINE;
    for _ in 0..MOST_PAGES {
        let call = client.request_text(Request::new("/api/v1/nodes").list(&params)?);
        let left = PAGE_DEADLINE.min(end.saturating_duration_since(Instant::now()));
        let text =
            timeout(left, call).await.map_err(|_| unreachable("it does not answer in time"))?;
        let page: ObjectList<Listed> = serde_json::from_str(&text.map_err(classify)?)
            .map_err(|_| unreachable("its answer is not that of an apiserver"))?;
        nodes.0.extend(page.items.into_iter().take(PAGE as usize).map(Listed::kept));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(vec![nodes]);
        }
    }
    Err(unreachable("it has more than 10,000"))
}

/// The answer's own words are left out, since a kubeconfig can lead to any server.
fn classify(error: kube::Error) -> Failure {
    let refused = |reason, message| {
        Failure::permanent(reason, message).with_impact(Impact::Unseen).again_in(RECHECK)
    };
    match &error {
        kube::Error::Api(status) => match status.code {
            401 => refused(
                reason::AUTHENTICATION_FAILED,
                "the workload cluster refuses its kubeconfig",
            ),
            403 => {
                refused(reason::FORBIDDEN, "the workload cluster's kubeconfig may not list Nodes")
            }
            code => unreachable(&format!("it answered {code}")),
        },
        _ => unreachable(&cause(&error)),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use axum::{Json, Router};
    use plimsoll_lab::Stub;
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_list_of_nodes_without_end_is_given_up_at_the_limit() {
        static PAGES: AtomicU32 = AtomicU32::new(0);
        let page = async || {
            PAGES.fetch_add(1, Ordering::Relaxed);
            Json(json!({"metadata": {"continue": "more"}, "items": [{}]}))
        };
        let apiserver = Stub::start(Router::new().fallback(page)).unwrap();
        let config = kube::Config::new(apiserver.url().parse().unwrap());
        let client = client_for(config, Duration::from_millis(1), 10).unwrap();
        let failure = list(&client).await.err().unwrap();
        assert!(failure.why().message().ends_with("it has more than 10,000"), "{failure:?}");
        assert_eq!(PAGES.load(Ordering::Relaxed) * PAGE, 10_000);
    }
}

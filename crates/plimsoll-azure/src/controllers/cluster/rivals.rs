//! Others that manage the same resources: Azure Service Operator, and namesakes that CAPZ built.

use std::sync::Arc;
use std::time::Duration;

use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Resource, ResourceExt};
use plimsoll_client::text::some_of;
use plimsoll_core::{Failure, Impact};
use plimsoll_kube::cluster_api::owner;
use plimsoll_kube::{Key, Runtime};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::api::{AzureCluster, names};
use crate::client::RECHECK;
use crate::resources::cluster::Record;

const POLICY: &str = "serviceoperator.azure.com/reconcile-policy";
/// The kinds that CAPZ has it manage, in the versions that CAPZ writes.
const KINDS: [(&str, &str, &str); 6] = [
    ("resources.azure.com", "v1api20200601", "ResourceGroup"),
    ("network.azure.com", "v1api20201101", "VirtualNetwork"),
    ("network.azure.com", "v1api20201101", "VirtualNetworksSubnet"),
    ("network.azure.com", "v1api20220701", "NatGateway"),
    ("network.azure.com", "v1api20220701", "PrivateEndpoint"),
    ("network.azure.com", "v1api20220701", "BastionHost"),
];
const PAGE: u32 = 200;
/// How soon a cluster that has to wait for it looks again.
const WHILE_HELD: Duration = Duration::from_secs(5);

/// Azure Service Operator's objects. They are listed rather than watched: most installations do
/// not have their CRDs, and where its conversion webhook has stopped a watch would never fill.
#[derive(Default)]
pub(super) struct ServiceOperator(Mutex<Option<(Instant, Arc<[Manager]>)>>);

/// An object that it reconciles, and so may write or delete the resource of.
struct Manager {
    name: String,
    cluster: Option<Key>,
    /// The resource's id in lower case, once it is known.
    id: String,
    /// The names of those of the resource's tags whose value is `owned`.
    owned_by: Vec<String>,
}

impl ServiceOperator {
    /// Fails while it manages a resource that we would write. No list from before `since` is used.
    pub(super) async fn check(
        &self,
        runtime: &Runtime,
        cluster: &AzureCluster,
        since: Instant,
    ) -> Result<(), Failure> {
        let mut last = self.0.lock().await;
        let holders = |all: &[Manager]| {
            Vec::from_iter(all.iter().filter(|it| it.manages(cluster)).map(|it| it.name.clone()))
        };
        let usable = last.as_ref().and_then(|(at, all)| {
            let holders = holders(all);
            let limit = if holders.is_empty() { RECHECK } else { WHILE_HELD / 2 };
            (*at >= since && at.elapsed() < limit).then_some(holders)
        });
        let holders = match usable {
            Some(holders) => holders,
            None => {
                let begun = Instant::now();
                let listed = match list(runtime).await {
                    // Its stopped conversion webhook must not hold up a cluster that CAPZ never had.
                    Err(_) if !Record::of(cluster).is_inherited() => return Ok(()),
                    listed => listed.map_err(|it| {
                        it.context("cannot list the objects of Azure Service Operator")
                    })?,
                };
                holders(&last.insert((begun, listed.into())).1)
            }
        };
        if holders.is_empty() {
            return Ok(());
        }
        let message = format!(
            "Azure Service Operator still manages {}. Annotate each with {POLICY}=skip before you \
             delete it, or its resource is deleted too",
            some_of(holders)
        );
        let failure = Failure::permanent("ManagedByServiceOperator", message);
        Err(failure.with_impact(Impact::Unseen).again_in(WHILE_HELD))
    }
}

impl Manager {
    fn of(kind: &str, object: &DynamicObject) -> Option<Self> {
        if object.annotations().get(POLICY).is_some_and(|policy| policy == "skip") {
            return None;
        }
        let status = &object.data["status"];
        let tags = status["tags"].as_object().into_iter().flatten();
        let cluster = owner(object.meta(), &AzureCluster::group(&()), &AzureCluster::kind(&()));
        Some(Self {
            name: format!("{kind} {}", Key::of(object.meta())),
            cluster: cluster.map(|name| Key::beside(object.meta(), name)),
            id: status["id"].as_str().unwrap_or_default().to_lowercase(),
            owned_by: tags
                .filter(|(_, value)| *value == "owned")
                .map(|(name, _)| name.to_lowercase())
                .collect(),
        })
    }

    /// The user's own objects for the user's own resources are no obstacle.
    fn manages(&self, cluster: &AzureCluster) -> bool {
        let (spec, name) = (&cluster.spec, cluster.cluster_name());
        let vnet = &spec.network_spec.vnet;
        let steps: Vec<_> = self.id.split('/').collect();
        let is_here = matches!(steps[..], ["", "subscriptions", subscription, "resourcegroups", group, ..]
            if (spec.subscription_id.is_empty() || spec.subscription_id.eq_ignore_ascii_case(subscription))
                && [&spec.resource_group, &vnet.resource_group].iter().any(|it| it.to_lowercase() == group));
        let is_our_subnet = || spec.all_subnets().any(|it| it.id.eq_ignore_ascii_case(&self.id));
        self.cluster == Some(Key::of(cluster.meta()))
            || (is_here && self.owned_by.contains(&names::owned_tag(name)))
            || (is_here && vnet.is_recorded_as_owned(name) && is_our_subnet())
    }
}

async fn list(runtime: &Runtime) -> Result<Vec<Manager>, Failure> {
    let mut managers = Vec::new();
    for (group, version, kind) in KINDS {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let api: Api<DynamicObject> = match &runtime.settings.namespace {
            Some(only) => Api::namespaced_with(runtime.client.clone(), only, &resource),
            None => Api::all_with(runtime.client.clone(), &resource),
        };
        let mut params = ListParams::default().limit(PAGE);
        loop {
            let page = match api.list(&params).await {
                Err(kube::Error::Api(status)) if status.code == 404 => break,
                Err(kube::Error::Api(status)) => {
                    return Err(Failure::transient("KubernetesUnavailable", &status.message));
                }
                page => page?,
            };
            managers.extend(page.items.iter().filter_map(|object| Manager::of(kind, object)));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break;
            }
        }
    }
    Ok(managers)
}

/// Another AzureCluster with the same tag in one of the same groups, whose resources have no mark
/// of ours that would tell them from this one's.
pub(super) fn unmarked_namesake(all: &[Arc<AzureCluster>], cluster: &AzureCluster) -> Option<Key> {
    let groups = |it: &AzureCluster| {
        [&it.spec.resource_group, &it.spec.network_spec.vnet.resource_group]
            .map(|it| it.to_lowercase())
    };
    let namesake = all.iter().find(|other| {
        let subscriptions = [&other.spec.subscription_id, &cluster.spec.subscription_id];
        other.uid() != cluster.uid()
            && other.cluster_name() == cluster.cluster_name()
            && (subscriptions.iter().any(|it| it.is_empty())
                || subscriptions[0].eq_ignore_ascii_case(subscriptions[1]))
            && groups(other).iter().any(|group| groups(cluster).contains(group))
            && Record::of(other).is_inherited()
    });
    namesake.map(|other| Key::of(other.meta()))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::admission::tests::{CLUSTER, created};

    fn cluster(namespace: &str, patch: &str) -> AzureCluster {
        let mut cluster: AzureCluster = serde_json::from_value(created(CLUSTER, patch)).unwrap();
        cluster.metadata.namespace = Some(namespace.into());
        cluster.metadata.uid = Some(namespace.into());
        cluster
    }

    #[test]
    fn only_an_object_that_may_write_what_is_ours_is_an_obstacle() {
        let owner = json!([{"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1", "kind": "AzureCluster", "name": "demo", "uid": "a"}]);
        let tagged = |group: &str| {
            let id = format!("/subscriptions/s/resourceGroups/{group}");
            json!({"id": id, "tags": {names::owned_tag("demo"): "owned"}})
        };
        for (namespace, owners, policy, status, expected) in [
            ("a", &owner, None, Value::Null, true),
            ("a", &owner, Some("detach-on-delete"), Value::Null, true),
            ("a", &owner, Some("skip"), tagged("demo"), false),
            ("b", &owner, None, Value::Null, false),
            ("b", &Value::Null, None, tagged("DEMO"), true),
            ("b", &Value::Null, None, tagged("other"), false),
            ("a", &Value::Null, None, json!({"id": "/subscriptions/s/resourceGroups/demo"}), false),
        ] {
            let annotations = policy.map(|policy| json!({POLICY: policy}));
            let metadata = json!({"name": "x", "namespace": namespace, "ownerReferences": owners, "annotations": annotations});
            let object = json!({"metadata": metadata, "status": status});
            let manager =
                Manager::of("ResourceGroup", &serde_json::from_value(object.clone()).unwrap());
            assert_eq!(
                manager.is_some_and(|it| it.manages(&cluster("a", ""))),
                expected,
                "{object}"
            );
        }
    }

    #[test]
    fn p_11_a_namesake_counts_if_capz_built_it_in_the_same_group() {
        let finalizer = "azurecluster.infrastructure.cluster.x-k8s.io";
        for (patch, is_capzs, expected) in
            [("", true, true), ("", false, false), ("resourceGroup: other", true, false)]
        {
            let (ours, mut other) = (cluster("a", ""), cluster("b", patch));
            other.finalizers_mut().push(finalizer.into());
            if !is_capzs {
                other
                    .annotations_mut()
                    .insert(Record::ANNOTATION.into(), Record::default().encode());
            }
            let all = [ours.clone(), other].map(Arc::new);
            assert_eq!(unmarked_namesake(&all, &ours).is_some(), expected, "{patch}");
        }
    }
}

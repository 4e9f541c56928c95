use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::provider::{Site, Tapped};
use crate::azure::harness::{Builder, Cloud, Kind, POOL_KINDS, Role, World};
use crate::campaign::api::Api;
use crate::campaign::case::Phase;
use crate::campaign::run::Scenario;
use crate::campaign::saboteur::Saboteur;
use crate::campaign::state::Thing;
use crate::campaign::tap;

/// A default cluster in a group of its own, and a control plane machine with a role.
pub(super) struct Cluster;

impl Scenario for Cluster {
    type Stage = Site<Cloud>;

    const CHANGED: &[(&str, &str)] =
        &[("resource", "CustomScript"), ("resource", "\"new\":\"1\""), ("resource", ":9345")];

    async fn set(saboteur: &Arc<Saboteur>) -> Site<Cloud> {
        let site = Site::new(Cloud::builder(), &[], saboteur).await;
        plant_look_alikes(&site, "demo-2", "demo").await;
        site
    }

    async fn play(site: &Site<Cloud>, phase: Phase) {
        match phase {
            Phase::Create => {
                site.cluster("demo", json!({})).await;
                let machine = json!({"identity": "SystemAssigned", "additionalTags": {"old": "1"}});
                site.machine("demo", "demo-0", Role::ControlPlane, machine).await;
            }
            Phase::Change => {
                let script = json!({
                    "name": "CustomScript", "publisher": "Microsoft.Azure.Extensions", "version": "2.1",
                });
                let spec =
                    json!({"additionalTags": {"old": null, "new": "1"}, "vmExtensions": [script]});
                site.object(Kind::AzureMachine, "demo-0").patch(json!({"spec": spec})).await;
                let network = json!({"additionalAPIServerLBPorts": [{"name": "a", "port": 9345}]});
                let patch = json!({"spec": {"networkSpec": network}});
                site.object(Kind::AzureCluster, "demo").patch(patch).await;
            }
            Phase::Delete => site.object(Kind::Cluster, "demo").delete().await,
        }
    }
}

/// A cluster among someone else's resources, so that its own are deleted one by one.
pub(super) struct InTheirGroup;

impl Scenario for InTheirGroup {
    type Stage = Site<Cloud>;

    const CHANGED: &[(&str, &str)] = &[("resource", "\"team\":\"a\"")];

    async fn set(saboteur: &Arc<Saboteur>) -> Site<Cloud> {
        let site = Site::new(Cloud::builder(), &[], saboteur).await;
        plant_look_alikes(&site, "demo", "demo-2").await;
        site
    }

    async fn play(site: &Site<Cloud>, phase: Phase) {
        match phase {
            Phase::Create => drop(site.cluster("demo", json!({})).await),
            Phase::Change => {
                let patch = json!({"spec": {"additionalTags": {"team": "a"}}});
                site.object(Kind::AzureCluster, "demo").patch(patch).await;
            }
            Phase::Delete => site.object(Kind::Cluster, "demo").delete().await,
        }
    }
}

/// A pool of one instance, which is replaced.
pub(super) struct Pool;

impl Scenario for Pool {
    type Stage = Site<Cloud>;

    const CHANGED: &[(&str, &str)] = &[("resource", "\"diskSizeGB\":256")];

    async fn set(saboteur: &Arc<Saboteur>) -> Site<Cloud> {
        let site = Site::new(Cloud::builder(), &POOL_KINDS, saboteur).await;
        plant_look_alikes(&site, "demo-2", &site.name).await;
        site.workload(&site.name).await;
        site
    }

    async fn play(site: &Site<Cloud>, phase: Phase) {
        match phase {
            Phase::Create => {
                site.cluster(&site.name, json!({})).await;
                let spec = json!({"identity": "SystemAssigned"});
                site.pool(&site.name, "workers", 1, spec, json!({})).await;
            }
            Phase::Change => {
                let patch = json!({"spec": {"template": {"osDisk": {"diskSizeGB": 256}}}});
                site.object(Kind::AzureMachinePool, "workers").patch(patch).await;
            }
            Phase::Delete => site.object(Kind::Cluster, &site.name).delete().await,
        }
    }
}

/// A group with resources of a cluster `demo` in another namespace, whose names start with `stem`.
pub(super) async fn plant_look_alikes(world: &World, group: &str, stem: &str) {
    let tags = json!({
        "sigs.k8s.io_cluster-api-provider-azure_cluster_demo": "owned",
        "plimsoll_owner": "elsewhere/demo",
    });
    world.cloud.bring_group(group).await;
    for (kind, suffix) in
        [("networkSecurityGroups", "node-nsg"), ("routeTables", "node-routetable")]
    {
        let id = world.cloud.id(group, &format!("Microsoft.Network/{kind}/{stem}-{suffix}"));
        world.cloud.bring(&id, json!({"tags": tags, "properties": {}})).await;
    }
}

impl Tapped for Cloud {
    const OTHER_KINDS: &'static [Kind] =
        &[Kind::AzureClusterIdentity, Kind::Secret, Kind::Cluster, Kind::Machine];

    fn builder() -> Builder {
        World::builder().simulator(|it| {
            (it.boot_time, it.settle_time) = (Duration::ZERO, Duration::ZERO);
            it.principal_delay = Duration::ZERO;
        })
    }

    async fn tap(world: &World, saboteur: &Arc<Saboteur>) {
        let (direct, ca) = (world.simulator().url(), world.simulator().ca_pem().as_bytes());
        let tapped = tap::before(Api::Azure, direct, Some(ca), saboteur).await;
        world.operator.set_flag("--azure-resource-manager-endpoint", &tapped);
        world.operator.set_flag("--azure-authority-host", &tapped);
        world.operator.set_flag("--ca-certs", tap::ca_file().display());
    }

    async fn things(&self) -> Vec<Thing> {
        let thing = |id: String| {
            let (body, name) = (self.simulator().get(&id)?, id.splitn(4, '/').nth(3)?.into());
            Some(Thing { kind: "resource".into(), name, id, is_in_cloud: true, body })
        };
        self.simulator().inventory().into_iter().filter_map(thing).collect()
    }
}

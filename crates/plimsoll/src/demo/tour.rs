//! The tour's steps. Nothing is claimed that was not seen, in status or in the cloud.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use kube::{
    Api,
    api::{DynamicObject, Patch},
};
use plimsoll_lab::openstack::{Item, Probe, Service};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    azure::Azure,
    cloud_controller::CloudController,
    modules::Modules,
    screen::Screen,
    stage::{CLUSTER, NAMESPACE, RIGHT_PASSWORD, Stage, WRONG_PASSWORD},
    view::{PATIENCE, Scene, View, expected},
};
use crate::status::tree::{Kind, Node};

// As in cluster.yaml.
const NAME: &str = "demo";
const BASTION: &str = "demo-bastion";
const MACHINES: usize = 3;

const FLAVOR: &str = "m1.medium";
const MISTYPED_FLAVOR: &str = "m1.meduim";

pub(super) struct Tour<'a> {
    stage: &'a Stage,
    screen: &'a mut Screen,
    view: View,
    /// Looks at the cloud with credentials of its own.
    probe: Probe,
    held_before: BTreeSet<Item>,
}

/// The servers that Nova calls ACTIVE.
#[derive(Debug, PartialEq)]
struct Running {
    machine_ids: BTreeSet<String>,
    bastions: Vec<Bastion>,
}

#[derive(Debug, PartialEq)]
struct Bastion {
    id: String,
    flavor: String,
}

impl<'a> Tour<'a> {
    pub(super) async fn new(stage: &'a Stage, screen: &'a mut Screen) -> Result<Self> {
        let view = View::open(stage).await?;
        let probe = stage.cloud.probe()?;
        let held_before = probe.inventory().await?;
        Ok(Self { stage, screen, view, probe, held_before })
    }

    pub(super) async fn build_break_and_mend(&mut self) -> Result<()> {
        let built = self.build().await?;
        self.break_two_things(&built).await?;
        self.mend_credentials(&built).await?;
        self.mend_flavor(&built).await
    }

    async fn build(&mut self) -> Result<Running> {
        self.screen.heading(
            "1. Build a cluster: a network, security groups, a load balancer, a bastion, one \
             control plane machine and two workers.",
        )?;
        self.apply(RIGHT_PASSWORD).await?;
        self.apply(CLUSTER).await?;
        let built = |scene: &Scene| {
            scene.is_all_ready() && scene.all(Kind::OpenStackServer).len() == MACHINES + 1
        };
        self.view.until(self.screen, "Everything is ready.", built).await?;

        let (running, held) = (self.running().await?, self.probe.inventory().await?);
        let count = |kind| held.difference(&self.held_before).filter(|it| it.kind == kind).count();
        let made = ["network", "router", "security-group", "load-balancer", "member"].map(count);
        let servers = (running.machine_ids.len(), running.bastions.len());
        self.check(
            "OpenStack has a network, a router, 3 security groups, 4 running servers and a load \
             balancer with one member.",
            (made, servers),
            ([1, 1, 3, 1, 1], (MACHINES, 1)),
        )?;
        self.screen.say("No packet moves in a simulator, so its load balancers stay OFFLINE.")?;
        Ok(running)
    }

    async fn break_two_things(&mut self, built: &Running) -> Result<()> {
        self.step("2. Break two things at once: the password, and the bastion's flavor.").await?;
        self.apply(WRONG_PASSWORD).await?;
        self.set_bastion_flavor(MISTYPED_FLAVOR).await?;
        let both = |scene: &Scene| {
            cluster_is(scene, |it| blames(it, "credentials: ") && blames(it, MISTYPED_FLAVOR))
                && [Kind::OpenStackMachine, Kind::OpenStackServer]
                    .into_iter()
                    .flat_map(|kind| scene.all(kind))
                    .all(|it| blames(it, "credentials: "))
        };
        self.view
            .until(self.screen, "Both causes are named. Neither hides the other.", both)
            .await?;

        let mut readiness = self.readiness(Kind::OpenStackCluster).await?;
        readiness.extend(self.readiness(Kind::OpenStackMachine).await?);
        self.check(
            "The cluster and its machines are Ready=Unknown, as the operator cannot look. False \
             could get a healthy machine replaced.",
            readiness,
            vec![json!("Unknown"); 1 + MACHINES],
        )?;
        let running = self.running().await?;
        self.check("The machines and the old bastion are still running.", &running, built)
    }

    async fn mend_credentials(&mut self, built: &Running) -> Result<()> {
        self.step("3. Fix the password, and nothing else.").await?;
        self.apply(RIGHT_PASSWORD).await?;
        let only_the_flavor = |scene: &Scene| {
            cluster_is(scene, |it| {
                it.health.ready == Some(true)
                    && it.health.causes.len() == 1
                    && blames(it, MISTYPED_FLAVOR)
                    && it.children.iter().all(Node::is_all_ready)
            })
        };
        let claim = "That cause cleared by itself. The flavor is still reported, and the cluster \
                     is ready, since a bastion is optional.";
        self.view.until(self.screen, claim, only_the_flavor).await?;
        let running = self.running().await?;
        self.check("The old bastion is kept while its successor cannot boot.", &running, built)
    }

    async fn mend_flavor(&mut self, built: &Running) -> Result<()> {
        self.step("4. Fix the flavor.").await?;
        let addresses = self.floating_ips().await?;
        self.set_bastion_flavor(FLAVOR).await?;
        self.view.until(self.screen, "Everything is ready again.", Scene::is_all_ready).await?;

        let running = self.running().await?;
        let flavors: Vec<_> = running.bastions.iter().map(|it| it.flavor.as_str()).collect();
        let seen = (flavors, self.floating_ips().await?);
        let claim = format!("The bastion is now an {FLAVOR}, and no floating IP has changed.");
        self.check(&claim, seen, (vec![FLAVOR], addresses))?;
        self.check("No machine was replaced.", &running.machine_ids, &built.machine_ids)
    }

    pub(super) async fn run_azure(&mut self) -> Result<Azure<'a>> {
        Azure::tour(self.stage, self.screen).await
    }

    pub(super) async fn run_a_cloud_controller(&mut self) -> Result<Option<CloudController<'a>>> {
        CloudController::tour(self.stage, self.screen).await
    }

    pub(super) async fn run_a_module(&mut self) -> Result<Modules<'a>> {
        Modules::tour(self.stage, self.screen).await
    }

    pub(super) async fn delete(&mut self) -> Result<()> {
        self.step("Last, delete the cluster.").await?;
        self.screen.command(&format!("kubectl delete cluster {NAME}"))?;
        in_time(self.api(Kind::Cluster)?.delete(NAME, &Default::default())).await?;
        self.view
            .until(self.screen, "The cluster and its machines are gone.", Scene::is_empty)
            .await?;
        let held = self.probe.inventory().await?;
        let changed: Vec<_> = held.symmetric_difference(&self.held_before).cloned().collect();
        self.check(
            "The OpenStack project holds nothing that it did not hold before.",
            changed,
            vec![],
        )
    }

    async fn step(&mut self, sentence: &str) -> Result<()> {
        self.screen.pause().await;
        self.screen.heading(sentence)
    }

    fn check<T: PartialEq + std::fmt::Debug>(
        &mut self,
        claim: &str,
        seen: T,
        due: T,
    ) -> Result<()> {
        ensure!(seen == due, "{}: saw {seen:?} in place of {due:?}", expected(claim));
        self.screen.confirm(claim)
    }

    async fn apply(&mut self, file: &str) -> Result<()> {
        self.screen.command(&format!("kubectl apply -f {file}"))?;
        let yaml = tokio::fs::read_to_string(self.stage.file(file)).await;
        let yaml = yaml.with_context(|| format!("cannot read {file}"))?;
        self.stage.plane.apply_in(NAMESPACE, &yaml).await
    }

    async fn set_bastion_flavor(&mut self, name: &str) -> Result<()> {
        let flavor = json!({ "filter": { "name": name } });
        let patch = json!({ "spec": { "bastion": { "spec": { "flavor": flavor } } } });
        self.screen
            .command(&format!("kubectl patch osc {NAME} --type merge -p \\\n  '{patch}'"))?;
        let clusters = self.api(Kind::OpenStackCluster)?;
        in_time(clusters.patch(NAME, &Default::default(), &Patch::Merge(patch))).await.map(drop)
    }

    /// The status of each object's Ready condition, as stored.
    async fn readiness(&self, kind: Kind) -> Result<Vec<Value>> {
        let objects = in_time(self.api(kind)?.list(&Default::default())).await?;
        let conditions = objects.iter().filter_map(|it| it.data["status"]["conditions"].as_array());
        let ready = conditions.flatten().filter(|condition| condition["type"] == "Ready");
        Ok(ready.map(|condition| condition["status"].clone()).collect())
    }

    async fn running(&self) -> Result<Running> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let servers = self.probe.list(Service::Compute, "/servers/detail").await?;
        let active = servers.iter().filter(|server| server["status"] == "ACTIVE");
        let (bastions, machines): (Vec<_>, Vec<_>) = active.partition(|it| it["name"] == BASTION);
        let bastion = |it: &Value| Bastion {
            id: text(&it["id"]),
            flavor: text(&it["flavor"]["original_name"]),
        };
        Ok(Running {
            machine_ids: machines.into_iter().map(|it| text(&it["id"])).collect(),
            bastions: bastions.into_iter().map(bastion).collect(),
        })
    }

    async fn floating_ips(&self) -> Result<Vec<Item>> {
        let held = self.probe.inventory().await?;
        Ok(held.into_iter().filter(|item| item.kind == "floating-ip").collect())
    }

    fn api(&self, kind: Kind) -> Result<Api<DynamicObject>> {
        Ok(Api::namespaced_with(self.stage.plane.client()?, NAMESPACE, &kind.resource()))
    }
}

fn cluster_is(scene: &Scene, test: impl Fn(&Node) -> bool) -> bool {
    scene.all(Kind::OpenStackCluster).into_iter().any(test)
}

/// Whether the object is Degraded for a cause that has these words.
fn blames(node: &Node, words: &str) -> bool {
    node.health.causes.iter().any(|it| it.condition == "Degraded" && it.message.contains(words))
}

pub(super) async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let reply = timeout(PATIENCE, call).await;
    let reply = reply.with_context(|| format!("the apiserver gave no reply in {PATIENCE:?}"))?;
    Ok(reply.map_err(plimsoll_kube::Error::from)?)
}

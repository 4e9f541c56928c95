use std::fs;
use std::sync::Arc;

use kube::api::DynamicObject;
use plimsoll_core::Truth;
use plimsoll_core::condition::RETRYING;
use plimsoll_lab::registry::Component;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::campaign::api::Api;
use crate::campaign::case::Phase;
use crate::campaign::run::{Scenario, Stage};
use crate::campaign::saboteur::Saboteur;
use crate::campaign::state::{FOREIGN, Thing};
use crate::campaign::tap;
use crate::harness::{Object, Operator, merged};
use crate::modules::harness::{KYMA_API, MANAGED_BY, World, in_state};

const KYMA: &str = "prod";
const CRD: &str = "CustomResourceDefinition";
const COMPONENT: &str = "example.com/module/widgets";
const OWNED_BY: &str = "deprecated-operator.kyma-project.io/owned-by";

/// A Kyma with one module, which has a workload, a CRD and a default resource. The change is an
/// upgrade that adds one object and drops another.
pub(super) struct Module;

impl Scenario for Module {
    type Stage = World;

    const CHANGED: &[(&str, &str)] = &[("ConfigMap", "only-in-2"), ("Deployment", "widgets:2")];

    async fn set(saboteur: &Arc<Saboteur>) -> World {
        keep_the_shared_crds().await;
        let world = World::builder().build().await;
        tap_both_clusters(&world, saboteur).await;
        for major in [1, 2] {
            publish(&world, major).await;
        }
        offer(&world, "1.0.0").await;

        world.make(&world.namespace()).await;
        let marks = json!({"metadata": {
            "labels": {FOREIGN: "", MANAGED_BY: "kyma"},
            "annotations": {OWNED_BY: "elsewhere/prod-widgets"},
        }});
        world.make(&merged(world.config("only-in-3"), marks)).await;
        world
    }

    async fn play(world: &World, phase: Phase) {
        match phase {
            Phase::Create => {
                let spec = json!({"channel": "regular", "modules": [{"name": "widgets"}]});
                world.put(KYMA_API, "Kyma", KYMA, json!({"spec": spec})).await;
            }
            Phase::Change => offer(world, "2.0.0").await,
            Phase::Delete => world.object(KYMA_API, "Kyma", KYMA).delete().await,
        }
    }
}

/// A Kyma without modules on a runtime of its own, so that the CRDs come and go with it. The change
/// is that someone deletes one of them.
pub(super) struct Alone(World);

impl Scenario for Alone {
    type Stage = Self;

    const CHANGED: &[(&str, &str)] = &[(CRD, "moduletemplates.operator")];

    async fn set(saboteur: &Arc<Saboteur>) -> Self {
        let world = World::builder().own_runtime().build().await;
        tap_both_clusters(&world, saboteur).await;
        let labels = json!({"metadata": {"labels": {MANAGED_BY: "kyma"}}});
        world.make(&merged(world.crd("Kyma", "Namespaced"), labels)).await;
        Self(world)
    }

    async fn play(Self(world): &Self, phase: Phase) {
        match phase {
            Phase::Create => {
                world.put(KYMA_API, "Kyma", KYMA, json!({"spec": {"channel": "regular"}})).await;
            }
            Phase::Change => crd(world, "moduletemplates.operator.kyma-project.io").delete().await,
            Phase::Delete => world.object(KYMA_API, "Kyma", KYMA).delete().await,
        }
    }
}

impl Stage for Alone {
    fn operator(&self) -> &Operator {
        &self.0.operator
    }

    async fn is_settled(&self, phase: Phase) -> bool {
        match self.0.object(KYMA_API, "Kyma", KYMA).find().await {
            Some(_) if phase == Phase::Delete => false,
            // The watch on the deleted kind breaks, and is reported until it has been begun again.
            Some(kyma) => kyma.at("status.state") == "Ready" && kyma.is(RETRYING, Truth::False),
            None => phase == Phase::Delete,
        }
    }

    async fn things(&self) -> Vec<Thing> {
        let mut things = Thing::listed(CRD, &crd(&self.0, "").api, "").await;
        things.iter_mut().for_each(|thing| thing.is_in_cloud = true);
        things.extend(self.0.things().await);
        things
    }

    fn reported(&self) -> Vec<kube::Api<DynamicObject>> {
        self.0.reported()
    }
}

fn crd(world: &World, name: &str) -> Object {
    world.in_runtime("apiextensions.k8s.io/v1", CRD, "", name)
}

/// Runs share a runtime, where the last Kyma to go would take the CRDs from under the next.
async fn keep_the_shared_crds() {
    static KEPT: OnceCell<()> = OnceCell::const_new();
    let leave_a_kyma = async || {
        let world = World::builder().flags("--sync-namespace=bystander").start().await;
        world.give_kubeconfig(KYMA).await;
        let kyma = world.put(KYMA_API, "Kyma", KYMA, json!({"spec": {"channel": "regular"}})).await;
        in_state(&kyma, "Ready").await;
    };
    KEPT.get_or_init(leave_a_kyma).await;
}

async fn tap_both_clusters(world: &World, saboteur: &Arc<Saboteur>) {
    let name = &world.name;
    let direct = world.control.service_account_kubeconfig(name, &format!("{name}-manager")).await;
    let tapped = tap::kubeconfig(Api::Kubernetes, &direct.unwrap(), saboteur).await;
    world.operator.set_flag("--kubeconfig", tapped.display());
    world.operator.set_flag("--sync-namespace", sync_namespace(world));
    let direct = world.runtime.plane.service_account_kubeconfig("default", name).await;
    let tapped = tap::kubeconfig(Api::Runtime, &direct.unwrap(), saboteur).await;
    world.set_kubeconfig(KYMA, &serde_json::from_slice(&fs::read(tapped).unwrap()).unwrap()).await;
}

fn sync_namespace(world: &World) -> String {
    format!("{}-system", world.name)
}

async fn publish(world: &World, major: u8) {
    let objects = [
        world.workload("Deployment", "manager", &format!("example.com/widgets:{major}")),
        world.config(&format!("only-in-{major}")),
        world.crd("Widget", "Namespaced"),
    ];
    let (version, layer) = (format!("{major}.0.0"), objects.each_ref().map(Value::to_string));
    let component = Component::new(COMPONENT, &version, layer.join("\n---\n"));
    world.registry.publish(&component).await.unwrap();
    let data = world.widget("default");
    let spec = json!({"moduleName": "widgets", "version": version, "descriptor": {}, "data": data});
    world
        .put(KYMA_API, "ModuleTemplate", &format!("widgets-{version}"), json!({"spec": spec}))
        .await;
}

async fn offer(world: &World, version: &str) {
    let channels = json!([{"channel": "regular", "version": version}]);
    let spec =
        json!({"moduleName": "widgets", "ocmComponentName": COMPONENT, "channels": channels});
    world.put(KYMA_API, "ModuleReleaseMeta", "widgets", json!({"spec": spec})).await;
}

impl Stage for World {
    fn operator(&self) -> &Operator {
        &self.operator
    }

    async fn is_settled(&self, phase: Phase) -> bool {
        let version = match phase {
            Phase::Create => Some("1.0.0"),
            Phase::Change => Some("2.0.0"),
            Phase::Delete => None,
        };
        let Some(kyma) = self.object(KYMA_API, "Kyma", KYMA).find().await else {
            return version.is_none();
        };
        let is_there = version.is_some_and(|it| kyma.at("status.modules.0.version") == it);
        is_there && kyma.at("status.state") == "Ready"
    }

    async fn things(&self) -> Vec<Thing> {
        let (synced, group) = (sync_namespace(self), format!("{}.example.com", self.name));
        let (widgets, crd) = (format!("{group}/v1"), format!("metadata.name=widgets.{group}"));
        let mut things = Vec::new();
        for (api_version, kind, namespace, fields) in [
            ("apps/v1", "Deployment", &*self.name, ""),
            ("v1", "ConfigMap", &self.name, ""),
            (&widgets, "Widget", &self.name, ""),
            ("apiextensions.k8s.io/v1", CRD, "", &crd),
            (KYMA_API, "Kyma", &synced, ""),
            (KYMA_API, "ModuleTemplate", &synced, ""),
            (KYMA_API, "ModuleReleaseMeta", &synced, ""),
        ] {
            let api = self.in_runtime(api_version, kind, namespace, "").api;
            things.extend(Thing::listed(kind, &api, fields).await);
        }
        for thing in &mut things {
            thing.is_in_cloud = true;
            // A digest of what was applied, which names the run's namespace.
            let annotations = thing.body["metadata"]["annotations"].as_object_mut();
            annotations.into_iter().for_each(|it| it.retain(|key, _| !key.contains("/applied")));
        }
        for (kind, api) in ["Kyma", "Manifest"].into_iter().zip(self.reported()) {
            things.extend(Thing::listed(kind, &api, "").await);
        }
        things
    }

    fn reported(&self) -> Vec<kube::Api<DynamicObject>> {
        ["Kyma", "Manifest"].map(|kind| self.object(KYMA_API, kind, "").api).into()
    }
}

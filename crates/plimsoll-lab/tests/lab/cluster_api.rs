//! The stand-in for Cluster API core, with the test as the provider of some dummy kinds.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::{Api, Client, ResourceExt};
use plimsoll_lab::ControlPlane;
use plimsoll_lab::cluster_api::{self, NewMachine, StandIn};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::wait::eventually;

const GROUP: &str = "infrastructure.cluster.x-k8s.io";
const LATCH: &str = "/status/initialization/infrastructureProvisioned";
const OBJECTS: &str = "
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: demo}
spec:
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DummyCluster, name: infra}
---
{apiVersion: infrastructure.cluster.x-k8s.io/v7, kind: DummyCluster, metadata: {name: infra}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v7
kind: DummyMachineTemplate
metadata: {name: small}
spec: {template: {metadata: {labels: {tier: gold}}, spec: {size: 2}}}
";

fn dummy_crds() -> String {
    ["DummyCluster", "DummyMachine", "DummyMachineTemplate"].map(dummy_crd).concat()
}

fn dummy_crd(kind: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    format!(
        "
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {plural}.{GROUP}
  labels: {{cluster.x-k8s.io/v1beta2: v6_v7, cluster.x-k8s.io/v1beta1: v5}}
spec:
  group: {GROUP}
  scope: Namespaced
  names: {{kind: {kind}, plural: {plural}}}
  versions:
  - name: v7
    served: true
    storage: true
    subresources: {{status: {{}}}}
    schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}
"
    )
}

/// A namespace with the Cluster `demo`, which the stand-in has taken up.
struct World<'a> {
    plane: &'a ControlPlane,
    client: Client,
    namespace: String,
    core: StandIn,
}

impl World<'_> {
    async fn new() -> Self {
        static INSTALLED: OnceCell<()> = OnceCell::const_new();
        let plane = ControlPlane::shared().await.unwrap();
        let crds = cluster_api::CRDS.to_owned() + &dummy_crds();
        INSTALLED.get_or_try_init(|| plane.apply(&crds)).await.unwrap();

        let namespace = plane.create_namespace("core").await.unwrap();
        let client = plane.client().unwrap();
        let core = StandIn::in_namespace(client.clone(), &namespace);
        plane.apply_in(&namespace, OBJECTS).await.unwrap();
        let world = Self { plane, client, namespace, core };
        world.cluster().reaches("/status/conditions/1/reason", "NotReady").await;
        world
    }

    fn cluster(&self) -> Object {
        Object { api: cluster_api::clusters(self.client.clone(), &self.namespace), name: "demo" }
    }

    fn dummy(&self, kind: &str, name: &'static str) -> Object {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v7", kind));
        Object { api: Api::namespaced_with(self.client.clone(), &self.namespace, &resource), name }
    }

    /// The Machine and its DummyMachine.
    async fn add(&self, recipe: NewMachine, name: &'static str) -> (Object, Object) {
        recipe.create(&self.client, &self.namespace, name).await.unwrap();
        let api = cluster_api::machines(self.client.clone(), &self.namespace);
        let infra = self.dummy("DummyMachine", name);
        infra.reaches("/metadata/ownerReferences/0/kind", "Machine").await;
        (Object { api, name }, infra)
    }

    fn writes(&self) -> usize {
        let entries = self.plane.audit().unwrap();
        entries.iter().filter(|entry| entry.namespace == self.namespace && entry.is_write()).count()
    }
}

struct Object {
    api: Api<DynamicObject>,
    name: &'static str,
}

impl Object {
    /// Null if the field or the object is absent.
    async fn field(&self, pointer: &str) -> Value {
        let object = json!(self.api.get_opt(self.name).await.unwrap());
        object.pointer(pointer).cloned().unwrap_or_default()
    }

    async fn reaches(&self, pointer: &str, value: impl Into<Value>) {
        let value = value.into();
        let what = format!("{}{pointer} is {value}", self.name);
        eventually(&what, async || self.field(pointer).await == value).await;
    }

    async fn is_deleting(&self) -> bool {
        !self.field("/metadata/deletionTimestamp").await.is_null()
    }

    async fn patch(&self, patch: Value) {
        self.api.patch(self.name, &Default::default(), &Patch::Merge(patch)).await.unwrap();
    }

    async fn report(&self, status: Value) {
        let patch = Patch::Merge(json!({"status": status}));
        self.api.patch_status(self.name, &Default::default(), &patch).await.unwrap();
    }

    async fn delete(&self) {
        self.api.delete(self.name, &Default::default()).await.unwrap();
    }
}

fn worker() -> NewMachine {
    NewMachine::from_template("demo", "DummyMachineTemplate", "small")
}

/// Time for something that must not happen.
async fn linger() {
    tokio::time::sleep(Duration::from_millis(700)).await;
}

#[tokio::test]
async fn a_cluster_follows_its_infrastructure() {
    let world = World::new().await;
    let (cluster, infra) = (world.cluster(), world.dummy("DummyCluster", "infra"));
    let adopted = infra.api.get("infra").await.unwrap();
    assert_eq!(adopted.labels()["cluster.x-k8s.io/cluster-name"], "demo");
    let [owner] = adopted.owner_references() else { panic!("not one owner: {adopted:?}") };
    assert_eq!((&*owner.kind, owner.controller), ("Cluster", None));
    assert_eq!(cluster.field("/metadata/uid").await, owner.uid);

    let endpoint = json!({"host": "192.0.2.1", "port": 6443});
    infra.patch(json!({"spec": {"controlPlaneEndpoint": endpoint}})).await;
    infra
        .report(json!({"conditions": [{"type": "Ready", "status": "False", "reason": "A"}]}))
        .await;
    cluster.reaches("/status/conditions/1/reason", "A").await;
    assert_eq!(cluster.field("/spec/controlPlaneEndpoint").await, Value::Null);
    assert_eq!(cluster.field("/status/phase").await, "Provisioning");

    let domains = json!([{"name": "a", "controlPlane": true}]);
    infra.report(json!({"initialization": {"provisioned": true}, "failureDomains": domains})).await;
    cluster.reaches("/status/phase", "Provisioned").await;
    assert_eq!(cluster.field("/status/failureDomains").await, domains);

    infra.patch(json!({"spec": {"controlPlaneEndpoint": {"host": "192.0.2.2"}}})).await;
    infra.report(json!({"failureDomains": null})).await;
    cluster.reaches("/status/failureDomains", Value::Null).await;
    assert_eq!(cluster.field("/spec/controlPlaneEndpoint").await, endpoint);

    let ready = json!({"type": "Ready", "status": "Unknown", "reason": "B", "message": "No login"});
    infra.report(json!({"initialization": null, "conditions": [ready]})).await;
    cluster.reaches("/status/conditions/1/message", "No login").await;
    assert_eq!(cluster.field("/status/conditions/1/type").await, "InfrastructureReady");
    assert_eq!(cluster.field("/status/conditions/1/status").await, "Unknown");
    assert_eq!(cluster.field(LATCH).await, true);
}

#[tokio::test]
async fn a_machine_is_cloned_and_needs_both_the_latch_and_a_provider_id() {
    let world = World::new().await;
    let recipe = worker().failure_domain("a").bootstrap_data(Some(b"hello"));
    let (machine, infra) = world.add(recipe, "one").await;
    let clone = infra.api.get("one").await.unwrap();
    assert_eq!(clone.data["spec"], json!({"size": 2}));
    assert_eq!(clone.labels()["tier"], "gold");
    assert_eq!(clone.annotations()["cluster.x-k8s.io/cloned-from-name"], "small");
    assert_eq!(clone.owner_references()[0].controller, Some(true));
    assert_eq!(machine.field("/spec/failureDomain").await, "a");
    let secrets = Api::<Secret>::namespaced(world.client.clone(), &world.namespace);
    let name = machine.field("/spec/bootstrap/dataSecretName").await;
    let secret = secrets.get(name.as_str().unwrap()).await.unwrap();
    assert_eq!(secret.data.unwrap()["value"].0, b"hello");

    let addresses = json!([{"type": "InternalIP", "address": "192.0.2.9"}]);
    let ready = json!({"type": "Ready", "status": "True", "reason": "Up"});
    let latch = json!({"provisioned": true});
    infra
        .report(json!({"initialization": latch, "addresses": addresses, "conditions": [ready]}))
        .await;
    machine.reaches("/status/conditions/1/reason", "Up").await;
    assert_eq!(machine.field("/status/phase").await, "Provisioning");
    assert_eq!(machine.field(LATCH).await, Value::Null);

    infra.patch(json!({"spec": {"providerID": "dummy:///1"}})).await;
    machine.reaches("/status/phase", "Provisioned").await;
    assert_eq!(machine.field("/spec/providerID").await, "dummy:///1");
    assert_eq!(machine.field("/status/addresses").await, addresses);

    let (waiting, _) = world.add(worker().bootstrap_data(None), "two").await;
    waiting.reaches("/status/phase", "Pending").await;
}

#[tokio::test]
async fn deletion_goes_workers_then_control_plane_then_infrastructure() {
    let world = World::new().await;
    let stages = [
        world.add(worker(), "worker").await.1,
        world.add(worker().control_plane(), "control").await.1,
        world.dummy("DummyCluster", "infra"),
    ];
    for infra in &stages {
        infra.patch(json!({"metadata": {"finalizers": ["example.com/provider"]}})).await;
    }
    world.cluster().delete().await;
    world.cluster().reaches("/status/phase", "Deleting").await;
    for (done, infra) in stages.iter().enumerate() {
        eventually(infra.name, async || infra.is_deleting().await).await;
        linger().await;
        for later in &stages[done + 1..] {
            assert!(!later.is_deleting().await, "{} did not wait for {}", later.name, infra.name);
        }
        assert!(world.cluster().is_deleting().await);
        infra.patch(json!({"metadata": {"finalizers": null}})).await;
    }
    world.cluster().reaches("", Value::Null).await;
}

#[tokio::test]
async fn a_pause_holds_even_a_deletion() {
    let world = World::new().await;
    let (machine, infra) = world.add(worker(), "one").await;
    world.cluster().patch(json!({"spec": {"paused": true}})).await;
    machine.reaches("/status/conditions/0/reason", "Paused").await;
    machine.delete().await;
    world.cluster().delete().await;
    linger().await;
    assert!(infra.api.get("one").await.unwrap().metadata.deletion_timestamp.is_none());

    world.cluster().patch(json!({"spec": {"paused": false}})).await;
    for object in [infra, machine, world.dummy("DummyCluster", "infra"), world.cluster()] {
        object.reaches("", Value::Null).await;
    }
}

#[tokio::test]
async fn it_stops_when_dropped_and_a_restart_writes_nothing() {
    let mut world = World::new().await;
    let (machine, infra) = world.add(worker(), "one").await;
    machine.reaches("/status/phase", "Provisioning").await;
    world.core = StandIn::in_namespace(world.client.clone(), "elsewhere");
    linger().await;

    let before = world.writes();
    infra
        .report(json!({"conditions": [{"type": "Ready", "status": "False", "reason": "A"}]}))
        .await;
    linger().await;
    assert_eq!(machine.field("/status/conditions/1/reason").await, "NotReady");

    world.core = StandIn::in_namespace(world.client.clone(), &world.namespace);
    machine.reaches("/status/conditions/1/reason", "A").await;
    linger().await;
    assert_eq!(world.writes(), before + 2, "only our report and its mirror");
}

/// Core's own CRDs for Cluster and Machine, whose schemas are strict, or else ours.
fn strictest_crds() -> String {
    let dir = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/upstream/cluster-api/crds");
    let read = |plural| std::fs::read_to_string(format!("{dir}/cluster.x-k8s.io_{plural}.yaml"));
    match (read("clusters"), read("machines")) {
        (Ok(clusters), Ok(machines)) => format!("{clusters}\n---\n{machines}"),
        _ => {
            eprintln!("skipped upstream's CRDs: {dir} is absent");
            cluster_api::CRDS.to_owned()
        }
    }
}

/// On its own control plane, where it cannot take the other tests' objects.
#[tokio::test]
async fn serves_all_namespaces_and_writes_what_core_would_accept() {
    let plane = &ControlPlane::start().await.unwrap();
    plane.apply(&(strictest_crds() + &dummy_crds())).await.unwrap();
    let client = plane.client().unwrap();
    let core = StandIn::everywhere(client.clone());
    let namespace = plane.create_namespace("any").await.unwrap();
    plane.apply_in(&namespace, OBJECTS).await.unwrap();
    let world = World { plane, client, namespace, core };

    let (machine, infra_machine) = world.add(worker().control_plane(), "one").await;
    let specs = [
        (
            world.dummy("DummyCluster", "infra"),
            json!({"controlPlaneEndpoint": {"host": "a", "port": 1}}),
        ),
        (infra_machine, json!({"providerID": "dummy:///1"})),
    ];
    for (infra, spec) in specs {
        infra.patch(json!({"spec": spec})).await;
        infra.report(json!({"initialization": {"provisioned": true}, "addresses": []})).await;
    }
    for object in [&machine, &world.cluster()] {
        object.reaches("/status/phase", "Provisioned").await;
        object.reaches("/status/conditions/1/status", "True").await;
    }
    world.cluster().delete().await;
    world.cluster().reaches("", Value::Null).await;
}

//! The setups and questions that the fault tests share.

use std::time::{Duration, Instant};

use plimsoll_core::Truth;
use plimsoll_core::condition::DEGRADED;
use plimsoll_lab::openstack::{Call, Effect, Fault, Injected, Item, Service};
use serde_json::{Value, json};

use crate::harness::{
    CREDENTIALS, Kind, Namespace, Object, Role, Version, World, eventually, secs,
};

pub(super) const AUTHENTICATED: &str = "OpenStackAuthenticationSucceeded";
pub(super) const BASTION_READY: &str = "BastionReady";
pub(super) const INSTANCE_READY: &str = "InstanceReady";
pub(super) const API_HOST: &str = "spec.controlPlaneEndpoint.host";

/// A world whose operator reads the cloud every second.
pub(super) async fn watchful_world() -> World {
    World::builder().sync_period(secs(1)).start().await
}

/// The cluster `demo` and its control plane machine `demo-0`.
pub(super) struct Demo {
    pub cluster: Object,
    pub machine: Object,
    pub server: Object,
}

impl Demo {
    pub(super) async fn apply(place: &Namespace, cluster: Value, machine: Value) -> Self {
        Self {
            cluster: place.cluster("demo", cluster).await,
            machine: place.machine("demo", "demo-0", Role::ControlPlane, machine).await,
            server: place.object(Kind::OpenStackServer, "demo-0"),
        }
    }

    pub(super) async fn ready(place: &Namespace, cluster: Value) -> Self {
        let demo = Self::apply(place, cluster, json!({})).await;
        place.all_ready().await;
        demo
    }

    pub(super) fn all(&self) -> [&Object; 3] {
        [&self.cluster, &self.machine, &self.server]
    }
}

pub(super) fn with_balancer() -> Value {
    json!({"apiServer": {"managedLoadBalancer": {"enabled": true}}})
}

pub(super) fn with_bastion(place: &Namespace, changes: Value) -> Value {
    json!({"bastion": {"enabled": true, "spec": place.machine_spec(changes)}})
}

pub(super) fn with_root_volume() -> Value {
    json!({"rootVolume": {"sizeGiB": 20}})
}

/// A `flavor`, an `image` or the like, by name.
pub(super) fn named(field: &str, name: &str) -> Value {
    json!({field: {"filter": {"name": name}}})
}

/// Answers matching calls with 503 until it is cleared.
pub(super) fn unavailable(world: &World, service: Service, method: &str, path: &str) -> Injected {
    world.simulator().inject(Fault::new(service, method, path, Effect::Status(503)))
}

pub(super) fn once(world: &World, call: (Service, &str, &str), effect: Effect) -> Injected {
    world.simulator().inject(Fault::new(call.0, call.1, call.2, effect).times(1))
}

pub(super) async fn until_hit(fault: &Injected, times: usize) {
    eventually("the fault to be met", async || fault.hits() >= times).await;
}

pub(super) fn calls(world: &World, method: &str, path: &str) -> Vec<Call> {
    let mut calls = world.simulator().calls();
    calls.retain(|call| call.method == method && call.path == path);
    calls
}

#[track_caller]
pub(super) fn assert_no_writes(world: &World) {
    let writes = world.cloud.writes();
    assert!(writes.is_empty(), "{writes:#?}");
}

/// The resources of one kind that the cloud has gained.
pub(super) async fn added(world: &World, kind: &str) -> Vec<Item> {
    world.cloud.added().await.into_iter().filter(|item| item.kind == kind).collect()
}

pub(super) async fn only(world: &World, kind: &str) -> Item {
    let [item] = added(world, kind).await.try_into().expect("there should be just one");
    item
}

/// The id of the server that a floating IP leads to.
pub(super) async fn holder_of(world: &World, address: &str) -> Option<String> {
    let path = format!("/v2.0/floatingips?floating_ip_address={address}");
    let found = world.cloud.list(Service::Network, &path).await;
    let port = format!("/v2.0/ports/{}", found.first()?["port_id"].as_str()?);
    world.cloud.show(Service::Network, &port).await["device_id"].as_str().map(String::from)
}

/// Deletes the cluster `demo`, which must leave nothing behind.
pub(super) async fn delete_demo(world: &World) {
    world.delete_cluster("demo").await;
    world.cloud.assert_as_before().await;
}

pub(super) fn says(version: &Version, kind: &str, truth: Truth, text: &str) -> bool {
    version.is(kind, truth) && version.message(kind).contains(text)
}

pub(super) async fn until_says(object: &Object, kind: &str, truth: Truth, text: &str) -> Version {
    let what = format!("{kind}={truth:?}, naming {text:?}");
    object.until(&what, |it| says(it, kind, truth, text)).await
}

pub(super) async fn until_degraded_by(object: &Object, text: &str) -> Version {
    until_says(object, DEGRADED, Truth::True, text).await
}

/// Fails if any version since the object was first settled passes `check`.
pub(super) async fn never_since_ready(object: &Object, what: &str, check: fn(&Version) -> bool) {
    let history = object.history().await;
    let first = history.iter().position(Version::is_settled).expect("it was never ready");
    let found = history[first..].iter().find(|it| check(it));
    assert!(found.is_none(), "{} was {what}: {:#}", object.name, **found.unwrap());
}

pub(super) async fn until_event(world: &World, about: Kind, reason: &str, text: &str) {
    eventually(&format!("an event {reason} on an {about:?}, naming {text:?}"), async || {
        world.list(Kind::Event).await.iter().any(|event| {
            event.text("regarding.kind") == format!("{about:?}")
                && event.text("reason") == reason
                && event.text("note").contains(text)
        })
    })
    .await;
}

/// Brings about a pass, without a new generation.
pub(super) async fn nudge(object: &Object) {
    let seen = object.get().await;
    let annotations = json!({"example.com/nudged": seen.text("metadata.resourceVersion")});
    object.patch(json!({"metadata": {"annotations": annotations}})).await;
}

/// Fails unless `work` ends before any of the operator's own timers, of which the shortest is
/// 50 s, could have brought that about.
pub(super) async fn without_a_timer(work: impl Future<Output = ()>) {
    within(secs(40), work).await;
}

pub(super) async fn within(limit: Duration, work: impl Future<Output = ()>) {
    let started = Instant::now();
    work.await;
    assert!(started.elapsed() < limit, "it took {:?}", started.elapsed());
}

/// Writes the world's credentials with every password made wrong.
pub(super) async fn spoil_password(world: &World) {
    let wrong = world.cloud.clouds_yaml().replace("password: \"", "password: \"wrong-");
    world.set_credentials(CREDENTIALS, &wrong).await;
}

pub(super) async fn restore_credentials(world: &World) {
    world.set_credentials(CREDENTIALS, &world.cloud.clouds_yaml()).await;
}

//! Kymas, from the edits of a runtime's user to what runs there and back.

mod access;
mod install;
mod releases;
mod removal;
mod takeover;

use std::ops::Deref;

use plimsoll_lab::registry::Component;
use serde_json::{Value, json};

use super::harness::{Builder, KYMA_API, World, in_state};
use crate::harness::{Object, Version, merged};

const KYMA: &str = "prod";
const WIDGETS: &str = "widgets";

/// A world with one Kyma.
struct Site {
    world: World,
    kyma: Object,
    /// The runtime's own Kyma.
    twin: Object,
}

impl Deref for Site {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Site {
    /// Leaves the operator to be started, and the Kyma to be made.
    async fn build(builder: Builder) -> Self {
        let world = builder.build().await;
        let namespace = format!("{}-system", world.name);
        Self::syncing_to(world, &namespace)
    }

    fn syncing_to(world: World, namespace: &str) -> Self {
        world.operator.set_flag("--sync-namespace", namespace);
        let kyma = world.object(KYMA_API, "Kyma", KYMA);
        Self { twin: world.in_runtime(KYMA_API, "Kyma", namespace, "default"), kyma, world }
    }

    async fn start() -> Self {
        Self::build(World::builder()).await.started().await
    }

    /// With a Kyma that is ready and has no modules.
    async fn started(self) -> Self {
        self.operator.start().await;
        self.give_kubeconfig(KYMA).await;
        self.put(KYMA_API, "Kyma", KYMA, json!({"spec": {"channel": "regular"}})).await;
        self.both_are("Ready").await;
        self
    }

    /// An object in the runtime's namespace for Kyma.
    fn synced(&self, api_version: &str, kind: &str, name: &str) -> Object {
        self.in_runtime(api_version, kind, &self.twin.namespace, name)
    }

    /// Pushes a version and makes its template, with `rest` merged in.
    async fn publish(&self, module: &str, version: &str, objects: &[Value], rest: Value) {
        self.registry.publish(&component(module, version, objects)).await.unwrap();
        self.template(module, version, rest).await;
    }

    async fn template(&self, module: &str, version: &str, rest: Value) -> Object {
        let usual = json!({"spec": {"moduleName": module, "version": version, "descriptor": {}}});
        let name = format!("{module}-{version}");
        self.put(KYMA_API, "ModuleTemplate", &name, merged(usual, rest)).await
    }

    async fn release_meta(&self, module: &str, rest: Value) -> Object {
        let usual = json!({"moduleName": module, "ocmComponentName": component_name(module)});
        self.put(KYMA_API, "ModuleReleaseMeta", module, json!({"spec": merged(usual, rest)})).await
    }

    async fn channels(&self, module: &str, channels: &[(&str, &str)]) -> Object {
        let channels = channels.iter().map(|(name, it)| json!({"channel": name, "version": it}));
        self.release_meta(module, json!({"channels": channels.collect::<Value>()})).await
    }

    /// The operator of version `major`, which has a name of its own.
    fn manager(&self, major: u8) -> Value {
        self.workload("Deployment", &format!("manager-{major}"), &format!("r.example/w:{major}"))
    }

    /// Version `major`.0.0 of the module `widgets`, whose default resource is `default`.
    async fn publish_widgets(&self, major: u8, rest: Value) -> Vec<Value> {
        let mut objects = self.module();
        objects[0] = self.manager(major);
        let template = merged(json!({"spec": {"data": self.widget("default")}}), rest);
        self.publish(WIDGETS, &format!("{major}.0.0"), &objects, template).await;
        objects
    }

    /// Returns its objects once 1.0.0 is ready.
    async fn install_widgets(&self) -> Vec<Value> {
        let objects = self.publish_widgets(1, json!({})).await;
        self.channels(WIDGETS, &[("regular", "1.0.0")]).await;
        self.list(json!([{"name": WIDGETS}])).await;
        self.until_module(WIDGETS, "Ready", "1.0.0").await;
        self.both_are("Ready").await;
        objects
    }

    /// Edits the runtime's Kyma, as its user does.
    async fn list(&self, modules: Value) {
        self.twin.patch(json!({"spec": {"modules": modules}})).await;
    }

    /// Waits until both Kymas have such an entry, and returns the control plane's Kyma.
    async fn until_entry(&self, module: &str, check: impl Fn(&Value) -> bool) -> Version {
        let (what, check) =
            (format!("the entry of {module}"), |it: &Version| check(entry(it, module)));
        self.twin.until(&what, &check).await;
        self.kyma.until(&what, &check).await
    }

    async fn until_module(&self, module: &str, state: &str, version: &str) -> Version {
        self.until_entry(module, |it| it["state"] == state && it["version"] == version).await
    }

    async fn until_said(&self, module: &str, state: &str, words: &str) -> Version {
        let says = |it: &Value| it["message"].as_str().is_some_and(|it| it.contains(words));
        self.until_entry(module, |it| it["state"] == state && says(it)).await
    }

    async fn until_removed(&self, module: &str) {
        self.until_entry(module, Value::is_null).await;
        self.both_are("Ready").await;
    }

    async fn both_are(&self, state: &str) -> Version {
        self.twin.until(state, |it| it.at("status.state") == state).await;
        in_state(&self.kyma, state).await
    }

    async fn manifest_of(&self, module: &str) -> Object {
        let kyma = self.kyma.get().await;
        let name = entry(&kyma, module)["manifest"]["metadata"]["name"].as_str().unwrap();
        self.object(KYMA_API, "Manifest", name)
    }

    async fn manifests(&self) -> Vec<Object> {
        let all =
            self.object(KYMA_API, "Manifest", "").api.list(&Default::default()).await.unwrap();
        let names = all.items.into_iter().filter_map(|it| it.metadata.name);
        names.map(|name| self.object(KYMA_API, "Manifest", &name)).collect()
    }
}

fn component_name(module: &str) -> String {
    format!("kyma-project.io/module/{module}")
}

fn component(module: &str, version: &str, objects: &[Value]) -> Component {
    let documents: Vec<_> = objects.iter().map(Value::to_string).collect();
    Component::new(&component_name(module), version, documents.join("\n---\n"))
}

/// Null if there is none.
fn entry<'a>(kyma: &'a Version, module: &str) -> &'a Value {
    let mut entries = kyma.at("status.modules").as_array().into_iter().flatten();
    entries.find(|entry| entry["name"] == module).unwrap_or(&Value::Null)
}

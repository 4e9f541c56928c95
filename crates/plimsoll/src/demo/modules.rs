//! The tour's third part: a module that is installed, gets a broken release, and is removed.

use std::fs;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch},
};
use plimsoll_kube::manifests;
use plimsoll_lab::{
    Tethered,
    registry::{Auth, Component, Registry},
};
use serde_json::{Value, json};

use super::{
    screen::Screen,
    stage::Stage,
    tour::in_time,
    view::{Scene, View, expected},
};
use crate::{
    manifests::to_yaml,
    status::{
        source::Source,
        tree::{Kind, State},
    },
};

const NAMESPACE: &str = "kcp-system";
const API_VERSION: &str = "operator.kyma-project.io/v1beta2";
/// As in module.yaml, where it is also the namespace.
const MODULE: &str = "greeter";
const COMPONENT: &str = "example.com/modules/greeter";
const OBJECTS: &str = include_str!("module.yaml");

/// The operator and the registry run for as long as this is kept.
pub(super) struct Modules<'a> {
    _operator: Tethered,
    registry: Registry,
    stage: &'a Stage,
    view: View,
}

impl<'a> Modules<'a> {
    pub(super) async fn tour(stage: &'a Stage, screen: &mut Screen) -> Result<Self> {
        screen.pause().await;
        screen.heading("8. Start a third operator, and install a module from an OCI registry.")?;
        screen.say("This cluster is both the control plane and the Kyma's runtime.")?;
        let mut tour = Self::start(stage, screen).await?;
        tour.install(screen).await?;
        tour.spoil(screen).await?;
        tour.remove(screen).await?;
        Ok(tour)
    }

    async fn start(stage: &'a Stage, screen: &mut Screen) -> Result<Self> {
        let operator = plimsoll_modules::operator(Default::default())?;
        apply(stage, screen, "modules.yaml", manifests::objects(&operator, &stage.placement()?))
            .await?;
        let registry = Registry::start(Auth::Anonymous).await?;
        let account = stage.plane.service_account_kubeconfig(NAMESPACE, "klm-manager").await?;
        let mut run = stage.run("modules", &account)?;
        run.arg(format!("--oci-registry-host={}", registry.url()));
        let _operator = Tethered::spawn(&mut run).context("cannot start the operator")?;
        let source = Source::find(stage.plane.client()?, Some(NAMESPACE)).await?;
        Ok(Self { _operator, registry, stage, view: View::of(&source, Some(Kind::Kyma)) })
    }

    async fn install(&mut self, screen: &mut Screen) -> Result<()> {
        self.release(screen, "1.0.0", OBJECTS).await?;
        let labels = json!({ "operator.kyma-project.io/kyma-name": "demo" });
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": { "name": "demo", "namespace": NAMESPACE, "labels": labels },
            "stringData": { "config": fs::read_to_string(self.stage.plane.kubeconfig())? },
        });
        let spec = json!({ "channel": "regular", "modules": [{ "name": MODULE }] });
        apply(self.stage, screen, "kyma.yaml", [secret, object("Kyma", "demo", spec)]).await?;
        let installed = |scene: &Scene| scene.is_all_ready() && has_module(scene);
        self.view.until(screen, "The module is ready.", installed).await
    }

    async fn spoil(&mut self, screen: &mut Screen) -> Result<()> {
        screen.pause().await;
        screen.heading("9. Release a version whose YAML is broken.")?;
        let before = self.pods().await?;
        self.release(screen, "1.1.0", &OBJECTS.replace("  selector:", "\tselector: [")).await?;
        let failed = |scene: &Scene| {
            scene.all(Kind::Kyma).iter().any(|kyma| kyma.health.state == State::Degraded)
        };
        self.view.until(screen, "The Kyma says which module fails, and why.", failed).await?;
        let claim = "The pod of 1.0.0 was left running.";
        ensure!(before.len() == 1 && self.pods().await? == before, expected(claim));
        screen.confirm(claim)
    }

    async fn remove(&mut self, screen: &mut Screen) -> Result<()> {
        screen.pause().await;
        screen.heading("10. Remove the module, as the runtime's user would.")?;
        let (client, patch) = (self.stage.plane.client()?, json!({ "spec": { "modules": [] } }));
        screen.command(&format!(
            "kubectl -n kyma-system patch kyma default --type merge -p '{patch}'"
        ))?;
        let kymas: Api<DynamicObject> =
            Api::namespaced_with(client.clone(), "kyma-system", &Kind::Kyma.resource());
        in_time(kymas.patch("default", &Default::default(), &Patch::Merge(patch))).await?;
        let removed = |scene: &Scene| scene.is_all_ready() && !has_module(scene);
        self.view.until(screen, "The Kyma is ready again.", removed).await?;
        let (claim, namespaces) = ("Nothing of the module is left.", Api::<Namespace>::all(client));
        ensure!(in_time(namespaces.get_opt(MODULE)).await?.is_none(), expected(claim));
        screen.confirm(claim)
    }

    /// Pushes a version, and puts it in the channel `regular`.
    async fn release(&self, screen: &mut Screen, version: &str, objects: &str) -> Result<()> {
        self.registry.publish(&Component::new(COMPONENT, version, objects)).await?;
        let name = format!("{MODULE}-{version}");
        let template = json!({ "moduleName": MODULE, "version": version, "descriptor": {} });
        let channels = json!([{ "channel": "regular", "version": version }]);
        let meta =
            json!({ "moduleName": MODULE, "ocmComponentName": COMPONENT, "channels": channels });
        let objects =
            [object("ModuleTemplate", &name, template), object("ModuleReleaseMeta", MODULE, meta)];
        apply(self.stage, screen, &format!("{name}.yaml"), objects).await
    }

    /// The UIDs of the module's pods that are not on their way out.
    async fn pods(&self) -> Result<Vec<String>> {
        let pods = Api::<Pod>::namespaced(self.stage.plane.client()?, MODULE);
        let pods = in_time(pods.list(&Default::default())).await?;
        let staying = pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
        Ok(staying.filter_map(ResourceExt::uid).collect())
    }
}

fn has_module(scene: &Scene) -> bool {
    !scene.all(Kind::Manifest).is_empty()
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({ "name": name, "namespace": NAMESPACE });
    json!({ "apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec })
}

async fn apply(
    stage: &Stage,
    screen: &mut Screen,
    file: &str,
    objects: impl IntoIterator<Item = Value>,
) -> Result<()> {
    stage.apply(screen, file, &to_yaml(objects)?).await
}

//! The tour's second part: a cloud controller manager that is upgraded, and outlasts a blip.

use std::{fs, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use kube::{Api, api::DynamicObject};
use plimsoll_kube::manifests;
use plimsoll_lab::{Kubelet, Tethered, WatchProxy};
use serde_json::json;
use tokio::time::sleep;

use super::{
    screen::Screen,
    stage::{NAMESPACE, Stage},
    tour::in_time,
    view::{Scene, View, expected},
};
use crate::{
    manifests::to_yaml,
    status::tree::{Kind, Node, State},
};

const VERSIONS: [&str; 2] = ["v1.34.0", "v1.35.0"];
const CONFIG: &str = "cloud-config.yaml";
const MANIFESTS: &str = "cloud-controller.yaml";
/// Spares the viewer the seconds for which each new pod has to stay ready.
const HEAD_START: Duration = Duration::from_mins(1);
const BLIP: Duration = Duration::from_secs(3);

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    options: plimsoll_cloud_controller::Options,
}

fn flags(version: &str) -> Vec<String> {
    vec![
        "--platform=openstack".into(),
        "--cluster-name=demo".into(),
        format!("--cloud-config=secret/{NAMESPACE}/cloud-config"),
        format!("--ccm-image=localhost/openstack-cloud-controller-manager:{version}"),
    ]
}

/// The operator runs for as long as this is kept.
pub(super) struct CloudController<'a> {
    operator: Option<Tethered>,
    /// Between the operator and the apiserver, to make its writes fail.
    proxy: WatchProxy,
    kubelet: Kubelet,
    stage: &'a Stage,
    view: View,
}

impl<'a> CloudController<'a> {
    pub(super) async fn tour(stage: &'a Stage, screen: &mut Screen) -> Result<Option<Self>> {
        screen.pause().await;
        if !stage.plane.has_controller_manager() {
            screen.heading("Steps 5 to 10 are left out: rollouts need kube-controller-manager.")?;
            return Ok(None);
        }
        let mut tour = Self::install(stage, screen).await?;
        tour.upgrade(screen).await?;
        tour.blip(screen).await?;
        Ok(Some(tour))
    }

    async fn install(stage: &'a Stage, screen: &mut Screen) -> Result<Self> {
        screen.heading("5. Start a second operator, which runs a cloud controller manager.")?;
        screen.say("Kubernetes' own controllers roll it out. A stand-in plays the kubelets.")?;
        let flags = Flags::try_parse_from([vec![String::new()], flags(VERSIONS[0])].concat())?;
        let operator = plimsoll_cloud_controller::operator(flags.options)?;
        let yaml = to_yaml(manifests::objects(&operator, &stage.placement()?))?;
        fs::write(stage.file(MANIFESTS), &yaml).context("cannot write the manifests")?;
        screen.command(&format!("kubectl apply --server-side -f {MANIFESTS}"))?;
        stage.plane.apply(&yaml).await?;

        let account =
            stage.plane.service_account_kubeconfig("cccmo-system", "cccmo-manager").await?;
        let mut tour = Self {
            operator: None,
            proxy: stage.plane.watch_proxy(&account).await?,
            kubelet: Kubelet::start(stage.plane.client()?).await?,
            view: View::of_kind(stage, Kind::ClusterOperator).await?,
            stage,
        };
        tour.kubelet.set_head_start(HEAD_START);
        tour.configure(screen, "RegionOne").await?;
        tour.start(VERSIONS[0])?;
        tour.view.until(screen, "It is available.", Scene::is_all_ready).await?;
        tour.check_version(screen, "It reports its version", VERSIONS[0]).await?;
        Ok(tour)
    }

    async fn upgrade(&mut self, screen: &mut Screen) -> Result<()> {
        let [old, new] = VERSIONS;
        screen.pause().await;
        screen.heading(&format!("6. Upgrade it to {new}, whose pod is slow to become ready."))?;
        self.kubelet.set_health(move |pod| {
            let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
            containers.all(|it| it.image.as_ref().is_some_and(|image| image.ends_with(old)))
        });
        self.start(new)?;
        let rolling = |it: &Node| is_calm(it) && gives(it, "Progressing");
        self.until(screen, "The rollout shows, and nothing is degraded.", rolling).await?;
        self.check_version(screen, "Until the rollout is over it still reports", old).await?;

        screen.pause().await;
        self.kubelet.set_health(|_| true);
        self.view.until(screen, "The rollout is over.", Scene::is_all_ready).await?;
        self.check_version(screen, "Only now does it report", new).await
    }

    async fn blip(&mut self, screen: &mut Screen) -> Result<()> {
        screen.pause().await;
        screen.heading("7. Change the cloud config while the apiserver fails its writes.")?;
        let before = self.degraded().await?;
        self.proxy.fail(|method, path| method != "GET" && path.ends_with("/cloud-conf"));
        self.configure(screen, "RegionTwo").await?;
        let retrying = |it: &Node| is_calm(it) && gives(it, "Retrying");
        self.until(screen, "The failure is retried, and its cause is shown.", retrying).await?;

        sleep(BLIP).await;
        self.proxy.heal();
        self.view.until(screen, "The blip is over.", Scene::is_all_ready).await?;
        let claim = "Degraded never changed, so nobody was paged.";
        ensure!(self.degraded().await? == before, expected(claim));
        screen.confirm(claim)
    }

    /// Starts the operator of a version, in place of the one before.
    fn start(&mut self, version: &str) -> Result<()> {
        self.operator = None;
        let mut run = self.stage.run("cloud-controller", self.proxy.kubeconfig())?;
        run.args(flags(version)).arg("--system-trust-bundle").arg(self.stage.authority());
        self.operator = Some(Tethered::spawn(&mut run).context("cannot start the operator")?);
        Ok(())
    }

    async fn configure(&self, screen: &mut Screen, region: &str) -> Result<()> {
        let yaml = to_yaml([json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": { "name": "cloud-config" },
            "stringData": { "cloud.conf": format!("[Global]\nregion = {region}\n") },
        })])?;
        fs::write(self.stage.file(CONFIG), &yaml).context("cannot write the cloud config")?;
        screen.command(&format!("kubectl apply -f {CONFIG}"))?;
        self.stage.plane.apply_in(NAMESPACE, &yaml).await
    }

    async fn until(
        &mut self,
        screen: &mut Screen,
        claim: &str,
        holds: impl Fn(&Node) -> bool,
    ) -> Result<()> {
        let holds = |scene: &Scene| scene.all(Kind::ClusterOperator).into_iter().any(&holds);
        self.view.until(screen, claim, holds).await
    }

    async fn status(&self) -> Result<serde_json::Value> {
        let resource = Kind::ClusterOperator.resource();
        let api: Api<DynamicObject> = Api::all_with(self.stage.plane.client()?, &resource);
        Ok(in_time(api.get("cloud-controller-manager")).await?.data["status"].take())
    }

    /// The whole condition, whose transition time would show even a brief change.
    async fn degraded(&self) -> Result<serde_json::Value> {
        let status = self.status().await?;
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        conditions.find(|it| it["type"] == "Degraded").cloned().context("there is no Degraded")
    }

    async fn check_version(&self, screen: &mut Screen, words: &str, version: &str) -> Result<()> {
        let (claim, status) = (format!("{words} {version}."), self.status().await?);
        let seen = &status["versions"][0]["version"];
        ensure!(seen == version, "{}: saw {seen}", expected(&claim));
        screen.confirm(&claim)
    }
}

fn is_calm(node: &Node) -> bool {
    node.health.ready == Some(true) && node.health.state != State::Degraded
}

fn gives(node: &Node, condition: &str) -> bool {
    node.health.causes.iter().any(|cause| cause.condition == condition)
}

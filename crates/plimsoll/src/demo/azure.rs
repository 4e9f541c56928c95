//! The tour's Azure part: a managed cluster beside one in a network that the user brought.

use std::{collections::BTreeSet, fs, time::Duration};

use anyhow::{Context, Result, ensure};
use kube::{Api, api::DynamicObject};
use plimsoll_kube::manifests;
use plimsoll_lab::{
    Tethered,
    azure::{LOCATION, Options, Simulator, group_id, resource_id},
    cluster_api::NewMachine,
    free_port,
};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    screen::Screen,
    stage::{Stage, listening},
    tour::in_time,
    view::{PATIENCE, Scene, View, expected},
};
use crate::{
    manifests::to_yaml,
    status::{source::Source, tree::Kind},
};

const NAMESPACE: &str = "azure";
// As in azure.yaml.
const CLUSTERS: [&str; 2] = ["managed", "brought"];
const NETWORK_GROUP: &str = "networking";
const NETWORK: &str = "Microsoft.Network/virtualNetworks/shared";

/// The operator and its cloud run for as long as this is kept.
pub(super) struct Azure<'a> {
    _operator: Tethered,
    cloud: Simulator,
    /// Those that lead to the simulator.
    flags: [String; 4],
    stage: &'a Stage,
    view: View,
}

impl<'a> Azure<'a> {
    pub(super) async fn tour(stage: &'a Stage, screen: &mut Screen) -> Result<Self> {
        screen.pause().await;
        screen.heading("11. Start the Azure operator, and build two clusters side by side.")?;
        screen
            .say("Azure is simulated. One cluster gets a network, and the other brings its own.")?;
        let mut tour = Self::start(stage, screen).await?;
        let held_before = tour.cloud.inventory();
        tour.build(screen).await?;
        tour.lock_out(screen).await?;
        tour.delete(screen, &held_before).await?;
        Ok(tour)
    }

    async fn start(stage: &'a Stage, screen: &mut Screen) -> Result<Self> {
        let cloud = start_cloud()?;
        let authority = stage.file("azure-ca.pem");
        fs::write(&authority, cloud.ca_pem())
            .context("cannot write the simulator's certificate")?;

        let (operator, port) = (plimsoll_azure::operator(Default::default())?, free_port()?);
        let yaml = to_yaml(manifests::objects(&operator, &stage.placement_at(port)?))?;
        stage.apply(screen, "azure-manifests.yaml", &yaml).await?;
        let account = stage.plane.service_account_kubeconfig("capz-system", "capz-manager").await?;
        let mut run = stage.run_with_webhooks("azure", &account, port)?;
        let flags = [
            format!("--azure-resource-manager-endpoint={}", cloud.url()),
            format!("--azure-authority-host={}", cloud.url()),
            format!("--azure-managed-identity-endpoint={}", cloud.managed_identity_url()),
            format!("--ca-certs={}", authority.display()),
        ];
        run.args(&flags).arg("--sync-period=3s");
        let _operator = Tethered::spawn(&mut run).context("cannot start the operator")?;
        listening(port).await?;
        let source = Source::find(stage.plane.client()?, Some(NAMESPACE)).await?;
        Ok(Self { _operator, cloud, flags, stage, view: View::of(&source, Some(Kind::Cluster)) })
    }

    async fn build(&mut self, screen: &mut Screen) -> Result<()> {
        let login = self.cloud.credentials();
        let yaml = include_str!("azure.yaml")
            .replace("$TENANT", &login.tenant_id)
            .replace("$CLIENT", &login.client_id)
            .replace("$SECRET", &login.client_secret)
            .replace("$SUBSCRIPTION", &login.subscription_id);
        self.stage.apply(screen, "azure.yaml", &yaml).await?;
        screen.say("The stand-in makes a control plane machine for each, from the template.")?;
        for cluster in CLUSTERS {
            let machine = NewMachine::from_template(cluster, "AzureMachineTemplate", "small");
            let (client, name) = (self.stage.plane.client()?, format!("{cluster}-0"));
            machine.control_plane().version("v1.34.0").create(&client, NAMESPACE, &name).await?;
        }
        self.view.until(screen, "Both clusters are ready.", is_built).await?;

        let [managed, brought] = [self.parts(CLUSTERS[0]).await?, self.parts(CLUSTERS[1]).await?];
        let row = |cells: [&str; 3]| format!("{:28}{:9}{}", cells[0], cells[1], cells[2]);
        screen.plain(&format!("\n{}", row(["", CLUSTERS[0], CLUSTERS[1]])))?;
        for condition in managed.union(&brought) {
            let cell = |of: &BTreeSet<String>| if of.contains(condition) { "True" } else { "-" };
            screen.plain(&row([condition, cell(&managed), cell(&brought)]))?;
        }
        screen.plain("")?;
        let claim = "Only the managed cluster has VNetReady and SubnetsReady.";
        let is_only_managed = |it: &str| managed.contains(it) && !brought.contains(it);
        ensure!(is_only_managed("VNetReady") && is_only_managed("SubnetsReady"), expected(claim));
        screen.confirm(claim)
    }

    async fn lock_out(&mut self, screen: &mut Screen) -> Result<()> {
        screen.pause().await;
        screen.heading("12. Take away the right to read the brought network, and give it back.")?;
        let network = resource_id(NETWORK_GROUP, NETWORK);
        self.cloud.forbid(&network);
        let only_the_guest = |scene: &Scene| {
            let clusters = scene.all(Kind::AzureCluster);
            clusters.iter().all(|it| it.health.ready == Some(it.name == CLUSTERS[0]))
        };
        let claim = "That cluster is not ready, and says why. The other is not affected.";
        self.view.until(screen, claim, only_the_guest).await?;
        self.cloud.allow(&network);
        self.view.until(screen, "It recovered by itself.", is_built).await
    }

    async fn delete(&mut self, screen: &mut Screen, held_before: &BTreeSet<String>) -> Result<()> {
        screen.pause().await;
        screen.heading("13. Preview a teardown, and delete both.")?;
        self.preview(screen).await?;
        screen.command(&format!("kubectl -n {NAMESPACE} delete cluster {}", CLUSTERS.join(" ")))?;
        for cluster in CLUSTERS {
            in_time(self.api(Kind::Cluster)?.delete(cluster, &Default::default())).await?;
        }
        self.view.until(screen, "Both are gone.", Scene::is_empty).await?;
        let claim = "Only the brought network is left in Azure, and it was never written to.";
        let theirs = group_id(NETWORK_GROUP).to_lowercase();
        let calls = self.cloud.calls();
        let wrote =
            calls.iter().any(|it| it.is_write() && it.path.to_lowercase().starts_with(&theirs));
        ensure!(self.cloud.inventory() == *held_before && !wrote, expected(claim));
        screen.confirm(claim)
    }

    async fn preview(&self, screen: &mut Screen) -> Result<()> {
        let arguments = format!("plan -n {NAMESPACE} --delete cluster/{}", CLUSTERS[1]);
        screen.command(&format!("plimsoll {arguments}"))?;
        let mut plan = tokio::process::Command::new(std::env::current_exe()?);
        plan.args(arguments.split(' ')).args(&self.flags).kill_on_drop(true);
        plan.env_clear().env("KUBECONFIG", self.stage.plane.kubeconfig());
        let before = self.cloud.inventory();
        let ended = timeout(PATIENCE, plan.output()).await.context("the plan took too long")??;
        let text = String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into_owned();
        screen.plain(&format!("\n{text}"))?;
        let claim = "The plan keeps the brought network, and has changed nothing.";
        let keeps =
            ended.status.code() == Some(2) && text.contains("keep    virtual network shared");
        ensure!(keeps && self.cloud.inventory() == before, expected(claim));
        screen.confirm(claim)?;
        screen.pause().await;
        Ok(())
    }

    /// The conditions about a cluster's parts, all of which are True once it is ready.
    async fn parts(&self, cluster: &str) -> Result<BTreeSet<String>> {
        let cluster = in_time(self.api(Kind::AzureCluster)?.get(cluster)).await?;
        let conditions = cluster.data["status"]["conditions"].as_array().into_iter().flatten();
        let kinds = conditions.filter(|it| it["status"] == "True").map(|it| &it["type"]);
        Ok(kinds.filter_map(Value::as_str).filter(|it| *it != "Ready").map(String::from).collect())
    }

    fn api(&self, kind: Kind) -> Result<Api<DynamicObject>> {
        Ok(Api::namespaced_with(self.stage.plane.client()?, NAMESPACE, &kind.resource()))
    }
}

fn is_built(scene: &Scene) -> bool {
    scene.is_all_ready() && scene.all(Kind::AzureMachine).len() == CLUSTERS.len()
}

/// With the network that a user made earlier.
fn start_cloud() -> Result<Simulator> {
    let mut options = Options::default();
    options.latency = Duration::from_millis(20);
    options.boot_time = Duration::from_millis(1500);
    let cloud = Simulator::start(options)?;
    let subnet = |name, prefix| json!({ "name": name, "properties": { "addressPrefix": prefix } });
    let properties = json!({
        "addressSpace": { "addressPrefixes": ["172.16.0.0/16"] },
        "subnets": [subnet("control-plane", "172.16.0.0/24"), subnet("nodes", "172.16.1.0/24")],
    });
    cloud.put(&group_id(NETWORK_GROUP), json!({ "location": LOCATION }))?;
    let network = json!({ "location": LOCATION, "properties": properties });
    cloud.put(&resource_id(NETWORK_GROUP, NETWORK), network)?;
    Ok(cloud)
}

//! One pass over the ClusterOperator: cloud config, CA bundle, operands, pods.
//!
//! Each step reports for itself and none waits for another's success: a step that fails leaves
//! its last good output, and the next one works with that.

mod config;
mod dialect;
mod pods;
mod survey;
mod trust;
mod upkeep;
mod world;

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_core::{Condition, Part, Verdict};
use plimsoll_kube::{Context, Error, Reconciler, Runtime, Stopped, drive};

use self::survey::Plan;
use self::world::World;
use crate::Options;
use crate::api::{ClusterOperator, GROUP, Status, Version};

/// The operands' copy of the cloud config, and their CA bundle.
pub(crate) const CLOUD_CONF: &str = "cloud-conf";
const TRUSTED_CA: &str = "ccm-trusted-ca";
/// Where OpenShift keeps what its users wrote, and what its operators made of that.
pub(crate) const USERS: &str = "openshift-config";
pub(crate) const MANAGED: &str = "openshift-config-managed";
pub(crate) const MANAGED_CONFIG: &str = "kube-cloud-config";
pub(crate) const IMAGES_DIR: &str = "/etc/cloud-controller-manager-config";

/// The entry of `status.versions` that upgrades wait for.
const OPERATOR_VERSION: &str = "operator";

type Cx = Context<Controller>;

struct Controller(Arc<World>);

impl Reconciler for Controller {
    type Object = ClusterOperator;
    /// The titles of the workloads that are rolling out, for while status cannot be written.
    type Scratch = BTreeSet<String>;

    const FINALIZER: Option<&'static str> = None;
    const PARTS: &'static [Part] = &dialect::PARTS;

    async fn reconcile(&self, cx: &mut Cx) -> Result<(), Stopped> {
        let world = &*self.0;
        let plan = survey::plan(world, &cx.inputs);
        let config = config::sync(world, cx, &plan).await;
        let trust = trust::sync(world, cx, &plan, config.as_ref()).await;
        let applied = upkeep::keep(world, cx, &plan, config, trust).await;

        let release =
            Version { name: OPERATOR_VERSION.into(), version: world.options.release().into() };
        // Workloads that nothing describes any more stay at the release that applied them.
        let is_left_behind =
            matches!(plan, Plan::Undeclared) && !pods::installed(world, cx, &plan).is_empty();
        let is_new_release = !is_left_behind && !cx.status.versions.contains(&release);
        pods::observe(world, cx, &plan, applied, is_new_release).await;
        if is_new_release && cx.pass.is_done() {
            cx.status.versions.retain(|version| version.name != OPERATOR_VERSION);
            cx.status.versions.push(release);
        }
        Ok(())
    }

    fn provisioned(object: &ClusterOperator) -> bool {
        kube::core::object::HasStatus::status(object).is_some_and(dialect::has_run)
    }

    fn conditions(status: &Status) -> Vec<Condition> {
        dialect::read(status)
    }

    fn render(status: &mut Status, verdict: &Verdict) {
        dialect::write(status, &verdict.conditions);
    }
}

/// Runs until the runtime shuts down.
pub(crate) async fn run(runtime: Runtime, options: Options) -> Result<(), Error> {
    require_cluster_operators(&runtime).await?;
    let world = Arc::new(World::new(&runtime, options)?);
    let work = async {
        // Acting on half-filled caches would take what is not listed yet for absent.
        if runtime.shutdown.run_until_cancelled(world.filled()).await.is_some() {
            drive(&runtime, &world.cluster_operator, Controller(Arc::clone(&world)), 1).await;
        }
    };
    tokio::select! {
        () = work => Ok(()),
        error = world.watch() => Err(error),
        never = world.cluster_operator.keep(ClusterOperator::ours()) => match never {},
    }
}

async fn require_cluster_operators(runtime: &Runtime) -> Result<(), Error> {
    match runtime.client.list_api_group_resources(&format!("{GROUP}/v1")).await {
        Ok(served) if served.resources.iter().any(|it| it.name == "clusteroperators") => Ok(()),
        // The watch copes with an apiserver that is briefly away.
        Err(error) if !matches!(&error, kube::Error::Api(status) if status.is_not_found()) => {
            Ok(())
        }
        _ => Err(Error::new(
            "the cluster does not serve ClusterOperator; outside OpenShift, apply the output of \
             `plimsoll manifests --controllers cloud-controller --platform ...`",
        )),
    }
}

//! AzureMachineTemplate: its `azure.json`, and what the autoscaler needs to scale from zero.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::Resource;
use kube::api::ObjectMeta;
use plimsoll_core::{Condition, Failure, Outcome, Part, Verdict};
use plimsoll_kube::cluster_api::cluster_name;
use plimsoll_kube::{Context, Gate, Inputs, Reconciler, Stopped};

use super::access::Access;
use super::cloud_config::{self, CLOUD_CONFIG};
use super::{CREDENTIALS, Shared};
use crate::api::{AzureMachineTemplate, AzureMachineTemplateStatus, NodeInfo, Quantity};
use crate::cloud::Sku;

const CAPACITY: Part = Part::new("capacity");

pub(super) struct Templates(pub Arc<Shared>);

impl Reconciler for Templates {
    type Object = AzureMachineTemplate;
    type Scratch = cloud_config::Memory;

    const FINALIZER: Option<&'static str> = None;
    const PARTS: &'static [Part] = &[CREDENTIALS, CLOUD_CONFIG, CAPACITY];

    /// A ClusterClass's own templates belong to no Cluster, and may hold placeholders.
    fn gate(&self, inputs: &Inputs, meta: &ObjectMeta) -> Gate {
        cluster_name(meta).map_or(Gate::NotOurs, |_| self.0.core.gate(inputs, meta))
    }

    async fn reconcile(&self, cx: &mut Context<Self>) -> Result<(), Stopped> {
        if let Err(failure) = self.keep(cx).await {
            cx.pass.report(CREDENTIALS, failure);
        }
        // A template has no conditions, so events tell of its problems.
        let problem = cx.pass.steps().iter().find_map(|(_, outcome)| match outcome {
            Outcome::Failed(failure) => Some(failure.why()),
            _ => None,
        });
        let earlier =
            std::mem::replace(&mut cx.scratch.announced, problem.map(|why| why.message().into()));
        if let Some(why) = problem.filter(|_| earlier != cx.scratch.announced) {
            cx.events.warning(why.reason(), why.message());
        }
        Ok(())
    }

    fn provisioned(_: &AzureMachineTemplate) -> bool {
        false
    }

    fn conditions(_: &AzureMachineTemplateStatus) -> Vec<Condition> {
        Vec::new()
    }

    fn render(_: &mut AzureMachineTemplateStatus, _: &Verdict) {}
}

impl Templates {
    async fn keep(&self, cx: &mut Context<Self>) -> Result<(), Failure> {
        let (shared, object) = (&*self.0, Arc::clone(&cx.object));
        let (spec, name) =
            (&object.spec.template.spec, cluster_name(object.meta()).unwrap_or_default());
        let Some((_, cluster)) = shared.cluster_named(&cx.inputs, object.meta(), name)? else {
            return Ok(());
        };
        let access = Access::prepare(shared, cx, &cluster, &[]).await?;
        let kept = cloud_config::keep(shared, cx, &access, &cluster, spec).await;
        cx.pass.report(CLOUD_CONFIG, kept);
        // A template's size never changes, and neither does a size.
        if cx.status.capacity.is_empty() || cx.status.node_info.is_none() {
            let size = access
                .cloud
                .reader
                .size(&access.subscription, &cluster.spec.location, &spec.vm_size)
                .await;
            let described = size.map(|size| cx.status = describe(&size, spec.os_disk.is_windows()));
            cx.pass.report(CAPACITY, described);
        }
        Ok(())
    }
}

pub(super) fn describe(size: &Sku, is_windows: bool) -> AzureMachineTemplateStatus {
    let memory = size.number("MemoryGB").map(|gib| match gib.fract() == 0.0 {
        true => format!("{gib}Gi"),
        false => format!("{}Mi", (gib * 1024.0).floor()),
    });
    let capacity = [("cpu", size.capability("vCPUs").map(String::from)), ("memory", memory)];
    let capacity = capacity
        .into_iter()
        .filter_map(|(name, it)| Some((name.into(), Quantity(IntOrString::String(it?)))));
    let node_info = NodeInfo {
        architecture: if size.is_arm() { "arm64" } else { "amd64" }.into(),
        operating_system: if is_windows { "windows" } else { "linux" }.into(),
    };
    AzureMachineTemplateStatus { capacity: capacity.collect(), node_info: Some(node_info) }
}

//! The Manifest controller: one module on one cluster.

mod apply;
mod deletion;
mod dialect;
mod images;
mod install;
mod inventory;
mod metrics;
mod order;
mod owner;
mod removal;
mod render;
mod resource;
mod sharing;
mod workloads;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use kube::api::ObjectMeta;
use plimsoll_core::{Condition, Failure, Part, Verdict};
use plimsoll_kube::{Context, Gate, Inputs, Key, Reconciler, Runtime, Stopped};
use tokio::time::Instant;

use crate::api::names::{annotation, annotation_of, finalizer, is_on, label, label_of};
use crate::api::{CustomResourcePolicy, Id, Manifest, ManifestStatus};
use crate::fleet::Fleet;
use crate::runtime::{Link, Remote, Target};
use metrics::Metrics;
use sharing::Sharing;

const OWNER: Part = Part::new("Kyma");
const CLUSTER: Part = Part::new("cluster");
const LAYER: Part = Part::new("layer").with_condition(dialect::RESOURCES);
const OBJECTS: Part = Part::new("objects");
const DEFAULT_CR: Part = Part::new("default resource").with_condition(dialect::MODULE_CR);
const WORKLOADS: Part = Part::new("workloads");
const PRUNING: Part = Part::new("pruning").optional();
const REMOVAL: Part = Part::new("removal");

pub(crate) struct Manifests {
    fleet: Fleet,
    failure_window: Duration,
    sharing: Sharing,
    metrics: Metrics,
}

impl Manifests {
    pub(crate) fn new(runtime: &Runtime, fleet: Fleet) -> Self {
        Self {
            failure_window: runtime.settings.failure_window,
            sharing: Sharing::new(fleet.manifests.clone()),
            metrics: Metrics::new(&runtime.metrics),
            fleet,
        }
    }
}

#[derive(Default)]
pub(crate) struct Scratch {
    link: Link,
    repairs: apply::Repairs,
    /// The last try to apply the objects left some undone.
    apply_failed: bool,
    /// The version at which a pass last ended early to have its status stored.
    hurried_at: Option<String>,
    slow: Option<metrics::Slow>,
}

type Cx = Context<Manifests>;

/// One pass over a Manifest whose cluster answers.
struct Job<'a> {
    controller: &'a Manifests,
    manifest: Arc<Manifest>,
    target: Target,
    remote: Remote,
    inputs: Inputs,
}

impl Reconciler for Manifests {
    type Object = Manifest;
    type Scratch = Scratch;

    const FINALIZER: Option<&'static str> = Some(finalizer::MANIFEST);
    const FURTHER_FINALIZERS: &'static [&'static str] =
        &[finalizer::LABEL_REMOVAL, finalizer::DEFAULT_CR];
    const PARTS: &'static [Part] =
        &[OWNER, CLUSTER, LAYER, OBJECTS, DEFAULT_CR, WORKLOADS, PRUNING, REMOVAL];

    fn gate(&self, _: &Inputs, meta: &ObjectMeta) -> Gate {
        if is_on(label_of(meta, label::SKIP_RECONCILIATION)) { Gate::Paused } else { Gate::Open }
    }

    async fn reconcile(&self, cx: &mut Cx) -> Result<(), Stopped> {
        let started = Instant::now();
        self.sharing.begin(&cx.object);
        let ended = if cx.is_deleting() {
            self.delete(cx).await;
            Ok(())
        } else {
            self.install(cx).await
        };
        self.metrics.record(cx, started.elapsed());
        ended
    }

    fn provisioned(manifest: &Manifest) -> bool {
        annotation_of(&manifest.metadata, annotation::SYNCED_REF).is_some()
    }

    fn conditions(status: &ManifestStatus) -> Vec<Condition> {
        dialect::read(status)
    }

    fn render(status: &mut ManifestStatus, verdict: &Verdict) {
        dialect::write(status, &verdict.conditions, jiff::Timestamp::now());
    }
}

impl Manifests {
    /// `None` if there is no kubeconfig for the target.
    async fn reach(&self, cx: &mut Cx, target: &Target) -> Result<Option<Job<'_>>, Failure> {
        let remote = self.fleet.runtimes.open(&cx.inputs, &mut cx.scratch.link, target).await?;
        Ok(remote.map(|remote| Job {
            controller: self,
            manifest: Arc::clone(&cx.object),
            target: target.clone(),
            remote,
            inputs: cx.inputs.clone(),
        }))
    }
}

/// The value of the annotation `owned-by` on a Manifest's objects.
fn signature(manifest: &Manifest) -> String {
    Key::of(&manifest.metadata).to_string()
}

fn is_unmanaged(manifest: &Manifest) -> bool {
    is_on(annotation_of(&manifest.metadata, annotation::UNMANAGED))
}

fn has_finalizer(manifest: &Manifest, name: &str) -> bool {
    manifest.metadata.finalizers.iter().flatten().any(|it| it == name)
}

/// The default resource, if it is ours to create and delete.
fn own_resource(manifest: &Manifest) -> Option<&serde_json::Value> {
    let is_ours = manifest.spec.custom_resource_policy == CustomResourcePolicy::CreateAndDelete;
    manifest.spec.resource.as_ref().filter(|_| is_ours)
}

fn lists(inventory: &[Id], id: &Id) -> bool {
    inventory.iter().any(|listed| listed.identity() == id.identity())
}

/// Runs a few calls at a time, since each that is under way needs a connection of its own.
async fn a_few_at_once<F: Future>(mut calls: Vec<F>) -> Vec<F::Output> {
    let mut results = Vec::with_capacity(calls.len());
    while !calls.is_empty() {
        let few: Vec<_> = calls.drain(..calls.len().min(4)).collect();
        results.extend(join_all(few).await);
    }
    results
}

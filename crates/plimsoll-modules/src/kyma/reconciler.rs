//! One pass over one Kyma.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use plimsoll_core::{Condition, Failure, Impact, Outcome, Part, Verdict};
use plimsoll_kube::{Context, Gate, Inputs, Key, Reconciler, Stopped};
use serde_json::json;

use super::Kymas;
use super::dialect::{self, CATALOG, CRDS, MODULES, PULL_SECRET, RUNTIME, TWIN};
use super::metrics::Shown;
use super::modules::{Modules, by_module, is_mandatory};
use super::resolve::{Catalog, template_names};
use super::supply::Supply;
use super::timing::Rollouts;
use super::twin::Twin;
use crate::api::names::{finalizer, is_on, label, label_of};
use crate::api::{Kyma, KymaStatus, Manifest, ModuleStatus};
use crate::runtime::{Link, Remote, Target};

#[derive(Default)]
pub(super) struct Scratch {
    link: Link,
    rollouts: Rollouts,
    shown: Vec<Shown>,
}

pub(super) struct Controller(pub Arc<Kymas>);

type Pass = Context<Controller>;

impl Reconciler for Controller {
    type Object = Kyma;
    type Scratch = Scratch;

    const FINALIZER: Option<&'static str> = Some(finalizer::KYMA);
    const PARTS: &'static [Part] = dialect::PARTS;

    fn gate(&self, _: &Inputs, meta: &ObjectMeta) -> Gate {
        let skipped = is_on(label_of(meta, label::SKIP_RECONCILIATION));
        if skipped && meta.deletion_timestamp.is_none() { Gate::Paused } else { Gate::Open }
    }

    async fn reconcile(&self, cx: &mut Pass) -> Result<(), Stopped> {
        let ended = self.0.examine(cx).await;
        self.0.metrics.count_failures(&cx.pass);
        ended
    }

    fn provisioned(kyma: &Kyma) -> bool {
        kyma.status.as_ref().is_some_and(|status| status.active_channel.is_some())
    }

    fn conditions(status: &KymaStatus) -> Vec<Condition> {
        dialect::conditions(status)
    }

    fn render(status: &mut KymaStatus, verdict: &Verdict) {
        dialect::render(status, &verdict.conditions, Timestamp::now());
    }
}

impl Kymas {
    async fn examine(&self, cx: &mut Pass) -> Result<(), Stopped> {
        let key = Key::of(&cx.object.metadata);
        // Each new status then brings a pass that takes it to the runtime and to the metrics, which
        // therefore show only what was really stored.
        let _ = self.fleet.kymas.get(&cx.inputs, &key);
        let manifests = cx.require(MODULES, self.manifests_of(&cx.inputs, &key))?;
        let mandatory = entries(manifests.iter().filter(|it| is_mandatory(it)));
        self.metrics.show(&mut cx.scratch.shown, &cx.object, &mandatory);

        if cx.is_deleting() {
            return self.delete(cx, &manifests).await;
        }
        let Some(remote) = self.open(cx).await? else {
            return Err(cx.stop(RUNTIME, Target::Kyma(key).without_kubeconfig()));
        };
        self.apply(cx, &remote).await
    }

    async fn open(&self, cx: &mut Pass) -> Result<Option<Remote>, Stopped> {
        let target = Target::Kyma(Key::of(&cx.object.metadata));
        let remote = self.fleet.runtimes.open(&cx.inputs, &mut cx.scratch.link, &target).await;
        cx.require(RUNTIME, remote)
    }

    async fn apply(&self, cx: &mut Pass, remote: &Remote) -> Result<(), Stopped> {
        cx.claim(&[]).await?;
        if label_of(&cx.object.metadata, label::MANAGED_BY).is_none() {
            let labels = json!({label::MANAGED_BY: label::LIFECYCLE_MANAGER});
            cx.patch(json!({"metadata": {"labels": labels}})).await?;
        }
        let (kyma, inputs) = (Arc::clone(&cx.object), cx.inputs.clone());
        let supply = Supply { remote, namespace: &self.options.sync_namespace };
        let (namespace, crds) = tokio::join!(supply.namespace(), supply.crds());
        // What stops the whole pass is told once, rather than by each step that it would stop.
        cx.require(RUNTIME, namespace)?;
        cx.pass.report(CRDS, crds);

        let manifests = self.manifests_of(&inputs, &Key::of(&kyma.metadata));
        let installed = by_module(&kyma, &cx.require(MODULES, manifests)?);
        let twin = Twin::find_or_create(self, remote, &inputs, &kyma, &installed).await;
        let twin = cx.require(RUNTIME, twin)?;
        cx.pass.report(TWIN, twin.update(&kyma).await);
        // What the runtime's users write must not keep mandatory modules away.
        let spec = twin.spec().map_err(|failure| cx.stop(RUNTIME, failure));
        cx.pass.report(RUNTIME, Outcome::Done);
        if let Some(name) = &self.fleet.pull_secret {
            let key = Key::beside(&kyma.metadata, name);
            let synced = async {
                supply.pull_secret(&key, self.fleet.secrets.get(&inputs, &key).await?).await
            };
            cx.pass.report(PULL_SECRET, synced.await);
        }

        let catalog = cx.require(CATALOG, self.catalog(&inputs, &kyma.metadata))?;
        let rollouts = &cx.scratch.rollouts;
        let modules = Modules {
            kymas: self,
            kyma: &kyma,
            inputs: &inputs,
            catalog: &catalog,
            rollouts,
            installed,
        };
        if let Ok(spec) = &spec {
            cx.status.modules = modules.reconcile(spec, &mut cx.pass).await;
        }
        modules.install_mandatory(&mut cx.pass).await;
        let spec = spec?;
        cx.pass.report(CATALOG, supply.catalog(&catalog).await);

        let serves = |outcome: &Outcome| match outcome {
            Outcome::Failed(failure) => failure.why().impact() == Impact::Serving,
            other => *other == Outcome::Done,
        };
        if cx.pass.steps().iter().all(|(_, outcome)| serves(outcome)) {
            cx.status.active_channel = Some(spec.channel);
        }
        Ok(())
    }

    /// The runtime's Kyma goes last, so that its users can see what the deletion waits for.
    async fn delete(&self, cx: &mut Pass, manifests: &[Arc<Manifest>]) -> Result<(), Stopped> {
        for manifest in manifests.iter().filter(|it| it.metadata.deletion_timestamp.is_none()) {
            let deleted = self.fleet.manifests.delete(manifest).await;
            let attempt = format!("cannot delete Manifest {}", manifest.name_any());
            cx.pass.report(MODULES, deleted.map_err(|failure| failure.context(attempt)));
        }
        let left = self.manifests_of(&cx.inputs, &Key::of(&cx.object.metadata));
        let left = cx.require(MODULES, left)?;
        cx.status.modules = entries(left.iter().filter(|it| !is_mandatory(it)));
        for entry in entries(left.iter()) {
            cx.pass.report(MODULES, dialect::outcome(&entry));
        }

        let Some(remote) = self.open(cx).await? else { return Ok(()) };
        let twin = Twin::find(self, &remote, &cx.inputs, &cx.object).await;
        let twin = match twin {
            Err(failure) if failure.why().reason() == Twin::TAKEN => return Ok(()),
            twin => cx.require(RUNTIME, twin)?,
        };
        if let Some(twin) = &twin {
            let updated = twin.update(&cx.object).await;
            cx.pass.report(TWIN, updated);
        }
        if !cx.pass.is_done_with(MODULES) {
            return Ok(());
        }
        if let Some(twin) = twin {
            let deleted = twin.delete().await;
            cx.require(TWIN, deleted)?;
        }
        let supply = Supply { remote: &remote, namespace: &self.options.sync_namespace };
        let withdrawn = supply.withdraw().await;
        cx.require(RUNTIME, withdrawn)
    }

    fn manifests_of(&self, inputs: &Inputs, kyma: &Key) -> Result<Vec<Arc<Manifest>>, Failure> {
        let get =
            |name: &String| self.fleet.manifests.get(inputs, &Key::new(&kyma.namespace, name));
        self.fleet
            .manifests
            .group(inputs, kyma)
            .iter()
            .filter_map(|name| get(name).transpose())
            .collect()
    }

    fn catalog<'a>(
        &'a self,
        inputs: &Inputs,
        kyma: &'a ObjectMeta,
    ) -> Result<Catalog<'a>, Failure> {
        let (mut metas, mut templates) = (BTreeMap::new(), BTreeMap::new());
        for meta in self.metas.all(inputs, &self.namespace)? {
            for name in template_names(&meta) {
                let template = self.templates.get(inputs, &Key::beside(kyma, &name))?;
                templates.extend(template.map(|template| (name, template)));
            }
            metas.insert(meta.name_any(), meta);
        }
        Ok(Catalog { kyma, metas, templates, restricted: &self.fleet.restricted })
    }
}

fn entries<'a>(manifests: impl Iterator<Item = &'a Arc<Manifest>>) -> Vec<ModuleStatus> {
    let entry = |manifest: &Arc<Manifest>| {
        let name = manifest.name_any();
        dialect::entry(label_of(&manifest.metadata, label::MODULE_NAME).unwrap_or(&name), manifest)
    };
    let mut entries: Vec<_> = manifests.map(entry).collect();
    entries.sort_by(|one, other| one.name.cmp(&other.name));
    entries
}

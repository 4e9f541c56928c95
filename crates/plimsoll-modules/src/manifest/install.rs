//! A pass over a Manifest that is wanted: render, record, apply, judge, and only then prune.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;
use std::time::Duration;

use plimsoll_core::{Failure, Outcome, Part, Wait};
use plimsoll_kube::{Inputs, Key, Stopped};
use serde_json::{Value, json};

use super::{
    CLUSTER, Cx, DEFAULT_CR, Job, LAYER, Manifests, OBJECTS, OWNER, PRUNING, WORKLOADS,
    has_finalizer, is_unmanaged, lists, order, own_resource, owner, render, resource,
};
use crate::api::names::{annotation, annotation_of, finalizer, label, label_of};
use crate::api::{Id, Manifest, State};
use crate::registry::Layer;
use crate::runtime::{Target, map, member};

/// The one module whose Secrets may be filled from the control plane.
const DEPLOYER: &str = "deployer";

impl Manifests {
    pub(super) async fn install(&self, cx: &mut Cx) -> Result<(), Stopped> {
        let wants_resource = resource::is_due(cx);
        if cx.status.state == State::Unset {
            return Err(store_first(cx, LAYER, "pulling it"));
        }
        let target = target(&cx.object);
        let target = cx.require(CLUSTER, target)?;
        if let (Target::Kyma(kyma), false) = (&target, is_unmanaged(&cx.object)) {
            let owned = owner::check(cx, &self.fleet.kymas, kyma).await;
            cx.require(OWNER, owned)?;
        }
        cx.pass.report(OWNER, Outcome::Done);
        let job = self.reach(cx, &target).await;
        let job = cx.require(CLUSTER, job)?;
        let job = cx.require(CLUSTER, job.ok_or_else(|| target.without_kubeconfig()))?;
        cx.pass.report(CLUSTER, Outcome::Done);
        let recovered = job.recover_inventory(cx).await;
        cx.require(OBJECTS, recovered)?;
        if is_unmanaged(&cx.object) {
            return job.unmanage(cx).await;
        }

        claim(cx, &target).await?;
        job.converge(cx, wants_resource, std::future::pending()).await?;
        let is_complete =
            [LAYER, OBJECTS, DEFAULT_CR, WORKLOADS].iter().all(|it| cx.pass.is_done_with(*it));
        if is_complete && (cx.pass.is_done_with(PRUNING) || !cx.pass.provisioned) {
            cx.claim(&[(annotation::SYNCED_REF, Some(layer_of(&job.manifest).digest))]).await?;
        }
        Ok(())
    }
}

/// A Manifest cannot move: its inventory is that of one cluster.
fn target(manifest: &Manifest) -> Result<Target, Failure> {
    let (target, asked) = (Target::of(&manifest.metadata)?, Target::asked_by(&manifest.metadata)?);
    if target == asked {
        return Ok(target);
    }
    let message = format!("it is installed on {target}; delete it to install it on {asked}");
    Err(Failure::permanent("InvalidTarget", message))
}

async fn claim(cx: &mut Cx, target: &Target) -> Result<(), Stopped> {
    let manifest = Arc::clone(&cx.object);
    let wanted = [finalizer::MANIFEST, finalizer::LABEL_REMOVAL].into_iter();
    let wanted = wanted.chain(own_resource(&manifest).map(|_| finalizer::DEFAULT_CR));
    let missing: Vec<_> =
        wanted.filter(|it| !has_finalizer(&manifest, it)).map(String::from).collect();
    if !missing.is_empty() {
        let all = [manifest.metadata.finalizers.clone().unwrap_or_default(), missing].concat();
        cx.patch(json!({"metadata": {"finalizers": all}})).await?;
    }
    let place = (!matches!(target, Target::Kyma(_))).then(|| target.to_string());
    cx.claim(&[(annotation::INSTALLED_ON, place)]).await
}

/// Ends the pass so that its status is stored. The next follows at once, unless that write fails.
fn store_first(cx: &mut Cx, part: Part, doing: &str) -> Stopped {
    let version = cx.object.metadata.resource_version.clone();
    if std::mem::replace(&mut cx.scratch.hurried_at, version.clone()) != version {
        cx.pass.fresh_for(Duration::ZERO);
    }
    cx.stop(part, Wait::polled("Installing", doing))
}

pub(super) fn layer_of(manifest: &Manifest) -> Layer {
    let field = |name| manifest.spec.install.source[name].as_str().unwrap_or_default().to_owned();
    Layer { repo: field("repo"), name: field("name"), digest: field("ref"), kind: field("type") }
}

/// A module as it should be on its cluster.
pub(super) struct Module {
    pub objects: Vec<(Id, Value)>,
    /// The kinds that its own CRDs define.
    pub defines: Vec<Id>,
    /// Its objects whose kind is known. No other can have been applied, or has a sure namespace.
    inventory: Vec<Id>,
}

impl Module {
    /// The CRD of the default resource, if it is the module's own.
    fn crd_of(&self, manifest: &Manifest) -> Option<Id> {
        let resource = Id::of(manifest.spec.resource.as_ref()?);
        let defines = |crd: &Value| render::defined_kind(crd).is(&resource.group, &resource.kind);
        let found = self.objects.iter().find(|(id, crd)| order::is_definition(id) && defines(crd));
        found.map(|(id, _)| id.clone())
    }
}

impl Job<'_> {
    /// Brings the cluster in line with the layer. A slow pull is given up once `needless` resolves.
    pub(super) async fn converge(
        &self,
        cx: &mut Cx,
        wants_resource: bool,
        needless: impl Future<Output = ()>,
    ) -> Result<(), Stopped> {
        let source = layer_of(&self.manifest);
        let layer = tokio::select! {
            layer = self.controller.fleet.registry.objects(&self.inputs, &source) => layer,
            () = self.superseded() => return Err(cx.stop(LAYER, Outcome::Blocked)),
            () = needless => return Err(cx.stop(LAYER, Outcome::Blocked)),
        };
        let objects = match self.render(layer).await {
            Ok(objects) => objects,
            Err(failure) => {
                // What is installed runs on, and may have troubles of its own.
                let installed = cx.status.synced.clone();
                self.judge(cx, &installed, false).await;
                return Err(cx.stop(LAYER, failure));
            }
        };
        cx.pass.report(LAYER, Outcome::Done);
        let spec = &self.manifest.spec;
        if spec.config.is_some() {
            cx.pass.note(LAYER, "spec.config has no effect");
        }
        if !spec.install.source["credSecretSelector"].is_null() {
            cx.pass.note(LAYER, "credSecretSelector has no effect: use --oci-registry-cred-secret");
        }
        let module = self.place(objects).await;
        let module = cx.require(OBJECTS, module)?;

        let wanted = module.inventory.clone();
        let is_recorded = wanted.iter().all(|id| lists(&cx.status.synced, id));
        let older = cx.status.synced.iter().filter(|id| !lists(&wanted, id)).cloned();
        cx.status.synced = wanted.iter().cloned().chain(older).collect();
        super::inventory::record_kinds(cx).await?;
        if !is_recorded {
            return Err(store_first(cx, OBJECTS, "applying them"));
        }

        let (is_all_known, crd) =
            (wanted.len() == module.objects.len(), module.crd_of(&self.manifest));
        let changed_workload = self.apply(cx, module).await;
        self.judge(cx, &wanted, changed_workload).await;
        self.provide_resource(cx, wants_resource, crd.as_ref()).await?;
        // Until the new version runs, the old one's objects may be all that serves. And an object
        // whose kind was unknown a moment ago is not in `wanted`, though the layer has it.
        if !is_all_known && cx.pass.is_done_with(OBJECTS) {
            cx.pass.report(OBJECTS, Wait::polled("Installing", "recording them"));
        }
        if [OBJECTS, WORKLOADS].iter().all(|part| cx.pass.is_done_with(*part)) {
            self.prune(cx, &wanted).await;
        } else {
            cx.pass.report(PRUNING, Outcome::Blocked);
        }
        Ok(())
    }

    /// Resolves once the spec has changed or a deletion has begun.
    async fn superseded(&self) {
        let (key, generation) =
            (Key::of(&self.manifest.metadata), self.manifest.metadata.generation);
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let now = self.controller.fleet.manifests.get(&Inputs::default(), &key).ok().flatten();
            if now.is_none_or(|now| now.metadata.generation != generation) {
                return;
            }
        }
    }

    async fn render(&self, layer: Result<Arc<[Value]>, Failure>) -> Result<Vec<Value>, Failure> {
        let fleet = &self.controller.fleet;
        let mut objects = render::render(&layer?, &self.manifest, fleet.pull_secret.as_deref())?;
        if fleet.restricted.iter().any(|module| module == DEPLOYER)
            && label_of(&self.manifest.metadata, label::MODULE_NAME) == Some(DEPLOYER)
        {
            for object in &mut objects {
                let asks = object["metadata"]["annotations"][annotation::INJECT_DATA] == "true";
                if asks && Id::of(object).is("", "Secret") {
                    self.inject(object).await?;
                }
            }
        }
        Ok(objects)
    }

    async fn inject(&self, secret: &mut Value) -> Result<(), Failure> {
        if annotation_of(&self.manifest.metadata, annotation::NOT_ALLOWED).is_some() {
            let message = "its Kyma may no longer have this module, so no Secret is passed on";
            return Err(Failure::permanent("ModuleNotAllowed", message));
        }
        let fleet = &self.controller.fleet;
        let key = Key::beside(&self.manifest.metadata, &Id::of(secret).name);
        let module = fleet.runtimes.secret_label(&self.inputs, &key, label::MODULE_NAME);
        let source = fleet.secrets.get(&self.inputs, &key).await?;
        let source = source.filter(|_| module.as_deref() == Some(DEPLOYER)).ok_or_else(|| {
            let message = format!(
                "there is no Secret {key} with the label {}={DEPLOYER}",
                label::MODULE_NAME
            );
            Failure::permanent("SecretMissing", message)
        })?;
        map(secret).remove("stringData");
        *member(secret, "data") = json!(source.data.clone().unwrap_or_default());
        Ok(())
    }

    async fn place(&self, objects: Vec<Value>) -> Result<Module, Failure> {
        let kind = |id: &Id| (id.group.clone(), id.kind.clone());
        let defined = render::defined_kinds(&objects);
        let mut scopes: HashMap<_, _> =
            defined.iter().map(|(id, namespaced)| (kind(id), Some(*namespaced))).collect();
        for object in &objects {
            let id = Id::of(object);
            if let Entry::Vacant(scope) = scopes.entry(kind(&id)) {
                scope.insert(self.remote.is_namespaced(&id).await?);
            }
        }
        let scope = |id: &Id| scopes.get(&kind(id)).copied().flatten();
        let objects = render::place(objects, scope);
        let inventory =
            objects.iter().map(|(id, _)| id.clone()).filter(|id| scope(id).is_some()).collect();
        Ok(Module { objects, inventory, defines: defined.into_iter().map(|(id, _)| id).collect() })
    }
}

pub(super) fn is_at_synced_ref(manifest: &Manifest) -> bool {
    annotation_of(&manifest.metadata, annotation::SYNCED_REF) == Some(&layer_of(manifest).digest)
}

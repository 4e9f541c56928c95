//! Between the core's terms and a Kyma's: `state`, `lastOperation` and `modules`.
//!
//! A cause that merely relays a module's state reads `modules: NAME (STATE): ...`, and one of the
//! Kyma's own `modules: NAME: ...`. The state is read back from those lines, so it cannot
//! disagree with them.

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use plimsoll_core::condition::{DEGRADED, DELETING, PAUSED, PROGRESSING, READY, find, is_true};
use plimsoll_core::{Condition, Failure, Impact, Outcome, Part, Wait};
use plimsoll_kube::conditions;

use crate::api::names::{annotation, annotation_of, is_on, label, label_of};
use crate::api::{
    CustomResourcePolicy, KymaStatus, LastOperation, Manifest, ModuleStatus, ModuleTemplate, State,
    Tracked, TrackedMeta,
};

pub(super) const RUNTIME: Part = Part::new("runtime");
pub(super) const CRDS: Part = Part::new("CRDs").with_condition("CRDsSync");
pub(super) const PULL_SECRET: Part =
    Part::new("pull secret").with_condition("SKRImagePullSecretSync");
pub(super) const CATALOG: Part = Part::new("catalog").with_condition("ModuleCatalog");
pub(super) const MODULES: Part = Part::new("modules").with_condition("Modules");
pub(super) const MANDATORY: Part = Part::new("mandatory modules");
/// The runtime's own Kyma: its labels, and its copy of the status.
pub(super) const TWIN: Part = Part::new("runtime's Kyma");
pub(super) const PARTS: &[Part] = &[RUNTIME, CRDS, PULL_SECRET, CATALOG, MODULES, MANDATORY, TWIN];

/// The stored conditions, without the predecessor's about a webhook that is no longer needed.
pub(super) fn conditions(status: &KymaStatus) -> Vec<Condition> {
    let mut stored = conditions::read(&status.conditions);
    stored.retain(|condition| condition.kind != "SKRWebhook");
    stored
}

/// A module's entry, as its Manifest has it.
pub(super) fn entry(module: &str, manifest: &Manifest) -> ModuleStatus {
    let (state, message) = state_of(manifest);
    let component = manifest.spec.install.source["name"].as_str().map(String::from);
    let created = manifest.spec.custom_resource_policy == CustomResourcePolicy::CreateAndDelete;
    let resource = manifest.spec.resource.as_ref().filter(|_| created).map(|resource| {
        let text = |pointer| Some(resource.pointer(pointer)?.as_str()?.to_owned());
        let (name, namespace) = (text("/metadata/name"), text("/metadata/namespace"));
        let metadata = Some(TrackedMeta { name, namespace, generation: None });
        Tracked { api_version: text("/apiVersion"), kind: text("/kind"), metadata }
    });
    ModuleStatus {
        name: module.into(),
        state,
        message: message.filter(|_| state != State::Ready),
        channel: label_of(&manifest.metadata, label::CHANNEL).map(String::from),
        version: manifest.spec.version.clone(),
        ocm_component_name: component.clone(),
        fqdn: component,
        manifest: Some(tracked(manifest)),
        resource,
        ..ModuleStatus::default()
    }
}

/// Adds what only the template of the installed version knows.
pub(super) fn add_template(entry: &mut ModuleStatus, template: &ModuleTemplate) {
    entry.template = Some(tracked(template));
    let resource = entry.resource.as_mut().and_then(|it| it.metadata.as_mut());
    if let Some(resource) = resource
        && is_on(annotation_of(&template.metadata, annotation::CLUSTER_SCOPED))
    {
        resource.namespace = None;
    }
}

fn tracked<K: Resource<DynamicType = ()>>(object: &K) -> Tracked {
    let (name, namespace) = (Some(object.name_any()), object.namespace());
    Tracked {
        api_version: Some(K::api_version(&()).into()),
        kind: Some(K::kind(&()).into()),
        metadata: Some(TrackedMeta { name, namespace, generation: object.meta().generation }),
    }
}

/// What was said of an earlier spec vouches for nothing.
fn state_of(manifest: &Manifest) -> (State, Option<String>) {
    let status = manifest.status.clone().unwrap_or_default();
    let message = status.last_operation.map(|it| it.operation);
    let witness = if status.state == State::Ready { READY } else { PROGRESSING };
    let witness = status.conditions.iter().find(|condition| condition.type_ == witness);
    let examined = witness.and_then(|condition| condition.observed_generation);
    let stale = examined.is_some() && examined < manifest.metadata.generation;
    let skipped = is_on(label_of(&manifest.metadata, label::SKIP_RECONCILIATION));
    let doing =
        |work: &str| Some(if skipped { "its Manifest has the skip label" } else { work }.into());
    match (manifest.metadata.deletion_timestamp.is_some(), status.state) {
        (true, State::Deleting) if !skipped => (State::Deleting, message),
        (true, _) => (State::Deleting, doing("it is being removed")),
        (false, state) if stale || state == State::Unset => {
            (State::Processing, doing("it is being applied"))
        }
        (false, state) => (state, message),
    }
}

/// What an entry means for its Kyma. Its Manifest has had a failure window already.
pub(super) fn outcome(entry: &ModuleStatus) -> Outcome {
    let cause = entry.message.as_deref().unwrap_or("no cause is given");
    let message = format!("{} ({:?}): {cause}", entry.name, entry.state);
    match entry.state {
        State::Ready | State::Unmanaged => Outcome::Done,
        State::Error => Failure::permanent("ModuleError", message).into(),
        State::Warning => {
            Failure::permanent("ModuleWarning", message).with_impact(Impact::Serving).into()
        }
        State::Deleting => Wait::watched("ModuleDeleting", message).at_stage(&entry.name).into(),
        State::Processing | State::Unset => {
            let stage = (&entry.name, &entry.version);
            Wait::watched("ModuleProcessing", message).at_stage(stage).into()
        }
    }
}

/// Stores new conditions, and all that follows from them.
pub(super) fn render(status: &mut KymaStatus, new: &[Condition], now: Timestamp) {
    status.conditions = conditions::write(new);
    if is_true(new, PAUSED) {
        return;
    }
    let said = |kind| find(new, kind).map_or("", |condition| condition.message.as_str());
    let causes: Vec<_> = said(DEGRADED).lines().filter_map(|line| line.split_once(": ")).collect();
    let deleting = is_true(new, DELETING);
    for entry in status.modules.iter_mut().filter(|_| !deleting) {
        let own: Vec<_> = causes.iter().filter_map(|cause| concerning(entry, cause)).collect();
        if !own.is_empty() {
            (entry.state, entry.message) = (State::Error, Some(own.join("; ")));
        } else if causes.is_empty() && entry.state == State::Error {
            // The runtime is back, but the pass has not come as far as its modules.
            (entry.state, entry.message) = (State::Processing, Some("not examined yet".into()));
        }
    }

    let is_mild = |(_, cause): &(&str, &str)| {
        let subject = cause.split_once(": ").unwrap_or_default().0;
        [" (Warning)", " (Processing)", " (Deleting)"].iter().any(|it| subject.ends_with(it))
    };
    let broken = status.modules.iter().any(|entry| entry.state == State::Error);
    let (state, explanation) = match () {
        () if deleting => (State::Deleting, said(DELETING)),
        () if !causes.is_empty() && (broken || !causes.iter().all(is_mild)) => {
            (State::Error, said(DEGRADED))
        }
        () if !causes.is_empty() => (State::Warning, said(DEGRADED)),
        () if !is_true(new, READY) => (State::Processing, said(READY)),
        () if is_true(new, PROGRESSING) => (State::Processing, said(PROGRESSING)),
        () => (State::Ready, "every module is ready"),
    };
    status.state = state;
    let operation = if explanation.is_empty() { "deletion has begun" } else { explanation };
    LastOperation::update(&mut status.last_operation, operation.replace('\n', "; "), now);
}

/// The text of a cause that the Kyma met on its way to this module.
fn concerning<'a>(entry: &ModuleStatus, (part, cause): &(&str, &'a str)) -> Option<&'a str> {
    match *part {
        "runtime" if entry.state != State::Unmanaged => Some(cause),
        "modules" => cause.strip_prefix(&entry.name)?.strip_prefix(": "),
        _ => None,
    }
}

/// The status as the runtime's users see it, without what means something only in the control
/// plane. That includes its generations, which `kubectl wait` would hold against the copy's.
pub(super) fn for_runtime(status: &KymaStatus, namespace: &str) -> KymaStatus {
    let mut copy = status.clone();
    copy.conditions.iter_mut().for_each(|condition| condition.observed_generation = None);
    for entry in &mut copy.modules {
        entry.manifest = None;
        if let Some(template) = entry.template.as_mut().and_then(|it| it.metadata.as_mut()) {
            template.namespace = Some(namespace.into());
        }
    }
    copy
}

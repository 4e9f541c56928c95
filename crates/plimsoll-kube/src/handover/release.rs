//! Removes what only Plimsoll would ever clear up.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, ListParams, ObjectMeta, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use plimsoll_core::condition::{DEGRADED, DELETING, PAUSED, PROGRESSING, RETRYING};
use serde_json::{Value, json};

use super::{Installed, Target, cannot, targets};
use crate::{Error, Operator, manager::is_our_identity};

/// What every finalizer of our own invention starts with.
const OUR_DOMAIN: &str = "plimsoll.";
const OUR_SUMMARIES: [&str; 5] = [DELETING, PROGRESSING, RETRYING, DEGRADED, PAUSED];
/// The predecessor may be running again, and writing to the same objects.
const TRIES: usize = 5;

/// How [`release`] goes about it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Release {
    /// Only the objects of this namespace.
    pub namespace: Option<String>,
    /// Report, and change nothing.
    pub dry_run: bool,
    /// Go on although Plimsoll still leads, and let go of Secrets that are being deleted.
    pub force: bool,
}

/// Hands `operator`'s objects back to its predecessor. `report` gets a line for each change.
///
/// An object that cannot be changed does not stop the others. The first such failure is returned.
pub async fn release(
    client: &Client,
    operator: &Operator,
    how: &Release,
    report: &mut impl FnMut(String),
) -> Result<(), Error> {
    let Some(traces) = &operator.traces else { return Ok(()) };
    if !how.force && !how.dry_run {
        require_stopped(client, operator).await?;
    }
    let mut job = Job { how, report, failures: Vec::new() };
    let namespace = how.namespace.as_deref();

    let is_the_hold = |finalizer: &str| finalizer == traces.secret_finalizer;
    let is_held = |meta: &ObjectMeta| meta.finalizers.iter().flatten().any(|it| is_the_hold(it));
    for secret in targets(client, &ApiResource::erase::<Secret>(&()), namespace, is_held).await? {
        let free = |object: &Value| match object["metadata"].get("deletionTimestamp") {
            Some(_) if !how.force => Err("it is being deleted, and would go while a cluster may \
                 still need it; finish that deletion first, or pass --force"),
            _ => Ok(without_finalizers(object, is_the_hold)),
        };
        job.edit(&secret, Section::Metadata, free).await;
    }

    let kinds = Installed::all(client, operator).await?;
    let is_ours = |kind: &str| OUR_SUMMARIES.contains(&kind) || traces.conditions.contains(&kind);
    for kind in kinds.iter().filter(|kind| kind.is_namespaced() || namespace.is_none()) {
        let objects = targets(client, &kind.resource, namespace, |_| true).await;
        for object in objects.unwrap_or_else(|error| job.failed(error)) {
            let finalizers =
                |it: &Value| Ok(without_finalizers(it, |it| it.starts_with(OUR_DOMAIN)));
            job.edit(&object, Section::Metadata, finalizers).await;
            job.edit(&object, Section::Status, |it| Ok(without_conditions(it, is_ours))).await;
            // Last, as each write before it may add a field manager.
            job.edit(&object, Section::Metadata, |it| Ok(in_served_versions(it, kind, &kinds)))
                .await;
        }
    }
    let co_owned = operator.co_owned.iter().map(ToString::to_string).collect();
    for kind in Installed::named(client, co_owned).await? {
        let is_shared = |meta: &ObjectMeta| meta.owner_references.iter().flatten().count() > 1;
        let objects = targets(client, &kind.resource, namespace, is_shared).await;
        for object in objects.unwrap_or_else(|error| job.failed(error)) {
            job.edit(&object, Section::Metadata, |it| Ok(without_owners(it, &kinds))).await;
        }
    }
    let more = job.failures.len().saturating_sub(1);
    match job.failures.into_iter().next() {
        None => Ok(()),
        Some(first) if more == 0 => Err(first),
        Some(first) => Err(Error::new(format!("{first} (and {more} more failures)"))),
    }
}

/// A running operator would put everything back.
async fn require_stopped(client: &Client, operator: &Operator) -> Result<(), Error> {
    let home = &operator.install.namespace;
    let leases = Api::<Lease>::namespaced(client.clone(), home).list(&ListParams::default()).await;
    let leases = leases.map_err(cannot(format!("list the Leases in {home}")))?;
    let ours = leases.iter().filter(|it| it.name_any().starts_with(&operator.install.lease));
    for (name, spec) in ours.filter_map(|it| Some((it.name_any(), it.spec.as_ref()?))) {
        let term = SignedDuration::from_secs(spec.lease_duration_seconds.unwrap_or(0).into());
        let renewed = spec.renew_time.as_ref();
        let is_live = renewed.is_some_and(|at| Timestamp::now().duration_since(at.0) < term);
        if is_live && spec.holder_identity.as_deref().is_some_and(is_our_identity) {
            return Err(Error::new(format!(
                "Plimsoll's {} operator still holds the Lease {home}/{name}; stop it first, or \
                 leave it out of --controllers",
                operator.name
            )));
        }
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    Metadata,
    Status,
}

/// New members for a section, and what they do in words.
struct Change {
    members: Value,
    description: String,
}

struct Job<'a, R> {
    how: &'a Release,
    report: &'a mut R,
    failures: Vec<Error>,
}

impl<R: FnMut(String)> Job<'_, R> {
    fn failed<T: Default>(&mut self, error: Error) -> T {
        self.failures.push(error);
        T::default()
    }

    async fn edit(
        &mut self,
        target: &Target,
        section: Section,
        change: impl Fn(&Value) -> Result<Option<Change>, &'static str>,
    ) {
        let mut tries = 1..;
        let what = format!("release {}", target.title);
        let failure = loop {
            let object = match read(target, section).await {
                Ok(Some(object)) => object,
                Ok(None) => return,
                Err(error) => break Error::cannot(&what, &error),
            };
            let Change { members, description } = match change(&object) {
                Ok(Some(change)) => change,
                Ok(None) => return,
                Err(why) => break Error::new(format!("cannot {what}: {why}")),
            };
            let written = match self.how.dry_run {
                true => Ok(()),
                false => write(target, section, &object, members).await,
            };
            match written {
                Ok(()) => return (self.report)(format!("{}: {description}", target.title)),
                Err(kube::Error::Api(it)) if it.is_conflict() && tries.next() < Some(TRIES) => {}
                Err(error) => break Error::cannot(&what, &error),
            }
        };
        self.failed(failure)
    }
}

async fn read(target: &Target, section: Section) -> kube::Result<Option<Value>> {
    Ok(match section {
        Section::Metadata => target.api.get_metadata_opt(&target.name).await?.map(|it| json!(it)),
        Section::Status => target.api.get_opt(&target.name).await?.map(|it| json!(it)),
    })
}

async fn write(
    target: &Target,
    section: Section,
    read: &Value,
    members: Value,
) -> kube::Result<()> {
    let Target { api, name, .. } = target;
    let mut patch = match section {
        Section::Metadata => json!({"metadata": members}),
        Section::Status => json!({"status": members}),
    };
    patch["metadata"]["resourceVersion"] = read["metadata"]["resourceVersion"].clone();
    let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
    match section {
        Section::Metadata => api.patch_metadata(name, &params, &patch).await.map(drop),
        Section::Status => api.patch_status(name, &params, &patch).await.map(drop),
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Takes the items whose `name` is `unwanted` out of the list `member` of `section`.
fn without(
    section: &Value,
    member: &str,
    name: fn(&Value) -> &str,
    unwanted: impl Fn(&str) -> bool,
) -> Option<Change> {
    let (gone, kept): (Vec<_>, Vec<_>) = items(&section[member]).partition(|it| unwanted(name(it)));
    let gone: Vec<_> = gone.into_iter().map(name).collect();
    let description = format!("removed the {member} {}", gone.join(", "));
    (!gone.is_empty()).then(|| Change { members: json!({member: kept}), description })
}

fn without_finalizers(object: &Value, unwanted: impl Fn(&str) -> bool) -> Option<Change> {
    without(&object["metadata"], "finalizers", text, unwanted)
}

fn without_owners(object: &Value, kinds: &[Installed]) -> Option<Change> {
    let is_ours = |kind: &str| kinds.iter().any(|it| it.resource.kind == kind);
    without(&object["metadata"], "ownerReferences", |owner| text(&owner["kind"]), is_ours)
}

/// The predecessor would leave them as they are for ever.
fn without_conditions(object: &Value, unwanted: impl Fn(&str) -> bool) -> Option<Change> {
    without(&object["status"], "conditions", |condition| text(&condition["type"]), unwanted)
}

/// A field manager of a version that the CRD has lost breaks server-side apply, and an owner of
/// such a version hides from the garbage collector.
fn in_served_versions(object: &Value, kind: &Installed, kinds: &[Installed]) -> Option<Change> {
    let metadata = &object["metadata"];
    let mut members = serde_json::Map::new();

    let is_lost = |entry: &&Value| kind.has_dropped(text(&entry["apiVersion"]));
    let (lost, mut kept): (Vec<_>, Vec<_>) = items(&metadata["managedFields"]).partition(is_lost);
    // An empty list would mean "leave them as they are".
    let none = json!({});
    if kept.is_empty() {
        kept.push(&none);
    }
    if !lost.is_empty() {
        members.insert("managedFields".into(), json!(kept));
    }

    let mut owners: Vec<_> = items(&metadata["ownerReferences"]).cloned().collect();
    for owner in &mut owners {
        let of_owner = kinds.iter().find(|it| owner["kind"] == it.resource.kind);
        if let Some(it) = of_owner.filter(|it| it.has_dropped(text(&owner["apiVersion"]))) {
            owner["apiVersion"] = json!(it.resource.api_version);
        }
    }
    if !owners.iter().eq(items(&metadata["ownerReferences"])) {
        members.insert("ownerReferences".into(), json!(owners));
    }
    let description = "removed references to API versions that are no longer served".into();
    (!members.is_empty()).then(|| Change { members: members.into(), description })
}

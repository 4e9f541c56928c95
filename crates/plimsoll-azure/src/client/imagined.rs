//! Azure as it would be after a rehearsal's writes. They are laid over every read of the real one.

use std::collections::BTreeMap;

use json_patch::merge;
use parking_lot::Mutex;
use plimsoll_core::Failure;
use serde_json::{Value, json};

use super::{Id, Kind, Method, Session, Write, kind};

const PRINCIPAL: &str = "00000000-0000-0000-0000-000000000000";

#[derive(Default)]
pub(super) struct Imagined(Mutex<BTreeMap<String, Entry>>);

struct Entry {
    id: Id,
    /// `None` if it is deleted.
    body: Option<Value>,
    /// Whether it was made or deleted, so that nothing real is inside it.
    is_emptied: bool,
}

fn key_of(resource: &Value, field: &str) -> String {
    resource[field].as_str().unwrap_or_default().to_lowercase()
}

fn namesake_set(key: &str) -> Option<String> {
    let (group, path) = key.split_once("/providers/")?;
    let name = path.rsplit('/').next()?;
    let (set, _) = name.split_once('_').or_else(|| name.rsplit_once("-nic-"))?;
    Some(format!("{group}/providers/microsoft.compute/virtualmachinescalesets/{set}"))
}

impl Imagined {
    /// Whether all that is inside the resource with this key is imagined.
    pub(super) fn is_emptied(&self, key: &str) -> bool {
        let (entries, ends) = (self.0.lock(), key.match_indices('/').map(|(at, _)| at));
        ends.chain([key.len()]).any(|end| entries.get(&key[..end]).is_some_and(|it| it.is_emptied))
    }

    /// The resource or its absence, unless only Azure knows.
    pub(super) fn find(&self, key: &str) -> Option<Option<Value>> {
        let written = self.0.lock().get(key).map(|it| it.body.clone());
        written.or_else(|| self.is_emptied(key).then_some(None))
    }

    /// What has become of a resource that Azure has shown.
    pub(super) fn amend(&self, real: Value) -> Option<Value> {
        let key = key_of(&real, "id");
        let is_gone = |key: &str| self.find(key) == Some(None);
        // A Flexible scale set takes along the VMs, disks and interfaces that are named after it.
        if namesake_set(&key)
            .is_some_and(|set| self.0.lock().get(&set).is_some_and(|it| it.body.is_none()))
        {
            return None;
        }
        let mut resource = self.find(&key).unwrap_or(Some(real))?;
        if key.contains("/availabilitysets/") {
            let mut members =
                resource["properties"]["virtualMachines"].as_array().cloned().unwrap_or_default();
            members.retain(|vm| !is_gone(&key_of(vm, "id")));
            let entries = self.0.lock();
            let made = entries.values().filter_map(|it| it.body.as_ref());
            let joined =
                made.filter(|vm| key_of(&vm["properties"]["availabilitySet"], "id") == key);
            members.extend(joined.map(|vm| json!({"id": vm["id"]})));
            merge(&mut resource, &json!({"properties": {"virtualMachines": members}}));
        }
        Some(resource)
    }

    pub(super) fn list(&self, parent: &Id, kind: &Kind, mut real: Vec<Value>) -> Vec<Value> {
        let listed: Vec<_> = real.iter().map(|it| key_of(it, "id")).collect();
        for (key, Entry { id, body, .. }) in self.0.lock().iter() {
            if id.parent() == parent && id.kind() == kind && !listed.contains(key) {
                real.extend(body.clone());
            }
        }
        real.into_iter().filter_map(|it| self.amend(it)).collect()
    }

    fn store(&self, id: &Id, body: Option<Value>, is_new: bool) {
        let mut entries = self.0.lock();
        if body.is_none() {
            let inside = format!("{}/", id.key());
            entries.retain(|key, _| !key.starts_with(&inside));
        }
        let was_emptied = entries.get(id.key()).is_some_and(|it| it.is_emptied);
        let is_emptied = was_emptied || is_new || body.is_none();
        entries.insert(id.key().into(), Entry { id: id.clone(), body, is_emptied });
    }
}

/// A request's body as Azure shows it once all has gone well.
fn settled(id: &Id, mut body: Value) -> Value {
    let state = json!({"provisioningState": "Succeeded"});
    merge(&mut body, &json!({"id": id, "name": id.name(), "properties": state}));
    if *id.kind() == kind::VM {
        let view = json!({"statuses": [{"code": "PowerState/running"}]});
        merge(&mut body, &json!({"properties": {"instanceView": view}}));
    }
    let identity = &body["identity"];
    if identity["type"].as_str().is_some_and(|it| it.contains("SystemAssigned"))
        && identity["principalId"].is_null()
    {
        merge(&mut body, &json!({"identity": {"principalId": PRINCIPAL}}));
    }
    body
}

/// Unlike other resources, a scale set keeps what a PUT leaves out.
fn with_kept_sections(id: &Id, mut body: Value, before: Option<&Value>) -> Value {
    let Some(before) = before.filter(|_| *id.kind() == kind::SCALE_SET) else { return body };
    for (parent, name) in [("", "sku"), ("/properties/virtualMachineProfile", "extensionProfile")] {
        let kept = before.pointer(parent).and_then(|it| it.get(name));
        if let Some((Value::Object(fields), kept)) = body.pointer_mut(parent).zip(kept) {
            fields.entry(name).or_insert_with(|| kept.clone());
        }
    }
    body
}

/// The scale set whose capacity counts this resource.
fn set_of(id: &Id, resource: &Value) -> Option<Id> {
    if *id.kind() == kind::INSTANCE {
        return Some(id.parent().clone());
    }
    let set = Id::scope(resource["properties"]["virtualMachineScaleSet"]["id"].as_str()?);
    Some(id.parent().child(&kind::SCALE_SET, set.name()))
}

/// The patch of a resource that a write to its tags amounts to.
fn retagging(resource: &Value, request: &Value) -> Value {
    let mut tags = request["properties"]["tags"].as_object().cloned().unwrap_or_default();
    let names: Vec<_> = tags.keys().cloned().collect();
    if request["operation"] == "Delete" {
        tags.clear();
    }
    for old in resource["tags"].as_object().into_iter().flat_map(|it| it.keys()) {
        if names.iter().any(|name| name.eq_ignore_ascii_case(old)) {
            tags.entry(old).or_insert(Value::Null);
        }
    }
    json!({"tags": tags})
}

/// The disks and interfaces that Azure deletes along with a resource.
pub(crate) fn dependants(id: &Id, resource: &Value) -> Vec<Id> {
    let list = |it: &Value| it.as_array().cloned().unwrap_or_default();
    let parse = |of: &'static Kind, link: &Value| Id::parse(of, link["id"].as_str()?);
    let properties = &resource["properties"];
    if *id.kind() == kind::PRIVATE_ENDPOINT {
        let interfaces = list(&properties["networkInterfaces"]);
        return interfaces.iter().filter_map(|it| parse(&kind::INTERFACE, it)).collect();
    }
    let mut disks = list(&properties["storageProfile"]["dataDisks"]);
    disks.push(properties["storageProfile"]["osDisk"].clone());
    disks.retain(|disk| disk["deleteOption"] == "Delete");
    disks.iter().filter_map(|disk| parse(&kind::DISK, &disk["managedDisk"])).collect()
}

impl Session {
    /// Takes a write in place of Azure. Returns its resource before and after, null if absent.
    pub(crate) async fn imagine(&self, write: &Write<'_>) -> Result<[Value; 2], Failure> {
        let refusal = || Failure::permanent("InternalError", "this run is no rehearsal");
        let imagined = self.imagined().ok_or_else(refusal)?;
        self.url(write.id.segments(), write.id.kind(), &[])?;
        let (body, retags) = (write.body.unwrap_or(&Value::Null), *write.id.kind() == kind::TAGS);
        let id = if retags { write.id.parent() } else { write.id };
        if write.method == Method::POST {
            return Ok(Default::default());
        }
        let before = self.get(id, &[]).await?;
        let after = match write.method {
            Method::DELETE => None,
            Method::PUT => Some(settled(id, with_kept_sections(id, body.clone(), before.as_ref()))),
            _ => before.clone().map(|mut resource| {
                let patch = if retags { retagging(&resource, body) } else { body.clone() };
                merge(&mut resource, &patch);
                resource
            }),
        };
        if id.kind().reading == kind::Reading::InParent
            && let Some(mut parent) = self.get(id.parent(), &[]).await?
        {
            let list = id.kind().collection;
            let mut children = parent["properties"][list].as_array().cloned().unwrap_or_default();
            children.retain(|child| key_of(child, "name") != id.name().to_lowercase());
            children.extend(after.clone());
            merge(&mut parent, &json!({"properties": {list: children}}));
            imagined.store(id.parent(), Some(parent), false);
        }
        if let (Some(deleted), None) = (&before, &after) {
            dependants(id, deleted).iter().for_each(|it| imagined.store(it, None, false));
        }
        if let Some(set) = before.as_ref().filter(|_| after.is_none()).and_then(|it| set_of(id, it))
            && let Some(mut body) = self.get(&set, &[]).await?
        {
            let capacity = body["sku"]["capacity"].as_u64().unwrap_or_default();
            merge(&mut body, &json!({"sku": {"capacity": capacity.saturating_sub(1)}}));
            imagined.store(&set, Some(body), false);
        }
        imagined.store(id, after.clone(), before.is_none());
        Ok([before, after].map(Option::unwrap_or_default))
    }
}

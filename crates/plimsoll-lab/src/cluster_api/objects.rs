//! Reading and editing untyped objects.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::CLUSTER_NAME_LABEL;

/// Fields are named by dotted paths, such as `status.phase`.
pub(super) trait Edit {
    /// Null if absent.
    fn get(&self, path: &str) -> &Value;
    /// None if absent or empty.
    fn text(&self, path: &str) -> Option<&str>;
    /// Null or an empty list removes the field.
    fn set(&mut self, path: &str, value: impl Into<Value>);
    fn is_deleting(&self) -> bool;
    fn has_pause_annotation(&self) -> bool;
    /// Adds the finalizer unless it is too late for that.
    fn add_finalizer(&mut self, finalizer: &str);
    fn set_cluster_name(&mut self, cluster: &str);
    fn set_owner(&mut self, owner: &DynamicObject, controller: bool);
}

impl Edit for DynamicObject {
    fn get(&self, path: &str) -> &Value {
        path.split('.').fold(&self.data, |value, key| &value[key])
    }

    fn text(&self, path: &str) -> Option<&str> {
        self.get(path).as_str().filter(|text| !text.is_empty())
    }

    fn set(&mut self, path: &str, value: impl Into<Value>) {
        let value = value.into();
        if value.is_null() || value.as_array().is_some_and(Vec::is_empty) {
            let (parent, key) = path.rsplit_once('.').unwrap_or_default();
            let parent =
                parent.split('.').try_fold(&mut self.data, |value, key| value.get_mut(key));
            if let Some(Value::Object(fields)) = parent {
                fields.remove(key);
            }
            return;
        }
        let slot = path.split('.').fold(&mut self.data, |parent, key| {
            if !parent.is_object() {
                parent.take(); // Indexing turns null into an object, and panics on the rest.
            }
            &mut parent[key]
        });
        *slot = value;
    }

    fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    fn has_pause_annotation(&self) -> bool {
        self.annotations().contains_key("cluster.x-k8s.io/paused")
    }

    fn add_finalizer(&mut self, finalizer: &str) {
        if !self.is_deleting() && !self.finalizers().iter().any(|name| name == finalizer) {
            self.finalizers_mut().push(finalizer.to_owned());
        }
    }

    fn set_cluster_name(&mut self, cluster: &str) {
        self.labels_mut().insert(CLUSTER_NAME_LABEL.into(), cluster.into());
    }

    fn set_owner(&mut self, owner: &DynamicObject, controller: bool) {
        let types = owner.types.clone().unwrap_or_default();
        let reference = OwnerReference {
            api_version: types.api_version,
            kind: types.kind,
            name: owner.name_any(),
            uid: owner.uid().unwrap_or_default(),
            controller: controller.then_some(true),
            block_owner_deletion: controller.then_some(true),
        };
        // Matched by name, so that an owner that was made again replaces its old UID.
        let owners = self.owner_references_mut();
        match owners.iter_mut().find(|old| old.kind == reference.kind && old.name == reference.name)
        {
            Some(old) => *old = reference,
            None => owners.push(reference),
        }
    }
}

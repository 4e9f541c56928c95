//! Kubernetes objects as plain JSON, whatever their kind and version.

use plimsoll_kube::rehearsal::Subject;
use serde_json::{Map, Value, json};

pub(super) trait Object {
    /// The string at a JSON pointer; empty if there is none.
    fn text(&self, pointer: &str) -> &str;

    /// The list at a JSON pointer; empty if there is none.
    fn list(&self, pointer: &str) -> &[Value];

    fn label(&self, key: &str) -> Option<&str>;

    fn annotation(&self, key: &str) -> Option<&str>;

    /// Sets a field, or with null removes it. Unlike indexing, it never panics.
    fn set(&mut self, path: &[&str], value: impl Into<Value>);

    fn subject(&self) -> Subject {
        self.beside(self.text("/kind"), self.text("/metadata/name"))
    }

    /// Another object in the same namespace.
    fn beside(&self, kind: &str, name: &str) -> Subject {
        subject(kind, self.text("/metadata/namespace"), name)
    }

    /// The object that the `kind` and `name` at a JSON pointer refer to.
    fn referent(&self, pointer: &str) -> Option<Subject> {
        let [kind, name] = ["kind", "name"].map(|key| self.text(&format!("{pointer}/{key}")));
        (!kind.is_empty()).then(|| self.beside(kind, name))
    }

    fn owners(&self) -> &[Value] {
        self.list("/metadata/ownerReferences")
    }

    fn is_deleting(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    fn own_by(&mut self, owner: &Value) {
        let Subject { kind, name, .. } = owner.subject();
        let mut owners = self.owners().to_vec();
        if !owners.iter().any(|it| it["kind"] == kind && it["name"] == name) {
            let (version, uid) = (&owner["apiVersion"], owner.text("/metadata/uid"));
            owners.push(json!({"apiVersion": version, "kind": kind, "name": name, "uid": uid}));
            self.set(&["metadata", "ownerReferences"], owners);
        }
    }
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn list(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    fn set(&mut self, path: &[&str], value: impl Into<Value>) {
        let value: Value = value.into();
        let Some((first, rest)) = path.split_first() else { return *self = value };
        if !self.is_object() && !value.is_null() {
            *self = Map::new().into();
        }
        let Some(fields) = self.as_object_mut() else { return };
        match (value.is_null(), rest) {
            (true, []) => drop(fields.remove(*first)),
            (true, _) => fields.get_mut(*first).into_iter().for_each(|it| it.set(rest, Self::Null)),
            (false, _) => fields.entry(*first).or_insert(Self::Null).set(rest, value),
        }
    }
}

pub(super) fn subject(kind: &str, namespace: &str, name: &str) -> Subject {
    Subject { kind: kind.into(), namespace: namespace.into(), name: name.into() }
}

/// Such as `Cluster/prod`.
pub(super) fn title(subject: &Subject) -> String {
    format!("{}/{}", subject.kind, subject.name)
}

/// Whether an object could have this name, which may then go into a URL.
pub(super) fn is_name(name: &str) -> bool {
    !name.is_empty() && plimsoll_kube::manager::object_name(name).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn setting_makes_its_way_and_removing_makes_nothing() {
        let mut object = json!({"spec": "odd", "status": {"ready": true}});
        object.set(&["spec", "bootstrap", "name"], "a");
        object.set(&["status", "ready"], Value::Null);
        object.set(&["metadata", "labels", "a"], Value::Null);
        assert_eq!(object, json!({"spec": {"bootstrap": {"name": "a"}}, "status": {}}));
    }
}

//! The order in which a module's objects come and go.

use std::collections::BTreeMap;

use crate::api::Id;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Namespace,
    Definition,
    /// What a workload cannot run without, or holds on to while it runs.
    Footing,
    Workload,
    /// Sends the apiserver's requests to a workload.
    Hook,
    OtherBuiltIn,
    Custom,
}

fn role(id: &Id) -> Role {
    match (&*id.group, &*id.kind) {
        ("", "Namespace") => Role::Namespace,
        ("apiextensions.k8s.io", _) => Role::Definition,
        ("rbac.authorization.k8s.io" | "scheduling.k8s.io" | "storage.k8s.io", _)
        | ("networking.k8s.io", "NetworkPolicy")
        | ("", "ServiceAccount" | "Service" | "PersistentVolumeClaim" | "PersistentVolume") => {
            Role::Footing
        }
        ("apps" | "batch", _) | ("", "Pod") => Role::Workload,
        ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Role::Hook,
        ("" | "policy" | "autoscaling" | "networking.k8s.io", _) => Role::OtherBuiltIn,
        _ => Role::Custom,
    }
}

pub(super) fn is_namespace(id: &Id) -> bool {
    role(id) == Role::Namespace
}

pub(super) fn is_definition(id: &Id) -> bool {
    role(id) == Role::Definition
}

/// Each stage needs those before it. Hooks and custom resources share one, since either can need
/// the other to be mended first.
pub(super) fn stages<T>(objects: Vec<T>, id: impl Fn(&T) -> &Id) -> Vec<Vec<T>> {
    grouped(objects, |object| match role(id(object)) {
        Role::Namespace | Role::Definition => 0,
        Role::Footing | Role::OtherBuiltIn => 1,
        Role::Workload => 2,
        Role::Hook | Role::Custom => 3,
    })
}

/// Each wave must be gone before the next goes, so an operator runs for as long as anything could
/// need it to clear a finalizer.
pub(super) fn waves(ids: Vec<Id>) -> Vec<Vec<Id>> {
    grouped(ids, |id| match role(id) {
        Role::Custom => 0,
        Role::Hook | Role::OtherBuiltIn => 1,
        Role::Definition => 2,
        Role::Workload => 3,
        Role::Footing => 4,
        Role::Namespace => 5,
    })
}

fn grouped<T>(items: Vec<T>, rank: impl Fn(&T) -> u8) -> Vec<Vec<T>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for item in items {
        groups.entry(rank(&item)).or_default().push(item);
    }
    groups.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn module() -> Vec<Id> {
        let kinds = [
            ("example.com/v1", "Widget"),
            ("apps/v1", "StatefulSet"),
            ("v1", "ConfigMap"),
            ("v1", "PersistentVolumeClaim"),
            ("rbac.authorization.k8s.io/v1", "Role"),
            ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
            ("v1", "Namespace"),
        ];
        kinds.map(|(api_version, kind)| Id::new(api_version, kind, "", "a")).into()
    }

    fn outline(groups: Vec<Vec<Id>>) -> String {
        let kinds =
            |group: Vec<Id>| group.into_iter().map(|id| id.kind).collect::<Vec<_>>().join(" ");
        groups.into_iter().map(kinds).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn what_is_needed_comes_first_whatever_the_files_order() {
        assert_eq!(
            outline(stages(module(), |id| id)),
            "CustomResourceDefinition Namespace, ConfigMap PersistentVolumeClaim Role, StatefulSet, Widget"
        );
    }

    #[test]
    fn a_stateful_set_outlives_what_it_must_finalize() {
        assert_eq!(
            outline(waves(module())),
            "Widget, ConfigMap, CustomResourceDefinition, StatefulSet, PersistentVolumeClaim Role, Namespace"
        );
    }
}

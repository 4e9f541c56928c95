//! Labels, annotations, finalizers and field managers. Installed fleets already carry them.

use kube::api::ObjectMeta;

/// The API group of all five kinds.
pub(crate) const GROUP: &str = "operator.kyma-project.io";
/// Where the control plane keeps its objects, unless `--namespace` says otherwise.
pub(crate) const CONTROL_NAMESPACE: &str = "kcp-system";
/// The namespace that a runtime's modules share.
pub(crate) const RUNTIME_NAMESPACE: &str = "kyma-system";

pub(crate) mod label {
    pub(crate) const KYMA_NAME: &str = "operator.kyma-project.io/kyma-name";
    pub(crate) const MODULE_NAME: &str = "operator.kyma-project.io/module-name";
    pub(crate) const CHANNEL: &str = "operator.kyma-project.io/channel";
    pub(crate) const CONTROLLER_NAME: &str = "operator.kyma-project.io/controller-name";
    pub(crate) const MANDATORY_MODULE: &str = "operator.kyma-project.io/mandatory-module";
    pub(crate) const SKIP_RECONCILIATION: &str = "operator.kyma-project.io/skip-reconciliation";
    pub(crate) const BETA: &str = "operator.kyma-project.io/beta";
    pub(crate) const INTERNAL: &str = "operator.kyma-project.io/internal";
    pub(crate) const WATCHED_BY: &str = "operator.kyma-project.io/watched-by";
    pub(crate) const MANAGED_BY: &str = "operator.kyma-project.io/managed-by";
    /// The value of [`MANAGED_BY`] in the control plane.
    pub(crate) const LIFECYCLE_MANAGER: &str = "lifecycle-manager";
    /// The value of [`MANAGED_BY`] and [`WATCHED_BY`] in a runtime.
    pub(crate) const KYMA: &str = "kyma";
}

pub(crate) mod annotation {
    /// The layer that a Manifest last installed in full.
    pub(crate) const SYNCED_REF: &str = "sync-oci-ref";
    pub(crate) const UNMANAGED: &str = "operator.kyma-project.io/is-unmanaged";
    pub(crate) const FQDN: &str = "operator.kyma-project.io/fqdn";
    pub(crate) const OCM_COMPONENT_NAME: &str = "operator.kyma-project.io/ocm-component-name";
    pub(crate) const CLUSTER_SCOPED: &str = "operator.kyma-project.io/is-cluster-scoped";
    pub(crate) const INJECT_DATA: &str = "operator.kyma-project.io/inject-data-from-kcp";
    pub(crate) const DISCLAIMER: &str = "operator.kyma-project.io/managed-by-reconciler-disclaimer";
    /// On an object in a runtime: the `namespace/name` of its owner in the control plane.
    pub(crate) const OWNED_BY: &str = "deprecated-operator.kyma-project.io/owned-by";
    /// On a Manifest that is for no Kyma: `local`, or `cluster/[NAMESPACE/]NAME`.
    pub(crate) const TARGET: &str = "plimsoll.operator.kyma-project.io/target";
    /// On such a Manifest: the target that it was installed on.
    pub(crate) const INSTALLED_ON: &str = "plimsoll.operator.kyma-project.io/installed-on";
    /// On a Manifest: its Kyma may no longer have the module, which stays but gets no more Secrets.
    pub(crate) const NOT_ALLOWED: &str = "plimsoll.operator.kyma-project.io/not-allowed";
    /// On a Manifest: every kind that its module has had, as `GROUP/VERSION/KIND` with commas between.
    pub(crate) const KINDS: &str = "plimsoll.operator.kyma-project.io/kinds";
    /// On a Manifest: which default resources were created for it.
    pub(crate) const DEFAULT_RESOURCE: &str = "plimsoll.operator.kyma-project.io/default-resource";
    /// On an object in a runtime: it was there before its module, and outlives it.
    pub(crate) const ADOPTED: &str = "plimsoll.operator.kyma-project.io/adopted";
    /// On an object in a runtime: how the key starts that holds a digest of what was last applied.
    pub(crate) const APPLIED: &str = "plimsoll.operator.kyma-project.io/applied";
}

pub(crate) mod finalizer {
    pub(crate) const KYMA: &str = "operator.kyma-project.io/Kyma";
    pub(crate) const MANDATORY_MODULE: &str = "operator.kyma-project.io/mandatory-module";
    pub(crate) const WATCHER: &str = "operator.kyma-project.io/watcher";
    pub(crate) const MANIFEST: &str = "declarative.kyma-project.io/finalizer";
    pub(crate) const LABEL_REMOVAL: &str = "label-removal-finalizer";
    pub(crate) const DEFAULT_CR: &str = "resource.kyma-project.io/finalizer";
}

/// Applying under these names makes what the predecessor set ours to change and to remove.
pub(crate) mod field_manager {
    pub(crate) const MODULE_OBJECTS: &str = "declarative.kyma-project.io/applier";
    pub(crate) const DEFAULT_CR: &str = "resource.kyma-project.io/finalizer";
    pub(crate) const LIFECYCLE_MANAGER: &str = "lifecycle-manager";
    pub(crate) const CATALOG: &str = "catalog-sync";
    pub(crate) const KYMA_SYNC: &str = "kyma-sync-context";
}

pub(crate) fn label_of<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.labels.as_ref()?.get(key).map(String::as_str)
}

pub(crate) fn annotation_of<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.annotations.as_ref()?.get(key).map(String::as_str)
}

/// Whether a label or annotation is switched on.
pub(crate) fn is_on(value: Option<&str>) -> bool {
    value.is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

//! The CustomResourceDefinitions: what the derives give, and what they cannot say.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps,
};
use plimsoll_kube::crd::{age, column, define, wide};
use schemars::{Schema, SchemaGenerator, json_schema};

use super::{Kyma, Manifest, ModuleReleaseMeta, ModuleTemplate, Watcher};

/// Every definition that the operator needs.
pub(crate) fn crds() -> Vec<CustomResourceDefinition> {
    let state = || column("State", ".status.state");
    let columns =
        || vec![state(), age(), wide(column("Message", ".status.lastOperation.operation"))];
    vec![
        define::<Kyma>(columns(), &[]),
        define::<Manifest>(columns(), &[allow_null_resource]),
        define::<ModuleReleaseMeta>(vec![age()], &[]),
        define::<ModuleTemplate>(vec![age()], &[]),
        define::<Watcher>(vec![state(), age()], &[]),
    ]
}

fn of_spec<'a>(root: &'a mut JSONSchemaProps, field: &str) -> Option<&'a mut JSONSchemaProps> {
    ["spec", field]
        .into_iter()
        .try_fold(root, |schema, name| schema.properties.as_mut()?.get_mut(name))
}

/// Stored Manifests of modules without a default resource hold a null there.
fn allow_null_resource(root: &mut JSONSchemaProps) {
    if let Some(resource) = of_spec(root, "resource") {
        resource.nullable = Some(true);
    }
}

pub(super) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// A whole Kubernetes object, whose type and metadata the apiserver checks.
pub(super) fn embedded_object(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = any_object(generator);
    schema.insert("x-kubernetes-embedded-resource".into(), true.into());
    schema
}

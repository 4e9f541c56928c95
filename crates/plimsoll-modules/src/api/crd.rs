//! The CustomResourceDefinitions: what the derives give, and what they cannot say.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionVersion, CustomResourceValidation,
    JSONSchemaProps,
};
use kube::api::ApiResource;
use plimsoll_kube::crd::{age, column, define, wide};
use schemars::{Schema, SchemaGenerator, json_schema};

use super::{Kyma, Manifest, ModuleReleaseMeta, ModuleTemplate, Watcher};

/// The kinds without which the operator does not start.
pub(crate) fn required() -> Vec<ApiResource> {
    vec![
        ApiResource::erase::<Kyma>(&()),
        ApiResource::erase::<Manifest>(&()),
        ApiResource::erase::<ModuleReleaseMeta>(&()),
        ApiResource::erase::<ModuleTemplate>(&()),
        ApiResource::erase::<Watcher>(&()),
    ]
}

/// Every definition that the operator needs.
pub(crate) fn crds() -> Vec<CustomResourceDefinition> {
    let state = || column("State", ".status.state");
    let columns =
        || vec![state(), age(), wide(column("Message", ".status.lastOperation.operation"))];
    vec![
        with_old_version(define::<Kyma>(columns(), &[])),
        with_old_version(define::<Manifest>(columns(), &[allow_null_resource])),
        define::<ModuleReleaseMeta>(vec![age()], &[]),
        with_old_version(define::<ModuleTemplate>(vec![age()], &[])),
        with_old_version(define::<Watcher>(vec![state(), age()], &[])),
    ]
}

/// An apiserver that ever stored v1beta1 refuses a definition that lacks it, served or not.
fn with_old_version(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let anything = JSONSchemaProps {
        type_: Some("object".into()),
        x_kubernetes_preserve_unknown_fields: Some(true),
        ..JSONSchemaProps::default()
    };
    crd.spec.versions.push(CustomResourceDefinitionVersion {
        name: "v1beta1".into(),
        schema: Some(CustomResourceValidation { open_api_v3_schema: Some(anything) }),
        ..CustomResourceDefinitionVersion::default()
    });
    crd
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

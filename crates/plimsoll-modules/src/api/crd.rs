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
    let why = || column("Reason", r#".status.conditions[?(@.type=="Ready")].reason"#);
    let message = || wide(column("Message", ".status.lastOperation.operation"));
    let kyma = vec![state(), why(), column("Channel", ".status.activeChannel"), age(), message()];
    let label =
        |name, key| column(name, &format!(r".metadata.labels.operator\.kyma-project\.io/{key}"));
    let manifest = vec![
        state(),
        why(),
        label("Kyma", "kyma-name"),
        label("Module", "module-name"),
        column("Version", ".spec.version"),
        age(),
        message(),
    ];
    let module = || column("Module", ".spec.moduleName");
    let release = vec![
        module(),
        column("Regular", r#".spec.channels[?(@.channel=="regular")].version"#),
        column("Mandatory", ".spec.mandatory.version"),
        age(),
        wide(column("Channels", ".spec.channels")),
    ];
    let template = vec![module(), column("Version", ".spec.version"), age()];
    let watcher = vec![state(), column("Resource", ".spec.resourceToWatch.resource"), age()];
    vec![
        with_old_version(define::<Kyma>(kyma, &[])),
        with_old_version(define::<Manifest>(manifest, &[allow_null_resource])),
        define::<ModuleReleaseMeta>(release, &[]),
        with_old_version(define::<ModuleTemplate>(template, &[])),
        with_old_version(define::<Watcher>(watcher, &[])),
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

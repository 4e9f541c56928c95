//! Keeps the operands' copy of the cloud config.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use plimsoll_core::{Failure, Outcome};
use plimsoll_kube::{Inputs, Key};
use serde_json::{Value, json};

use super::dialect::CONFIG;
use super::survey::{Plan, cluster};
use super::world::{Cluster, Config, OpenShift, World};
use super::{CLOUD_CONF, Cx, MANAGED, MANAGED_CONFIG, USERS};
use crate::ca_bundle::{CLOUD_KEY, check_cloud};
use crate::cloud_config::{EMPTY_VSPHERE_CONFIG, KEY, synced_data};
use crate::facts::{Facts, Platform};
use crate::operands::ConfigKind;
use crate::options::Plain;

/// Under this gate, the config that the rest of OpenShift reads is ours to write.
const SHARES_VSPHERE_CONFIG: &str = "VSphereMultiVCenterDay2";

/// A Secret stays a Secret.
pub(super) fn kind(world: &World) -> ConfigKind {
    if world.settings.config_in_secret { ConfigKind::Secret } else { ConfigKind::ConfigMap }
}

/// Returns the copy, which after a failure is the last good one. It fails only if that cannot
/// be read.
pub(super) async fn sync(
    world: &World,
    cx: &mut Cx,
    plan: &Plan,
) -> Result<Option<Config>, Failure> {
    let outcome = match plan {
        Plan::Run(facts) => match copy(world, cx, facts).await {
            Ok(copy) => {
                cx.pass.report(CONFIG, Outcome::Done);
                return Ok(Some(copy));
            }
            Err(failure) => failure.into(),
        },
        Plan::RunNothing | Plan::Undeclared => Outcome::Done,
        Plan::Unknown(failure) => failure.clone().into(),
    };
    cx.pass.report(CONFIG, outcome);
    world.last_good(&cx.inputs, kind(world), CLOUD_CONF).await
}

async fn copy(world: &World, cx: &Cx, facts: &Facts) -> Result<Config, Failure> {
    let content = match &world.cluster {
        Cluster::Plain(plain) => from_flags(world, &cx.inputs, plain, facts).await?,
        Cluster::OpenShift(objects) => from_openshift(world, &cx.inputs, objects, facts).await?,
    };
    if is_shared(facts) {
        let shared = Key::new(MANAGED, MANAGED_CONFIG);
        // We may not delete it, so it has to stay changeable.
        let mut content = content.clone();
        content.as_object_mut().and_then(|fields| fields.remove("immutable"));
        world.write(cx, ConfigKind::ConfigMap, &shared, content).await?;
    }
    world.write(cx, kind(world), &Key::new(&world.settings.namespace, CLOUD_CONF), content).await
}

fn is_shared(facts: &Facts) -> bool {
    facts.platform == Platform::VSphere && facts.has_gate(SHARES_VSPHERE_CONFIG)
}

async fn from_flags(
    world: &World,
    inputs: &Inputs,
    plain: &Plain,
    facts: &Facts,
) -> Result<Value, Failure> {
    let Plain { source_kind: kind, source: name, source_key: key, .. } = plain;
    let source = world.read(inputs, *kind, name).await?.ok_or_else(|| missing(*kind, name))?;
    let mut entries = source.entries();
    if key != KEY {
        entries.remove(KEY);
    }
    content(*kind, entries, key, facts).map_err(|it| it.context(format_args!("{kind:?} {name}")))
}

async fn from_openshift(
    world: &World,
    inputs: &Inputs,
    objects: &OpenShift,
    facts: &Facts,
) -> Result<Value, Failure> {
    const KIND: ConfigKind = ConfigKind::ConfigMap;
    let absent =
        |kind| Failure::transient("InputMissing", format!("{kind} cluster does not exist"));
    let network = objects.network.get(inputs, &cluster())?.ok_or_else(|| absent("Network"))?;
    let facts = &Facts { service_networks: network.spec.service_network.clone(), ..facts.clone() };
    let infrastructure = objects.infrastructure.get(inputs, &cluster())?;
    let reference = infrastructure.ok_or_else(|| absent("Infrastructure"))?.cloud_config().clone();

    let prefers_managed =
        matches!(facts.platform, Platform::Aws | Platform::Azure(_) | Platform::AzureStackHub);
    let managed = prefers_managed.then(|| Key::new(MANAGED, MANAGED_CONFIG));
    let named = (!reference.name.is_empty()).then(|| Key::new(USERS, &reference.name));
    for name in managed.iter().chain(&named) {
        if let Some(source) = world.read(inputs, KIND, name).await? {
            let mut content = content(KIND, source.entries(), &reference.key, facts)
                .map_err(|failure| failure.context(format_args!("{KIND:?} {name}")))?;
            if let Config::Map(source) = source {
                keep_form(&source, &mut content);
            }
            return Ok(content);
        }
    }
    match named {
        Some(_) if is_shared(facts) => {
            content(KIND, [(KEY, EMPTY_VSPHERE_CONFIG.as_bytes())].into(), "", facts)
        }
        Some(name) if !reference.key.is_empty() => Err(missing(KIND, &name)),
        _ => content(KIND, BTreeMap::new(), &reference.key, facts),
    }
}

/// What the source holds as binary, or makes immutable, is so in the copy too.
fn keep_form(source: &ConfigMap, copy: &mut Value) {
    for (name, value) in source.binary_data.iter().flatten().filter(|(name, _)| *name != KEY) {
        if copy["data"].as_object_mut().and_then(|data| data.remove(name)).is_some() {
            copy["binaryData"][name] = json!(value);
        }
    }
    if source.immutable == Some(true) {
        copy["immutable"] = true.into();
    }
}

fn missing(kind: ConfigKind, name: &Key) -> Failure {
    Failure::permanent("CloudConfigMissing", format!("{kind:?} {name} does not exist"))
}

/// The copy's fields: the source's entries, with the config transformed.
fn content(
    kind: ConfigKind,
    source: BTreeMap<&str, &[u8]>,
    key: &str,
    facts: &Facts,
) -> Result<Value, Failure> {
    // The operands also read the cloud's CA from the copy.
    if let Some(pem) = source.get(CLOUD_KEY) {
        check_cloud(&String::from_utf8_lossy(pem))?;
    }
    let (mut text, mut binary) = (BTreeMap::new(), BTreeMap::new());
    for (name, value) in source {
        match str::from_utf8(value) {
            Ok(value) => drop(text.insert(name.to_owned(), value.to_owned())),
            Err(_) if name == key || name == KEY => {
                return Err(Failure::permanent(
                    "InvalidCloudConfig",
                    format!("{name} is not UTF-8 text"),
                ));
            }
            Err(_) => drop(binary.insert(name.to_owned(), ByteString(value.into()))),
        }
    }
    let text = synced_data(text, key, facts)?;
    Ok(match kind {
        ConfigKind::ConfigMap if binary.is_empty() => json!({"data": text}),
        ConfigKind::ConfigMap => json!({"data": text, "binaryData": binary}),
        ConfigKind::Secret => {
            binary.extend(text.into_iter().map(|(name, value)| (name, ByteString(value.into()))));
            json!({"data": binary})
        }
    })
}

//! Keeps the bundle of CAs that the operands trust.

use std::path::Path;

use plimsoll_core::{Failure, Outcome};
use plimsoll_kube::{Inputs, Key};
use serde_json::json;

use super::dialect::TRUST;
use super::survey::{self, Plan};
use super::world::{Config, World};
use super::{Cx, TRUSTED_CA, USERS};
use crate::ca_bundle::{CLOUD_KEY, merge};
use crate::operands::ConfigKind::ConfigMap;

const BUNDLE_KEY: &str = "ca-bundle.crt";
/// Where Red Hat's images keep their roots, and where most others do.
const SYSTEM_BUNDLES: [&str; 2] =
    ["/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/certs/ca-certificates.crt"];

type CloudConfig<'a> = Result<&'a Option<Config>, &'a Failure>;

/// Returns the bundle if one is wanted, which after a failure is the last good one. It fails only
/// if that cannot be read.
pub(super) async fn sync(
    world: &World,
    cx: &mut Cx,
    plan: &Plan,
    config: CloudConfig<'_>,
) -> Result<Option<Config>, Failure> {
    match refresh(world, cx, plan, config).await {
        Ok(bundle) => {
            cx.pass.report(TRUST, Outcome::Done);
            Ok(bundle)
        }
        Err(failure) => {
            cx.pass.report(TRUST, failure);
            world.last_good(&cx.inputs, ConfigMap, TRUSTED_CA).await
        }
    }
}

async fn refresh(
    world: &World,
    cx: &Cx,
    plan: &Plan,
    config: CloudConfig<'_>,
) -> Result<Option<Config>, Failure> {
    let proxy = survey::proxy(world, &cx.inputs)?;
    if proxy.is_none() && !matches!(plan, Plan::Run(_)) {
        return Ok(None);
    }
    let system = system_roots(world, &cx.inputs)?;
    let cloud = config.map_err(Clone::clone)?.as_ref().and_then(|config| text(config, CLOUD_KEY));
    let user = match proxy.as_ref().and_then(|proxy| proxy.trusted_ca()) {
        Some(name) => user_ca(world, &cx.inputs, name).await.map(Some),
        None => Ok(None),
    };
    let (cloud, user) = (cloud.as_deref(), user.as_ref().map(Option::as_deref));
    let failure = match user.map_err(Clone::clone).and_then(|user| merge(cloud, user, &system)) {
        Ok(bundle) => return write(world, cx, &bundle).await.map(Some),
        Err(failure) => failure,
    };
    // With no bundle at all the operands could not start, so the good parts make a first one.
    if matches!(failure, Failure::Permanent(_))
        && world.last_good(&cx.inputs, ConfigMap, TRUSTED_CA).await?.is_none()
    {
        let cloud = cloud.filter(|_| merge(cloud, None, &system).is_ok());
        let user = user.ok().flatten().filter(|user| merge(None, Some(user), &system).is_ok());
        if let Ok(bundle) = merge(cloud, user, &system) {
            write(world, cx, &bundle).await?;
        }
    }
    Err(failure)
}

async fn write(world: &World, cx: &Cx, bundle: &str) -> Result<Config, Failure> {
    let annotations =
        json!({"openshift.io/owning-component": "Cloud Compute / Cloud Controller Manager"});
    let object = json!({"metadata": {"annotations": annotations}, "data": {BUNDLE_KEY: bundle}});
    world.write(cx, ConfigMap, &world.output(ConfigMap, TRUSTED_CA).key, object).await
}

async fn user_ca(world: &World, inputs: &Inputs, name: &str) -> Result<String, Failure> {
    let key = Key::new(USERS, name);
    let unusable = |problem: &str| {
        Failure::permanent(
            "InvalidCABundle",
            format!("the proxy's CA bundle, ConfigMap {key}, {problem}"),
        )
    };
    let source =
        world.read(inputs, ConfigMap, &key).await?.ok_or_else(|| unusable("does not exist"))?;
    text(&source, BUNDLE_KEY).ok_or_else(|| unusable(&format!("has no key {BUNDLE_KEY}")))
}

fn system_roots(world: &World, inputs: &Inputs) -> Result<String, Failure> {
    let [usual, other] = SYSTEM_BUNDLES.map(Path::new);
    let found = if !usual.exists() && other.exists() { other } else { usual };
    let path = world.options.system_trust_bundle.as_deref().unwrap_or(found);
    let pem = world.files.read(inputs, path, 1).map_err(|error| {
        let message = format!("cannot read the system trust bundle {}: {error}", path.display());
        Failure::transient("SystemTrustBundleUnreadable", message)
    })?;
    Ok(String::from_utf8_lossy(&pem).into_owned())
}

/// Only comments in a PEM file can be other than ASCII.
fn text(config: &Config, key: &str) -> Option<String> {
    config.entries().get(key).map(|pem| String::from_utf8_lossy(pem).into_owned())
}

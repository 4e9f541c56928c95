//! What must be known before a machine's first resource is made.

use std::collections::BTreeMap;

use kube::{Resource, ResourceExt};
use plimsoll_core::{Failure, Outcome};
use plimsoll_kube::cluster_api::Machine;
use plimsoll_kube::{Context, Key, SecretData};
use serde_json::Value;

use super::Machines;
use super::record::Record;
use crate::api::{names, non_empty};
use crate::cloud::Reader;
use crate::controllers::Shared;
use crate::resources::machine::{Boot, Order, Site};

/// What is looked up before the graph runs. For a VM that exists, that is next to nothing.
#[derive(Default)]
pub(super) struct Plan {
    pub vm_body: Option<Value>,
    pub fault_domains: u32,
    pub is_accelerated: bool,
    pub is_arm: bool,
}

fn zone<'a>(site: &'a Site<'_>, machine: &'a Machine) -> Option<&'a str> {
    machine.failure_domain().or(non_empty(&site.spec.failure_domain))
}

/// The set that the machine joins if its cluster has no zones.
pub(super) fn availability_set(site: &Site<'_>, machine: &Machine) -> Option<String> {
    let is_placed = zone(site, machine).is_some()
        || site.spec.spot_vm_options.is_some()
        || site.cluster.extended_location.is_some()
        || !site.spec.virtual_machine_scale_set_id.is_empty();
    let peers = if site.is_control_plane { "control-plane" } else { machine.pool()? };
    (!is_placed).then(|| names::availability_set(site.cluster_name, peers))
}

/// A size that has been withdrawn is no reason to stop watching over its VMs.
pub(super) async fn is_arm(reader: &Reader, site: &Site<'_>) -> bool {
    site.reports_bootstrap()
        && reader
            .size(site.subscription, &site.cluster.location, &site.spec.vm_size)
            .await
            .is_ok_and(|it| it.is_arm())
}

pub(super) async fn plan_creation(
    shared: &Shared,
    cx: &Context<Machines>,
    machine: &Machine,
    reader: &Reader,
    site: &Site<'_>,
    record: &Record,
) -> Result<Plan, Outcome> {
    site.spec.network_interfaces.iter().try_for_each(|it| site.subnet_of(it).map(drop))?;
    let (subscription, location) = (site.subscription, &site.cluster.location);
    let size = reader.size(subscription, location, &site.spec.vm_size).await?;
    let key = Key::beside(cx.object.meta(), machine.bootstrap_secret()?);
    let secret = shared.secrets.get_once(&cx.inputs, &key).await?;
    let bootstrap_data = bootstrap_data(secret.as_deref(), &key)?;
    let boot = boot(cx.object.annotations(), machine.version());
    let availability_set = record.availability_set.as_deref();
    let order =
        Order { size: &size, zone: zone(site, machine), availability_set, boot, bootstrap_data };
    Ok(Plan {
        vm_body: Some(site.vm_body(&order)?),
        fault_domains: if availability_set.is_some() {
            reader.fault_domains(subscription, location).await?
        } else {
            0
        },
        is_accelerated: size.has("AcceleratedNetworkingEnabled"),
        is_arm: size.is_arm(),
    })
}

pub(in crate::controllers) fn bootstrap_data<'a>(
    secret: Option<&'a SecretData>,
    key: &Key,
) -> Result<&'a [u8], Failure> {
    secret.and_then(|it| it.get("value")).ok_or_else(|| {
        Failure::permanent(
            "InvalidBootstrapData",
            format!("Secret {key} does not exist, or has no key value"),
        )
    })
}

pub(in crate::controllers) fn boot<'a>(
    annotations: &'a BTreeMap<String, String>,
    version: Option<&'a str>,
) -> Boot<'a> {
    let annotation = |key: &str| annotations.get(key).map(String::as_str);
    Boot {
        version,
        windows_server: annotation("windowsServerVersion"),
        runtime: annotation("runtime"),
    }
}

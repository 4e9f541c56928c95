//! Azure names that the spec does not hold. They are CAPZ's, so that its resources are found.
//!
//! `cluster` is the name of the Cluster, which under a ClusterClass is not the AzureCluster's.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::{AzureClusterSpec, AzureMachineSpec, non_empty};

/// The host name of a private cluster's API server, inside its zone.
pub(crate) const API_RECORD: &str = "apiserver";

/// The tag that has the value `owned` on everything that was made for a cluster.
pub(crate) fn owned_tag(cluster: &str) -> String {
    format!("sigs.k8s.io_cluster-api-provider-azure_cluster_{cluster}")
}

/// The DNS name of the API server's public address. `suffix` is the cloud's, such as
/// `cloudapp.azure.com`.
pub(crate) fn api_dns_name(
    spec: &AzureClusterSpec,
    cluster: &str,
    subscription: &str,
    address: &str,
    suffix: &str,
) -> String {
    let hash = fnv_1a(&format!("{subscription}/{}/{address}", spec.resource_group));
    // Azure takes "West Europe" for westeurope.
    format!("{cluster}-{hash:x}.{}.{suffix}", spec.location.replace(' ', "")).to_lowercase()
}

fn fnv_1a(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// An object's name as Cluster API puts it into a label, which holds only 63 characters.
pub(crate) fn label_value(name: &str) -> String {
    if name.len() <= 63 {
        return name.into();
    }
    format!("hash_{}_z", BASE64_URL_SAFE_NO_PAD.encode(fnv_1a(name).to_be_bytes()))
}

pub(crate) fn private_dns_zone(spec: &AzureClusterSpec, cluster: &str) -> String {
    let chosen = non_empty(&spec.network_spec.private_dns_zone_name);
    chosen.map_or_else(|| format!("{cluster}.capz.io"), Into::into)
}

pub(crate) fn vnet_link(vnet: &str) -> String {
    format!("{vnet}-link")
}

pub(crate) fn peering(from_vnet: &str, to_vnet: &str) -> String {
    format!("{from_vnet}-To-{to_vnet}")
}

/// The VM of the AzureMachine called `machine`. Windows allows only 15 characters.
pub(crate) fn vm(machine: &str, spec: &AzureMachineSpec) -> String {
    if let Some(recorded) = spec.provider_id.rsplit('/').next().and_then(non_empty) {
        return recorded.into();
    }
    let (head, tail) = (machine.get(..9), machine.get(machine.len().saturating_sub(5)..));
    match head.zip(tail).filter(|_| spec.os_disk.is_windows() && machine.len() > 15) {
        Some((head, tail)) => format!("{}-{tail}", head.strip_suffix('-').unwrap_or(head)),
        None => machine.into(),
    }
}

/// The scale set of the AzureMachinePool called `pool`. Windows allows a prefix of only 9 characters.
pub(crate) fn scale_set(pool: &str, spec: &AzureMachineSpec) -> String {
    let tail = pool.get(pool.len().saturating_sub(5)..);
    match tail
        .filter(|_| spec.provider_id.is_empty() && spec.os_disk.is_windows() && pool.len() > 9)
    {
        Some(tail) => format!("win-{tail}"),
        None => vm(pool, spec),
    }
}

/// The AzureMachinePoolMachine of an instance, whose id ends in `instance`.
pub(crate) fn pool_machine(pool: &str, instance: &str) -> String {
    format!("{pool}-{}", instance.replace('_', "-").to_lowercase())
}

/// The interface at `index`, out of `count`.
pub(crate) fn nic(vm: &str, index: usize, count: usize) -> String {
    if count > 1 { format!("{vm}-nic-{index}") } else { format!("{vm}-nic") }
}

/// The public address of a VM or a NAT gateway.
pub(crate) fn public_ip(owner: &str) -> String {
    format!("pip-{owner}")
}

pub(crate) fn os_disk(vm: &str) -> String {
    format!("{vm}_OSDisk")
}

pub(crate) fn data_disk(vm: &str, suffix: &str) -> String {
    format!("{vm}_{suffix}")
}

/// `group` is `control-plane`, or the name of a MachineDeployment or MachineSet.
pub(crate) fn availability_set(cluster: &str, group: &str) -> String {
    format!("{cluster}_{group}-as")
}

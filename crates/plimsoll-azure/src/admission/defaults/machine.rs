//! The defaults of an AzureMachine. None of them needs its cluster.

use std::mem::take;

use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::KeyPair as _;
use base64::prelude::{BASE64_STANDARD, Engine};
use ssh_key::public::{KeyData, RsaPublicKey};
use ssh_key::{Mpint, PublicKey};

use super::or;
use crate::api::{AzureMachineSpec, Caching, EvictionPolicy, NetworkInterface, VmIdentity};

/// Random values, and those that the controller filled in, are taken from `stored`.
pub(in crate::admission) fn fill(spec: &mut AzureMachineSpec, stored: Option<&AzureMachineSpec>) {
    let is_built_on = stored.is_some_and(|stored| stored.require_defaults().is_ok());
    fill_template(spec, stored);
    if let Some(stored) = stored.filter(|_| is_built_on) {
        or(&mut spec.provider_id, &stored.provider_id);
        or(&mut spec.diagnostics, stored.diagnostics.clone());
        for (interface, old) in spec.network_interfaces.iter_mut().zip(&stored.network_interfaces) {
            or(&mut interface.subnet_name, &old.subnet_name);
        }
    } else {
        spec.diagnostics.get_or_insert_default().boot.get_or_insert_default();
    }
    if spec.identity == VmIdentity::SystemAssigned {
        let role = spec.system_assigned_identity_role.get_or_insert_default();
        if role.name.is_empty() {
            role.name = take(&mut spec.role_assignment_name);
        }
        if let Some(old) = stored.and_then(|stored| stored.system_assigned_identity_role.as_ref()) {
            or(&mut role.name, &old.name);
            or(&mut role.scope, &old.scope);
            or(&mut role.definition_id, &old.definition_id);
        }
        or(&mut role.name, uuid::Uuid::new_v4().to_string());
    }
    if let Some(spot) = &mut spec.spot_vm_options {
        let ephemeral = spec.os_disk.diff_disk_settings.is_some();
        let usual = if ephemeral { EvictionPolicy::Delete } else { EvictionPolicy::Deallocate };
        let old = stored.filter(|_| is_built_on).and_then(|it| it.spot_vm_options.as_ref());
        or(&mut spot.eviction_policy, old.map_or(Some(usual), |old| old.eviction_policy));
    }
}

pub(in crate::admission) fn fill_template(
    spec: &mut AzureMachineSpec,
    stored: Option<&AzureMachineSpec>,
) {
    stored.inspect(|stored| or(&mut spec.ssh_public_key, &stored.ssh_public_key));
    if spec.ssh_public_key.is_empty() {
        // If that fails, validation asks for a key.
        spec.ssh_public_key = unusable_key().unwrap_or_default();
    }

    let taken: Vec<_> = spec.data_disks.iter().filter_map(|disk| disk.lun).collect();
    let mut free = (0..64).filter(|lun| !taken.contains(lun));
    for disk in &mut spec.data_disks {
        disk.lun = disk.lun.or_else(|| free.next());
        let caching = if disk.is_ultra() { Caching::None } else { Caching::ReadWrite };
        or(&mut disk.caching_type, caching);
    }

    if spec.network_interfaces.is_empty() {
        spec.network_interfaces.push(NetworkInterface {
            subnet_name: take(&mut spec.subnet_name),
            accelerated_networking: spec.accelerated_networking.take(),
            private_ip_configs: 0,
        });
    }
    for interface in &mut spec.network_interfaces {
        or(&mut interface.private_ip_configs, 1);
    }
}

/// Azure wants a key for every Linux VM. This one's private half is dropped on the spot.
fn unusable_key() -> Option<String> {
    let pair = KeyPair::generate(KeySize::Rsa2048).ok()?;
    // Without a zero in front, a number whose top bit is set would be negative.
    let positive = |bytes: &[u8]| {
        let sign: &[u8] = if bytes.first() >= Some(&0x80) { &[0] } else { &[] };
        Mpint::from_bytes(&[sign, bytes].concat()).ok()
    };
    let [exponent, modulus] = [pair.public_key().exponent(), pair.public_key().modulus()]
        .map(|number| positive(number.big_endian_without_leading_zero()));
    let key = PublicKey::new(KeyData::Rsa(RsaPublicKey::new(exponent?, modulus?).ok()?), "");
    Some(BASE64_STANDARD.encode(key.to_openssh().ok()? + "\n"))
}

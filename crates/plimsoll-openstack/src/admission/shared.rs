//! Checks what clusters share: pools and identities.

use plimsoll_core::mutability::{Field, Table};
use plimsoll_kube::manager::parse_namespace;

use super::findings::{Findings, each};
use crate::api::{FloatingIpPool, OpenStackClusterIdentity, read_selector};

/// Keeps a pool's status and its passes small.
const MAX_PRE_ALLOCATED: usize = 4096;

pub(super) const POOL: Table = Table::new(&[
    Field::mutable("spec.identityRef"),
    Field::immutable("spec.identityRef.region", "the pool's addresses stay in their region"),
    Field::mutable("spec.maxIPs"),
    Field::mutable("spec.preAllocatedFloatingIPs"),
    Field::mutable("spec.reclaimPolicy"),
    Field::immutable(
        "spec.floatingIPNetwork",
        "it may only be set to the id of the network in use",
    )
    .unless(|it| {
        let in_use = &it.old_object["status"]["floatingIPNetwork"];
        in_use.is_null() || it.new["id"] == in_use["id"]
    }),
]);

pub(super) const IDENTITY: Table =
    Table::new(&[Field::mutable("spec.secretRef"), Field::mutable("spec.namespaceSelector")]);

pub(super) fn check_pool(pool: &FloatingIpPool, findings: &mut Findings) {
    const FIELD: &str = "spec.preAllocatedFloatingIPs";
    if pool.spec.pre_allocated.len() > MAX_PRE_ALLOCATED {
        return findings.refuse(FIELD, format_args!("has over {MAX_PRE_ALLOCATED} addresses"));
    }
    for (field, text) in each(FIELD, &pool.spec.pre_allocated) {
        if findings.address(&field, text).is_some_and(|address| address.is_ipv6()) {
            findings.refuse_value(&field, text, "is not IPv4, as every floating IP is");
        }
    }
    // As in CAPO, -1 means no limit.
    if pool.spec.max_ips.is_some_and(|limit| limit < -1) {
        findings.refuse("spec.maxIPs", "is negative; leave it out for no limit");
    }
}

pub(super) fn check_identity(identity: &OpenStackClusterIdentity, findings: &mut Findings) {
    let namespace = &identity.spec.secret_ref.namespace;
    if namespace.is_empty() || parse_namespace(namespace).is_err() {
        findings.refuse_value("spec.secretRef.namespace", namespace, "is not a namespace's name");
    }
    if let Some(Err(fault)) = identity.spec.namespace_selector.clone().map(read_selector) {
        findings.refuse("spec.namespaceSelector", fault);
    }
}

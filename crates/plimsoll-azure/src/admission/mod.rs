//! Admission: fills in CAPZ's defaults, refuses specs that can never work, and refuses changes
//! that cannot be carried out.

mod balancer;
mod cluster;
mod defaults;
mod machine;
mod pool;
mod subnet;
mod tables;
#[cfg(test)]
pub(crate) mod tests;
mod text;

use plimsoll_core::mutability::Table;
use plimsoll_kube::{Findings, Review, Webhook};
use serde::Serialize;

use crate::api::{
    AzureCluster, AzureClusterIdentity, AzureClusterTemplate, AzureMachine, AzureMachinePool,
    AzureMachinePoolMachine, AzureMachineTemplate, IdentityType,
};

/// Allows `extendedLocation`.
pub(crate) const EDGE_ZONE: &str = "EdgeZone";
/// Gives a public API load balancer an internal twin.
pub(crate) const API_SERVER_ILB: &str = "APIServerILB";

pub(crate) fn webhooks() -> Vec<Webhook> {
    vec![
        Webhook::defaulting::<AzureCluster>(defaults::of_cluster),
        Webhook::defaulting::<AzureClusterTemplate>(defaults::of_cluster_template),
        Webhook::defaulting::<AzureMachine>(defaults::of_machine),
        Webhook::defaulting::<AzureMachineTemplate>(defaults::of_machine_template),
        Webhook::defaulting::<AzureMachinePool>(defaults::of_pool),
        Webhook::validating::<AzureCluster>(|review| {
            let check = |it: &_, findings: &mut _| cluster::check(it, Gates::of(review), findings);
            judge(review, check, Some(tables::CLUSTER), tables::comparable_cluster)
        }),
        Webhook::validating::<AzureClusterTemplate>(|review| {
            let gates = Gates::of(review);
            let check = |it: &_, findings: &mut _| cluster::check_template(it, gates, findings);
            let table = review.unless_topology_dry_run(tables::CLUSTER_TEMPLATE);
            judge(review, check, table, |old, _| {
                defaults::cluster::fill_template(&mut old.spec.template.spec);
            })
        }),
        Webhook::validating::<AzureMachine>(|review| {
            judge(review, machine::check, Some(tables::MACHINE), |old, new| {
                if old.spec.require_defaults().is_err() {
                    defaults::machine::fill(&mut old.spec, Some(&new.spec));
                }
            })
        }),
        Webhook::validating::<AzureMachineTemplate>(|review| {
            let table = review.unless_topology_dry_run(tables::MACHINE_TEMPLATE);
            judge(review, machine::check_template, table, |old, new| {
                let (old, new) = (&mut old.spec.template.spec, &new.spec.template.spec);
                defaults::machine::fill_template(old, Some(new));
            })
        }),
        Webhook::validating::<AzureMachinePool>(|review| {
            judge(review, pool::check, Some(tables::POOL), |old, new| {
                if old.spec.as_machine().require_defaults().is_err() {
                    defaults::pool::fill(&mut old.spec, Some(&new.spec));
                }
            })
        }),
        Webhook::validating::<AzureMachinePoolMachine>(|review| {
            review.judge(|_, _| (), Some(tables::POOL_MACHINE))
        }),
        Webhook::validating::<AzureClusterIdentity>(|review| {
            review.judge(check_identity, Some(tables::IDENTITY))
        }),
    ]
}

#[derive(Clone, Copy)]
struct Gates {
    edge_zone: bool,
    internal_twin: bool,
}

impl Gates {
    fn of<K>(review: &Review<K>) -> Self {
        Self {
            edge_zone: review.has_gate(EDGE_ZONE),
            internal_twin: review.has_gate(API_SERVER_ILB),
        }
    }
}

/// As [`Review::judge`], but `table` sees the stored object after `align`, which takes away the
/// differences that are no changes: a default that it lacks, or the order of a keyed list.
fn judge<K: Clone + Serialize>(
    review: &Review<K>,
    check: impl Fn(&K, &mut Findings),
    table: Option<Table>,
    align: fn(&mut K, &K),
) -> Vec<String> {
    let mut refusals = review.judge(check, None);
    let mut aligned = review.clone();
    aligned.old.iter_mut().for_each(|old| align(old, &review.new));
    refusals.extend(aligned.judge(|_, _| (), table));
    refusals
}

fn check_identity(identity: &AzureClusterIdentity, findings: &mut Findings) {
    let spec = &identity.spec;
    let file = IdentityType::UserAssignedIdentityCredential;
    let (path, cloud) = (
        &spec.user_assigned_identity_credentials_path,
        &spec.user_assigned_identity_credentials_cloud_type,
    );
    for (field, value, kind, name) in [
        ("resourceID", &spec.resource_id, IdentityType::UserAssignedMsi, "UserAssignedMSI"),
        ("userAssignedIdentityCredentialsPath", path, file, "UserAssignedIdentityCredential"),
        ("userAssignedIdentityCredentialsCloudType", cloud, file, "UserAssignedIdentityCredential"),
    ] {
        if !value.is_empty() && spec.kind != kind {
            findings.refuse(&format!("spec.{field}"), format_args!("needs the type {name}"));
        }
    }
}

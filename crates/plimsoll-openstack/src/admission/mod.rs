//! Admission: refuses specs that can never work, and changes that cannot be carried out.

mod cluster;
mod findings;
mod machine;
mod rule;
mod subnet;
mod tables;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use kube::ResourceExt;
use plimsoll_core::mutability::Table;
use plimsoll_kube::{Review, Webhook};
use serde::Serialize;

use self::findings::Findings;
use crate::api::{
    OpenStackCluster, OpenStackClusterTemplate, OpenStackMachine, OpenStackMachineTemplate,
    OpenStackServer,
};

/// Cluster API's topology controller sets this on the dry runs by which it finds differences.
const TOPOLOGY_DRY_RUN: &str = "topology.cluster.x-k8s.io/dry-run";
const MAX_REFUSALS: usize = 20;

/// One validating webhook per kind.
pub(crate) fn webhooks() -> Vec<Webhook> {
    vec![
        Webhook::validating::<OpenStackCluster>(|review| {
            judge(review, cluster::check, Some(tables::CLUSTER))
        }),
        Webhook::validating::<OpenStackClusterTemplate>(|review| {
            judge(
                review,
                cluster::check_template,
                unless_topology_dry_run(review, tables::CLUSTER_TEMPLATE),
            )
        }),
        Webhook::validating::<OpenStackMachine>(|review| {
            judge(review, machine::check, Some(tables::MACHINE))
        }),
        Webhook::validating::<OpenStackMachineTemplate>(|review| {
            judge(
                review,
                machine::check_template,
                unless_topology_dry_run(review, tables::MACHINE_TEMPLATE),
            )
        }),
        Webhook::validating::<OpenStackServer>(|review| {
            judge(review, machine::check_server, unless_topology_dry_run(review, tables::SERVER))
        }),
    ]
}

fn unless_topology_dry_run<K: ResourceExt>(review: &Review<K>, table: Table) -> Option<Table> {
    let exempt = review.dry_run && review.new.annotations().contains_key(TOPOLOGY_DRY_RUN);
    (!exempt).then_some(table)
}

fn judge<K: Serialize>(
    review: &Review<K>,
    check: fn(&K, &mut Findings),
    table: Option<Table>,
) -> Vec<String> {
    let faults = |object| {
        let mut findings = Findings::default();
        check(object, &mut findings);
        findings.into_refusals()
    };
    let mut refusals = faults(&review.new);
    if let Some(old) = &review.old {
        // A fault that is already stored must not block other changes, the controller's included.
        let stored: HashSet<_> = faults(old).into_iter().collect();
        refusals.retain(|refusal| !stored.contains(refusal));
        refusals.extend(table.into_iter().flat_map(|table| changes(table, old, &review.new)));
    }
    if refusals.len() > MAX_REFUSALS {
        let rest = refusals.split_off(MAX_REFUSALS);
        refusals.push(format!("and {} more", rest.len()));
    }
    refusals
}

fn changes<K: Serialize>(table: Table, old: &K, new: &K) -> Vec<String> {
    match (serde_json::to_value(old), serde_json::to_value(new)) {
        (Ok(old), Ok(new)) => table.refusals(&old, &new).iter().map(ToString::to_string).collect(),
        (Err(error), _) | (_, Err(error)) => vec![format!("spec: cannot be compared: {error}")],
    }
}

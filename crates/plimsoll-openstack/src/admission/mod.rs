//! Admission: refuses specs that can never work, and changes that cannot be carried out.

mod cluster;
mod findings;
mod machine;
mod rule;
mod shared;
mod subnet;
mod tables;
#[cfg(test)]
mod tests;

use plimsoll_kube::Webhook;

use crate::api::{
    FloatingIpPool, OpenStackCluster, OpenStackClusterIdentity, OpenStackClusterTemplate,
    OpenStackMachine, OpenStackMachineTemplate, OpenStackServer,
};

/// One validating webhook per kind.
pub(crate) fn webhooks() -> Vec<Webhook> {
    vec![
        Webhook::validating::<OpenStackCluster>(|review| {
            review.judge(cluster::check, Some(tables::CLUSTER))
        }),
        Webhook::validating::<OpenStackClusterTemplate>(|review| {
            review.judge(
                cluster::check_template,
                review.unless_topology_dry_run(tables::CLUSTER_TEMPLATE),
            )
        }),
        Webhook::validating::<OpenStackMachine>(|review| {
            review.judge(machine::check, Some(tables::MACHINE))
        }),
        Webhook::validating::<OpenStackMachineTemplate>(|review| {
            review.judge(
                machine::check_template,
                review.unless_topology_dry_run(tables::MACHINE_TEMPLATE),
            )
        }),
        Webhook::validating::<OpenStackServer>(|review| {
            review.judge(machine::check_server, review.unless_topology_dry_run(tables::SERVER))
        }),
        Webhook::validating::<FloatingIpPool>(|review| {
            review.judge(shared::check_pool, Some(shared::POOL))
        }),
        Webhook::validating::<OpenStackClusterIdentity>(|review| {
            review.judge(shared::check_identity, Some(shared::IDENTITY))
        }),
    ]
}

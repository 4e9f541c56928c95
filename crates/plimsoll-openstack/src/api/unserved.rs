//! Fields that the API accepts but the controllers do not act on yet.
//!
//! They are reported so that none is silently ignored. A value that asks for what happens anyway,
//! such as `trunk: false`, is not reported.

use super::{
    IdentityRef, IdentityType, Monitor, OpenStackClusterSpec, OpenStackMachineSpec,
    OpenStackServerSpec, Port, non_empty,
};

impl OpenStackClusterSpec {
    /// The paths of unserved fields that are in use, the bastion's aside.
    pub(crate) fn unserved(&self) -> Vec<String> {
        let mut paths = in_use("spec", [identity(Some(&self.identity_ref))]);
        if let Some(balancer) = self.load_balancer() {
            paths.extend(in_use(
                "spec.apiServer.managedLoadBalancer",
                [
                    ("additionalPorts", !balancer.additional_ports.is_empty()),
                    ("allowedCIDRs", !balancer.allowed_cidrs.is_empty()),
                    ("monitor", balancer.monitor.as_ref().is_some_and(is_tuned)),
                    ("provider", non_empty(&balancer.provider).is_some()),
                    ("flavor", non_empty(&balancer.flavor).is_some()),
                ],
            ));
        }
        paths
    }
}

impl OpenStackMachineSpec {
    /// The paths of unserved fields that are in use, for a spec that lies at `prefix`.
    pub(crate) fn unserved(&self, prefix: &str) -> Vec<String> {
        let mut paths = in_use(
            prefix,
            [
                identity(self.identity_ref.as_ref()),
                ("trunk", self.trunk == Some(true)),
                ("additionalBlockDevices", !self.additional_block_devices.is_empty()),
                ("serverGroup", self.server_group.is_some()),
                (
                    "schedulerHintAdditionalProperties",
                    !self.scheduler_hint_additional_properties.is_empty(),
                ),
                ("image.imageRef", self.image.image_ref.is_some()),
                ("floatingIPPoolRef", self.floating_ip_pool_ref.is_some()),
            ],
        );
        paths.extend(in_ports(prefix, &self.ports));
        paths
    }
}

impl OpenStackServerSpec {
    /// The paths of unserved fields that are in use.
    pub(crate) fn unserved(&self) -> Vec<String> {
        let mut paths = in_use(
            "spec",
            [
                identity(Some(&self.identity_ref)),
                ("trunk", self.trunk == Some(true)),
                ("additionalBlockDevices", !self.additional_block_devices.is_empty()),
                ("serverGroup", self.server_group.is_some()),
                (
                    "schedulerHintAdditionalProperties",
                    !self.scheduler_hint_additional_properties.is_empty(),
                ),
                ("image.imageRef", self.image.image_ref.is_some()),
                ("floatingIPPoolRef", self.floating_ip_pool_ref.is_some()),
            ],
        );
        paths.extend(in_ports("spec", &self.ports));
        paths
    }
}

fn in_ports(prefix: &str, ports: &[Port]) -> impl Iterator<Item = String> {
    ports.iter().enumerate().flat_map(move |(index, Port { trunk, options, .. })| {
        let has_profile = options.profile.as_ref().is_some_and(|profile| {
            profile.ovs_hw_offload == Some(true) || profile.trusted_vf == Some(true)
        });
        in_use(
            &format!("{prefix}.ports[{index}]"),
            [
                ("trunk", *trunk == Some(true)),
                ("hostID", non_empty(&options.host_id).is_some()),
                ("vnicType", non_empty(&options.vnic_type).is_some_and(|kind| kind != "normal")),
                ("profile", has_profile),
                ("allowedAddressPairs", !options.allowed_address_pairs.is_empty()),
                ("valueSpecs", !options.value_specs.is_empty()),
                // Neutron's default depends on its extensions, so false has an effect too.
                ("propagateUplinkStatus", options.propagate_uplink_status.is_some()),
            ],
        )
    })
}

fn identity(identity: Option<&IdentityRef>) -> (&'static str, bool) {
    ("identityRef.type", identity.is_some_and(|it| it.type_ == IdentityType::ClusterIdentity))
}

/// Zero stands for a setting's default.
fn is_tuned(monitor: &Monitor) -> bool {
    [monitor.delay, monitor.timeout, monitor.max_retries, monitor.max_retries_down]
        .into_iter()
        .flatten()
        .any(|value| value != 0)
}

fn in_use<const N: usize>(prefix: &str, fields: [(&str, bool); N]) -> Vec<String> {
    fields
        .into_iter()
        .filter(|(_, used)| *used)
        .map(|(name, _)| format!("{prefix}.{name}"))
        .collect()
}

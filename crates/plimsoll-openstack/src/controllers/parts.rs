//! The parts of each kind, with the condition types that CAPO's users know.

use plimsoll_core::Part;

pub(super) use plimsoll_kube::cluster_api::OWNER;

pub(super) const SPEC: Part = Part::new("spec");
pub(super) const CLOUD: Part = Part::new("cloud");
pub(super) const CREDENTIALS: Part =
    Part::new("credentials").with_condition("OpenStackAuthenticationSucceeded").granting_access();

pub(super) const EXTERNAL_NETWORK: Part = Part::new("external network");
pub(super) const NETWORK: Part = Part::new("network").with_condition("NetworkReady");
pub(super) const ROUTER: Part = Part::new("router").with_condition("RouterReady");
pub(super) const GROUPS: Part = Part::new("security groups").with_condition("SecurityGroupsReady");
pub(super) const ENDPOINT: Part = Part::new("API endpoint").with_condition("APIEndpointReady");
/// Only new machines need them, and those wait for them.
pub(super) const SERVER_GROUPS: Part =
    Part::new("server groups").with_condition("ServerGroupsReady").optional();
pub(super) const ZONES: Part = Part::new("failure domains");
pub(super) const BASTION: Part = Part::new("bastion").with_condition("BastionReady").optional();
pub(super) const MACHINES: Part = Part::new("machines");
pub(super) const WORKLOADS: Part = Part::new("workloads");

pub(super) const INSTANCE: Part = Part::new("server").with_condition("InstanceReady");
/// A new control plane machine is not ready until the API's traffic can reach it.
pub(super) const JOINING: Part = Part::new("API ingress").with_condition("APIServerIngressReady");
/// Later trouble there is the endpoint's, and must not get a healthy machine replaced.
pub(super) const JOINED: Part =
    Part::new("API traffic").with_condition("APIServerIngressReady").optional();
pub(super) const POOL_ADDRESS: Part =
    Part::new("floating IP").with_condition("FloatingAddressFromPoolReady");

/// The condition's spelling is CAPO's.
pub(super) const POOL: Part =
    Part::new("pool").with_condition("OpenstackFloatingIPPoolReadyCondition");

pub(super) const CAPACITY: Part = Part::new("capacity");
pub(super) const NODE_INFO: Part = Part::new("node info");

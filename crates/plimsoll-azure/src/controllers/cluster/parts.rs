//! The parts of a cluster, under CAPZ's condition types.

use plimsoll_core::Part;

pub(super) const OTHER_MANAGER: Part = Part::new("other managers");
pub(super) const MACHINES: Part = Part::new("machines");
pub(super) const ZONES: Part = Part::new("failure domains");
pub(super) const ENDPOINT: Part = Part::new("endpoint");
pub(super) const GROUPS: Part = Part::new("resource group").with_condition("ResourceGroupReady");
pub(super) const VNET: Part = Part::new("virtual network").with_condition("VNetReady");
pub(super) const SECURITY_GROUPS: Part =
    Part::new("security groups").with_condition("SecurityGroupsReady");
pub(super) const ROUTE_TABLES: Part = Part::new("route tables").with_condition("RouteTablesReady");
pub(super) const PUBLIC_IPS: Part = Part::new("public IPs").with_condition("PublicIPsReady");
pub(super) const NAT_GATEWAYS: Part = Part::new("NAT gateways").with_condition("NATGatewaysReady");
pub(super) const SUBNETS: Part = Part::new("subnets").with_condition("SubnetsReady");
pub(super) const PEERINGS: Part = Part::new("peerings").with_condition("VnetPeeringReady");
pub(super) const LOAD_BALANCERS: Part =
    Part::new("load balancers").with_condition("LoadBalancersReady");
pub(super) const DNS_ZONE: Part =
    Part::new("private DNS zone").with_condition("PrivateDNSZoneReady");
pub(super) const DNS_LINKS: Part =
    Part::new("private DNS links").with_condition("PrivateDNSLinkReady");
pub(super) const DNS_RECORD: Part =
    Part::new("private DNS record").with_condition("PrivateDNSRecordReady");
pub(super) const PRIVATE_ENDPOINTS: Part =
    Part::new("private endpoints").with_condition("PrivateEndpointsReady");
/// With its subnet and its address.
pub(super) const BASTION: Part = Part::new("bastion").with_condition("BastionHostReady").optional();

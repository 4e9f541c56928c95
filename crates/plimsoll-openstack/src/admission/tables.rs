//! What may change, per kind. `docs/admission.md` says the same for users.

use plimsoll_core::mutability::{Change, Field, Table};
use serde_json::Value;

const REGION: &str = "what was built stays in its region";
const CORRECTABLE: &str = "it is in use; a filter may only give way to the id that it matched";
const BUILT: &str = "the cluster's network is built from it";
const GROUPED: &str = "Nova can neither change a group nor take a server out of it";
const BALANCED: &str = "the load balancer is built from it";
const ENDPOINT: &str = "certificates and kubeconfigs hold the API's endpoint";
const FRONT: &str = "the API's endpoint is built from it";
const LATE_ENDPOINT: &str = "it may only be set once, and only if enableFloatingIP is false";
const BOOTED: &str = "it is fixed when the server is created; replace the machine instead";
const TEMPLATE: &str = "copies would not follow; create a new template and refer to that";

pub(super) const CLUSTER: Table = Table::new(&[
    Field::mutable("spec.identityRef"),
    Field::immutable("spec.identityRef.region", REGION),
    Field::mutable("spec.tags"),
    Field::mutable("spec.bastion"),
    Field::mutable("spec.primarySubnet"),
    Field::mutable("spec.controlPlaneAvailabilityZones"),
    Field::mutable("spec.controlPlaneOmitAvailabilityZone"),
    Field::mutable("spec.workloadCleanup"),
    // What is created.
    Field::immutable("spec.managedNetwork", BUILT),
    Field::immutable("spec.managedSubnets", BUILT),
    Field::mutable("spec.managedSubnets[*].dnsNameservers"),
    Field::immutable("spec.managedIPv6Subnet", BUILT),
    Field::mutable("spec.managedIPv6Subnet.dnsNameservers"),
    Field::immutable("spec.managedRouter", BUILT).unless(|it| unbuilt(it, "/router")),
    Field::immutable("spec.managedRouter.externalIPs[*].subnet", CORRECTABLE)
        .unless(|it| unbuilt(it, "/router") || names_pinned_subnet(it)),
    Field::set_once("spec.managedServerGroups.controlPlane", GROUPED),
    Field::set_once("spec.managedServerGroups.worker", GROUPED),
    Field::set_once("spec.managedSecurityGroups", "machines' ports are in these groups"),
    Field::mutable("spec.managedSecurityGroups.allowAllInClusterTraffic"),
    Field::mutable("spec.managedSecurityGroups.enableIPv6Rules"),
    Field::mutable("spec.managedSecurityGroups.clusterNodesSecurityGroupRules"),
    Field::mutable("spec.managedSecurityGroups.controlPlaneNodesSecurityGroupRules"),
    Field::mutable("spec.managedSecurityGroups.workerNodesSecurityGroupRules"),
    // What is looked up.
    Field::immutable("spec.enableExternalNetwork", BUILT).unless(stays_true),
    Field::immutable("spec.externalNetwork", CORRECTABLE)
        .unless(|it| unbuilt(it, "/externalNetwork") || names_id_in(it, "/externalNetwork")),
    Field::immutable("spec.network", CORRECTABLE)
        .unless(|it| unbuilt(it, "/network") || pins(it, "/network")),
    Field::immutable("spec.subnets", CORRECTABLE).unless(|it| unbuilt(it, "/network/subnets")),
    Field::immutable("spec.subnets[*]", CORRECTABLE)
        .unless(|it| unbuilt(it, "/network/subnets") || pins_subnet(it, "/network")),
    Field::immutable("spec.router", CORRECTABLE)
        .unless(|it| unbuilt(it, "/router") || pins(it, "/router")),
    // The API's endpoint.
    Field::set_once("spec.controlPlaneEndpoint.host", ENDPOINT),
    Field::set_once("spec.controlPlaneEndpoint.port", ENDPOINT).unless(|it| old_host(it).is_null()),
    Field::immutable("spec.apiServer.enableFloatingIP", ENDPOINT).unless(stays_true),
    Field::immutable("spec.apiServer.port", LATE_ENDPOINT).unless(completes_endpoint),
    Field::immutable("spec.apiServer.fixedIP", LATE_ENDPOINT).unless(completes_endpoint),
    Field::immutable("spec.apiServer.floatingIP", "it may only be set to the address in use")
        .unless(names_address_in_use),
    Field::immutable("spec.apiServer.managedVirtualIP", FRONT).unless(stays_disabled),
    Field::immutable("spec.apiServer.managedLoadBalancer", FRONT).unless(stays_disabled),
    Field::immutable("spec.apiServer.managedLoadBalancer.provider", BALANCED).unless(no_balancer),
    Field::immutable("spec.apiServer.managedLoadBalancer.flavor", BALANCED).unless(no_balancer),
    Field::immutable("spec.apiServer.managedLoadBalancer.availabilityZone", BALANCED)
        .unless(no_balancer),
    Field::mutable("spec.apiServer.managedLoadBalancer.additionalPorts"),
    Field::mutable("spec.apiServer.managedLoadBalancer.allowedCIDRs"),
    Field::mutable("spec.apiServer.managedLoadBalancer.monitor"),
    Field::immutable("spec.apiServer.managedLoadBalancer.network", CORRECTABLE)
        .unless(|it| unbuilt(it, BALANCER_ID) || pins(it, BALANCER_NETWORK)),
    Field::immutable("spec.apiServer.managedLoadBalancer.subnets", CORRECTABLE)
        .unless(|it| unbuilt(it, BALANCER_ID)),
    Field::immutable("spec.apiServer.managedLoadBalancer.subnets[*]", CORRECTABLE)
        .unless(|it| unbuilt(it, BALANCER_ID) || pins_subnet(it, BALANCER_NETWORK)),
]);

pub(super) const MACHINE: Table = Table::new(&[
    Field::set_once("spec.providerID", "it ties the machine to its server and its Node"),
    Field::mutable("spec.identityRef"),
    // Without an identity of its own, a machine has the cluster's region, which is not known here.
    Field::immutable("spec.identityRef.region", REGION).unless(|it| {
        [it.old_object, it.new_object].iter().any(|object| object["spec"]["identityRef"].is_null())
    }),
    Field::mutable("spec.tags"),
    Field::immutable("spec.ports", BOOTED),
    Field::mutable("spec.ports[*].tags"),
    Field::mutable("spec.ports[*].allowedAddressPairs"),
    Field::immutable("spec.additionalBlockDevices", BOOTED),
    Field::immutable("spec.configDrive", BOOTED).unless(stays_false),
    Field::immutable("spec.flavor", BOOTED),
    Field::immutable("spec.floatingIPPoolRef", BOOTED),
    Field::immutable("spec.image", BOOTED),
    Field::immutable("spec.rootVolume", BOOTED),
    Field::immutable("spec.schedulerHintAdditionalProperties", BOOTED),
    Field::immutable("spec.securityGroups", BOOTED),
    Field::immutable("spec.serverGroup", BOOTED),
    Field::immutable("spec.serverMetadata", BOOTED),
    Field::immutable("spec.sshKeyName", BOOTED),
    Field::immutable("spec.trunk", BOOTED).unless(stays_false),
]);

pub(super) const SERVER: Table = Table::new(&[
    Field::mutable("spec.identityRef"),
    Field::immutable("spec.identityRef.region", REGION),
    Field::mutable("spec.tags"),
    Field::immutable("spec.ports", BOOTED),
    Field::mutable("spec.ports[*].tags"),
    Field::mutable("spec.ports[*].allowedAddressPairs"),
    Field::immutable("spec.ports[*].disablePortSecurity", BOOTED).unless(respells_port_security),
    Field::immutable("spec.ports[*].enablePortSecurity", BOOTED).unless(respells_port_security),
    Field::immutable("spec.additionalBlockDevices", BOOTED),
    Field::immutable("spec.availabilityZone", BOOTED),
    Field::immutable("spec.configDrive", BOOTED).unless(stays_false),
    Field::immutable("spec.flavor", BOOTED),
    Field::immutable("spec.flavorID", BOOTED),
    Field::immutable("spec.floatingIPPoolRef", BOOTED),
    Field::immutable("spec.image", BOOTED),
    Field::immutable("spec.rootVolume", BOOTED),
    Field::immutable("spec.schedulerHintAdditionalProperties", BOOTED),
    Field::immutable("spec.securityGroups", BOOTED),
    Field::immutable("spec.serverGroup", BOOTED),
    Field::immutable("spec.serverMetadata", BOOTED),
    Field::immutable("spec.sshKeyName", BOOTED),
    Field::immutable("spec.trunk", BOOTED).unless(stays_false),
    Field::immutable("spec.userDataRef", BOOTED),
]);

pub(super) const CLUSTER_TEMPLATE: Table = Table::new(&[
    Field::mutable("spec.template.metadata"),
    Field::immutable("spec.template.spec", TEMPLATE),
]);

pub(super) const MACHINE_TEMPLATE: Table = Table::new(&[
    Field::immutable("spec.template.spec", TEMPLATE),
    Field::mutable("spec.template.spec.ports[*].allowedAddressPairs"),
]);

const BALANCER_ID: &str = "/apiServerManagedLoadBalancer/id";
const BALANCER_NETWORK: &str = "/apiServerManagedLoadBalancer/loadBalancerNetwork";

/// What the stored status holds at a JSON pointer.
fn status<'a>(change: &Change<'a>, pointer: &str) -> &'a Value {
    change.old_object["status"].pointer(pointer).unwrap_or(&Value::Null)
}

fn old_host<'a>(change: &Change<'a>) -> &'a Value {
    &change.old_object["spec"]["controlPlaneEndpoint"]["host"]
}

/// The cluster never got as far as `entry` of its status, so a mistake can still be put right.
fn unbuilt(change: &Change, entry: &str) -> bool {
    status(change, entry).is_null() && status(change, "/initialization/provisioned") != true
}

fn no_balancer(change: &Change) -> bool {
    let is_off = change.new_object["spec"]["apiServer"]["managedLoadBalancer"]["enabled"] != true;
    is_off || unbuilt(change, BALANCER_ID)
}

fn stays_disabled(change: &Change) -> bool {
    change.old["enabled"] != true && change.new["enabled"] != true
}

fn names_pinned_subnet(change: &Change) -> bool {
    let mut pins = status(change, "/pinnedSubnets").as_array().into_iter().flatten();
    pins.any(|pin| pin["filter"] == change.old["filter"] && pin["id"] == change.new["id"])
}

fn names_id_in(change: &Change, entry: &str) -> bool {
    change.new["id"].is_string() && change.new["id"] == status(change, entry)["id"]
}

/// A filter gives way to the id that it matched. Going from unset would not do: it would turn a
/// resource that we created into one that the user brought.
fn pins(change: &Change, entry: &str) -> bool {
    change.old["filter"].is_object() && names_id_in(change, entry)
}

/// Like [`pins`], for a subnet that the status has in the same place or under the filter's name.
fn pins_subnet(change: &Change, network: &str) -> bool {
    let filter = &change.old["filter"];
    let mut subnets =
        status(change, network)["subnets"].as_array().into_iter().flatten().enumerate();
    filter.is_object()
        && subnets.any(|(index, subnet)| {
            let matched = match filter.get("name") {
                Some(name) => subnet["name"] == *name,
                None => change.index == Some(index),
            };
            matched && subnet["id"] == change.new["id"]
        })
}

/// Without a floating IP, the address and port may come from elsewhere after creation.
fn completes_endpoint(change: &Change) -> bool {
    (change.old.is_null() || change.old == 0)
        && change.old_object["spec"]["apiServer"]["enableFloatingIP"] == false
}

fn names_address_in_use(change: &Change) -> bool {
    let in_use = [status(change, "/apiServerManagedLoadBalancer/ip"), old_host(change)];
    change.new.is_string() && in_use.contains(&change.new)
}

/// A default of true is only spelt out, or left out.
fn stays_true(change: &Change) -> bool {
    change.old != false && change.new != false
}

/// A default of false is only spelt out, or left out.
fn stays_false(change: &Change) -> bool {
    change.old != true && change.new != true
}

fn respells_port_security(change: &Change) -> bool {
    let setting = |object: &Value| {
        let port = &object["spec"]["ports"][change.index?];
        port["enablePortSecurity"]
            .as_bool()
            .or(port["disablePortSecurity"].as_bool().map(|off| !off))
    };
    setting(change.old_object) == setting(change.new_object)
}

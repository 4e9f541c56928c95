//! How v1beta1 differs from v1beta2. Whatever is not listed is the same in both.

use Difference::*;

/// One difference between the members of an object. Names are paths with dots, v1beta1's first.
/// They apply in order on the way to v1beta2, and in reverse on the way back.
pub(super) enum Difference {
    /// Differences further down. `*` stands for each item of a list.
    Within(&'static str, &'static [Difference]),
    Moved(&'static str, &'static str),
    /// A boolean that moved, and says the opposite.
    Negated(&'static str, &'static str),
    /// An object of v1beta2 that groups moved members. It is in v1beta1 only if it has others.
    Wrapper(&'static str),
    /// v1beta1 may say "unset" with `""`, `0`, `[]` or `{}`.
    MayBeZero(&'static str),
    /// v1beta1 requires these strings, and so has `""` where they are unset.
    BlankIfUnset(&'static [&'static str]),
    /// A map by name in v1beta1, and a list in v1beta2.
    ByName(&'static str),
    /// A string that only v1beta1 has, with its description.
    OnlyOld(&'static str, &'static str),
    OnlyNew(&'static str),
    /// `flavor` and `flavorID`, against `flavor.filter.name` and `flavor.id`.
    Flavor,
    /// `ready`, against `initialization.provisioned`.
    Latch,
    /// Cluster API's old conditions, against the standard ones.
    Conditions,
    /// The validation rule that v1beta2 reports at the field `replaces`, in v1beta1's terms.
    Rule {
        replaces: &'static str,
        field: &'static str,
        rule: &'static str,
        message: &'static str,
    },
}

pub(super) fn of(kind: &str) -> Option<&'static [Difference]> {
    Some(match kind {
        "OpenStackCluster" => &[Within("spec", CLUSTER), Within("status", CLUSTER_STATUS)],
        "OpenStackMachine" => &[Within("spec", MACHINE), Within("status", MACHINE_STATUS)],
        "OpenStackClusterTemplate" => {
            &[Within("spec.template", &[OnlyNew("metadata"), Within("spec", CLUSTER)])]
        }
        "OpenStackMachineTemplate" => {
            &[Within("spec.template.spec", MACHINE), Within("status", &[Conditions])]
        }
        _ => return None,
    })
}

const CLUSTER: &[Difference] = &[
    Wrapper("apiServer"),
    Moved("apiServerPort", "apiServer.port"),
    Moved("apiServerFixedIP", "apiServer.fixedIP"),
    Moved("apiServerFloatingIP", "apiServer.floatingIP"),
    Negated("disableAPIServerFloatingIP", "apiServer.enableFloatingIP"),
    Moved("apiServerLoadBalancer", "apiServer.managedLoadBalancer"),
    Negated("disableExternalNetwork", "enableExternalNetwork"),
    Wrapper("managedNetwork"),
    Moved("networkMTU", "managedNetwork.mtu"),
    Negated("disablePortSecurity", "managedNetwork.enablePortSecurity"),
    Wrapper("managedRouter"),
    MayBeZero("externalRouterIPs"),
    Moved("externalRouterIPs", "managedRouter.externalIPs"),
    Within(
        "managedSecurityGroups",
        &[Moved("allNodesSecurityGroupRules", "clusterNodesSecurityGroupRules")],
    ),
    Within("controlPlaneEndpoint", &[MayBeZero("host"), MayBeZero("port")]),
    MayBeZero("controlPlaneEndpoint"),
    Within("bastion.spec", MACHINE),
    Rule {
        replaces: ".bastion.floatingIP",
        field: ".bastion.floatingIP",
        rule: "!self.?disableExternalNetwork.orValue(false) || !self.?bastion.floatingIP.hasValue()",
        message: "not allowed when disableExternalNetwork is true",
    },
    Rule {
        replaces: ".apiServer.enableFloatingIP",
        field: ".disableAPIServerFloatingIP",
        rule: "!self.?disableExternalNetwork.orValue(false) \
               || self.?disableAPIServerFloatingIP.orValue(false)",
        message: "must be true when disableExternalNetwork is true",
    },
];

const MACHINE: &[Difference] = &[Flavor, Within("ports.*", PORT)];

const PORT: &[Difference] = &[Negated("disablePortSecurity", "enablePortSecurity")];

const CLUSTER_STATUS: &[Difference] = &[
    Latch,
    Conditions,
    FAILURE_REASON,
    FAILURE_MESSAGE,
    ByName("failureDomains"),
    Within("network", NETWORK),
    Within("externalNetwork", NAMED),
    Within("router", NAMED),
    Within("controlPlaneSecurityGroup", NAMED),
    Within("workerSecurityGroup", NAMED),
    Within("bastionSecurityGroup", NAMED),
    Within("apiServerLoadBalancer", &[BlankIfUnset(&["id", "name", "ip", "internalIP"])]),
    Within("apiServerLoadBalancer.loadBalancerNetwork", NETWORK),
    Moved("apiServerLoadBalancer", "apiServerManagedLoadBalancer"),
    Within("bastion.resolved.ports.*", RESOLVED_PORT),
];

const MACHINE_STATUS: &[Difference] = &[
    Latch,
    Conditions,
    FAILURE_REASON,
    FAILURE_MESSAGE,
    Within("resolved.ports.*", RESOLVED_PORT),
];

const NAMED: &[Difference] = &[BlankIfUnset(&["name"])];
const NETWORK: &[Difference] = &[BlankIfUnset(&["name"]), Within("subnets.*", NAMED)];
const RESOLVED_PORT: &[Difference] =
    &[BlankIfUnset(&["description"]), Negated("disablePortSecurity", "enablePortSecurity")];

const FAILURE_REASON: Difference =
    OnlyOld("failureReason", "A failure that an earlier controller left. See the conditions.");
const FAILURE_MESSAGE: Difference = OnlyOld("failureMessage", "The text of `failureReason`.");

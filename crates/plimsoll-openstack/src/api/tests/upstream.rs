//! Our CRDs against CAPO's: what it accepts, we accept, and we merge and default it alike.

use plimsoll_lab::upstream::departures as departures_of;

use super::*;

const OUR_SPEC_FIELDS: [&str; 5] = [
    "apiServer.managedVirtualIP",
    "managedIPv6Subnet",
    "managedSecurityGroups.enableIPv6Rules",
    "managedServerGroups",
    "workloadCleanup",
];
const OUR_STATUS_FIELDS: [&str; 4] =
    ["apiServerManagedVirtualIP", "controlPlaneServerGroup", "pinnedSubnets", "workerServerGroup"];

#[test]
fn every_upstream_field_has_its_match() {
    let mut departures = Vec::new();
    for kind in [CLUSTER, CLUSTER_TEMPLATE, MACHINE, MACHINE_TEMPLATE] {
        let file = format!("crds/infrastructure.cluster.x-k8s.io_{}s.yaml", kind.to_lowercase());
        let Some(text) = upstream_file(&file) else { return };
        departures.extend(departures_of(&crd(kind), &yaml(&text), version(kind)));
    }
    let on_purpose = [
        "OpenStackCluster.spec.apiServer.port: format",
        "OpenStackCluster.status.apiServerManagedLoadBalancer.operatingStatus: only ours",
        "OpenStackClusterTemplate.spec.template.spec.apiServer.port: format",
        "OpenStackMachineTemplate.status.nodeInfo.architecture: only ours",
    ];
    let only_ours = ["OpenStackCluster.spec", "OpenStackClusterTemplate.spec.template.spec"]
        .into_iter()
        .flat_map(|spec| OUR_SPEC_FIELDS.map(|field| format!("{spec}.{field}")))
        .chain(OUR_STATUS_FIELDS.map(|field| format!("OpenStackCluster.status.{field}")));
    for field in only_ours.map(|field| format!("{field}: only ours")) {
        assert!(departures.contains(&field), "{field}");
        departures.retain(|departure| *departure != field);
    }
    departures.sort();
    assert_eq!(departures, on_purpose);
}

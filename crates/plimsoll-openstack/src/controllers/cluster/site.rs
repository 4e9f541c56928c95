//! One cluster's names, and the claims that find its resources.

use std::sync::Arc;

use kube::{Resource, ResourceExt};
use plimsoll_kube::{Key, cluster_api};

use crate::api::{ManagedGroup, OpenStackCluster, OpenStackClusterSpec, OpenStackClusterStatus};
use crate::resources::network::SubnetClaim;
use crate::resources::{Claim, Owner, Tags};

/// What a pass knows before it reads the cloud. Names are CAPO's, so that either finds what the
/// other made.
pub(super) struct Site {
    pub object: Arc<OpenStackCluster>,
    /// The status that the pass began with.
    pub recorded: OpenStackClusterStatus,
    pub deleting: bool,
    /// Whether Neutron has routers and floating IPs at all.
    pub routed: bool,
    /// The name of the core Cluster.
    pub cluster: String,
    pub owner: Owner,
    pub network: SubnetClaim,
    pub ipv6_subnet: SubnetClaim,
    pub router: Claim,
    pub balancer: Claim,
    pub predecessors_description: String,
    pub neutron_tags: Tags,
    pub octavia_tags: Tags,
    groups: [Claim; 3],
}

/// The name of the core Cluster.
pub(super) fn cluster_name(object: &OpenStackCluster) -> String {
    cluster_api::cluster_name(object.meta()).map_or_else(|| object.name_any(), String::from)
}

fn full_name(object: &OpenStackCluster) -> String {
    format!("{}-{}", object.namespace().unwrap_or_default(), cluster_name(object))
}

pub(in crate::controllers) fn balancer_name(object: &OpenStackCluster) -> String {
    format!("k8s-clusterapi-cluster-{}-kubeapi", full_name(object))
}

impl Site {
    pub(super) fn new(
        object: Arc<OpenStackCluster>,
        deleting: bool,
        routed: bool,
        neutron_tags: Tags,
        octavia_tags: Tags,
    ) -> Self {
        let (key, recorded) = (Key::of(object.meta()), object.status.clone().unwrap_or_default());
        let (owner, cluster, full) =
            (Owner::new(&key, deleting), cluster_name(&object), full_name(&object));
        let network_name = format!("k8s-clusterapi-cluster-{full}");

        let network = recorded.network.as_ref();
        let subnet = |index: usize, role, name: &str| SubnetClaim {
            network: owner.claim("network", &network_name, network.map(|it| &*it.id)),
            subnet: owner.claim(
                role,
                name,
                network.and_then(|it| Some(&*it.subnets.get(index)?.id)),
            ),
        };
        let balancer = recorded.api_server_managed_load_balancer.as_ref();
        let groups = [
            ("controlplane", &recorded.control_plane_security_group),
            ("worker", &recorded.worker_security_group),
            ("bastion", &recorded.bastion_security_group),
        ];
        Self {
            network: subnet(0, "subnet", &network_name),
            ipv6_subnet: subnet(1, "subnet-ipv6", &format!("{network_name}-ipv6")),
            router: owner.claim(
                "router",
                &network_name,
                recorded.router.as_ref().map(|it| &*it.id),
            ),
            balancer: owner.claim(
                "load-balancer",
                balancer_name(&object),
                balancer.map(|it| &*it.id),
            ),
            groups: groups.map(|(role, group)| {
                let name = format!("k8s-cluster-{full}-secgroup-{role}");
                owner.claim(&format!("secgroup-{role}"), name, group.as_ref().map(|it| &*it.id))
            }),
            predecessors_description: format!(
                "Created by cluster-api-provider-openstack cluster {full}"
            ),
            object,
            recorded,
            deleting,
            routed,
            cluster,
            owner,
            neutron_tags,
            octavia_tags,
        }
    }

    pub(super) fn spec(&self) -> &OpenStackClusterSpec {
        &self.object.spec
    }

    /// Whether to look for an external network. One that is named is looked for in any case.
    pub(super) fn has_outside(&self) -> bool {
        self.spec().external_network_enabled()
            && (self.routed || self.spec().external_network.is_some())
    }

    pub(super) fn group(&self, role: ManagedGroup) -> &Claim {
        let [control_plane, worker, bastion] = &self.groups;
        match role {
            ManagedGroup::ControlPlane => control_plane,
            ManagedGroup::Worker => worker,
            ManagedGroup::Bastion => bastion,
        }
    }
}

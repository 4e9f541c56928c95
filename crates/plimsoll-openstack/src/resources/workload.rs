//! What a cluster's own workloads made, by the marks of cloud-provider-openstack and Cinder CSI.

use std::marker::PhantomData;
use std::sync::Arc;

use plimsoll_core::Failure;
use plimsoll_core::graph::Resource;

use super::{Move, Owned};
use crate::cloud::{FloatingIp, Item, LoadBalancer, OpenStack, Reader, SecurityGroup, Volume};

/// Leads `<cluster>_<namespace>_<name>`: in the name of a Service's load balancer, and in a tag
/// for each Service that uses it.
const SERVICE_PREFIX: &str = "kube_service_";

/// The marks of the cluster with this name.
#[derive(Clone, Copy)]
pub(crate) struct Marks<'a>(pub &'a str);

impl Marks<'_> {
    /// `namespace/name`. Neither can hold an underscore, though a cluster's name can.
    fn service_in(self, text: &str) -> Option<String> {
        let (rest, name) = text.strip_prefix(SERVICE_PREFIX)?.rsplit_once('_')?;
        let (cluster, namespace) = rest.rsplit_once('_')?;
        (cluster == self.0).then(|| format!("{namespace}/{name}"))
    }

    /// A load balancer that a Service only borrows has the tag, but not the name.
    pub(crate) fn made(self, balancer: &LoadBalancer) -> bool {
        self.service_in(&balancer.name).is_some() && balancer.mark().is_none()
    }

    /// Whether another cluster's Service uses it too.
    pub(crate) fn shares(self, balancer: &LoadBalancer) -> bool {
        let mut users = balancer.tags.iter().filter(|tag| tag.starts_with(SERVICE_PREFIX));
        users.any(|tag| self.service_in(tag).is_none())
    }

    /// A Service may also have been given an address that someone else allocated.
    pub(crate) fn allocated(self, address: &FloatingIp, balancer: &LoadBalancer) -> bool {
        let text = address.description.strip_prefix("Floating IP for Kubernetes external service ");
        address.port_id.as_ref() == Some(&balancer.vip_port_id)
            && text.and_then(|it| it.split_once(" from cluster ")).is_some_and(|it| it.1 == self.0)
    }

    /// The group that lets a load balancer reach the nodes.
    pub(crate) fn opened(self, group: &SecurityGroup, balancer: &LoadBalancer) -> bool {
        let users = balancer.tags.iter().chain([&balancer.name]);
        let describe = |service| {
            format!("Security Group for {service} Service LoadBalancer in cluster {}", self.0)
        };
        group.name.starts_with("lb-sg-")
            && users
                .filter_map(|it| self.service_in(it))
                .any(|it| describe(it) == group.description)
    }

    /// A backup brings the metadata along, but what is restored from it may be anyone's.
    pub(crate) fn provisioned(self, volume: &Volume) -> bool {
        volume.metadata.csi_cluster.as_deref() == Some(self.0)
            && volume.metadata.src_backup_id.is_none()
    }
}

/// One resource that is known to be the workloads'.
pub(crate) struct Leftover<T>(String, PhantomData<T>);

impl<T: Item> Leftover<T> {
    pub(crate) fn new(item: &T) -> Self {
        Self(item.id().into(), PhantomData)
    }
}

impl<T: Item> Resource<OpenStack> for Leftover<T> {
    type Found = Arc<T>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Arc<T>>, Failure> {
        Ok(cloud.matching::<T>(&[&self.0]).await?.into_iter().find(|it| it.id() == self.0))
    }

    fn converge(&self, _: Option<&Arc<T>>) -> Result<Move, Failure> {
        Ok(Move::Settled)
    }

    fn remove(&self, item: &Arc<T>) -> Move {
        let deletion = Owned::from(Arc::clone(item)).delete();
        deletion.map(|call| call.because("spec.workloadCleanup covers it"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_begins_or_ends_like_ours_is_another_clusters() {
        for (cluster, name, ours) in [
            ("prod", "kube_service_prod_default_web", true),
            ("prod_eu", "kube_service_prod_eu_default_web", true),
            ("prod", "kube_service_prod_eu_default_web", false),
            ("prod", "kube_service_preprod_default_web", false),
            ("prod", "kube_service_prod_default", false),
            ("prod", "kube_ingress_prod_default_web", false),
        ] {
            let balancer = LoadBalancer { name: name.into(), ..LoadBalancer::default() };
            assert_eq!(Marks(cluster).made(&balancer), ours, "{cluster} and {name}");
        }
    }
}

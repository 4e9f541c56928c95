//! What is made in Azure for one machine. Everything here is pure.

mod body;
mod extension;
pub(super) mod image;
pub(crate) mod network;
pub(crate) mod role;
#[cfg(test)]
mod tests;
mod vm;

use plimsoll_core::Failure;
use serde_json::json;

pub(crate) use self::body::Order;
pub(crate) use self::image::Boot;
pub(super) use self::vm::power;
pub(crate) use self::vm::{Vm, lost, missing_identities};
use crate::api::{AzureClusterSpec, AzureMachineSpec, Tags as UserTags, names};
use crate::client::{Id, kind, reason};
use crate::cloud::{Found, Node, Owner, Tags};

/// A machine, and its place in a cluster.
pub(crate) struct Site<'a> {
    pub spec: &'a AzureMachineSpec,
    pub cluster: &'a AzureClusterSpec,
    /// The Cluster's.
    pub cluster_name: &'a str,
    pub is_control_plane: bool,
    pub subscription: &'a str,
    /// For a pool, the scale set.
    pub vm: Id,
    /// Whether another object has the better claim to an unmarked `vm`.
    pub is_junior: bool,
    /// Of what the cluster's machines share.
    cluster_owner: Owner,
    pub(super) owner: Owner,
}

pub(super) fn invalid(message: impl AsRef<str>) -> Failure {
    Failure::permanent(reason::INVALID_SPEC, message)
}

/// The failure of a pass that saw a resource, and so did not prepare to create it.
pub(super) fn vanished(id: &Id) -> Failure {
    Failure::transient(reason::CLOUD_BUSY, format!("{} has just vanished", id.label()))
}

impl<'a> Site<'a> {
    /// The machine called `name`, in the cluster that `cluster_name` names in `namespace`.
    pub(crate) fn new(
        (namespace, name, spec): (&str, &str, &'a AzureMachineSpec),
        (cluster_name, cluster): (&'a str, &'a AzureClusterSpec),
        subscription: &'a str,
        is_control_plane: bool,
    ) -> Self {
        let cluster_owner = Owner::cluster(namespace, cluster_name);
        let vm = Id::group(subscription, &cluster.resource_group)
            .child(&kind::VM, &names::vm(name, spec));
        let owner = cluster_owner.machine(name);
        Self {
            spec,
            cluster,
            cluster_name,
            is_control_plane,
            subscription,
            vm,
            is_junior: false,
            cluster_owner,
            owner,
        }
    }

    pub(crate) fn group(&self) -> &Id {
        self.vm.parent()
    }

    /// Whether its VM has ever been up.
    pub(crate) fn has_run(&self) -> bool {
        !self.spec.provider_id.is_empty()
    }

    /// As the cloud provider spells it on the Node, with the group in lower case.
    pub(crate) fn provider_id(&self) -> String {
        format!("azure://{}", self.group_as_on_nodes().child(self.vm.kind(), self.vm.name()))
    }

    pub(super) fn group_as_on_nodes(&self) -> Id {
        Id::group(self.subscription, &self.vm.group_name().to_lowercase())
    }

    /// Seen from another group or subscription, the VM would look lost.
    pub(crate) fn check_provider_id(&self) -> Result<(), Failure> {
        if !self.has_run()
            || Id::parse(self.vm.kind(), &self.spec.provider_id).as_ref() == Some(&self.vm)
        {
            return Ok(());
        }
        let noun = self.vm.kind().noun;
        Err(invalid(format!("spec.providerID is not the id of a {noun} in {}", self.group())))
    }

    /// A provider ID vouches for an unmarked VM, and for the interfaces that are named after it.
    pub(crate) fn owns(&self, found: &Found) -> bool {
        if self.is_junior {
            return self.owner.has_marked(found);
        }
        self.owner.owns(found) || (self.has_run() && !self.owner.has_rival_for(found))
    }

    /// The user's tags, and the one by which the cloud provider knows the cluster's machines.
    pub(crate) fn additional_tags(&self) -> UserTags {
        let mut tags = self.cluster.additional_tags.clone();
        tags.retain(|name, _| {
            !self.spec.additional_tags.keys().any(|own| own.eq_ignore_ascii_case(name))
        });
        tags.extend(self.spec.additional_tags.clone());
        tags.insert(format!("kubernetes.io_cluster_{}", self.cluster_name), "owned".into());
        tags
    }

    fn tags_of(&self, owner: &Owner, id: &Id) -> Tags {
        Tags::of(owner).named(id.name()).initially(self.additional_tags())
    }

    /// Machines share it, so it goes with the last of them.
    pub(crate) fn availability_set(&self, name: &str, fault_domains: u32) -> Node<'_> {
        let id = self.group().child(&kind::AVAILABILITY_SET, name);
        let tags = self.tags_of(&self.cluster_owner, &id).role("common");
        let body = move || {
            let properties = json!({"platformFaultDomainCount": fault_domains});
            Ok(
                json!({"location": self.cluster.location, "sku": {"name": "Aligned"}, "properties": properties}),
            )
        };
        let is_free = |set: &Found| {
            self.cluster_owner.owns(set) && set.list("/properties/virtualMachines").is_empty()
        };
        Node::wanted(id, body).tagged(tags).ours_if(is_free).or_brought()
    }

    /// For a deletion: the VM's own request creates them, and gives them its tags.
    pub(crate) fn disks(&self) -> impl Iterator<Item = Node<'_>> {
        let data = self
            .spec
            .data_disks
            .iter()
            .map(|disk| names::data_disk(self.vm.name(), &disk.name_suffix));
        [names::os_disk(self.vm.name())].into_iter().chain(data).map(move |name| {
            let is_free = |disk: &Found| {
                disk.text("/managedBy").is_empty() || self.vm.is(disk.text("/managedBy"))
            };
            Node::unwanted(self.group().child(&kind::DISK, &name))
                .ours_if(move |disk| self.owns(disk) && is_free(disk))
        })
    }
}

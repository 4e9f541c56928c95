//! What a server's spec refers to.

use std::sync::Arc;

use plimsoll_core::graph::{Handle, NodeId};
use plimsoll_core::{Failure, Part};
use plimsoll_kube::{Inputs, Key, Secrets};

use crate::api::{OpenStackServerSpec, non_empty};
use crate::client::reason;
use crate::cloud::{
    Flavor, Image, KeyPair, Network, Reader, SecurityGroup, ServerGroup, Subnet, VolumeType, Zone,
};
use crate::resources::Graph;
use crate::resources::lookup::{BootImage, FlavorChoice, Listed, Lookup, Reference};
use crate::resources::port::{Wired, Wiring};
use crate::resources::server_group::GroupChoice;
use crate::resources::volume::Disk;

/// The nodes that resolve a spec. They are independent, so every mistake shows at once.
#[derive(Default)]
pub(in crate::controllers) struct Lookups {
    pub flavor: Handle<Arc<Flavor>>,
    pub image: Handle<Arc<Image>>,
    pub group: Handle<Arc<ServerGroup>>,
    pub wirings: Vec<Handle<Wired>>,
    pub all: Vec<NodeId>,
}

impl Lookups {
    /// `field` is where the user wrote the spec.
    pub(in crate::controllers) fn add_to<'a>(
        graph: &mut Graph<'a>,
        part: Part,
        field: &'a str,
        spec: &'a OpenStackServerSpec,
    ) -> Self {
        let flavor = flavor_of(field, spec).add_to(graph, part, &[]);
        let image = BootImage { field: format!("{field}.image"), param: &spec.image }.add_to(
            graph,
            part,
            &[],
        );
        let group = spec.server_group.as_ref().map(|param| {
            GroupChoice { field: format!("{field}.serverGroup"), param }.add_to(graph, part, &[])
        });
        let group = group.unwrap_or_default();
        let mut all = vec![flavor.id(), image.id(), group.id()];
        let needs = wirings(field, spec).flat_map(|port| port.needs());
        all.extend(needs.map(|extension| extension.add_to(graph, part, &[]).id()));
        let wirings: Vec<_> =
            wirings(field, spec).map(|port| port.add_to(graph, part, &[])).collect();
        all.extend(wirings.iter().map(Handle::id));
        if !spec.additional_block_devices.is_empty() {
            all.push(DeviceTags { field }.add_to(graph, part, &[]).id());
        }
        if !spec.ssh_key_name.is_empty() {
            // Nova's own refusal of a key pair does not say which it was.
            let key = Listed::<KeyPair>::new(format!("{field}.sshKeyName"), &spec.ssh_key_name);
            all.push(key.add_to(graph, part, &[]).id());
        }
        Self { flavor, image, group, wirings, all }
    }

    /// Also checks what creation would leave to the cloud to refuse, for when a refusal would
    /// come too late.
    pub(in crate::controllers) fn add_thoroughly<'a>(
        graph: &mut Graph<'a>,
        part: Part,
        field: &'a str,
        spec: &'a OpenStackServerSpec,
    ) -> Self {
        let mut lookups = Self::add_to(graph, part, field, spec);
        let all = &mut lookups.all;
        for Wiring { field, spec: port, .. } in wirings(field, spec) {
            if let Some(network) = &port.network {
                let network = Reference::<Network>::new(format!("{field}.network"), network);
                all.push(network.add_to(graph, part, &[]).id());
            }
            let subnets = port
                .fixed_ips
                .iter()
                .enumerate()
                .filter_map(|(index, ip)| Some((index, ip.subnet.as_ref()?)));
            for (index, subnet) in subnets.filter(|(_, subnet)| subnet.id.is_some()) {
                let field = format!("{field}.fixedIPs[{index}].subnet");
                all.push(Reference::<Subnet>::new(field, subnet).add_to(graph, part, &[]).id());
            }
            for group in port.security_groups.iter().filter(|group| group.id.is_some()) {
                let group =
                    Reference::<SecurityGroup>::new(format!("{field}.securityGroups"), group);
                all.push(group.add_to(graph, part, &[]).id());
            }
        }
        // An administrator may write `zone:host`.
        let zone = non_empty(&spec.availability_zone).and_then(|zone| zone.split(':').next());
        if let Some(name) = zone.filter(|zone| !zone.is_empty()) {
            let zone = Listed::<Zone>::new("availabilityZone".into(), name);
            all.push(zone.add_to(graph, part, &[]).id());
        }
        for disk in Disk::all(spec) {
            let field = format!("{field}.{}.type", disk.field);
            if let Some(name) = disk.type_ {
                all.push(Listed::<VolumeType>::new(field, name).add_to(graph, part, &[]).id());
            }
        }
        lookups
    }
}

/// That Nova can tell a guest which disk is which.
struct DeviceTags<'a> {
    field: &'a str,
}

impl Lookup for DeviceTags<'_> {
    type Found = ();

    async fn find(&self, cloud: &Reader) -> Result<(), Failure> {
        const SINCE: u32 = 42;
        let (field, version) = (self.field, cloud.compute_version().await?);
        let message = format!(
            "{field}.additionalBlockDevices: Nova offers microversion 2.{version}, and 2.{SINCE} is needed"
        );
        (version >= SINCE)
            .then_some(())
            .ok_or_else(|| Failure::permanent(reason::SERVICE_NOT_OFFERED, message))
    }
}

pub(in crate::controllers) fn flavor_of<'a>(
    field: &str,
    spec: &'a OpenStackServerSpec,
) -> FlavorChoice<'a> {
    FlavorChoice {
        field: format!("{field}.flavor"),
        id: non_empty(&spec.flavor_id),
        name: non_empty(&spec.flavor),
    }
}

pub(super) fn wirings<'a>(
    field: &'a str,
    spec: &'a OpenStackServerSpec,
) -> impl Iterator<Item = Wiring<'a>> {
    spec.ports.iter().enumerate().map(move |(index, port)| Wiring {
        field: format!("{field}.ports[{index}]"),
        spec: port,
        default_groups: &spec.security_groups,
        trunk: port.trunk.or(spec.trunk) == Some(true),
    })
}

pub(super) struct UserData<'a> {
    pub secrets: &'a Secrets,
    pub inputs: Inputs,
    pub key: Key,
}

impl Lookup for UserData<'_> {
    type Found = Arc<[u8]>;

    async fn find(&self, _: &Reader) -> Result<Arc<[u8]>, Failure> {
        let invalid = |problem| {
            Failure::permanent(
                "InvalidBootstrapData",
                format!("bootstrap data Secret {} {problem}", self.key),
            )
        };
        let secret = self.secrets.get_once(&self.inputs, &self.key).await?;
        let secret = secret.ok_or_else(|| invalid("does not exist"))?;
        Ok(secret.get("value").ok_or_else(|| invalid("has no key value"))?.into())
    }
}

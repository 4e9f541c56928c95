//! A server's network ports. They are made before the server and outlive it, so that its
//! addresses are known, and nothing depends on Nova to clean up.

use std::sync::Arc;

use plimsoll_core::Failure;
use plimsoll_core::graph::{Handle, Resource};
use serde_json::json;

use super::lookup::{Extension, Lookup, Reference};
use super::network::subnet_of;
use super::{Claim, Move, Owned, Tags, pairs, trunk};
use crate::api::{self, SecurityGroupParam, non_empty};
use crate::cloud::{
    Call, FloatingIp, Network, OpenStack, Port, Reader, SecurityGroup, Subnet, without_nulls,
};

/// A port's spec, to be resolved into ids.
#[derive(Clone)]
pub(crate) struct Wiring<'a> {
    pub field: String,
    pub spec: &'a api::Port,
    /// The server's groups, for a port that names none.
    pub default_groups: &'a [SecurityGroupParam],
    /// Whether it is a trunk's parent, by its own word or the server's.
    pub trunk: bool,
}

#[derive(Clone)]
pub(crate) struct Wired {
    network: String,
    /// For each fixed IP, its subnet if it names one.
    subnets: Vec<Option<String>>,
    groups: Vec<String>,
    /// Whether trust is an attribute of the port, as newer clouds insist, or part of its profile.
    trust_is_attribute: bool,
}

impl Lookup for Wiring<'_> {
    type Found = Wired;

    /// Ids are passed on unread: Neutron's refusal of one names it.
    async fn find(&self, cloud: &Reader) -> Result<Wired, Failure> {
        let mut network = match &self.spec.network {
            Some(param) => Some(match non_empty(&param.id) {
                Some(id) => id.to_owned(),
                None => Reference::<Network>::new(format!("{}.network", self.field), param)
                    .find(cloud)
                    .await?
                    .id
                    .clone(),
            }),
            None => None,
        };
        let mut subnets = Vec::new();
        for (index, fixed) in self.spec.fixed_ips.iter().enumerate() {
            let mut id = fixed.subnet.as_ref().and_then(|it| non_empty(&it.id)).map(String::from);
            if let Some(param) = fixed.subnet.as_ref().filter(|_| id.is_none() || network.is_none())
            {
                let reference = Reference::<Subnet>::new(
                    format!("{}.fixedIPs[{index}].subnet", self.field),
                    param,
                );
                let subnet = subnet_of(reference, network.as_deref(), cloud).await?;
                (id, network) = (Some(subnet.id.clone()), Some(subnet.network_id.clone()));
            }
            subnets.push(id);
        }
        let network = network.ok_or_else(|| {
            Failure::permanent(
                "InvalidSpec",
                format!("{}: a network or a subnet is needed", self.field),
            )
        })?;
        let trust_is_attribute =
            self.is_trusted() && cloud.has_extension("port-trusted-vif").await?;
        Ok(Wired { network, subnets, groups: self.groups(cloud).await?, trust_is_attribute })
    }
}

impl Wiring<'_> {
    fn is_trusted(&self) -> bool {
        self.spec.options.profile.as_ref().is_some_and(|it| it.trusted_vf == Some(true))
    }

    fn is_offloaded(&self) -> bool {
        self.spec.options.profile.as_ref().is_some_and(|it| it.ovs_hw_offload == Some(true))
    }

    /// The default is not sent, for clouds that lack the extension.
    fn vnic_type(&self) -> Option<&str> {
        non_empty(&self.spec.options.vnic_type).filter(|kind| *kind != "normal")
    }

    /// The Neutron extensions that the port needs, each with the field that does.
    pub(crate) fn needs(&self) -> impl Iterator<Item = Extension> + use<> {
        let options = &self.spec.options;
        let has_pairs =
            !options.allowed_address_pairs.is_empty() && self.spec.port_security() != Some(false);
        let all = [
            (self.trunk, "trunk", trunk::EXTENSION),
            (has_pairs, "allowedAddressPairs", pairs::EXTENSION),
            (non_empty(&options.host_id).is_some(), "hostID", "binding"),
            (self.vnic_type().is_some(), "vnicType", "binding"),
            (self.is_trusted() || self.is_offloaded(), "profile", "binding"),
            (
                options.propagate_uplink_status.is_some(),
                "propagateUplinkStatus",
                "uplink-status-propagation",
            ),
        ];
        let port = self.field.clone();
        (all.into_iter().filter(|(needed, ..)| *needed))
            .map(move |(_, name, alias)| Extension { field: format!("{port}.{name}"), alias })
    }

    async fn groups(&self, cloud: &Reader) -> Result<Vec<String>, Failure> {
        let params = match &self.spec.security_groups[..] {
            _ if self.spec.port_security() == Some(false) => &[],
            [] => self.default_groups,
            own => own,
        };
        let mut ids = Vec::new();
        for param in params {
            match non_empty(&param.id) {
                Some(id) => ids.push(id.to_owned()),
                None => {
                    let reference = Reference::<SecurityGroup>::new(
                        format!("{}.securityGroups", self.field),
                        param,
                    );
                    let groups =
                        reference.within("project_id", &cloud.project().id).several(cloud).await?;
                    ids.extend(groups.iter().map(|group| group.id.clone()));
                }
            }
        }
        Ok(Tags::unique(ids))
    }
}

/// What finds one port.
#[derive(Clone)]
pub(crate) struct PortClaim<'a> {
    pub claim: Claim,
    pub wiring: Wiring<'a>,
    /// The id of our server, if it is known.
    pub server: Option<String>,
    /// Whether our predecessor worked on the server's object.
    pub taken_over: bool,
    /// `cluster-<namespace>-<cluster>`, as in the names of the cluster's network and groups.
    pub cluster: Option<String>,
}

impl PortClaim<'_> {
    /// The user's own description, if any, and then the mark.
    pub(super) fn description(&self) -> String {
        let (own, mark) = (non_empty(&self.wiring.spec.description), &self.claim.mark);
        own.map_or(mark.clone(), |text| format!("{text} {mark}"))
    }

    pub(crate) async fn find(&self, cloud: &Reader) -> Result<Option<Owned<Port>>, Failure> {
        if let Some(port) = self.claim.find_proven(cloud).await? {
            return Ok(Some(port));
        }
        let mut namesakes = self.claim.namesakes::<Port>(cloud).await?;
        let on_our_server = |port: &Arc<Port>| Some(&port.device_id) == self.server.as_ref();
        namesakes.retain(|port| {
            self.server.is_none() || port.device_id.is_empty() || on_our_server(port)
        });
        if namesakes.iter().any(on_our_server) {
            namesakes.retain(on_our_server);
        } else if !namesakes.is_empty() {
            let Wired { network, groups, .. } = match self.wiring.find(cloud).await {
                Err(Failure::Permanent(_)) => return Ok(None),
                resolved => resolved?,
            };
            if !self.taken_over && !self.is_namespaced(cloud, &network, &groups).await? {
                return Ok(None);
            }
            let fits = |port: &Arc<Port>| groups.iter().all(|id| port.security_groups.contains(id));
            namesakes.retain(|port| port.network_id == network && fits(port));
        }
        self.claim.adopt(namesakes)
    }

    /// A port's name has no namespace, so on a shared network it may be the port of a cluster of
    /// the same name in another. Only a network or group made for our cluster rules that out.
    async fn is_namespaced(
        &self,
        cloud: &Reader,
        network: &str,
        groups: &[String],
    ) -> Result<bool, Failure> {
        let Some(cluster) = &self.cluster else { return Ok(false) };
        let network = cloud.matching::<Network>(&[network]).await?;
        let groups: Vec<_> = groups.iter().map(String::as_str).collect();
        let groups = cloud.matching::<SecurityGroup>(&groups).await?;
        Ok(network.iter().any(|it| it.name == format!("k8s-clusterapi-{cluster}"))
            || groups.iter().any(|it| it.name.starts_with(&format!("k8s-{cluster}-secgroup-"))))
    }
}

pub(crate) struct ServerPort<'a> {
    pub claim: &'a PortClaim<'a>,
    /// Absent once the server exists, when a new port would be no use.
    pub wired: Option<Handle<Wired>>,
    pub tags: Tags,
}

impl Resource<OpenStack> for ServerPort<'_> {
    type Found = Owned<Port>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        self.claim.find(cloud).await
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        let PortClaim { claim: Claim { name, recorded, .. }, wiring, .. } = self.claim;
        let (spec, options) = (wiring.spec, &wiring.spec.options);
        let wired = match (found, &self.wired) {
            (Some(port), _) => return Ok(port.tidy(&self.tags)),
            (None, Some(wired)) => wired.require()?,
            (None, None) => {
                let (reason, message) = ("PortDeleted", format!("port {name} no longer exists"));
                let class = if recorded.is_some() { Failure::lost } else { Failure::permanent };
                return Err(class(reason, message));
            }
        };
        let fixed_ips = spec.fixed_ips.iter().zip(wired.subnets).filter_map(|(fixed, subnet)| {
            let address = non_empty(&fixed.ip_address);
            (address.is_some() || subnet.is_some())
                .then(|| json!({"subnet_id": subnet, "ip_address": address}))
        });
        let fixed_ips: Vec<_> = fixed_ips.collect();
        let trusted = wiring.is_trusted().then_some(true);
        let profile = without_nulls(json!({
            "capabilities": wiring.is_offloaded().then_some(["switchdev"]),
            "trusted": trusted.filter(|_| !wired.trust_is_attribute),
        }));
        let mut fields = json!({
            "name": name,
            "description": self.claim.description(),
            "network_id": wired.network,
            "fixed_ips": Some(fixed_ips).filter(|it| !it.is_empty()),
            // With none given, Neutron applies the project's default group.
            "security_groups": Some(wired.groups).filter(|it| !it.is_empty()),
            "port_security_enabled": spec.port_security(),
            "admin_state_up": options.admin_state_up,
            "mac_address": non_empty(&options.mac_address),
            "propagate_uplink_status": options.propagate_uplink_status,
            "trusted": trusted.filter(|_| wired.trust_is_attribute),
            "binding:host_id": non_empty(&options.host_id),
            "binding:vnic_type": wiring.vnic_type(),
            // Even an empty one takes an administrator's rights.
            "binding:profile": Some(profile).filter(|it| *it != json!({})),
        });
        for api::ValueSpec { key, value, .. } in &options.value_specs {
            if !fields[key].is_null() || api::ValueSpec::RESERVED.contains(&key.as_str()) {
                let message = format!("{}.valueSpecs: the key {key:?} is taken", wiring.field);
                return Err(Failure::permanent("InvalidSpec", message));
            }
            fields[key] = json!(value);
        }
        Ok(Move::Send(Call::create::<Port>(name, fields)))
    }

    fn remove(&self, port: &Self::Found) -> Move {
        delete(port)
    }
}

pub(super) fn delete(port: &Owned<Port>) -> Move {
    port.delete().map(|call| call.frees::<FloatingIp>(&port.id, |it| it.port_id = None))
}

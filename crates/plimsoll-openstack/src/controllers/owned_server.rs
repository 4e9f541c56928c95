//! The OpenStackServer of a machine or a bastion, as its owner sees it.

use std::sync::Arc;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use plimsoll_core::{Failure, Impact, Outcome, Wait};
use plimsoll_kube::cluster_api::{self, CLUSTER_NAME_LABEL, WATCH_FILTER_LABEL};
use plimsoll_kube::{Cache, Inputs, Key, Kind};
use serde_json::json;

use crate::api::{
    FixedIp, IdentityRef, OpenStackCluster, OpenStackMachineSpec, OpenStackServer,
    OpenStackServerSpec, Param, Port, ResolvedFixedIp, SecurityGroupStatus, non_empty,
};
use crate::resources::Tags;

/// The server that a machine spec means in a cluster, or `None` until the cluster has reported
/// its network and groups. `group` is the machine's managed group, as far as status has it.
///
/// A bastion is replaced when this changes, so it must stay equal to what CAPO derives.
pub(super) fn derive(
    machine: &OpenStackMachineSpec,
    cluster: &OpenStackCluster,
    group: Option<&SecurityGroupStatus>,
) -> Option<OpenStackServerSpec> {
    if cluster.spec.managed_security_groups.is_some() && group.is_none() {
        return None;
    }
    let group = group.filter(|_| cluster.spec.managed_security_groups.is_some());
    let mut ports =
        if machine.ports.is_empty() { vec![Port::default()] } else { machine.ports.clone() };
    for port in &mut ports {
        if port.network.is_none() {
            attach_to_cluster(port, cluster)?;
        }
        // CAPO 0.14 knows only this spelling, and would replace a bastion that lacks it.
        port.options.disable_port_security = port.port_security().map(|on| !on);
        if port.port_security() != Some(false) {
            if port.security_groups.is_empty() {
                port.security_groups.extend(group.map(|group| Param::by_id(&group.id)));
            }
            port.security_groups.extend_from_slice(&machine.security_groups);
        }
    }
    Some(OpenStackServerSpec {
        identity_ref: machine.identity_ref.as_ref().unwrap_or(&cluster.spec.identity_ref).clone(),
        flavor: machine.flavor.filter.as_ref().and_then(|filter| filter.name.clone()),
        flavor_id: machine.flavor.id.clone(),
        image: machine.image.clone(),
        ssh_key_name: machine.ssh_key_name.clone().unwrap_or_default(),
        ports,
        tags: tags(machine, cluster),
        trunk: machine.trunk.filter(|on| *on),
        floating_ip_pool_ref: machine.floating_ip_pool_ref.clone(),
        server_metadata: machine.server_metadata.clone(),
        config_drive: machine.config_drive,
        root_volume: machine.root_volume.clone(),
        additional_block_devices: machine.additional_block_devices.clone(),
        server_group: machine.server_group.clone(),
        scheduler_hint_additional_properties: machine.scheduler_hint_additional_properties.clone(),
        ..OpenStackServerSpec::default()
    })
}

fn attach_to_cluster(port: &mut Port, cluster: &OpenStackCluster) -> Option<()> {
    let network = cluster.status.as_ref().and_then(|status| status.network.as_ref());
    // A subnet of the user's choice decides the network.
    if port.fixed_ips.iter().all(|ip| ip.subnet.is_none()) {
        port.network = Some(Param::by_id(&network?.id));
    }
    if port.fixed_ips.is_empty() {
        let spec = &cluster.spec;
        let subnets = match &spec.primary_subnet {
            Some(primary) => vec![primary.clone()],
            None if spec.managed_subnets.is_empty() => spec.subnets.clone(),
            None => Vec::new(),
        };
        let on = |subnet| FixedIp { subnet: Some(subnet), ip_address: None };
        port.fixed_ips = subnets.into_iter().map(on).collect();
    }
    Some(())
}

/// `spec` with the cluster's subnet filters replaced by the ids that they once resolved to, so
/// that a rename or a new namesake keeps no machine from being made.
pub(super) fn pinned(
    spec: &OpenStackServerSpec,
    cluster: &OpenStackCluster,
) -> OpenStackServerSpec {
    let mut spec = spec.clone();
    let Some(status) = &cluster.status else { return spec };
    let resolved = status.network.iter().flat_map(|network| &network.subnets);
    let listed = cluster.spec.subnets.iter().zip(resolved.map(|subnet| subnet.id.as_str()));
    let primary = cluster.spec.primary_subnet.iter();
    let pins: Vec<_> = primary
        .filter_map(|param| Some((param, status.pins_of(param).next()?)))
        .chain(listed.filter(|_| cluster.spec.managed_subnets.is_empty()))
        .collect();
    for port in &mut spec.ports {
        let network = port.network.as_ref().and_then(|it| it.id.as_ref());
        if network != status.network.as_ref().map(|it| &it.id) {
            continue;
        }
        for subnet in port.fixed_ips.iter_mut().filter_map(|ip| ip.subnet.as_mut()) {
            if let Some((_, id)) = pins.iter().find(|(param, _)| *param == subnet) {
                *subnet = Param::by_id(*id);
            }
        }
    }
    spec
}

fn tags(machine: &OpenStackMachineSpec, cluster: &OpenStackCluster) -> Vec<String> {
    Tags::unique(machine.tags.iter().chain(&cluster.spec.tags).cloned())
}

/// `current` with the fields that can change on a running server brought up to date.
pub(super) fn refreshed(
    current: &OpenStackServerSpec,
    machine: &OpenStackMachineSpec,
    cluster: &OpenStackCluster,
) -> OpenStackServerSpec {
    let mut spec = current.clone();
    spec.identity_ref
        .clone_from(machine.identity_ref.as_ref().unwrap_or(&cluster.spec.identity_ref));
    spec.tags = tags(machine, cluster);
    for (index, port) in spec.ports.iter_mut().enumerate() {
        let own = machine.ports.get(index).cloned().unwrap_or_default();
        port.tags = own.tags;
        port.options.allowed_address_pairs = own.options.allowed_address_pairs;
    }
    spec
}

/// A port's id and its first address.
pub(super) type MainPort<'a> = (&'a str, &'a ResolvedFixedIp);

/// A server's port on `network`, or else its first.
pub(super) fn main_port<'a>(
    server: &'a OpenStackServer,
    network: Option<&str>,
) -> Option<MainPort<'a>> {
    let status = server.status.as_ref()?;
    let resolved = &status.resolved.as_ref()?.ports;
    let index =
        resolved.iter().position(|port| Some(&*port.network_id) == network).unwrap_or_default();
    let address =
        resolved.get(index)?.fixed_ips.iter().find(|ip| non_empty(&ip.ip_address).is_some())?;
    Some((&status.resources.as_ref()?.ports.get(index)?.id, address))
}

/// The place where an owner's server is, or will be.
pub(super) struct OwnedServer<'a, K> {
    pub cache: &'a Cache<OpenStackServer>,
    pub inputs: Inputs,
    pub owner: Arc<K>,
    pub key: Key,
}

impl<K: Kind> OwnedServer<'_, K> {
    /// Owners are matched by name, as a move gives them new UIDs.
    fn is_ours(&self, server: &OpenStackServer) -> bool {
        cluster_api::owner(server.meta(), &K::group(&()), &K::kind(&()))
            == self.owner.meta().name.as_deref()
    }

    fn check(&self, server: Arc<OpenStackServer>) -> Result<Arc<OpenStackServer>, Failure> {
        let message =
            || format!("OpenStackServer {} exists, and belongs to something else", self.key);
        self.is_ours(&server)
            .then_some(server)
            .ok_or_else(|| Failure::permanent("NotOurs", message()))
    }

    pub(super) fn get(&self) -> Result<Option<Arc<OpenStackServer>>, Failure> {
        self.cache.get(&self.inputs, &self.key)?.map(|server| self.check(server)).transpose()
    }

    pub(super) async fn create(
        &self,
        cluster: &str,
        spec: OpenStackServerSpec,
        finalizers: Vec<String>,
    ) -> Result<Arc<OpenStackServer>, Failure> {
        let filter = self.owner.labels().get_key_value(WATCH_FILTER_LABEL);
        let labels = filter.map(|(key, value)| (key.clone(), value.clone())).into_iter();
        let metadata = ObjectMeta {
            name: Some(self.key.name.clone()),
            namespace: Some(self.key.namespace.clone()),
            labels: Some(labels.chain([(CLUSTER_NAME_LABEL.into(), cluster.into())]).collect()),
            owner_references: Some(self.owner.owner_ref(&()).into_iter().collect()),
            finalizers: Some(finalizers),
            ..ObjectMeta::default()
        };
        let created = self.cache.create(&OpenStackServer { metadata, spec, status: None }).await;
        self.check(created.map_err(|failure| failure.context("cannot create its OpenStackServer"))?)
    }

    /// Passes on what [`refreshed`] changed, and the instance that the owner belongs to.
    pub(super) async fn update(
        &self,
        server: Arc<OpenStackServer>,
        spec: &OpenStackServerSpec,
    ) -> Result<Arc<OpenStackServer>, Failure> {
        let filter = self.owner.labels().get(WATCH_FILTER_LABEL);
        if server.spec == *spec && server.labels().get(WATCH_FILTER_LABEL) == filter {
            return Ok(server);
        }
        let mut identity = json!(spec.identity_ref);
        identity["region"] = json!(spec.identity_ref.region);
        let patch = json!({
            "metadata": {"labels": {WATCH_FILTER_LABEL: filter}},
            "spec": {"identityRef": identity, "tags": spec.tags, "ports": spec.ports},
        });
        let updated = self.cache.patch(&server, patch).await;
        updated.map_err(|it| {
            it.context("cannot update its OpenStackServer").with_impact(Impact::Serving)
        })
    }

    /// How the server's own last pass went. There is always at least one outcome.
    pub(super) fn outcomes(&self, server: &OpenStackServer) -> Vec<Outcome> {
        let unfinished = self.cache.unfinished(&self.inputs, server);
        let wait = |what| {
            Wait::watched("InstanceNotReady", format!("OpenStackServer {} {what}", self.key.name))
        };
        if server.meta().deletion_timestamp.is_some() {
            let mut blockers = unfinished.unwrap_or_default();
            blockers.retain(|outcome| *outcome != Outcome::Blocked);
            return [vec![wait("is being deleted").into()], blockers].concat();
        }
        match unfinished {
            Some(unfinished) if unfinished.is_empty() => vec![Outcome::Done],
            Some(unfinished) => unfinished,
            // After a restart there is nothing new to say until its first pass has ended.
            None if server.status.as_ref().is_some_and(|it| !it.conditions.is_empty()) => {
                vec![Outcome::Blocked]
            }
            None => vec![wait("is being set up").with_impact(Impact::Unseen).into()],
        }
    }

    /// Deletes the server. It is gone once this returns no outcome. For a decision that cannot
    /// be taken back, `certainly` asks the apiserver rather than the cache.
    pub(super) async fn remove(
        &self,
        identity: Option<&IdentityRef>,
        certainly: bool,
    ) -> Result<Vec<Outcome>, Failure> {
        let mut server = self.cache.get(&self.inputs, &self.key)?;
        if certainly && server.is_none() {
            server = self.cache.fetch(&self.key).await?;
        }
        let Some(server) = server.filter(|server| self.is_ours(server)) else {
            return Ok(Vec::new());
        };
        // New credentials may be just what a stuck deletion needs.
        let identity_ref = identity.unwrap_or(&server.spec.identity_ref).clone();
        let spec = OpenStackServerSpec { identity_ref, ..server.spec.clone() };
        let server = self.update(server, &spec).await?;
        if server.meta().deletion_timestamp.is_none() {
            self.cache.delete(&server).await?;
        }
        let remains = self.cache.get(&self.inputs, &self.key)?;
        let mut outcomes = remains.map(|server| self.outcomes(&server)).unwrap_or_default();
        // That it is being deleted goes without saying once it names what it waits for.
        if outcomes.len() > 1 {
            outcomes.remove(0);
        }
        Ok(outcomes)
    }
}

//! OpenStackServer: one Nova server, its ports and its volumes.

mod facts;
mod lookups;
mod pairs;
mod ports;

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use plimsoll_core::condition::{READY, is_true};
use plimsoll_core::graph::Want;
use plimsoll_core::{Condition, Intent, Part, Pass, Verdict};
use plimsoll_kube::{Context, Gate, Inputs, Key, Reconciler, Stopped, cluster_api, conditions};

use super::access::{Access, is_taken_over};
use super::parts::{CLOUD, CREDENTIALS, INSTANCE, POOL_ADDRESS, SPEC};
use super::{Shared, owned_server, pool_address};
use crate::api::{
    Initialization, OpenStackCluster, OpenStackMachine, OpenStackServer, OpenStackServerSpec,
    OpenStackServerStatus, non_empty,
};
use crate::resources::lookup::Lookup;
use crate::resources::port::{PortClaim, ServerPort};
use crate::resources::server::{Ingredients, Instance, ServerClaim};
use crate::resources::volume::{Disk, LATEST_ARRIVAL, Latecomer, ServerVolume};
use crate::resources::{Graph, Owner, Tags};
pub(super) use lookups::{Lookups, flavor_of};
use lookups::{UserData, wirings};
use ports::PortNodes;

pub(super) const FINALIZER: &str = "openstackserver.infrastructure.cluster.x-k8s.io";

pub(super) struct Servers(pub Arc<Shared>);

impl Reconciler for Servers {
    type Object = OpenStackServer;
    type Scratch = ();

    const FINALIZER: Option<&'static str> = Some(FINALIZER);
    const PARTS: &'static [Part] = &[SPEC, CREDENTIALS, CLOUD, INSTANCE, POOL_ADDRESS];

    fn gate(&self, inputs: &Inputs, meta: &ObjectMeta) -> Gate {
        self.0.core.gate(inputs, meta)
    }

    async fn reconcile(&self, cx: &mut Context<Self>) -> Result<(), Stopped> {
        let object = Arc::clone(&cx.object);
        let spec = &object.spec;
        let inherited = self.machines_server(cx);
        if let Some(id) =
            cx.require(INSTANCE, inherited)?.filter(|_| cx.status.instance_id.is_none())
        {
            cx.status.instance_id = Some(id);
            cx.status.initialization = Initialization::done();
            cx.pass.provisioned = true;
        }

        let has_record = cx.status.resources.is_some();
        let mut access = Access::open(&self.0, cx, &spec.identity_ref, has_record).await?;
        let tags = spec.tags.iter().chain(spec.ports.iter().flat_map(|port| &port.tags));
        let tags: Vec<_> = tags.cloned().collect();
        access.claim(&self.0, cx, &tags).await?;
        pairs::store(cx, pairs::ours(&object)).await?;
        let address = pool_address::obtain(&self.0, cx).await?;
        let result = self.converge(cx, &access).await;
        if result.is_ok() {
            pool_address::settle(&self.0, cx, &access.cloud, address).await;
        }
        if result.is_ok() && cx.pass.is_done() {
            pairs::store(cx, pairs::wanted(&object)).await?;
        }
        access.close(cx, &tags, result).await
    }

    /// CAPO's servers have no latch, only `ready`.
    fn provisioned(server: &OpenStackServer) -> bool {
        let status = server.status.as_ref();
        status.is_some_and(|it| it.ready || Initialization::is_provisioned(&it.initialization))
    }

    fn conditions(status: &OpenStackServerStatus) -> Vec<Condition> {
        conditions::read(&status.conditions)
    }

    fn render(status: &mut OpenStackServerStatus, verdict: &Verdict) {
        status.conditions = conditions::write(&verdict.conditions);
        let was_ready = std::mem::replace(&mut status.ready, is_true(&verdict.conditions, READY));
        if verdict.complete || was_ready {
            status.initialization = Initialization::done();
        }
    }
}

impl Servers {
    /// The server that the owning machine already runs on. Unlike status, this survives a move.
    fn machines_server(
        &self,
        cx: &Context<Self>,
    ) -> Result<Option<String>, plimsoll_core::Failure> {
        let meta = cx.object.meta();
        let owner =
            cluster_api::owner(meta, &OpenStackMachine::group(&()), &OpenStackMachine::kind(&()));
        let Some(name) = owner.filter(|_| cx.status.instance_id.is_none()) else { return Ok(None) };
        let machine = self.0.machines.get(&cx.inputs, &Key::beside(meta, name))?;
        Ok(machine
            .and_then(|it| Some(non_empty(&it.spec.provider_id)?.rsplit('/').next()?.to_owned())))
    }

    /// Until the server exists: its spec, with the subnets that its cluster chose given by id.
    fn pinned_spec(&self, cx: &Context<Self>) -> Option<OpenStackServerSpec> {
        let (meta, spec) = (cx.object.meta(), &cx.object.spec);
        let mut fixed_ips = spec.ports.iter().flat_map(|port| &port.fixed_ips);
        let has_filter = fixed_ips.any(|ip| ip.subnet.as_ref().is_some_and(|it| it.id.is_none()));
        let name = cluster_api::cluster_name(meta)
            .filter(|_| has_filter && cx.status.instance_id.is_none())?;
        let cluster = self.0.core.clusters.get(&cx.inputs, &Key::beside(meta, name)).ok()??;
        let key = cluster.infrastructure(&OpenStackCluster::kind(&()))?;
        let cluster = self.0.clusters.get(&cx.inputs, &key).ok()??;
        Some(owned_server::pinned(spec, &cluster))
    }

    async fn converge(&self, cx: &mut Context<Self>, access: &Access) -> Result<(), Stopped> {
        let (object, deleting, cloud) = (Arc::clone(&cx.object), cx.is_deleting(), &access.cloud);
        let (pinned, name) = (self.pinned_spec(cx), object.name_any());
        let spec = pinned.as_ref().unwrap_or(&object.spec);
        let owner = Owner::new(&Key::of(object.meta()), deleting);
        let recorded = cx.status.instance_id.clone();

        let recorded_ports = cx.status.resources.clone().unwrap_or_default().ports;
        let our_pairs = pairs::ours(&object);
        let taken_over = is_taken_over::<Self>(object.meta());
        let cluster = cluster_api::cluster_name(object.meta()).zip(object.namespace());
        let cluster = cluster.map(|(cluster, namespace)| format!("cluster-{namespace}-{cluster}"));
        let claim_port = |(index, wiring): (usize, _)| {
            let suffix =
                non_empty(&spec.ports[index].name_suffix).map_or(index.to_string(), String::from);
            let id = recorded_ports.get(index).map(|port| port.id.as_str());
            let claim = owner.claim(&format!("port-{index}"), format!("{name}-{suffix}"), id);
            PortClaim {
                claim,
                wiring,
                server: recorded.clone(),
                taken_over,
                cluster: cluster.clone(),
            }
        };
        let port_claims: Vec<_> = wirings("spec", spec).enumerate().map(claim_port).collect();
        let claim = ServerClaim {
            claim: owner.claim("server", &name, recorded.as_deref()),
            ports: &port_claims,
        };

        // What only creation needs is not looked up later, so a retired image troubles nobody.
        let creating = !deleting && recorded.is_none() && {
            let found = claim.find(&cloud.reader).await;
            cx.require(INSTANCE, found)?.is_none()
        };
        let bootable;
        let mut graph = Graph::default();
        let (mut lookups, mut user_data, mut microversion) = Default::default();
        if creating {
            microversion = cx.require(INSTANCE, cloud.reader.compute_version().await)?;
            let with_image = self.0.with_image_id(&cx.inputs, object.meta(), "spec", spec).await;
            bootable = cx.require(INSTANCE, with_image)?;
            // In a plan, no cloud gets the chance to refuse.
            let add = if cx.recorder.is_some() { Lookups::add_thoroughly } else { Lookups::add_to };
            lookups = add(&mut graph, INSTANCE, "spec", &bootable);
            if let Some(secret) = &spec.user_data_ref {
                let (key, inputs) = (Key::beside(object.meta(), &secret.name), cx.inputs.clone());
                user_data = UserData { secrets: &self.0.secrets, inputs, key }.add_to(
                    &mut graph,
                    INSTANCE,
                    &[],
                );
            }
        }
        let Lookups { flavor, image, group, wirings, mut all } = lookups;
        all.push(plimsoll_core::graph::Handle::id(&user_data));

        let mut ports = Vec::new();
        for (index, claim) in port_claims.iter().enumerate() {
            let tags = [&spec.tags[..], &claim.wiring.spec.tags].concat();
            let tags = access.neutron_tags(&mut cx.pass, tags).await;
            let port = ServerPort {
                claim,
                wired: wirings.get(index).cloned(),
                tags: cx.require(INSTANCE, tags)?,
            };
            let former = our_pairs.get(index).map(Vec::as_slice);
            ports.push(PortNodes::add(
                &mut graph,
                &all,
                port,
                former.unwrap_or_default(),
                deleting,
            ));
        }
        let mut volumes = BTreeMap::new();
        for disk in Disk::all(spec).filter(|_| creating || deleting) {
            let index = disk.index;
            let volume = ServerVolume {
                claim: disk.claim(&owner, &name),
                disk,
                server: &name,
                server_zone: non_empty(&spec.availability_zone),
                image: image.clone(),
                inherited: taken_over && recorded.is_none(),
                patience: self.0.volume_patience,
                deleting,
            };
            volumes.insert(index, graph.add(INSTANCE, Want::Present, &all, volume));
        }
        // A server that runs is judged whatever has become of its ports.
        if creating || deleting {
            all.extend(ports.iter().flat_map(|it| it.usable));
            all.extend(volumes.values().map(|it| it.id()));
        }
        let ingredients = creating.then(|| Ingredients {
            flavor: flavor.clone(),
            image: image.clone(),
            group: group.clone(),
            ports: ports.iter().map(|it| it.port.clone()).collect(),
            volumes,
            user_data,
            microversion,
        });
        let tags = Tags::new(spec.tags.clone(), &access.our_tags);
        let server = graph.add(
            INSTANCE,
            Want::Present,
            &all,
            Instance { claim: &claim, spec, ingredients, tags },
        );
        let berth = if creating { cloud.reader.berth().await } else { None };
        let reserved = PortNodes::reserve(&ports, &cloud.reader).await;
        graph.run(cloud, &mut cx.pass).await;
        drop((berth, reserved));

        let is_recent = cx.changed_at.elapsed() < LATEST_ARRIVAL;
        if !creating && !deleting && is_recent {
            let mut graph = Graph::default();
            for disk in Disk::all(spec) {
                graph.add(INSTANCE, Want::Absent, &[], Latecomer(disk.claim(&owner, &name)));
            }
            // A pass of its own, as trouble with Cinder says nothing against a running server.
            graph.run(cloud, &mut Pass::new(Intent::Apply, 0, false)).await;
        }

        ports.iter().for_each(|port| port.remark(&mut cx.pass));
        facts::record_choices(&mut cx.status, &flavor, &image, &group);
        facts::record_ports(&mut cx.status, &ports);
        facts::record_server(&mut cx.status, &server);
        Ok(())
    }
}

//! How the API's traffic reaches a control plane machine: as a pool member, by its right to the
//! virtual IP, or by its turn at the floating IP.

use std::time::Duration;

use kube::{Resource, ResourceExt};
use plimsoll_core::graph::Want;
use plimsoll_core::{Failure, Outcome, Part, Wait};
use plimsoll_kube::{Context, Key, cluster_api};

use super::Machines;
use crate::api::{Address, AddressPair, OpenStackCluster, OpenStackServer};
use crate::controllers::Shared;
use crate::controllers::access::Access;
use crate::controllers::cluster::balancer_name;
use crate::controllers::owned_server::{MainPort, main_port};
use crate::controllers::parts::{JOINED, JOINING};
use crate::resources::address::{self, Turn};
use crate::resources::member::{Backend, Membership};
use crate::resources::pairs::Pairs;
use crate::resources::{Graph, Tags};

/// How often a machine without the address checks whether its holder has let go. It costs no call.
const STANDBY_CHECK: Duration = Duration::from_secs(15);

/// What has become of the machine's server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Up,
    /// Not yet, or not now. Its place is kept.
    Down,
    /// Gone, or about to be.
    Gone,
}

pub(super) struct Ingress<'a> {
    pub shared: &'a Shared,
    pub cluster: &'a OpenStackCluster,
    pub server: Option<&'a OpenStackServer>,
    pub state: State,
    pub our_tags: &'a [String],
}

impl Ingress<'_> {
    pub(super) async fn reconcile(&self, cx: &mut Context<Machines>) {
        let part = if cx.pass.provisioned { JOINED } else { JOINING };
        if let Err(outcome) = self.try_reconcile(cx, part).await {
            cx.pass.report(part, outcome);
        }
    }

    async fn try_reconcile(&self, cx: &mut Context<Machines>, part: Part) -> Result<(), Outcome> {
        let spec = &self.cluster.spec;
        let host = spec.api_floating_ip().or(spec.endpoint().map(|(host, _)| host));
        let address = host.filter(|_| spec.floating_ip_enabled());
        if !spec.has_api_port() && address.is_none() {
            return Ok(());
        }
        // The endpoint is the cluster's, whatever credentials the machine has.
        let access =
            Access::on_behalf_of(self.cluster.meta(), self.shared, cx, &spec.identity_ref).await?;
        let result = match address.filter(|_| !spec.has_api_port()) {
            None if spec.has_virtual_ip() => self.share_address(cx, part, &access).await,
            Some(address) => self.take_turn(cx, part, &access, address).await,
            None => self.join_pool(cx, part, &access).await,
        };
        access.expire(&mut cx.pass);
        result
    }

    fn network(&self) -> Option<&str> {
        Some(&self.cluster.status.as_ref()?.network.as_ref()?.id)
    }

    /// The port to use, and whether it is to get the traffic or give it up.
    fn port(&self) -> Result<(Want, Option<MainPort<'_>>), Outcome> {
        let port = self.server.and_then(|server| main_port(server, self.network()));
        match self.state {
            State::Gone => Ok((Want::Absent, port)),
            State::Down => Err(Outcome::Blocked),
            State::Up if port.is_some() => Ok((Want::Present, port)),
            State::Up => {
                Err(Failure::permanent("InvalidSpec", "the machine has no fixed address").into())
            }
        }
    }

    async fn join_pool(
        &self,
        cx: &mut Context<Machines>,
        part: Part,
        access: &Access,
    ) -> Result<(), Outcome> {
        let (want, port) = self.port()?;
        let status = self.cluster.status.as_ref();
        let balancer = match status.and_then(|it| it.api_server_managed_load_balancer.as_ref()) {
            Some(balancer) => balancer,
            None if want == Want::Absent && self.network().is_some() => return Ok(()),
            // After a move the cluster has yet to find its load balancer again.
            None => return Err(waiting_for_pool(self.cluster.spec.api_port()).into()),
        };
        let (name, fixed) = (cx.object.name_any(), port.map(|(_, fixed)| fixed));
        // In turn, since Octavia takes one change at a time.
        for port in self.cluster.spec.balanced_ports() {
            let backend = match Backend::find(&access.cloud.reader, &balancer.id, port).await? {
                Some(backend) => backend,
                None if want == Want::Absent => continue,
                None => return Err(waiting_for_pool(port).into()),
            };
            let membership = Membership {
                balancer_name: balancer_name(self.cluster),
                machine: &name,
                address: fixed.and_then(|it| it.ip_address.as_deref()).unwrap_or_default(),
                subnet: fixed
                    .and_then(|it| it.subnet.as_deref())
                    .filter(|_| Some(backend.network()) != self.network()),
                tags: &Tags::new(self.cluster.spec.tags.clone(), self.our_tags),
                backend,
            };
            let mut graph = Graph::default();
            graph.add(part, want, &[], membership);
            graph.run(&access.cloud, &mut cx.pass).await;
            if !cx.pass.is_done_with(part) {
                break;
            }
        }
        Ok(())
    }

    /// The first machine needs the address while it boots, so this does not wait for the server.
    async fn share_address(
        &self,
        cx: &mut Context<Machines>,
        part: Part,
        access: &Access,
    ) -> Result<(), Outcome> {
        if self.state == State::Gone {
            return Ok(());
        }
        let port = self.server.and_then(|server| main_port(server, self.network()));
        let (port, _) = port.ok_or(Outcome::Blocked)?;
        let status = self.cluster.status.as_ref();
        let vip =
            status.and_then(|it| it.api_server_managed_virtual_ip.as_ref()).ok_or_else(|| {
                Wait::watched(
                    "WaitingForClusterInfrastructure",
                    "waiting for the cluster's virtual IP",
                )
            })?;
        let wanted = [AddressPair { ip_address: vip.internal_ip.clone(), mac_address: None }];
        let pairs = Pairs {
            field: "the cluster's spec.apiServer.managedVirtualIP".into(),
            port: || Ok(port.to_owned()),
            wanted: &wanted,
            former: &[],
        };
        // The server may be writing pairs of its own to this port, and each write is the whole list.
        let _reserved = access.cloud.reader.reserve(port).await;
        let mut graph = Graph::default();
        graph.add(part, Want::Present, &[], pairs);
        graph.run(&access.cloud, &mut cx.pass).await;
        Ok(())
    }

    async fn take_turn(
        &self,
        cx: &mut Context<Machines>,
        part: Part,
        access: &Access,
        address: &str,
    ) -> Result<(), Outcome> {
        // An endpoint that is no floating IP of the project is routed by someone else.
        let cloud = &access.cloud.reader;
        if !cloud.has_extension("router").await?
            || address::by_address(cloud, address).await?.is_none()
        {
            return Ok(());
        }
        let (want, Some((port, _))) = self.port()? else { return Ok(()) };
        // Else two machines could find it free and both take it, and neither know who won.
        let _reserved = cloud.reserve(address).await;
        let mut graph = Graph::default();
        let turn = graph.add(part, want, &[], Turn { address, port });
        graph.run(&access.cloud, &mut cx.pass).await;

        let Some(holder) = turn.found().map(|it| it.port_id.clone()) else { return Ok(()) };
        // Nova's list of addresses follows Neutron only after a while.
        let addresses = &mut cx.status.addresses;
        addresses.retain(|it| it.address != address);
        if holder.as_deref() == Some(port) {
            let before_the_name = addresses.len().saturating_sub(1);
            addresses.insert(
                before_the_name,
                Address { type_: "ExternalIP".into(), address: address.into() },
            );
        } else if want == Want::Present {
            cx.pass.note(part, format!("on standby: floating IP {address} is attached elsewhere"));
            cx.pass.fresh_for(STANDBY_CHECK);
            if let Some(cluster) = cluster_api::cluster_name(cx.object.meta()) {
                self.shared
                    .machines
                    .follow_group(&cx.inputs, &Key::beside(cx.object.meta(), cluster));
            }
        }
        Ok(())
    }
}

fn waiting_for_pool(port: u16) -> Wait {
    let message = format!("waiting for the cluster's load balancer to have a pool for port {port}");
    Wait::polled("LoadBalancerNotReady", message)
}

//! A server's ports, each with its address pairs and its trunk.

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_core::Pass;
use plimsoll_core::graph::{Handle, NodeId, Want};
use tokio::sync::OwnedMutexGuard;

use crate::api::AddressPair;
use crate::cloud::{Port, Reader};
use crate::controllers::parts::INSTANCE;
use crate::resources::pairs::{self, Pairs};
use crate::resources::port::{PortClaim, ServerPort};
use crate::resources::trunk::{PortTrunk, Subports};
use crate::resources::{Graph, Owned};

pub(super) struct PortNodes<'a> {
    pub claim: &'a PortClaim<'a>,
    pub port: Handle<Owned<Port>>,
    /// Done once a server can use the port, and removed only after that server.
    pub usable: [NodeId; 3],
    paired: Handle<Arc<Port>>,
    former_pairs: &'a [AddressPair],
    keeps_pairs: bool,
}

impl<'a> PortNodes<'a> {
    /// `former_pairs` are all that we may have set.
    pub(super) fn add(
        graph: &mut Graph<'a>,
        parents: &[NodeId],
        resource: ServerPort<'a>,
        former_pairs: &'a [AddressPair],
        deleting: bool,
    ) -> Self {
        let (claim, tags) = (resource.claim, resource.tags.clone());
        let port = graph.add(INSTANCE, Want::Present, parents, resource);
        let (mut paired, mut trunk) = (Handle::default(), Handle::default());
        let wanted = &claim.wiring.spec.options.allowed_address_pairs;
        let keeps_pairs = !(deleting || wanted.is_empty() && former_pairs.is_empty());
        if keeps_pairs {
            let (field, parent) =
                (format!("{}.allowedAddressPairs", claim.wiring.field), port.clone());
            let id = move || Ok(parent.require()?.id.clone());
            let pairs = Pairs { field, port: id, wanted, former: former_pairs };
            paired = graph.add(INSTANCE, Want::Present, &[port.id()], pairs);
        }
        if claim.wiring.trunk {
            let mut parents = vec![port.id()];
            if deleting {
                parents.push(graph.add(INSTANCE, Want::Absent, &parents, Subports(claim)).id());
            }
            let resource = PortTrunk { port: claim, tags, deleting };
            trunk = graph.add(INSTANCE, Want::Present, &parents, resource);
        }
        let usable = [port.id(), paired.id(), trunk.id()];
        Self { claim, usable, port, paired, former_pairs, keeps_pairs }
    }

    /// Keeps the machine from adding the virtual IP to any pairs that we may replace.
    pub(super) async fn reserve(ports: &[Self], cloud: &Reader) -> Vec<OwnedMutexGuard<()>> {
        // Once each and in order, so that no status can make passes wait for each other.
        let ids = ports.iter().filter(|it| it.keeps_pairs).flat_map(|it| &it.claim.claim.recorded);
        let mut reserved = Vec::new();
        for id in ids.collect::<BTreeSet<_>>() {
            reserved.push(cloud.reserve(id).await);
        }
        reserved
    }

    /// The pairs that are wanted, and those that we have yet to take off `port`.
    pub(super) fn our_pairs(&self, port: &Owned<Port>) -> Vec<AddressPair> {
        let port = self.paired.found().unwrap_or_else(|| Arc::clone(&port.item));
        let wanted = &self.claim.wiring.spec.options.allowed_address_pairs;
        let lingers = |pair: &&AddressPair| !wanted.contains(pair) && pairs::has(&port, pair);
        wanted.iter().chain(self.former_pairs.iter().filter(lingers)).cloned().collect()
    }

    pub(super) fn remark(&self, pass: &mut Pass) {
        if self.paired.found().is_some_and(|port| port.port_security_enabled == Some(false)) {
            let field = &self.claim.wiring.field;
            let remark = format!("{field}.allowedAddressPairs has no effect without port security");
            pass.note(INSTANCE, remark);
        }
    }
}

//! A port's trunk, and the subports that workloads put into it.

use std::sync::Arc;

use plimsoll_core::Failure;
use plimsoll_core::graph::Resource;
use serde_json::json;

use super::port::{self, PortClaim};
use super::{Move, Owned, Tags};
use crate::cloud::{Call, Item, Items, OpenStack, Port, Reader, Scope, Trunk, Verb};

pub(crate) const EXTENSION: &str = "trunk";
const SUBPORT: &str = "it is a subport of a trunk that is deleted";

fn subport_mark(port: &PortClaim<'_>) -> String {
    format!("{}-subport", port.claim.mark)
}

/// A port has at most one trunk, so being on our port is what shows a trunk to be ours.
pub(crate) struct PortTrunk<'a> {
    pub port: &'a PortClaim<'a>,
    pub tags: Tags,
    pub deleting: bool,
}

#[derive(Clone)]
pub(crate) struct Trunked {
    parent: Arc<Port>,
    trunk: Option<Arc<Trunk>>,
    /// In a deletion: the next subport that has yet to be marked.
    unmarked: Option<Arc<Port>>,
}

impl Resource<OpenStack> for PortTrunk<'_> {
    type Found = Trunked;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Trunked>, Failure> {
        if self.deleting && !cloud.has_extension(EXTENSION).await? {
            return Ok(None);
        }
        let Some(Owned { item: parent, .. }) = self.port.find(cloud).await? else {
            return Ok(None);
        };
        let mut trunk = cloud.matching::<Trunk>(&[&parent.id]).await?.into_iter().next();
        let mut unmarked = None;
        if self.deleting {
            for subport in trunk.iter().flat_map(|trunk| &trunk.sub_ports) {
                let port = cloud.by_id::<Port>(&subport.port_id).await?;
                unmarked = port.filter(|port| port.mark().is_none());
                if unmarked.is_some() {
                    break;
                }
            }
            // The server may have added one since the shared read.
            if let Some(known) = trunk.take_if(|_| unmarked.is_none()) {
                trunk = cloud.current(Arc::clone(&known)).await?;
                let is_new = |id: &&String| known.sub_ports.iter().all(|it| it.port_id != **id);
                let mut ids = trunk.iter().flat_map(|it| &it.sub_ports).map(|it| &it.port_id);
                if let Some(id) = ids.find(is_new) {
                    unmarked = cloud.by_id::<Port>(id).await?;
                }
            }
        }
        Ok(Some(Trunked { parent, trunk, unmarked }))
    }

    fn converge(&self, found: Option<&Trunked>) -> Result<Move, Failure> {
        let Trunked { parent, trunk, .. } =
            found.ok_or_else(|| Failure::transient("CloudBusy", "its port has just gone"))?;
        let Some(trunk) = trunk else {
            let name = &self.port.claim.name;
            let fields =
                json!({"name": name, "description": self.port.description(), "port_id": parent.id});
            return Ok(Move::Send(Call::create::<Trunk>(name, fields)));
        };
        Ok(Owned::from(Arc::clone(trunk)).tidy(&self.tags))
    }

    /// A subport cannot be deleted until it has left the trunk, and then nothing would lead to
    /// it. So it is marked first, and [`Subports`] finds it by that.
    fn remove(&self, Trunked { trunk, unmarked, .. }: &Trunked) -> Move {
        let Some(trunk) = trunk else { return Move::Settled };
        Move::Send(match unmarked {
            Some(port) => Call::update(&**port, json!({"description": subport_mark(self.port)}))
                .about(format!("subport {} to mark it for deletion", port.id))
                .because(SUBPORT),
            None if trunk.sub_ports.is_empty() => Call::delete(&**trunk),
            None => release_subports(trunk),
        })
    }
}

fn release_subports(trunk: &Trunk) -> Call {
    let (id, scope) = (trunk.id.clone(), &Scope::Project);
    let subports: Vec<_> =
        trunk.sub_ports.iter().map(|it| json!({"port_id": it.port_id})).collect();
    Call::to::<Trunk>(Verb::Update, &trunk.name, scope, &[&trunk.id, "remove_subports"])
        .about(format!("trunk {} to remove its subports", trunk.name))
        .with_body(json!({ "sub_ports": subports }))
        .shows(
            scope,
            |_| Some(()),
            move |trunks: &mut Items<Trunk>, ()| trunks.edit(&id, |it| it.sub_ports.clear()),
        )
}

/// The former subports of a port's trunk, which go with the server.
pub(crate) struct Subports<'a>(pub &'a PortClaim<'a>);

impl Resource<OpenStack> for Subports<'_> {
    type Found = Arc<Port>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        let mark = subport_mark(self.0);
        Ok(cloud.matching::<Port>(&[&mark]).await?.into_iter().find(|it| it.mark() == Some(&mark)))
    }

    fn converge(&self, _: Option<&Self::Found>) -> Result<Move, Failure> {
        Ok(Move::Settled)
    }

    fn remove(&self, subport: &Self::Found) -> Move {
        port::delete(&Arc::clone(subport).into())
    }
}

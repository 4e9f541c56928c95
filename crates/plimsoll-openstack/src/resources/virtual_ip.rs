//! A port that no server holds. It reserves the API's address, and carries its floating IP.

use std::sync::Arc;

use plimsoll_core::Failure;
use plimsoll_core::graph::{Handle, Resource};
use serde_json::json;

use super::{Claim, Move, Owned, Tags, port};
use crate::cloud::{Call, FloatingIp, OpenStack, Port, Reader, Subnet};

pub(crate) struct VirtualIp<'a> {
    pub claim: Claim,
    pub subnet: Handle<Arc<Subnet>>,
    pub address: Option<&'a str>,
    pub tags: &'a Tags,
}

impl Resource<OpenStack> for VirtualIp<'_> {
    type Found = Owned<Port>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        self.claim.find_proven(cloud).await
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        if let Some(port) = found {
            return Ok(port.tidy(self.tags));
        }
        let (Claim { name, mark, recorded, .. }, subnet) = (&self.claim, self.subnet.require()?);
        // An address says by itself which subnet it is on, and need not be on the primary one.
        let fixed =
            self.address.map_or(json!({"subnet_id": subnet.id}), |it| json!({"ip_address": it}));
        let fields = json!({
            "name": name,
            "description": mark,
            "network_id": subnet.network_id,
            "fixed_ips": [fixed],
        });
        // One that was deleted outside has let go of its floating IP.
        let call = Call::create::<Port>(name, fields);
        Ok(Move::Send(if recorded.is_some() { call.disturbs::<FloatingIp>() } else { call }))
    }

    fn remove(&self, port: &Self::Found) -> Move {
        port::delete(port)
    }
}

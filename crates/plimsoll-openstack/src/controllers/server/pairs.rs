//! Which address pairs are ours to take off a server's ports again.
//!
//! They are stored before they are set, as the status write that follows can be lost.

use kube::Resource;
use plimsoll_kube::{Context, Stopped};
use serde_json::json;

use super::Servers;
use crate::api::{AddressPair, OpenStackServer};
use crate::controllers::annotations::{self, PAIRS};

type ByPort = Vec<Vec<AddressPair>>;

/// Every pair that we may have set, for each port.
pub(super) fn ours(server: &OpenStackServer) -> ByPort {
    let stored = annotations::get(server.meta(), PAIRS);
    let stored: ByPort = stored.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
    let resolved = server.status.as_ref().and_then(|it| it.resolved.as_ref());
    let mut all = wanted(server);
    for (index, pairs) in all.iter_mut().enumerate() {
        let in_status = resolved.and_then(|it| it.ports.get(index));
        let in_status = in_status.map(|it| &it.options.allowed_address_pairs);
        for pair in stored.get(index).into_iter().chain(in_status).flatten() {
            if !pairs.contains(pair) {
                pairs.push(pair.clone());
            }
        }
    }
    all
}

pub(super) fn wanted(server: &OpenStackServer) -> ByPort {
    server.spec.ports.iter().map(|port| port.options.allowed_address_pairs.clone()).collect()
}

pub(super) async fn store(cx: &mut Context<Servers>, pairs: ByPort) -> Result<(), Stopped> {
    let value = pairs.iter().any(|it| !it.is_empty()).then(|| json!(pairs).to_string());
    cx.claim(&[(PAIRS, value)]).await
}

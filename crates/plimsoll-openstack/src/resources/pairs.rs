//! The further addresses that a port may send from.

use std::sync::Arc;

use plimsoll_core::graph::Resource;
use plimsoll_core::{Failure, Impact};
use serde_json::json;

use super::Move;
use crate::api::{self, non_empty};
use crate::cloud::{AddressPair, Call, OpenStack, Port, Reader};
use crate::text::range;

pub(crate) const EXTENSION: &str = "allowed-address-pairs";

/// Our pairs on one port. Others' stay: the cloud provider adds each node's pod range there.
pub(crate) struct Pairs<'a, P> {
    pub field: String,
    /// Yields the port's id once the parents are done.
    pub port: P,
    pub wanted: &'a [api::AddressPair],
    /// Those that we may have set before.
    pub former: &'a [api::AddressPair],
}

fn on(port: &Port, pair: &api::AddressPair) -> AddressPair {
    let mac = non_empty(&pair.mac_address).unwrap_or(&port.mac_address);
    AddressPair { ip_address: pair.ip_address.clone(), mac_address: mac.into() }
}

fn same(a: &AddressPair, b: &AddressPair) -> bool {
    let digits = |mac: &str| mac.to_lowercase().replace([':', '-', '.'], "");
    range(&a.ip_address) == range(&b.ip_address) && digits(&a.mac_address) == digits(&b.mac_address)
}

pub(crate) fn has(port: &Port, pair: &api::AddressPair) -> bool {
    port.allowed_address_pairs.iter().any(|it| same(it, &on(port, pair)))
}

impl<P> Pairs<'_, P> {
    /// The whole new list, if the port's needs changing. Without port security it can have none.
    fn corrected(&self, port: &Port) -> Option<Vec<AddressPair>> {
        let among = |list: &[api::AddressPair], pair: &AddressPair| {
            list.iter().any(|it| same(&on(port, it), pair))
        };
        let mut pairs = port.allowed_address_pairs.clone();
        pairs.retain(|pair| among(self.wanted, pair) || !among(self.former, pair));
        for pair in self.wanted.iter().map(|pair| on(port, pair)) {
            if !pairs.iter().any(|it| same(it, &pair)) {
                pairs.push(pair);
            }
        }
        (pairs != port.allowed_address_pairs && port.port_security_enabled != Some(false))
            .then_some(pairs)
    }
}

impl<P: Fn() -> Result<String, Failure> + Send + Sync> Resource<OpenStack> for Pairs<'_, P> {
    type Found = Arc<Port>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        match cloud.by_id::<Port>(&(self.port)()?).await? {
            Some(port) if self.corrected(&port).is_some() => {
                let offered = cloud.need_extension(EXTENSION, &self.field).await;
                offered.map_err(|failure| failure.with_impact(Impact::Serving))?;
                cloud.current(port).await
            }
            found => Ok(found),
        }
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        let port =
            found.ok_or_else(|| Failure::transient("CloudBusy", "the port has just gone"))?;
        Ok(self.corrected(port).map_or(Move::Settled, |pairs| {
            let call = Call::update(&**port, json!({ "allowed_address_pairs": pairs }));
            Move::Send(call.about(format!("the address pairs of port {}", port.name)))
        }))
    }

    /// They go with their port.
    fn remove(&self, _: &Self::Found) -> Move {
        Move::Settled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_pairs_come_and_go_however_they_are_spelt() {
        let pair = |ip: &str| api::AddressPair { ip_address: ip.into(), mac_address: None };
        let held = |ips: [&str; 3]| {
            ips.map(|ip| AddressPair { ip_address: ip.into(), mac_address: "fa:16".into() })
        };
        let port = |ips| Port {
            mac_address: "FA:16".into(),
            allowed_address_pairs: held(ips).into(),
            ..Port::default()
        };
        let wanted = [pair("10.0.0.1"), pair("FD00::1")];
        let former = [pair("10.0.0.1"), pair("10.0.0.2")];
        let pairs = Pairs { field: String::new(), port: (), wanted: &wanted, former: &former };

        let corrected = pairs.corrected(&port(["10.0.0.1/32", "10.0.0.2", "10.244.0.0/24"]));
        let ips: Vec<_> = corrected.unwrap().into_iter().map(|it| it.ip_address).collect();
        assert_eq!(ips, ["10.0.0.1/32", "10.244.0.0/24", "FD00::1"]);
        assert_eq!(pairs.corrected(&port(["fd00::1", "10.244.0.0/24", "10.0.0.1"])), None);
    }
}

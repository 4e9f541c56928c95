//! Tells a plan what a cluster uses, and yet leaves in the cloud when it is deleted.

use kube::Resource;
use plimsoll_kube::Context;
use plimsoll_kube::rehearsal::Target;

use super::address::given_host;
use super::{Clusters, Site};
use crate::api::non_empty;
use crate::cloud::{FloatingIp, Item, Network, Router, Subnet};
use crate::controllers::annotations::{self, API_ADDRESS, BORROWED};

const BROUGHT: &str = "it was brought by the user";

pub(super) fn record(cx: &Context<Clusters>, site: &Site) {
    let (spec, status) = (site.spec(), &site.recorded);
    if let Some(network) = status.network.as_ref().filter(|_| spec.managed_subnets.is_empty()) {
        note::<Network>(cx, &network.name, Some(&network.id), BROUGHT);
        network.subnets.iter().for_each(|it| note::<Subnet>(cx, &it.name, Some(&it.id), BROUGHT));
    }
    if let Some(router) = status.router.as_ref().filter(|_| spec.router.is_some()) {
        note::<Router>(cx, &router.name, Some(&router.id), BROUGHT);
    }
    let is_borrowed = annotations::get(site.object.meta(), API_ADDRESS) == Some(BORROWED);
    let api = spec.api_floating_ip().or(given_host(spec)).filter(|_| is_borrowed);
    let bastion = spec.bastion().and_then(|it| non_empty(&it.floating_ip));
    for address in api.into_iter().chain(bastion) {
        note::<FloatingIp>(cx, address, None, BROUGHT);
    }
}

pub(super) fn note<T: Item>(cx: &Context<Clusters>, name: &str, id: Option<&str>, why: &str) {
    if let Some(recorder) = &cx.recorder {
        let (noun, id) = (T::COLLECTION.noun.into(), id.map(String::from));
        recorder.keep(Target { noun, name: name.into(), id }, why);
    }
}

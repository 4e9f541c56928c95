//! Failure domains: Nova's available zones.

use std::sync::Arc;

use plimsoll_core::Failure;
use plimsoll_core::graph::Handle;
use plimsoll_kube::Context;

use super::Clusters;
use crate::api::FailureDomain;
use crate::cloud::{Item, Reader, Scope, Zone};
use crate::controllers::parts::ZONES;
use crate::resources::Graph;
use crate::resources::lookup::Lookup;

/// The most that Cluster API takes.
const MOST_DOMAINS: usize = 100;

struct Zones;

impl Lookup for Zones {
    type Found = Vec<Arc<Zone>>;

    async fn find(&self, cloud: &Reader) -> Result<Self::Found, Failure> {
        cloud.all(&Scope::everything()).await
    }
}

pub(super) fn add(graph: &mut Graph<'_>) -> Handle<Vec<Arc<Zone>>> {
    Zones.add_to(graph, ZONES, &[])
}

pub(super) fn record(cx: &mut Context<Clusters>, zones: &Handle<Vec<Arc<Zone>>>) {
    let Some(zones) = zones.found() else { return };
    let (spec, available) = (&cx.object.spec, zones.iter().filter(|zone| zone.state.available));
    let chosen = &spec.control_plane_availability_zones;
    let describe = |zone: &Arc<Zone>| FailureDomain {
        name: zone.name().into(),
        control_plane: Some(match chosen.is_empty() {
            true => spec.control_plane_omit_availability_zone != Some(true),
            false => chosen.iter().any(|name| name == zone.name()),
        }),
        ..FailureDomain::default()
    };
    cx.status.failure_domains = available.take(MOST_DOMAINS).map(describe).collect();
    for name in
        chosen.iter().filter(|name| cx.status.failure_domains.iter().all(|it| it.name != **name))
    {
        cx.pass.note(
            ZONES,
            format!("spec.controlPlaneAvailabilityZones names {name:?}, which is not available"),
        );
    }
}

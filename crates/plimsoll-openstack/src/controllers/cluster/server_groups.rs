//! The cluster's managed server groups.

use plimsoll_core::graph::{Handle, Want};

use super::Site;
use crate::api::{self, OpenStackClusterStatus, ServerGroupStatus};
use crate::cloud::ServerGroup;
use crate::controllers::parts::SERVER_GROUPS;
use crate::resources::server_group::ManagedServerGroup;
use crate::resources::{Graph, Owned};

#[derive(Default)]
pub(super) struct Nodes {
    control_plane: Handle<Owned<ServerGroup>>,
    worker: Handle<Owned<ServerGroup>>,
}

impl Nodes {
    pub(super) fn add(graph: &mut Graph<'_>, site: &Site) -> Self {
        let Some(groups) = &site.spec().managed_server_groups else { return Self::default() };
        let mut add = |role, wanted: &Option<api::ManagedServerGroup>, recorded: &Option<_>| {
            let Some(wanted) = wanted else { return Handle::default() };
            let id = recorded.as_ref().map(|it: &ServerGroupStatus| it.id.as_str());
            let claim = site.owner.claim(role, "", id);
            let group = ManagedServerGroup { claim, policy: wanted.policy };
            graph.add(SERVER_GROUPS, Want::Present, &[], group)
        };
        let OpenStackClusterStatus { control_plane_server_group, worker_server_group, .. } =
            &site.recorded;
        Self {
            control_plane: add(
                "servergroup-controlplane",
                &groups.control_plane,
                control_plane_server_group,
            ),
            worker: add("servergroup-worker", &groups.worker, worker_server_group),
        }
    }

    pub(super) fn record(&self, status: &mut OpenStackClusterStatus) {
        let describe = |group: Owned<ServerGroup>| ServerGroupStatus { id: group.id.clone() };
        self.control_plane.record(&mut status.control_plane_server_group, describe);
        self.worker.record(&mut status.worker_server_group, describe);
    }
}

//! The cluster's managed security groups.

use plimsoll_core::graph::{Handle, Want};
use plimsoll_core::{Failure, Impact};
use plimsoll_kube::Context;

use super::{Clusters, Site, network};
use crate::api::{ManagedGroup, SecurityGroupStatus};
use crate::cloud::SecurityGroup;
use crate::controllers::parts::{BASTION, GROUPS};
use crate::resources::rules::rule_naming_bastion;
use crate::resources::security_group::{Group, Rules};
use crate::resources::{Graph, Owned};

type GroupNode = Handle<Owned<SecurityGroup>>;

/// The bastion's group goes first and alone. The other groups then refer to it if it exists,
/// and so never wait for an optional part.
pub(super) fn add_bastion<'a>(
    graph: &mut Graph<'a>,
    site: &'a Site,
    bastion_is_gone: bool,
) -> GroupNode {
    let wanted = site.spec().bastion().is_some() && !site.deleting;
    if site.spec().managed_security_groups.is_none() || !(wanted || bastion_is_gone) {
        return Handle::default();
    }
    let group = Group { claim: site.group(ManagedGroup::Bastion), tags: &site.neutron_tags };
    graph.add(BASTION, Want::only_if(wanted), &[], group)
}

#[derive(Default)]
pub(super) struct Nodes {
    control_plane: GroupNode,
    worker: GroupNode,
}

impl Nodes {
    pub(super) fn add<'a>(
        graph: &mut Graph<'a>,
        site: &'a Site,
        network: &network::Nodes,
        cx: &mut Context<Clusters>,
    ) -> Self {
        let spec = site.spec();
        if spec.managed_security_groups.is_none() {
            return Self::default();
        }
        let [control_plane, worker] =
            [ManagedGroup::ControlPlane, ManagedGroup::Worker].map(|role| {
                graph.add(
                    GROUPS,
                    Want::Present,
                    &[],
                    Group { claim: site.group(role), tags: &site.neutron_tags },
                )
            });
        if site.deleting {
            return Self { control_plane, worker };
        }

        let bastion =
            spec.bastion().and(cx.status.bastion_security_group.as_ref()).map(|it| it.id.clone());
        let mut owners = vec![(GROUPS, ManagedGroup::ControlPlane), (GROUPS, ManagedGroup::Worker)];
        owners.extend(bastion.as_ref().map(|_| (BASTION, ManagedGroup::Bastion)));
        for (part, role) in owners {
            let rules = Rules {
                claim: site.group(role),
                role,
                spec,
                control_plane: control_plane.clone(),
                worker: worker.clone(),
                bastion: bastion.clone(),
                layout: network.layout.clone(),
            };
            graph.add(
                part,
                Want::Present,
                &[control_plane.id(), worker.id(), network.layout.id()],
                rules,
            );
        }
        if let Some(rule) = rule_naming_bastion(spec).filter(|_| spec.bastion().is_none()) {
            let message = format!("rule {rule:?} lets in the bastion, which is not enabled");
            cx.pass.report(
                GROUPS,
                Failure::permanent("InvalidSpec", message).with_impact(Impact::Serving),
            );
        }
        Self { control_plane, worker }
    }

    pub(super) fn record(&self, cx: &mut Context<Clusters>) {
        let (spec, status) = (&cx.object.spec, &mut cx.status);
        let mut subnets = status.network.iter().flat_map(|network| &network.subnets);
        let undecided =
            spec.managed_security_groups.iter().any(|it| it.enable_ipv6_rules.is_none());
        if undecided && !spec.has_ipv6_rules() && subnets.any(|it| it.cidr.contains(':')) {
            cx.pass
                .note(GROUPS, "the default rules let in no IPv6, unless enableIPv6Rules is true");
        }
        self.control_plane.record(&mut status.control_plane_security_group, |it| describe(&it));
        self.worker.record(&mut status.worker_security_group, |it| describe(&it));
    }
}

pub(super) fn describe(group: &SecurityGroup) -> SecurityGroupStatus {
    SecurityGroupStatus { id: group.id.clone(), name: group.name.clone() }
}

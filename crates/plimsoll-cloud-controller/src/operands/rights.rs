//! The rights that the operator needs to manage the operands, derived from their descriptions.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::rbac::v1::PolicyRule;

use super::{KINDS, Kind, access, platforms, policies, variant::Serving, workloads};
use crate::facts::{Distribution, Platform};

/// A server-side apply is a `patch`, and also a `create` when the object is new.
const WRITE: &[&str] = &["create", "patch", "delete"];

/// The kinds that exist only in the operands' namespace.
const LOCAL_KINDS: [Kind; 5] = [
    Kind::ServiceAccount,
    Kind::Deployment,
    Kind::DaemonSet,
    Kind::PodDisruptionBudget,
    Kind::Service,
];

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Rights {
    /// For a ClusterRole. Every write is limited to the operands' names, and one that creates
    /// must be a server-side apply, since a POST has no name to authorise.
    pub(crate) cluster: Vec<PolicyRule>,
    /// For a Role in the operands' namespace.
    pub(crate) namespaced: Vec<PolicyRule>,
}

/// The rights to watch, apply and prune the operands of any platform of `distribution`.
pub(crate) fn rights(distribution: Distribution) -> Rights {
    let Names { owned, bound } = Names::of(distribution);
    let mut rights = Rights::default();
    for kind in KINDS {
        rights.cluster.push(rule(kind, access::READ, None));
        let Some(names) = owned.get(&kind) else { continue };
        if LOCAL_KINDS.contains(&kind) {
            rights.namespaced.push(rule(kind, WRITE, None));
            // For what is left behind when the operands move to another namespace.
            rights.cluster.push(rule(kind, &["delete"], Some(names)));
        } else {
            rights.cluster.push(rule(kind, WRITE, Some(names)));
        }
        if let Some(bound) = bound.get(&kind) {
            rights.cluster.push(rule(kind, &["escalate"], Some(names)));
            rights.cluster.push(rule(kind, &["bind"], Some(bound)));
        }
    }
    rights
}

#[derive(Default)]
struct Names {
    /// Every name that an operand can have.
    owned: BTreeMap<Kind, BTreeSet<String>>,
    /// Every role that an operand can bind.
    bound: BTreeMap<Kind, BTreeSet<String>>,
}

impl Names {
    fn of(distribution: Distribution) -> Self {
        // Outside the default namespace there are the most operands, and no name depends on it.
        const NAMESPACE: &str = "elsewhere";
        let mut names = Self::default();
        for platform in Platform::ALL {
            let Some(variant) = platforms::variant(platform, distribution) else { continue };
            let mut own = |kind, name| names.owned.entry(kind).or_default().insert(name);
            own(Kind::Deployment, variant.manager_name());
            own(Kind::PodDisruptionBudget, workloads::companion_name(platform));
            if variant.serving == Serving::NodeAddress {
                own(Kind::Service, workloads::companion_name(platform));
            }
            if variant.node_manager.is_some() {
                own(Kind::DaemonSet, variant.node_manager_name());
            }
            let access = access::objects(variant, distribution, NAMESPACE);
            for operand in access.into_iter().chain(policies::objects(variant, NAMESPACE)) {
                own(operand.kind, operand.name().into());
                if let Some(role) = operand.object.data["roleRef"]["name"].as_str() {
                    let kind = operand.namespace().map_or(Kind::ClusterRole, |_| Kind::Role);
                    names.bound.entry(kind).or_default().insert(role.into());
                }
            }
        }
        names
    }
}

fn rule(kind: Kind, verbs: &[&str], names: Option<&BTreeSet<String>>) -> PolicyRule {
    let resource = kind.resource();
    PolicyRule {
        api_groups: Some(vec![resource.group]),
        resources: Some(vec![resource.plural]),
        resource_names: names.map(|names| names.iter().cloned().collect()),
        verbs: verbs.iter().map(ToString::to_string).collect(),
        ..PolicyRule::default()
    }
}

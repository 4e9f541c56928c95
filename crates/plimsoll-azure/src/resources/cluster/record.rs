//! What a cluster's spec has asked for. It is stored before anything is made, so that whatever
//! later leaves the spec can be told from what someone else added.
//!
//! It lives in an annotation, which a move keeps. Its form must stay readable.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::api::{AzureCluster, AzureClusterSpec, Tags};
use crate::client::{Id, Kind, kind};

/// CAPZ's record of the rules that it has set: descriptions by rule, by security group.
const CAPZ_RULES: &str = "sigs.k8s.io/cluster-api-provider-azure-last-applied-security-rules";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    /// Names, by [`Topic`].
    asked: BTreeMap<String, BTreeSet<String>>,
    /// The user's own resources, which are not replaced by ours when they go missing.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    brought: BTreeSet<String>,
    /// For a cluster that CAPZ built: the tags that have not changed since.
    #[serde(skip_serializing_if = "Option::is_none")]
    inherited: Option<BTreeSet<(String, String)>>,
    /// Set before the first write.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    begun: bool,
}

/// A list of names.
#[derive(Clone, Copy)]
pub(crate) enum Topic<'a> {
    Resources(&'static Kind),
    /// Peered networks, as `<group>/<name>`.
    Peers,
    Ports,
    Tags,
    /// Of the security group with this name.
    GroupTags(&'a str),
    Rules(&'a str),
    /// Of the load balancer with this name.
    Frontends(&'a str),
    /// Of the subnet with this name.
    Services(&'a str),
}

impl Topic<'_> {
    fn key(self) -> String {
        let (list, of) = match self {
            Self::Resources(kind) => return kind.collection.into(),
            Self::Peers => return "peers".into(),
            Self::Ports => return "ports".into(),
            Self::Tags => return "tags".into(),
            Self::GroupTags(of) => ("tags", of),
            Self::Rules(of) => ("rules", of),
            Self::Frontends(of) => ("frontends", of),
            Self::Services(of) => ("services", of),
        };
        format!("{list}/{}", of.to_lowercase())
    }
}

impl Record {
    pub(crate) const ANNOTATION: &str = "plimsoll.infrastructure.cluster.x-k8s.io/record";

    pub(crate) fn stored(cluster: &AzureCluster) -> Option<Self> {
        serde_json::from_str(cluster.annotations().get(Self::ANNOTATION)?).ok()
    }

    /// The stored record, and all that the spec now asks for.
    pub(crate) fn of(cluster: &AzureCluster) -> Self {
        let mut record = Self::stored(cluster).unwrap_or_else(|| Self::inherit(cluster));
        record.add_spec(&cluster.spec);
        let tags = all_tags(&cluster.spec);
        record.inherited.iter_mut().for_each(|it| it.retain(|tag| tags.contains(tag)));
        record
    }

    /// The record once Azure is as the spec asks. `used` is every resource that the spec names.
    pub(crate) fn settled(&self, spec: &AzureClusterSpec, used: &[Id]) -> Self {
        let mut record = Self { asked: BTreeMap::new(), ..self.clone() };
        record.add_spec(spec);
        record.brought.retain(|label| used.iter().any(|id| id.label() == *label));
        record
    }

    pub(crate) fn encode(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub(crate) fn names(&self, topic: Topic) -> Vec<String> {
        self.asked.get(&topic.key()).into_iter().flatten().cloned().collect()
    }

    pub(crate) fn is_brought(&self, id: &Id) -> bool {
        self.brought.contains(&id.label())
    }

    pub(crate) fn note_brought(&mut self, id: &Id) {
        self.brought.insert(id.label());
    }

    pub(crate) fn begin(&mut self) {
        self.begun = true;
    }

    /// Whether anything may have been made, by us or by CAPZ.
    pub(crate) fn has_begun(&self) -> bool {
        self.begun || self.is_inherited()
    }

    /// Whether the cluster may have resources that bear only CAPZ's tag.
    pub(crate) fn is_inherited(&self) -> bool {
        self.inherited.is_some()
    }

    pub(super) fn has_inherited(&self, name: &str, value: &str) -> bool {
        self.inherited.iter().flatten().any(|tag| tag.0 == name && tag.1 == value)
    }

    fn inherit(cluster: &AzureCluster) -> Self {
        let mut record = Self::default();
        let was_served = cluster.finalizers().iter().any(|it| it.starts_with("azurecluster."));
        if was_served || cluster.spec.network_spec.vnet.is_recorded_as_owned(cluster.cluster_name())
        {
            record.inherited = Some(all_tags(&cluster.spec));
        }
        let rules = cluster.annotations().get(CAPZ_RULES);
        let rules: Option<BTreeMap<String, Tags>> =
            rules.and_then(|it| serde_json::from_str(it).ok());
        for (group, rules) in rules.iter().flatten() {
            record.add(Topic::Rules(group), rules.keys());
        }
        record
    }

    fn add<'a>(&mut self, topic: Topic, names: impl IntoIterator<Item = &'a String>) {
        for name in names.into_iter().filter(|name| !name.is_empty()) {
            self.asked.entry(topic.key()).or_default().insert(name.clone());
        }
    }

    fn add_spec(&mut self, spec: &AzureClusterSpec) {
        use Topic::Resources;
        let network = &spec.network_spec;
        self.add(Topic::Tags, spec.additional_tags.keys());
        self.add(Topic::Ports, network.additional_api_server_lb_ports.iter().map(|it| &it.name));
        for peering in &network.vnet.peerings {
            self.add(
                Topic::Peers,
                [&format!("{}/{}", peering.resource_group, peering.remote_vnet_name)],
            );
        }
        for subnet in spec.all_subnets() {
            let (group, gateway) = (&subnet.security_group, &subnet.nat_gateway);
            self.add(Resources(&kind::SUBNET), [&subnet.name]);
            self.add(
                Topic::Services(&subnet.name),
                subnet.service_endpoints.iter().map(|it| &it.service),
            );
            self.add(Resources(&kind::SECURITY_GROUP), [&group.name]);
            self.add(Topic::Rules(&group.name), group.security_rules.iter().map(|it| &it.name));
            self.add(Topic::GroupTags(&group.name), group.tags.keys());
            self.add(Resources(&kind::ROUTE_TABLE), [&subnet.route_table.name]);
            self.add(Resources(&kind::NAT_GATEWAY), [&gateway.name]);
            self.add(Resources(&kind::PUBLIC_IP), [&gateway.ip.name]);
            self.add(
                Resources(&kind::PRIVATE_ENDPOINT),
                subnet.private_endpoints.iter().map(|it| &it.name),
            );
        }
        for (_, balancer) in network.load_balancers() {
            self.add(Resources(&kind::LOAD_BALANCER), [&balancer.name]);
            self.add(Resources(&kind::PUBLIC_IP), balancer.public_ips().map(|it| &it.name));
            self.add(Topic::Frontends(&balancer.name), balancer.frontends().map(|it| &it.name));
        }
    }
}

fn all_tags(spec: &AzureClusterSpec) -> BTreeSet<(String, String)> {
    let of_groups = spec.all_subnets().flat_map(|subnet| subnet.security_group.tags.clone());
    of_groups.chain(spec.additional_tags.clone()).collect()
}

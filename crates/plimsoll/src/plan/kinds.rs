//! The kinds that a plan holds, and what an apiserver would do with their objects.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps,
};
use kube::api::{ApiResource, GroupVersionKind};
use plimsoll_kube::{Operator, Review, Webhook};
use serde_json::Value;

use super::object::Object;
use super::schema;

const CLUSTER_API: &str = "cluster.x-k8s.io";
const CONTROL_PLANE: &str = "controlplane.cluster.x-k8s.io";
const IPAM: &str = "ipam.cluster.x-k8s.io";

/// Other projects' kinds: the group, name, short name and [`Kind::listed_with`].
const FOREIGN: [(&str, &str, &str, Option<&str>); 7] = [
    (CLUSTER_API, "Cluster", "cl", None),
    (CLUSTER_API, "Machine", "ma", None),
    (CLUSTER_API, "MachinePool", "mp", Some("MachinePool")),
    (CLUSTER_API, "MachineDeployment", "md", Some("MachineDeployment")),
    (CONTROL_PLANE, "KubeadmControlPlane", "kcp", Some("KubeadmControlPlane")),
    (IPAM, "IPAddressClaim", "", Some("IPPool")),
    (IPAM, "IPAddress", "", Some("IPPool")),
];

pub(super) struct Kind {
    /// In the version that the operators read.
    pub resource: ApiResource,
    pub is_namespaced: bool,
    /// The operator that defines it.
    pub provider: Option<String>,
    /// It matters, and needs rights, only beside an object whose kind ends with this.
    pub listed_with: Option<&'static str>,
    short_names: Vec<String>,
    /// Empty for another project's kind, whose few fields that we read every version shares.
    schemas: BTreeMap<String, JSONSchemaProps>,
    webhooks: Vec<Webhook>,
    gates: Vec<String>,
}

pub(crate) struct Kinds(Vec<Kind>);

impl Kinds {
    /// `gates` are the feature gates that are turned on.
    pub(super) fn of(operators: &[Operator], gates: Vec<String>) -> Self {
        let mut kinds = Vec::new();
        for operator in operators {
            kinds.extend(operator.crds.iter().filter_map(|crd| Kind::ours(operator, crd, &gates)));
        }
        kinds.extend(FOREIGN.map(|(group, name, short_name, listed_with)| Kind {
            short_names: vec![short_name.into()],
            listed_with,
            ..Kind::plain(group, "v1beta2", name)
        }));
        kinds.push(Kind::plain("", "v1", "Secret"));
        kinds.push(Kind { is_namespaced: false, ..Kind::plain("", "v1", "Namespace") });
        Self(kinds)
    }

    pub(super) fn all(&self) -> &[Kind] {
        &self.0
    }

    pub(super) fn named(&self, name: &str) -> Option<&Kind> {
        self.0.iter().find(|kind| kind.resource.kind == name)
    }

    /// The operator that defines a kind.
    pub(super) fn provider(&self, name: &str) -> Option<&str> {
        self.named(name)?.provider.as_deref()
    }

    /// As a person types it: `osc`, `machines`, `Cluster.cluster.x-k8s.io`.
    pub(super) fn typed(&self, word: &str) -> Option<&Kind> {
        let word = word.split('.').next().filter(|it| !it.is_empty())?;
        self.0.iter().find(|Kind { resource, short_names, .. }| {
            let mut names = [&resource.kind, &resource.plural].into_iter().chain(short_names);
            names.any(|name| name.eq_ignore_ascii_case(word))
        })
    }
}

impl Kind {
    fn plain(group: &str, version: &str, name: &str) -> Self {
        Self {
            resource: ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, name)),
            is_namespaced: true,
            provider: None,
            listed_with: None,
            short_names: Vec::new(),
            schemas: BTreeMap::new(),
            webhooks: Vec::new(),
            gates: Vec::new(),
        }
    }

    fn ours(operator: &Operator, crd: &CustomResourceDefinition, gates: &[String]) -> Option<Self> {
        let (names, versions) = (&crd.spec.names, &crd.spec.versions);
        let stored = versions.iter().find(|version| version.storage)?;
        let kind = GroupVersionKind::gvk(&crd.spec.group, &stored.name, &names.kind);
        let schemas = versions.iter().filter_map(|version| {
            Some((version.name.clone(), version.schema.clone()?.open_api_v3_schema?))
        });
        let webhooks = operator.webhooks.iter().filter(|it| it.is_for(&names.kind));
        Some(Self {
            resource: ApiResource::from_gvk_with_plural(&kind, &names.plural),
            is_namespaced: crd.spec.scope == "Namespaced",
            provider: Some(operator.name.clone()),
            listed_with: None,
            short_names: names.short_names.clone().unwrap_or_default(),
            schemas: schemas.collect(),
            webhooks: webhooks.cloned().collect(),
            gates: gates.to_vec(),
        })
    }

    /// Whether Cluster API's own controllers would handle its objects.
    pub(super) fn is_cluster_apis(&self) -> bool {
        [CLUSTER_API, CONTROL_PLANE].contains(&self.resource.group.as_str())
    }

    /// The versions that can be read, the operators' own first.
    pub(super) fn versions(&self) -> Vec<&str> {
        let own = self.resource.version.as_str();
        let older = (self.schemas.is_empty() && own == "v1beta2").then_some("v1beta1");
        let others = self.schemas.keys().map(String::as_str).filter(|it| *it != own);
        [own].into_iter().chain(others).chain(older).collect()
    }

    pub(super) fn in_version(&self, version: &str) -> ApiResource {
        let ApiResource { group, kind, plural, .. } = &self.resource;
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
    }

    /// The object in another version, with the defaults of the one that it is in.
    pub(super) fn convert(&self, mut object: Value, version: &str) -> Result<Value, String> {
        self.fill(&mut object);
        if version_of(&object) != version
            && let Some(converted) =
                self.webhooks.iter().find_map(|it| it.converted(&object, version))
        {
            object = converted?;
        }
        object.set(&["apiVersion"], self.in_version(version).api_version);
        Ok(object)
    }

    fn fill(&self, object: &mut Value) {
        if let Some(schema) = self.schemas.get(version_of(object)) {
            schema::fill(schema, object);
        }
    }

    /// What kubectl's strict validation would refuse.
    pub(super) fn unknown_fields(&self, object: &Value) -> Vec<String> {
        let schema = self.schemas.get(version_of(object));
        schema.map(|schema| schema::check(schema, object).unknown).unwrap_or_default()
    }

    /// The object with all its defaults, or the reasons to refuse it.
    pub(super) fn admit(&self, mut new: Value, old: Option<&Value>) -> Result<Value, Vec<String>> {
        self.fill(&mut new);
        for webhook in &self.webhooks {
            new = webhook.defaulted(self.review(&new, old));
        }
        self.fill(&mut new);
        let invalid = |object: &Value| {
            let schema = self.schemas.get(&self.resource.version);
            schema.map(|schema| schema::check(schema, object).invalid).unwrap_or_default()
        };
        // What was wrong before does not stand in the way of a change.
        let (mut refusals, tolerated) = (invalid(&new), old.map(invalid).unwrap_or_default());
        refusals.retain(|it| !tolerated.contains(it));
        if refusals.is_empty() {
            refusals.extend(self.webhooks.iter().flat_map(|it| it.review(self.review(&new, old))));
        }
        if refusals.is_empty() { Ok(new) } else { Err(refusals) }
    }

    fn review<'a>(&self, new: &'a Value, old: Option<&'a Value>) -> Review<&'a Value> {
        let review = old.map_or(Review::create(new), |old| Review::update(old, new));
        self.gates.iter().fold(review, |review, gate| review.with_gate(gate))
    }
}

/// Whether a kind is one of a provider that Plimsoll replaces, or is meant to be.
pub(super) fn sounds_like_ours(kind: &str) -> bool {
    ["OpenStack", "Azure"].iter().any(|it| kind.starts_with(it))
}

pub(super) fn version_of(object: &Value) -> &str {
    object.text("/apiVersion").rsplit('/').next().unwrap_or_default()
}

#[cfg(test)]
impl Kinds {
    pub(super) fn usual() -> std::sync::Arc<Self> {
        let azure = plimsoll_azure::operator(Default::default()).unwrap();
        Self::of(&[plimsoll_openstack::operator(Default::default()), azure], Vec::new()).into()
    }
}

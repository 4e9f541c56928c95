//! What a cluster has in Azure: one function per kind of resource, each giving a node.

pub(crate) mod dns;
pub(crate) mod gateways;
pub(crate) mod load_balancer;
pub(crate) mod network;
mod record;
pub(crate) mod security_group;

use std::sync::Arc;

use serde_json::{Value, json};

pub(crate) use self::record::{Record, Topic};
use crate::api::{self, AzureCluster, AzureClusterSpec, NetworkSpec, non_empty};
use crate::client::{Id, Kind, kind};
use crate::cloud::{Owner, Tags};

/// One cluster in its subscription, during one pass.
pub(crate) struct Site {
    pub object: Arc<AzureCluster>,
    pub subscription: String,
    pub owner: Owner,
    /// All that earlier specs and this one have asked for.
    pub record: Record,
    /// The location's availability zones.
    pub zones: Vec<String>,
    /// The port that the API server itself listens on.
    pub api_port: u16,
}

impl Site {
    pub(crate) fn spec(&self) -> &AzureClusterSpec {
        &self.object.spec
    }

    pub(crate) fn network(&self) -> &NetworkSpec {
        &self.object.spec.network_spec
    }

    pub(crate) fn group(&self, name: &str) -> Id {
        Id::group(&self.subscription, non_empty(name).unwrap_or(&self.spec().resource_group))
    }

    pub(crate) fn home(&self) -> Id {
        self.group("")
    }

    pub(crate) fn vnet(&self) -> Id {
        self.id(&kind::VNET, &self.network().vnet.name)
    }

    /// Where the cluster keeps its resource of this kind and name.
    pub(crate) fn id(&self, of: &'static Kind, name: &str) -> Id {
        let network = self.network();
        let parent = match *of {
            kind::SUBNET => self.vnet(),
            kind::VNET | kind::SECURITY_GROUP | kind::ROUTE_TABLE => {
                self.group(&network.vnet.resource_group)
            }
            kind::DNS_ZONE => self.group(&network.private_dns_zone_resource_group),
            _ => self.home(),
        };
        parent.child(of, name)
    }

    /// The port that clients reach the API server on.
    pub(crate) fn frontend_port(&self) -> i32 {
        Some(self.spec().control_plane_endpoint.port)
            .filter(|it| *it != 0)
            .unwrap_or(self.api_port.into())
    }

    /// Our marks, and `additionalTags`.
    pub(crate) fn tags(&self) -> Tags {
        self.keeping(Tags::of(&self.owner), &self.spec().additional_tags, Topic::Tags)
    }

    /// The same for private DNS, which takes a tag with an unusual name and then drops it.
    fn dns_tags(&self) -> Tags {
        let is_plain =
            |name: &str| name.chars().all(|it| it.is_alphanumeric() || "_.-".contains(it));
        let tags = Tags::of(&self.owner);
        self.keeping_if(tags, &self.spec().additional_tags, Topic::Tags, is_plain)
    }

    fn keeping(&self, tags: Tags, wanted: &api::Tags, topic: Topic) -> Tags {
        self.keeping_if(tags, wanted, topic, |_| true)
    }

    /// CAPZ never retags, so a tag that is as we inherited it is only given to what is new.
    fn keeping_if(
        &self,
        tags: Tags,
        wanted: &api::Tags,
        topic: Topic,
        lasts: fn(&str) -> bool,
    ) -> Tags {
        let (inherited, kept): (api::Tags, api::Tags) = wanted
            .clone()
            .into_iter()
            .partition(|(name, value)| !lasts(name) || self.record.has_inherited(name, value));
        let mut earlier = self.record.names(topic);
        earlier.retain(|name| !inherited.keys().any(|it| it.eq_ignore_ascii_case(name)));
        tags.initially(inherited).keeping(&kept, &earlier)
    }

    fn in_region(&self, properties: Value) -> Value {
        json!({"location": self.spec().location, "properties": properties})
    }

    /// The same, or in the cluster's edge zone if it has one.
    fn at_edge(&self, properties: Value) -> Value {
        let mut body = self.in_region(properties);
        body["extendedLocation"] = json!(self.spec().extended_location);
        body
    }
}

fn link(id: &Id) -> Value {
    json!({"id": id})
}

/// Null for an empty list, which is then left out of the request.
fn unless_empty<T: serde::Serialize>(items: &[T]) -> Value {
    if items.is_empty() { Value::Null } else { json!(items) }
}

/// Gives a resource each of these properties that it does not have already. Null asks for nothing.
fn ensure(resource: &mut Value, properties: &Value) {
    for (name, wanted) in properties.as_object().into_iter().flatten() {
        if !crate::cloud::covers(&resource["properties"][name], wanted) {
            set(resource, name, wanted.clone());
        }
    }
}

fn set(resource: &mut Value, property: &str, value: Value) {
    if let Some(properties) = resource.get_mut("properties").and_then(Value::as_object_mut) {
        properties.insert(property.into(), value);
    }
}

/// A copy of one of a resource's lists.
fn list(resource: &Value, property: &str) -> Vec<Value> {
    resource["properties"][property].as_array().cloned().unwrap_or_default()
}

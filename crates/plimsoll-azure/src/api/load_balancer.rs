//! A cluster's load balancers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{PublicIp, is_unset};

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LoadBalancer {
    /// The load balancer's name in the cluster's group.
    pub name: String,
    /// Not read: a load balancer is found by its name.
    pub id: String,
    /// Public (the default) or Internal. Outbound load balancers are always Public.
    #[serde(rename = "type")]
    pub kind: String,
    /// Always Standard.
    pub sku: String,
    /// How long an idle connection is kept: 4 (the default) to 30 minutes.
    pub idle_timeout_in_minutes: Option<i32>,
    /// The addresses that it listens on. An outbound one's come from `frontendIPsCount`.
    #[serde(rename = "frontendIPs")]
    pub frontend_ips: Vec<FrontendIp>,
    /// How many addresses an outbound load balancer has: 1 by default, and at most 16.
    #[serde(rename = "frontendIPsCount")]
    pub frontend_ips_count: Option<i32>,
    /// The pool that machines join.
    pub backend_pool: BackendPool,
    /// The zones that its addresses are served from. Public ones default to all.
    #[schemars(length(max = 3), inner(pattern("^[1-3]$")))]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub availability_zones: Vec<String>,
}

impl LoadBalancer {
    pub(crate) const INTERNAL: &str = "Internal";
    pub(crate) const PUBLIC: &str = "Public";
    pub(crate) const STANDARD: &str = "Standard";

    pub(crate) fn is_internal(&self) -> bool {
        self.kind == Self::INTERNAL
    }

    pub(crate) fn private_frontend(&self) -> Option<&FrontendIp> {
        self.frontend_ips.iter().find(|frontend| !frontend.private_ip.is_empty())
    }

    pub(crate) fn public_ips(&self) -> impl Iterator<Item = &PublicIp> {
        self.frontend_ips.iter().filter_map(|frontend| frontend.public_ip.as_ref())
    }

    /// The frontends that it has in Azure. A public one's private address belongs to its twin.
    pub(crate) fn frontends(&self) -> impl Iterator<Item = &FrontendIp> {
        self.frontend_ips.iter().filter(|it| self.is_internal() || it.public_ip.is_some())
    }
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["name"]))]
pub(crate) struct FrontendIp {
    /// The frontend's name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// An address in the control plane's subnet.
    #[serde(rename = "privateIP")]
    pub private_ip: String,
    /// A public address.
    #[serde(rename = "publicIP")]
    pub public_ip: Option<PublicIp>,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BackendPool {
    /// The pool's name.
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ApiPort {
    /// The name of the load balancing rule.
    pub name: String,
    /// The TCP port, on the load balancer and on the machines.
    pub port: i32,
}

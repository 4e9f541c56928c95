//! The objects of `config.openshift.io`, with only the fields that this operator uses.

mod cluster_operator;
mod config;
mod tls;

pub(crate) use cluster_operator::{
    ClusterOperator, Related, Status, StoredCondition, Version, crd,
};
pub(crate) use config::{ClusterVersion, FeatureGate, Infrastructure, Network, Proxy};
pub(crate) use tls::ApiServer;

pub(crate) const GROUP: &str = "config.openshift.io";
/// The name of the one object of most kinds.
pub(crate) const CLUSTER: &str = "cluster";

macro_rules! resource {
    ($type:ty, $kind:literal, $plural:literal) => {
        plimsoll_kube::foreign_kind!(
            $type,
            "config.openshift.io",
            "v1",
            $kind,
            $plural,
            ClusterResourceScope
        );
    };
}
use resource;

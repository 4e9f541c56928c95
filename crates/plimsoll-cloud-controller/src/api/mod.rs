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
        impl k8s_openapi::Resource for $type {
            const API_VERSION: &str = "config.openshift.io/v1";
            const GROUP: &str = $crate::api::GROUP;
            const KIND: &str = $kind;
            const VERSION: &str = "v1";
            const URL_PATH_SEGMENT: &str = $plural;
            type Scope = k8s_openapi::ClusterResourceScope;
        }

        impl k8s_openapi::Metadata for $type {
            type Ty = kube::api::ObjectMeta;

            fn metadata(&self) -> &Self::Ty {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut Self::Ty {
                &mut self.metadata
            }
        }
    };
}
use resource;

//! The kinds that users write, field for field as Cluster API Provider OpenStack spells them.
//!
//! Doc comments on these types become the descriptions that `kubectl explain` shows.

mod cluster;
mod cluster_status;
mod crd;
mod extras;
mod identity;
mod instance;
mod machine;
mod pool;
mod port;
mod reference;
mod security_group;
mod server;
mod template;
#[cfg(test)]
pub(crate) mod tests;
mod v1beta1;

pub use self::crd::StorageVersion;
pub(crate) use self::{
    cluster::*,
    cluster_status::*,
    crd::{conversions, crds, required},
    extras::*,
    identity::*,
    instance::*,
    machine::*,
    pool::*,
    port::*,
    reference::*,
    security_group::*,
    server::*,
    template::*,
};

/// Manifests often hold `""` where a template's variable was left blank. It means "unset".
pub(crate) fn non_empty(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

//! The kinds that users write, field for field as Cluster API Provider Azure spells them.
//!
//! Doc comments on these types become the descriptions that `kubectl explain` shows.
//!
//! CAPZ stores "none" as an empty string or a struct of them, so here too a field's default value
//! means that it is unset. Fields that the schema requires still decode when they are missing,
//! because defaulting runs before the schema is checked. Those that may be stored empty are always
//! written, so that a list that the controller writes back is still valid.

mod cluster;
mod common;
mod crd;
mod disk;
mod identity;
mod image;
mod load_balancer;
mod machine;
pub(crate) mod names;
mod network;
mod overrides;
mod pool;
mod pool_machine;
mod subnet;
mod template;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use self::{
    cluster::*, common::*, crd::crds, crd::required, disk::*, identity::*, image::*,
    load_balancer::*, machine::*, network::*, overrides::*, pool::*, pool_machine::*, subnet::*,
    template::*,
};

fn is_unset<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// None for the empty string, which means "unset".
pub(crate) fn non_empty(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

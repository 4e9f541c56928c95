//! The kinds that users write, field for field as Kyma's lifecycle-manager spells them.
//!
//! Doc comments on these types become the descriptions that `kubectl explain` shows.

mod common;
mod crd;
mod kyma;
mod manifest;
pub(crate) mod names;
mod release_meta;
mod template;
#[cfg(test)]
mod tests;
mod watcher;

pub(crate) use self::{
    common::*, crd::crds, crd::required, kyma::*, manifest::*, release_meta::*, template::*,
    watcher::*,
};

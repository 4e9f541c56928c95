//! What is created, changed and deleted under each operator.

mod azure;
mod cloud_controller;
mod modules;
mod openstack;
mod provider;

use std::sync::LazyLock;

use super::conduct::Entry;

pub(super) static ALL: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    vec![
        Entry::of::<openstack::Cluster>("openstack", "openstack"),
        Entry::of::<openstack::Pool>("openstack-pools", "openstack-pool"),
        Entry::of::<azure::Cluster>("azure", "azure"),
        Entry::of::<azure::InTheirGroup>("azure", "azure-their-group"),
        Entry::of::<azure::Pool>("azure-pools", "azure-pool"),
        Entry::of::<modules::Module>("modules", "modules"),
        Entry::of::<modules::Alone>("modules", "modules-alone"),
        Entry::of::<cloud_controller::Operands>("cloud-controller", "cloud-controller").serial(),
    ]
});

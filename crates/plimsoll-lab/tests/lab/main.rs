//! The lab's integration tests, in one binary so that they share a control plane.
#![cfg(test)]

mod azure;
mod cluster_api;
mod control_plane;
mod openstack_conformance;
mod openstack_faults;
mod tether;
mod wait;
mod watch_proxy;

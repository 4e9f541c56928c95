//! The lab's integration tests, in one binary so that they share a control plane.
#![cfg(test)]

mod cluster_api;
mod control_plane;
mod tether;
mod wait;
mod watch_proxy;

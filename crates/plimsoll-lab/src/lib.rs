//! A local Kubernetes control plane and simulated clouds, for tests and the demo.

pub mod azure;
mod binaries;
mod certificates;
pub mod cluster_api;
mod control_plane;
mod kubelet;
mod ports;
mod serving;
mod tether;

pub use certificates::CertificateAuthority;
pub use control_plane::{AuditEntry, ControlPlane, WatchProxy};
pub use kubelet::Kubelet;
pub use ports::free_port;
pub use tether::{ScratchDir, Tethered};

pub mod openstack;
pub mod registry;
pub mod upstream;

//! A local Kubernetes control plane and simulated clouds, for tests and the demo.

pub mod azure;
mod binaries;
mod certificates;
pub mod cluster_api;
mod control_plane;
pub mod fuzz;
mod kubelet;
mod leaks;
mod ports;
mod serving;
mod stub;
mod tether;

pub use certificates::CertificateAuthority;
pub use control_plane::{AuditEntry, ControlPlane, WatchProxy};
pub use kubelet::Kubelet;
pub use leaks::{echo, reveals};
pub use ports::free_port;
pub use stub::Stub;
pub use tether::{ScratchDir, Tethered};

pub mod openstack;
pub mod registry;
pub mod upstream;

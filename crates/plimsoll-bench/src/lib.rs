//! Gives Plimsoll, and the system that it replaces, the same work, and measures what each spends.
//!
//! Both are separate processes, seen only from outside: calls are counted by the cloud, Kubernetes
//! writes by the apiserver's audit log, and CPU and memory by Linux.

mod clouds;
mod input;
mod lap;
mod managers;
mod objects;
mod options;
mod process;
mod report;
mod stage;
mod tally;
mod work;

pub use options::Options;
pub use report::Report;
pub use work::measure;

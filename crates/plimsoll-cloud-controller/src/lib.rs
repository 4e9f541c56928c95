//! The operator that installs a cluster's cloud controller manager and keeps its cloud config
//! and trusted certificates in step.

#![allow(dead_code)]

mod facts;
mod operands;

//! The cloud-controller operator, with Kubernetes' own controllers rolling its operands out.

pub(crate) mod harness;
mod install;
mod safeguards;
mod scenarios;
mod upkeep;

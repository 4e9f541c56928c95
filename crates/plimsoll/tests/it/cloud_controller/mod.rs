//! The cloud-controller operator, with Kubernetes' own controllers rolling its operands out.

mod harness;
mod install;
mod safeguards;
mod scenarios;
mod upkeep;

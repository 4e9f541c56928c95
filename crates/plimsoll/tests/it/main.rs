//! Tests of the built program, against a real apiserver.
#![cfg(test)]

mod api_versions;
mod azure;
mod bench;
mod campaign;
mod cli;
mod cloud_controller;
mod corners;
mod demo;
mod errors;
mod faults;
mod harness;
mod install;
mod lifecycle;
mod modules;
mod monitoring;
mod program;
mod robustness;
mod status;
mod takeover;

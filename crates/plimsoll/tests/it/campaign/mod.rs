//! The fault campaign: each fault at each write of each scenario. See `docs/reliability.md`.
//!
//! All of an operator's calls pass a [`tap`], where the [`saboteur`] counts the writes and strikes
//! at some. A [`run`] must reach the [`state`] of one without faults after each of its phases.
//!
//! To add a scenario, implement [`run::Scenario`] in [`scenarios`], and list it there.

mod api;
mod case;
mod conduct;
mod lag;
mod options;
mod plants;
mod regressions;
mod report;
mod run;
mod saboteur;
mod scenarios;
mod state;
mod tap;

use std::{fs, thread};

use clap::Parser;
use plimsoll_lab::registry::digest;

use self::conduct::Entry;
use self::options::Options;
use self::report::Report;
use crate::harness::plimsoll;

fn campaign(options: &Options, is_chosen: impl Fn(&Entry) -> bool) {
    let build = || digest(&fs::read(plimsoll().get_program()).unwrap());
    let resumed = options.resume.as_deref().map(|ledger| Report::resuming(ledger, &build()));
    let report = resumed.unwrap_or_default();
    thread::scope(|scope| {
        for entry in scenarios::ALL.iter().filter(|entry| is_chosen(entry)) {
            scope.spawn(|| entry.conduct(options, &report));
        }
    });
    report.conclude();
}

fn sample(operator: &str) {
    campaign(&Options::parse_from(["", "--sample"]), |entry| entry.operator == operator);
}

#[test]
fn a_sample_of_faults_leaves_openstack_as_without_them() {
    sample("openstack");
}

#[test]
fn a_sample_of_faults_leaves_openstack_pools_as_without_them() {
    sample("openstack-pools");
}

#[test]
fn a_sample_of_faults_leaves_azure_as_without_them() {
    sample("azure");
}

#[test]
fn a_sample_of_faults_leaves_azure_pools_as_without_them() {
    sample("azure-pools");
}

#[test]
fn a_sample_of_faults_leaves_modules_as_without_them() {
    sample("modules");
}

#[test]
fn a_sample_of_faults_leaves_the_cloud_controller_as_without_them() {
    sample("cloud-controller");
}

#[test]
#[ignore = "lab/campaign/run runs it"]
fn the_whole_campaign() {
    let options = Options::from_environment();
    let replayed = options.replay.iter().map(|case| &case.scenario);
    let chosen: Vec<_> = options.scenario.iter().chain(replayed).map(String::as_str).collect();
    let known: Vec<_> = scenarios::ALL.iter().map(|entry| entry.name).collect();
    for name in &chosen {
        assert!(known.contains(name), "no scenario is called {name:?}; there are {known:?}");
    }
    campaign(&options, |entry| chosen.is_empty() || chosen.contains(&entry.name));
}

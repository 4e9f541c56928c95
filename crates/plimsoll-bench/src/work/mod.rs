//! The workloads.

mod fleets;
mod idle;
mod lifecycle;
mod modules;

use anyhow::{Context, Result};

use crate::clouds::{self, Lab};
use crate::options::Workload;
use crate::report::Contender;
use crate::{Options, Report};

/// Runs the chosen workloads, first for Plimsoll and then for CAPO, and adds the figures to
/// `report` as they come.
pub async fn measure(options: &Options, report: &mut Report) -> Result<()> {
    if options.chose_nothing() {
        return Ok(());
    }
    options.check_files()?;
    let binary = std::fs::read(&options.plimsoll);
    report.dedicate_to(
        &binary.with_context(|| format!("cannot use {}", options.plimsoll.display()))?,
    )?;
    let capo = options.capo.as_ref().map(|_| Contender::Capo);
    let contenders = Vec::from_iter([Contender::Plimsoll].into_iter().chain(capo));
    let chose_any = |workloads: &[Workload]| workloads.iter().any(|it| options.chose(*it));

    if chose_any(&lifecycle::WORKLOADS) {
        let lab = match &options.openstack_lab {
            Some(script) => Some(Lab::start(script).await?),
            None => None,
        };
        for &contender in &contenders {
            match &lab {
                Some(lab) => lifecycle::run(options, contender, lab, report).await,
                None => {
                    let cloud = clouds::simulated_openstack()?;
                    lifecycle::run(options, contender, &cloud, report).await
                }
            }
            .with_context(|| contender.name())?;
        }
    }
    if chose_any(&[Workload::Idle, Workload::Unrelated]) {
        for &contender in &contenders {
            idle::run(options, contender, report).await.with_context(|| contender.name())?;
        }
    }
    for percent in options.fleet_percent.iter().copied().map(usize::from) {
        for &contender in contenders.iter().filter(|_| options.chose(Workload::OpenstackFleet)) {
            let measured = fleets::openstack(options, contender, percent, report).await;
            measured.with_context(|| contender.name())?;
        }
        if options.chose(Workload::AzureFleet) {
            fleets::azure(options, percent, report).await?;
        }
        if options.chose(Workload::ModulesFleet) {
            modules::run(options, percent, report).await?;
        }
    }
    Ok(())
}

//! The choice of operators, which `run` and `manifests` share.

use anyhow::{Result, bail};
use clap::ValueEnum;
use plimsoll_kube::Operator;

#[derive(clap::Args)]
pub(crate) struct Controllers {
    /// The operators, separated by commas
    #[arg(long, required = true, value_name = "NAME,...", value_delimiter = ',')]
    controllers: Vec<Controller>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Controller {
    Openstack,
    #[value(hide = true)]
    Azure,
    #[value(name = "cloud-controller")]
    Cloud,
    #[value(hide = true)]
    Modules,
}

impl Controllers {
    pub(crate) fn operators(
        mut self,
        openstack: &plimsoll_openstack::Options,
        cloud: &plimsoll_cloud_controller::Options,
    ) -> Result<Vec<Operator>> {
        self.controllers.sort();
        self.controllers.dedup();
        let build = |controller| match controller {
            Controller::Openstack => Ok(plimsoll_openstack::operator(openstack.clone())),
            Controller::Azure => not_built("azure"),
            Controller::Cloud => Ok(plimsoll_cloud_controller::operator(cloud.clone())?),
            Controller::Modules => not_built("modules"),
        };
        self.controllers.into_iter().map(build).collect()
    }
}

fn not_built(name: &str) -> Result<Operator> {
    bail!("this version has no {name} operator; it offers --controllers openstack,cloud-controller")
}

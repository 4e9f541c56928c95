//! The choice of operators, which several commands share.

use anyhow::Result;
use clap::ValueEnum;
use plimsoll_kube::Operator;

#[derive(clap::Args)]
pub(crate) struct Controllers {
    /// The operators, separated by commas
    #[arg(long, required = true, value_name = "NAME,...", value_delimiter = ',')]
    controllers: Vec<Controller>,
}

/// The same, for a command that may as well go through all.
#[derive(clap::Args)]
pub(crate) struct SomeControllers {
    /// The operators, separated by commas
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    #[arg(default_value = "openstack,azure,cloud-controller,modules")]
    controllers: Vec<Controller>,
}

impl SomeControllers {
    pub(crate) fn operators(self) -> Result<Vec<Operator>> {
        Controllers { controllers: self.controllers }.operators(&OperatorFlags::default())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Controller {
    Openstack,
    Azure,
    #[value(name = "cloud-controller")]
    Cloud,
    Modules,
}

/// Each operator's own flags.
#[derive(Default, clap::Args)]
pub(crate) struct OperatorFlags {
    #[command(flatten, next_help_heading = "OpenStack")]
    pub openstack: plimsoll_openstack::Options,
    #[command(flatten)]
    pub azure: plimsoll_azure::Options,
    #[command(flatten)]
    pub cloud: plimsoll_cloud_controller::Options,
    #[command(flatten)]
    pub modules: plimsoll_modules::Options,
}

impl Controllers {
    pub(crate) fn operators(mut self, flags: &OperatorFlags) -> Result<Vec<Operator>> {
        self.controllers.sort();
        self.controllers.dedup();
        let build = |controller| {
            Ok(match controller {
                Controller::Openstack => plimsoll_openstack::operator(flags.openstack.clone()),
                Controller::Azure => plimsoll_azure::operator(flags.azure.clone())?,
                Controller::Cloud => plimsoll_cloud_controller::operator(flags.cloud.clone())?,
                Controller::Modules => plimsoll_modules::operator(flags.modules.clone())?,
            })
        };
        self.controllers.into_iter().map(build).collect()
    }
}

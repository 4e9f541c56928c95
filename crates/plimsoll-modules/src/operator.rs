//! How the operator is installed and started.

use plimsoll_kube::{Error, Install, Operator};

/// The flags that only this operator takes.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "modules")]
#[command(about = None, long_about = None, next_help_heading = "Modules")]
pub struct Options {}

/// The operator, under the names of Kyma's lifecycle-manager.
pub fn operator(_options: Options) -> Result<Operator, Error> {
    let install = Install::new("kcp-system", "klm-", "893110f7.kyma-project.io");
    Ok(Operator::new("modules", install, async |_| Err(Error::new("it has no controllers yet"))))
}

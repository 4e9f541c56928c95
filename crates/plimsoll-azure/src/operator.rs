//! How the operator is installed and started.

use plimsoll_kube::{Error, Install, Operator};

/// The flags that only this operator takes.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "azure")]
#[command(about = None, long_about = None, next_help_heading = "Azure")]
pub struct Options {}

/// The operator, under the names of Cluster API Provider Azure.
pub fn operator(_options: Options) -> Result<Operator, Error> {
    let install = Install::new("capz-system", "capz-", "controller-leader-election-capz");
    Ok(Operator::new("azure", install, async |_| Err(Error::new("it has no controllers yet"))))
}

//! How the OpenStack operator is installed and started.

use plimsoll_kube::{Error, Install, Operator, Runtime};

use crate::{admission, api};

/// The flags that only this operator takes.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct Options {}

/// The operator, under the names of Cluster API Provider OpenStack.
pub fn operator(options: Options) -> Operator {
    let install = Install::new("capo-system", "capo-", "controller-leader-election-capo")
        .with_label("cluster.x-k8s.io/provider", "infrastructure-openstack");
    Operator::new("openstack", install, |runtime| start(runtime, options))
        .with_crds(api::crds())
        .with_webhooks(admission::webhooks())
}

async fn start(runtime: Runtime, _options: Options) -> Result<(), Error> {
    runtime.shutdown.cancelled().await;
    Ok(())
}

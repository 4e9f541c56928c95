//! `plimsoll manifests`

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use plimsoll_kube::manifests::{self, Placement};
use serde_json::Value;

use crate::{
    controllers::{Controllers, OperatorFlags},
    output,
};

/// Qualified with `localhost`, so that no node pulls a stranger's image of this name.
const IMAGE: &str = concat!("localhost/plimsoll:", env!("CARGO_PKG_VERSION"));

#[derive(clap::Args)]
pub(crate) struct Manifests {
    #[command(flatten)]
    controllers: Controllers,

    /// The Deployment's image, which has plimsoll on its PATH
    #[arg(long, default_value = IMAGE, conflicts_with = "webhook_url")]
    image: String,

    /// Print only what a `run` outside the cluster needs, whose webhooks are at this URL
    #[arg(long, value_name = "URL", requires = "webhook_ca")]
    webhook_url: Option<String>,

    /// The PEM certificate of the authority that signed those webhooks' certificate
    #[arg(long, value_name = "FILE", requires = "webhook_url")]
    webhook_ca: Option<PathBuf>,

    /// The version in which OpenStack clusters, machines and their templates are stored
    #[arg(long, value_name = "VERSION", default_value = "v1beta2")]
    openstack_storage_version: plimsoll_openstack::StorageVersion,

    #[command(flatten)]
    cloud: plimsoll_cloud_controller::Options,

    #[command(flatten)]
    modules: plimsoll_modules::Setup,
}

impl Manifests {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let placement = match self.webhook_url.zip(self.webhook_ca) {
            Some((url, ca)) => Placement::outside(&url, &ca)?,
            None => Placement::in_cluster(&self.image)?,
        };
        let openstack = plimsoll_openstack::Options::default()
            .with_storage_version(self.openstack_storage_version);
        let flags = OperatorFlags {
            openstack,
            cloud: self.cloud,
            modules: self.modules.into(),
            ..OperatorFlags::default()
        };
        let operators = self.controllers.operators(&flags)?;
        let objects =
            operators.iter().flat_map(|operator| manifests::objects(operator, &placement));
        output::print(&to_yaml(objects)?)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// A YAML stream whose strings are still strings to Kubernetes, which reads YAML 1.1.
pub(crate) fn to_yaml(objects: impl IntoIterator<Item = Value>) -> Result<String> {
    let document = |object| serde_saphyr::to_string(&object).map(|yaml| format!("---\n{yaml}"));
    objects.into_iter().map(document).collect::<Result<_, _>>().context("cannot write YAML")
}

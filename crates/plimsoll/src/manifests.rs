//! `plimsoll manifests`

mod clusterctl;

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, anyhow, bail};
use clap::{ArgAction, Args, Command, parser::ValueSource};
use plimsoll_kube::manifests::{self, Placement};
use serde_json::Value;

use crate::{
    controllers::{Controllers, OperatorFlags},
    image::IMAGE,
    output::{self, Reader},
    run::Run,
};

/// Flags of `run` that the replicas, probes, Services or rights depend on.
const FIXED: [&str; 8] = [
    "context",
    "diagnostics-address",
    "health-addr",
    "kubeconfig",
    "leader-elect",
    "leader-elect-namespace",
    "webhook-host",
    "webhook-port",
];

#[derive(Args)]
pub(crate) struct Manifests {
    #[command(flatten)]
    controllers: Controllers,

    /// The Deployments' image [default: the name that `plimsoll image` gives]
    #[arg(long, conflicts_with = "webhook_url")]
    image: Option<String>,

    /// The pods of each Deployment; one leads, and all serve webhooks
    #[arg(long, value_name = "N", default_value = "1", conflicts_with = "webhook_url")]
    replicas: u16,

    /// With false, webhooks use a certificate that you put in a Secret and have the apiserver trust
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, conflicts_with = "webhook_url")]
    #[arg(num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "true", default_missing_value = "true")]
    manage_webhook_certificate: bool,

    /// Write provider repositories for clusterctl into this folder, instead of printing
    #[arg(long, value_name = "DIR", conflicts_with = "webhook_url")]
    clusterctl: Option<PathBuf>,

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

    /// Further flags for `run` in each Deployment, such as --feature-gates
    #[arg(last = true, value_name = "FLAG", conflicts_with = "webhook_url", help_heading = None)]
    run_flags: Vec<String>,
}

impl Manifests {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let placement = self.placement()?;
        let openstack = plimsoll_openstack::Options::default()
            .with_storage_version(self.openstack_storage_version);
        let flags = OperatorFlags {
            openstack,
            cloud: self.cloud,
            modules: self.modules.into(),
            ..OperatorFlags::default()
        };
        let operators = self.controllers.operators(&flags)?;
        let text = match &self.clusterctl {
            Some(dir) => {
                let config = clusterctl::write(dir, &operators, &placement)?;
                format!("{}\n", output::printable(&config.to_string_lossy()))
            }
            None => to_yaml(operators.iter().flat_map(|it| manifests::objects(it, &placement)))?,
        };
        let is_read = output::print(&text)? == Reader::Present;
        if is_read && self.image.is_none() && self.webhook_url.is_none() {
            let _ = writeln!(
                std::io::stderr(),
                "note: the pods run {IMAGE}; make it with `plimsoll image` and load it onto the \
                 nodes, or name a pushed image with --image"
            );
        }
        Ok(ExitCode::SUCCESS)
    }

    fn placement(&self) -> Result<Placement> {
        if let (Some(url), Some(ca)) = (&self.webhook_url, &self.webhook_ca) {
            return Ok(Placement::outside(url, ca)?);
        }
        check_run_flags(&self.run_flags)?;
        let placement = Placement::in_cluster(self.image.as_deref().unwrap_or(IMAGE))?
            .with_replicas(self.replicas)
            .with_flags(self.run_flags.clone());
        Ok(match self.manage_webhook_certificate {
            true => placement,
            false => placement.with_mounted_certificate(),
        })
    }
}

/// A mistake should show now, and not as a pod that crashes.
fn check_run_flags(flags: &[String]) -> Result<()> {
    let run = Run::augment_args(Command::new("run").no_binary_name(true).disable_help_flag(true))
        .mut_arg("controllers", |it| it.required(false));
    let given = run.clone().try_get_matches_from(flags).map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().next().unwrap_or_default().trim_start_matches("error: ");
        anyhow!("after --: {cause}; see `plimsoll run --help`")
    })?;
    let own = Manifests::augment_args(Command::new("manifests"));
    for flag in run.get_arguments() {
        let source = given.value_source(flag.get_id().as_str());
        match flag.get_long().filter(|_| source == Some(ValueSource::CommandLine)) {
            Some(name) if FIXED.contains(&name) => {
                bail!("the rest of the install depends on --{name}; leave it out")
            }
            Some(name) if own.get_arguments().any(|it| it.get_long() == Some(name)) => {
                bail!("--{name} also decides the rights that are granted; put it before --")
            }
            _ => {}
        }
    }
    Ok(())
}

/// A YAML stream whose strings are still strings to Kubernetes, which reads YAML 1.1.
pub(crate) fn to_yaml(objects: impl IntoIterator<Item = Value>) -> Result<String> {
    let document = |object| serde_saphyr::to_string(&object).map(|yaml| format!("---\n{yaml}"));
    objects.into_iter().map(document).collect::<Result<_, _>>().context("cannot write YAML")
}

//! `plimsoll plan`: the real operators, run where they can change nothing.

mod apply;
mod cluster_api;
mod files;
mod focus;
mod kinds;
mod live;
mod object;
mod remarks;
mod report;
mod rollout;
mod sandbox;
mod schema;
mod stage;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use kube::Client;
use plimsoll_kube::manager::parse_namespace;
use plimsoll_kube::{ClusterFlags, rehearsal};
use serde_json::Value;

use self::focus::Focus;
use self::kinds::Kinds;
use self::live::Live;
use self::object::Object;
use self::remarks::Remarks;
use self::report::{Report, Verdict};
use self::rollout::Rollouts;
use self::sandbox::{Sandbox, Store};
use self::stage::Stage;
use crate::output::{self, Style};

const CHANGES: u8 = 2;

#[derive(clap::Args)]
pub(crate) struct Plan {
    /// One object and what belongs to it, such as cluster/prod or machine/prod-md-0
    #[arg(value_name = "KIND/NAME")]
    object: Option<String>,

    /// YAML or JSON to plan as if it were applied; - is standard input. May be repeated
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Plan the deletion of KIND/NAME, or else of the files' objects, or else of every cluster
    #[arg(long)]
    delete: bool,

    /// Read no cluster, so that the files must hold everything
    #[arg(long, requires = "files", conflicts_with = "delete")]
    no_cluster: bool,

    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = parse_namespace)]
    namespace: Option<String>,

    /// Plan every namespace
    #[arg(short = 'A', long, conflicts_with_all = ["namespace", "object"])]
    all_namespaces: bool,

    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    rehearsal: rehearsal::Flags,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten, next_help_heading = "OpenStack")]
    openstack: plimsoll_openstack::Options,
    #[command(flatten)]
    azure: plimsoll_azure::Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Mermaid,
}

impl Plan {
    pub(crate) async fn execute(self) -> Result<ExitCode> {
        let report = self.report().await?;
        output::print(&match self.output {
            Format::Text => report.text(Style::of_stdout()),
            Format::Json => report.json()?,
            Format::Mermaid => report.mermaid(),
        })?;
        Ok(match report.result {
            Verdict::NoChange => ExitCode::SUCCESS,
            Verdict::Changes => CHANGES.into(),
            Verdict::Incomplete => ExitCode::FAILURE,
        })
    }

    async fn report(&self) -> Result<Report> {
        let operators = vec![
            plimsoll_openstack::operator(self.openstack.clone()),
            plimsoll_azure::operator(self.azure.clone())?,
        ];
        let kinds = Arc::new(Kinds::of(&operators, self.rehearsal.gates()));
        let named = self.namespace.as_deref().filter(|name| !name.is_empty());
        let mut remarks = Remarks::default();
        let mut given = files::read(&self.files, &kinds, named, &mut remarks)?;
        let client = self.connect().await?;
        let home = named.or(client.as_ref().map(Client::default_namespace)).unwrap_or("default");
        files::place(&mut given, &kinds, home);
        let selected = self.object.as_deref().map(|it| focus::select(it, &kinds, home));
        let selected = selected.transpose()?;

        let mut namespaces: BTreeSet<_> = given.iter().map(|it| it.subject().namespace).collect();
        namespaces.remove("");
        if namespaces.is_empty() || selected.is_some() {
            namespaces.insert(home.into());
        }
        let namespaces = (!self.all_namespaces).then_some(namespaces);
        let mut store = Store::new(Arc::clone(&kinds));
        let live = client.clone().map(|client| Live::new(client, namespaces.clone()));
        match &live {
            Some(live) => live.copy(&mut store, &given, selected.as_ref()).await?,
            None => remarks.note(None, "no cluster was read, so the files' objects count as new"),
        }

        let subjects: Vec<_> = given.iter().map(Value::subject).collect();
        let mut rollouts = Rollouts::default();
        for object in given {
            // A deletion takes nothing from a file but names, and the credentials that it needs.
            if !self.delete || object["kind"] == "Secret" {
                apply::apply(&mut store, object, &mut rollouts, &mut remarks);
            }
        }
        cluster_api::prepare(&mut store, &mut remarks);
        if let Some(missing) = selected.as_ref().filter(|it| store.get(it).is_none())
            && !remarks.has_refusals()
        {
            let (kind, name, namespace) = (&missing.kind, &missing.name, &missing.namespace);
            bail!("there is no {kind}/{name} in namespace {namespace}; choose another with -n");
        }
        let focus = Focus::of(&store, selected.as_ref(), &subjects);
        focus.pause_the_rest(&mut store);
        if self.delete {
            focus::delete(&mut store, selected, &subjects)?;
        }
        if !store.all().any(|it| store.is_examined(it)) && subjects.is_empty() {
            let place = namespaces.map_or("any namespace".into(), |_| format!("namespace {home}"));
            remarks.note(None, format!("there are no OpenStack or Azure clusters in {place}"));
        }

        let sandbox = Arc::new(Sandbox::new(store, live));
        let settings = self.rehearsal.settings();
        Stage { sandbox, operators, settings, rollouts, remarks, focus }.play().await
    }

    async fn connect(&self) -> Result<Option<Client>> {
        let may_do_without = !self.files.is_empty() && !self.delete;
        if self.no_cluster || (may_do_without && self.cluster.is_unset()) {
            return Ok(None);
        }
        self.cluster.connect().await.map(Some).map_err(|error| match may_do_without {
            true => anyhow!("{error}. With --no-cluster, the files are planned alone"),
            false => error.into(),
        })
    }
}

//! `plimsoll status`

mod health;
pub(crate) mod render;
pub(crate) mod source;
pub(crate) mod tree;

use std::{io::Write, process::ExitCode, time::Duration};

use anyhow::{Result, bail};
use plimsoll_kube::{
    ClusterFlags,
    manager::{parse_duration, parse_namespace},
};
use tokio::time::{Instant, timeout_at};

use self::{
    source::Source,
    tree::{Node, Selection},
};
use crate::output::{self, Reader, Style};

const NOT_READY: u8 = 2;
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub(crate) struct Status {
    /// One object and what belongs to it, such as cluster/prod or osm/prod-md-0
    #[arg(value_name = "KIND/NAME")]
    object: Option<Selection>,

    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = parse_namespace)]
    namespace: Option<String>,

    /// Show every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,

    /// Print again at each change
    #[arg(short, long)]
    watch: bool,

    /// Wait until everything shown is ready; exit with 2 if it is not in time
    #[arg(long)]
    wait: bool,

    /// How long --wait waits
    #[arg(long, value_name = "DURATION", default_value = "30m", requires = "wait")]
    #[arg(value_parser = parse_duration)]
    timeout: Duration,

    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "tree")]
    output: Format,

    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Tree,
    Json,
}

impl Status {
    pub(crate) async fn execute(self) -> Result<ExitCode> {
        let client = self.cluster.connect().await?;
        let named = self.namespace.as_deref().filter(|name| !name.is_empty());
        let namespace =
            (!self.all_namespaces).then(|| named.unwrap_or(client.default_namespace()).to_owned());
        let place = namespace.as_ref().map_or("any namespace".into(), |n| format!("namespace {n}"));
        let nothing = match &self.object {
            Some(object) => format!("there is no {object} in {place}"),
            None => format!("there are no clusters, servers or modules in {place}"),
        };

        let source = Source::find(client, namespace.as_deref()).await?;
        let trees = self.select(source.snapshot().await?);
        if self.watch || self.wait {
            return self.follow(&source, trees, &nothing).await;
        }
        if trees.is_empty() && self.object.is_some() {
            bail!(nothing);
        }
        output::print(&self.format(&trees, &nothing)?)?;
        Ok(ExitCode::SUCCESS)
    }

    async fn follow(
        &self,
        source: &Source,
        mut trees: Vec<Node>,
        nothing: &str,
    ) -> Result<ExitCode> {
        let deadline = Instant::now() + self.timeout;
        let mut changes = source.follow();
        let mut shown = String::new();
        let mut in_outage = false;
        loop {
            let ready = self.wait && !trees.is_empty() && trees.iter().all(Node::is_all_ready);
            let over = ready || self.wait && Instant::now() >= deadline;
            let text = self.format(&trees, nothing)?;
            if (self.watch || over) && text != shown {
                let frame = format!("{}{text}", self.separator(shown.is_empty()));
                if output::print(&frame)? == Reader::Gone && !self.wait {
                    return Ok(ExitCode::SUCCESS);
                }
                shown = text;
            }
            if ready {
                return Ok(ExitCode::SUCCESS);
            } else if over {
                note(&format!("not ready after {:?}", self.timeout));
                return Ok(NOT_READY.into());
            }
            let change = match self.wait {
                true => timeout_at(deadline, changes.next()).await.ok(),
                false => Some(changes.next().await),
            };
            match change {
                Some(Ok(forest)) => (trees, in_outage) = (self.select(forest), false),
                Some(Err(error)) if !in_outage => {
                    note(&format!("this view may be out of date: {error}"));
                    in_outage = true;
                }
                _ => {}
            }
        }
    }

    fn select(&self, mut forest: Vec<Node>) -> Vec<Node> {
        if let Some(selection) = &self.object {
            return selection.find(forest);
        }
        // Whoever names a namespace is not asking about the cluster as a whole.
        forest.retain(|root| self.namespace.is_none() || !root.namespace.is_empty());
        forest
    }

    fn format(&self, trees: &[Node], nothing: &str) -> Result<String> {
        Ok(match self.output {
            Format::Json => render::json(trees)?,
            Format::Tree if trees.is_empty() => format!("{}\n", output::printable(nothing)),
            Format::Tree => render::text(trees, Style::of_stdout()),
        })
    }

    fn separator(&self, first: bool) -> &'static str {
        match self.output {
            Format::Tree if self.watch && output::is_terminal() => CLEAR_SCREEN,
            Format::Tree if !first => "---\n",
            _ => "",
        }
    }
}

fn note(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", output::printable(text));
}

#[cfg(test)]
mod tests;

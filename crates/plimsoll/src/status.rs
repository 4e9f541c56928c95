//! `plimsoll status`

mod family;
mod fold;
mod health;
mod kind;
pub(crate) mod render;
mod selection;
pub(crate) mod source;
pub(crate) mod tree;

use std::{io::Write, process::ExitCode, time::Duration};

use anyhow::{Result, bail};
use jiff::Timestamp;
use plimsoll_kube::{
    ClusterFlags,
    manager::{parse_duration, parse_namespace},
};
use tokio::time::{Instant, timeout};

use self::{
    render::Look,
    selection::Selection,
    source::{Refused, Source},
    tree::{Kind, Node},
};
use crate::output::{self, Reader, Style};

const NOT_READY: u8 = 2;
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";
/// How often a countdown moves.
const TICK: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub(crate) struct Status {
    /// One object and what belongs to it, such as cluster/prod or osm/prod-md-0
    #[arg(value_name = "KIND/NAME")]
    object: Option<Selection>,

    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = parse_namespace)]
    namespace: Option<String>,

    /// Show every namespace, whatever --namespace says
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    /// Draw every object, even where many are alike
    #[arg(long)]
    expand: bool,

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
        let hint = if namespace.is_some() { "; -A looks in every namespace" } else { "" };
        let nothing = match &self.object {
            Some(object) if object.kind == Kind::ClusterOperator => format!("there is no {object}"),
            Some(object) => format!("there is no {object} in {place}{hint}"),
            None => format!("there are no clusters, servers or modules in {place}{hint}"),
        };

        let source =
            Source::for_selection(client, namespace.as_deref(), self.object.as_ref()).await?;
        let trees = self.select(source.snapshot().await?);
        if trees.is_empty() && self.object.is_some() && !self.watch && !self.wait {
            bail!(nothing);
        }
        let gaps = source.gaps();
        if !gaps.is_empty() {
            note(&format!("warning: you may not list, and so do not see, any {}", gaps.join(", ")));
        }
        let mut page = Page { flags: &self, source: &source, nothing, shown: None };
        if self.watch || self.wait {
            return self.follow(&mut page, trees).await;
        }
        page.show(&trees)?;
        Ok(ExitCode::SUCCESS)
    }

    async fn follow(&self, page: &mut Page<'_>, mut trees: Vec<Node>) -> Result<ExitCode> {
        let started = Instant::now();
        let mut changes = page.source.follow();
        let mut in_outage = false;
        loop {
            let left = self.timeout.saturating_sub(started.elapsed());
            let ready = self.wait && !trees.is_empty() && trees.iter().all(Node::is_all_ready);
            let over = ready || self.wait && left.is_zero();
            // A new picture would wipe the warning of an outage off the screen.
            let is_due = over || self.watch && !in_outage;
            if is_due && page.show(&trees)? == Reader::Gone && !self.wait {
                return Ok(ExitCode::SUCCESS);
            }
            if ready {
                return Ok(ExitCode::SUCCESS);
            } else if over {
                note(&format!("not ready after {:?}", self.timeout));
                return Ok(NOT_READY.into());
            }
            match timeout(if self.wait { left.min(TICK) } else { TICK }, changes.next()).await {
                Ok(Ok(forest)) => (trees, in_outage) = (self.select(forest), false),
                Ok(Err(error)) if error.is::<Refused>() => return Err(error),
                Ok(Err(error)) if !in_outage => {
                    note(&format!("warning: this view may be out of date: {error}"));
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
        let is_narrowed = self.namespace.is_some() && !self.all_namespaces;
        forest.retain(|root| !is_narrowed || !root.namespace.is_empty());
        forest
    }
}

/// Standard output, which is written to only when there is something new to show.
struct Page<'a> {
    flags: &'a Status,
    source: &'a Source,
    nothing: String,
    shown: Option<String>,
}

impl Page<'_> {
    fn show(&mut self, trees: &[Node]) -> Result<Reader> {
        let is_tree = self.flags.output == Format::Tree;
        let is_live = is_tree && self.flags.watch && output::is_terminal();
        // Only a terminal counts the seconds. A log gets a new picture when something has changed.
        let now = Timestamp::now();
        let essence = self.format(trees, if is_live { now } else { Timestamp::UNIX_EPOCH })?;
        let frame = match self.shown.replace(essence.clone()) {
            earlier if earlier == self.shown => return Ok(Reader::Present),
            _ if is_live => format!("{CLEAR_SCREEN}{}", clipped(&essence)),
            _ if !is_tree => essence,
            Some(_) => format!("---\n{}", self.format(trees, now)?),
            None => self.format(trees, now)?,
        };
        output::print(&frame)
    }

    fn format(&self, trees: &[Node], now: Timestamp) -> Result<String> {
        let look = Look { style: Style::of_stdout(), now, expand: self.flags.expand };
        Ok(match self.flags.output {
            Format::Json => render::json(trees, &self.source.unread)?,
            Format::Tree if trees.is_empty() => format!("{}\n", output::printable(&self.nothing)),
            Format::Tree => look.text(trees),
        })
    }
}

/// The worst comes first, so it is the end that must give way on a small screen.
fn clipped(text: &str) -> String {
    let room = output::size().map_or(usize::MAX, |(_, rows)| rows.saturating_sub(2).max(1));
    let mut lines = text.split_inclusive('\n');
    let top: String = lines.by_ref().take(room).collect();
    match lines.count() {
        0 => top,
        cut => format!("{top}… {cut} more lines\n"),
    }
}

fn note(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", output::printable(text));
}

#[cfg(test)]
mod tests;

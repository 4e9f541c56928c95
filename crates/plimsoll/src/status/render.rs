//! Draws trees, for people and for programs.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use plimsoll_core::condition::{DEGRADED, OVERDUE, RETRYING};

use super::{
    fold::{self, Row},
    tree::{Cause, Kind, Node, State},
};
use crate::output::{Style, Tint, printable};

/// Raised only if a member changes its meaning, or goes.
const JSON_VERSION: u32 = 1;
/// A longer title does not move the other lines' states.
const WIDEST_TITLE: usize = 64;
/// How many names a folded line gives.
const NAMES: usize = 5;

/// One line of JSON, in which every object keeps all its causes.
pub(super) fn json(items: &[Node], unread: &[Kind]) -> serde_json::Result<String> {
    #[derive(serde::Serialize)]
    struct Report<'a> {
        version: u32,
        items: &'a [Node],
        unread: &'a [Kind],
    }
    Ok(printable(&serde_json::to_string(&Report { version: JSON_VERSION, items, unread })?) + "\n")
}

/// The trees as they are now.
pub(crate) fn text(trees: &[Node], style: Style) -> String {
    Look { style, now: Timestamp::now(), expand: false }.text(trees)
}

#[derive(Clone, Copy)]
pub(super) struct Look {
    pub style: Style,
    pub now: Timestamp,
    /// Nothing is folded.
    pub expand: bool,
}

impl Look {
    /// The trees as text, in which each cause appears once, nearest to its root.
    pub(super) fn text(self, trees: &[Node]) -> String {
        let mut canvas = Canvas { look: self, lines: Vec::new(), advised: BTreeSet::new() };
        if trees.len() > fold::FEW {
            canvas.lines.push(Line::Free(self.tally(trees)));
        }
        for row in fold::rows(trees.iter().collect(), self.expand) {
            if !canvas.lines.is_empty() {
                canvas.lines.push(Line::Free(String::new()));
            }
            canvas.advised.clear();
            canvas.row(&row, &[], "", "");
        }
        canvas.finish()
    }

    fn tally(self, trees: &[Node]) -> String {
        let mut counts = BTreeMap::<State, usize>::new();
        trees.iter().for_each(|tree| *counts.entry(tree.health.state).or_default() += 1);
        let counts = counts.into_iter().rev().map(|(state, count)| {
            let (words, tint) = describe(state);
            self.style.paint(tint, &format!("{count} {}", words.to_lowercase()))
        });
        let hint = if self.expand { "" } else { " (--expand shows each)" };
        let counts = counts.collect::<Vec<_>>().join(", ");
        format!("{} in all: {counts}{}", trees.len(), self.style.paint(Tint::Dim, hint))
    }

    fn state(self, node: &Node) -> String {
        let (words, tint) = describe(node.health.state);
        let mut text = self.style.paint(tint, words) + readiness(node);
        if let Some(end) = node.health.degrades_at {
            let left = match end.duration_since(self.now).as_secs() {
                ..=0 => "degrades if its next try fails".into(),
                seconds => format!("degrades in {}", span(seconds)),
            };
            text += &format!(", {}", self.style.paint(Tint::Yellow, &left));
        }
        text
    }
}

enum Line {
    /// A title, its width on the screen, and the state that goes beside it.
    Titled(String, usize, String),
    Free(String),
}

struct Canvas {
    look: Look,
    lines: Vec<Line>,
    /// Advice is given once in each tree.
    advised: BTreeSet<&'static str>,
}

impl Canvas {
    fn finish(self) -> String {
        let widths = self.lines.iter().filter_map(|line| match line {
            Line::Titled(_, width, _) => Some(*width).filter(|it| *it <= WIDEST_TITLE),
            Line::Free(_) => None,
        });
        let column = widths.max().unwrap_or_default();
        let draw = |line: &Line| match line {
            Line::Titled(title, width, state) => {
                format!("{title}{}  {state}\n", " ".repeat(column.saturating_sub(*width)))
            }
            Line::Free(text) => format!("{text}\n"),
        };
        self.lines.iter().map(draw).collect()
    }

    /// `branch` precedes the row's own line, and `indent` every line below it.
    fn row(&mut self, row: &Row, ancestors: &[&Node], branch: &str, indent: &str) {
        match row {
            Row::One(node) => self.node(node, ancestors, branch, indent),
            Row::Folded { nodes, more } => self.folded(nodes, *more, branch, indent),
        }
    }

    fn folded(&mut self, nodes: &[&Node], more: bool, branch: &str, indent: &str) {
        let Some(first) = nodes.first() else { return };
        let (count, style) = (nodes.len(), self.look.style);
        let (words, tint) = describe(first.health.state);
        let (more, why) = if more { (" more", " (as above)") } else { ("", "") };
        let state = style.paint(tint, words) + &style.paint(Tint::Dim, why);
        self.title(branch, &format!("{count}{more} {}s", first.kind.name()), state);

        let name = |node: &&Node| match branch {
            "" => format!("{}/{}", node.namespace, node.name),
            _ => node.name.clone(),
        };
        let mut names: Vec<_> = nodes.iter().take(NAMES).map(name).collect();
        names.extend((count > NAMES).then(|| "…".into()));
        self.remark(&format!("{indent}   "), Tint::Dim, &names.join(", "));
    }

    fn node(&mut self, node: &Node, ancestors: &[&Node], branch: &str, indent: &str) {
        let causes = &node.health.causes;
        let is_above = |cause: &Cause| is_repeated(cause, node, ancestors);
        let own: Vec<_> = (causes.iter())
            .filter(|it| !is_above(it) && !is_relayed(it, node) && !is_overdue(it, node))
            .collect();
        let aside = match node.health.since.filter(|_| node.health.degrades_at.is_none()) {
            _ if causes.iter().any(is_above) => " (see above)".into(),
            _ if own.is_empty() && !causes.is_empty() => " (see below)".into(),
            Some(since) => {
                format!(" (for {})", span(self.look.now.duration_since(since).as_secs()))
            }
            None => String::new(),
        };
        let state = self.look.state(node) + &self.look.style.paint(Tint::Dim, &aside);
        self.title(branch, &title(node, ancestors.is_empty()), state);

        let ancestors = [ancestors, &[node]].concat();
        let children = node.children.iter().filter(|child| !adds_nothing(child, &ancestors));
        let rows = fold::rows(children.collect(), self.look.expand);
        let margin = format!("{indent}{}", if rows.is_empty() { "   " } else { "│  " });
        for cause in own {
            self.remark(&margin, cause_tint(cause), without_stutter(&cause.message));
            if let Some(advice) = cause.advice.filter(|advice| self.advised.insert(*advice)) {
                self.remark(&margin, Tint::Cyan, &format!("→ {}", advice.replace('`', "")));
            }
        }
        for note in &node.health.notes {
            self.remark(&margin, Tint::Dim, &format!("note: {note}"));
        }

        for (index, row) in rows.iter().enumerate() {
            let is_last = index + 1 == rows.len();
            let (branch, stem) = if is_last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            self.row(row, &ancestors, &format!("{indent}{branch}"), &format!("{indent}{stem}"));
        }
    }

    fn title(&mut self, branch: &str, title: &str, state: String) {
        let width = branch.chars().count() + title.chars().count();
        let title = match branch {
            "" => self.look.style.paint(Tint::Bold, title),
            _ => format!("{branch}{title}"),
        };
        self.lines.push(Line::Titled(title, width, state));
    }

    fn remark(&mut self, margin: &str, tint: Tint, text: &str) {
        let style = self.look.style;
        for line in style.wrap(&printable(text), margin.chars().count(), "  ") {
            self.lines.push(Line::Free(format!("{margin}{}", style.paint(tint, &line))));
        }
    }
}

fn title(node: &Node, is_root: bool) -> String {
    let is_placed = is_root && !node.namespace.is_empty();
    let place = if is_placed { format!(" in {}", node.namespace) } else { String::new() };
    let version = node.version.as_ref().map(|it| format!(" {it}")).unwrap_or_default();
    printable(&format!("{}/{}{version}{place}", node.kind.name(), node.name))
}

/// As coarse as kubectl's ages.
fn span(seconds: i64) -> String {
    match seconds {
        ..60 => format!("{}s", seconds.max(0)),
        60..600 if seconds % 60 > 0 => format!("{}m{}s", seconds / 60, seconds % 60),
        60..7_200 => format!("{}m", seconds / 60),
        7_200..172_800 => format!("{}h", seconds / 3_600),
        _ => format!("{}d", seconds / 86_400),
    }
}

/// Drops the label from a cause such as `server: server a is BUILD`.
fn without_stutter(message: &str) -> &str {
    match message.split_once(": ") {
        Some((label, cause)) if cause.starts_with(&format!("{label} ")) => cause,
        _ => message,
    }
}

/// What the state's own word leaves open.
fn readiness(node: &Node) -> &'static str {
    match (node.health.state, node.health.ready) {
        _ if matches!(node.kind, Kind::Cluster | Kind::Module) => "",
        (State::Ready, _) => "",
        (State::Deleting, _) if node.health.is_degraded() => ", degraded",
        (_, Some(true)) => ", still ready",
        (State::Degraded, Some(false)) => ", not ready",
        (State::Degraded, None) => ", readiness unknown",
        _ => "",
    }
}

/// Whether this is a machine's server, of which the machine has said everything.
fn adds_nothing(node: &Node, ancestors: &[&Node]) -> bool {
    let Some(machine) = ancestors.last().filter(|it| it.kind == Kind::OpenStackMachine) else {
        return false;
    };
    [State::Ready, machine.health.state].contains(&node.health.state)
        && node.health.notes.is_empty()
        && node.health.causes.iter().all(|cause| is_repeated(cause, node, ancestors))
}

/// A server's owner passes its causes on under a label of its own. Anywhere else, the same words
/// under another label are another problem.
fn is_repeated(cause: &Cause, node: &Node, ancestors: &[&Node]) -> bool {
    let unlabelled = cause.message.find(": ").map_or(&*cause.message, |at| &cause.message[at..]);
    let owner = ancestors.last().filter(|_| node.kind == Kind::OpenStackServer);
    let mut above = ancestors.iter().flat_map(|ancestor| &ancestor.health.causes);
    above.any(|said| said.message == cause.message)
        || owner.is_some_and(|it| it.health.causes.iter().any(|c| c.message.ends_with(unlabelled)))
}

/// A Kyma quotes its Manifests, which have the real reason.
fn is_relayed(cause: &Cause, node: &Node) -> bool {
    let is_quoted = |it: &Cause| it.message != cause.message && cause.message.contains(&it.message);
    let manifests = node.all().filter(|it| it.kind == Kind::Manifest);
    node.kind == Kind::Kyma && manifests.flat_map(|it| &it.health.causes).any(is_quoted)
}

/// Whether `Degraded` has this wait too.
fn is_overdue(wait: &Cause, node: &Node) -> bool {
    node.health.causes.iter().any(|it| it.message.strip_suffix(OVERDUE) == Some(&*wait.message))
}

pub(crate) fn describe(state: State) -> (&'static str, Tint) {
    match state {
        State::Ready => ("Ready", Tint::Green),
        State::Paused => ("Paused", Tint::Dim),
        State::Deleting => ("Deleting", Tint::Cyan),
        State::Unexamined => ("Not yet examined", Tint::Dim),
        State::Progressing => ("Progressing", Tint::Cyan),
        State::Retrying => ("Retrying", Tint::Yellow),
        State::Unknown => ("Unknown", Tint::Yellow),
        State::NotReady => ("Not ready", Tint::Red),
        State::Degraded => ("Degraded", Tint::Red),
    }
}

fn cause_tint(cause: &Cause) -> Tint {
    match cause.condition {
        DEGRADED => Tint::Red,
        RETRYING => Tint::Yellow,
        _ => Tint::Dim,
    }
}

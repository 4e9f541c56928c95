//! Draws trees, for people and for programs.

use super::tree::{Cause, Kind, Node, State};
use crate::output::{Style, Tint, printable};

/// One line of JSON, in which every object keeps all its causes.
pub(crate) fn json(trees: &[Node]) -> serde_json::Result<String> {
    #[derive(serde::Serialize)]
    struct List<'a> {
        items: &'a [Node],
    }
    Ok(printable(&serde_json::to_string(&List { items: trees })?) + "\n")
}

/// The trees as text, in which each cause appears once, on the highest object that gives it.
pub(crate) fn text(trees: &[Node], style: Style) -> String {
    let draw = |tree| {
        let mut canvas = Canvas { text: String::new(), style, width: width(tree, 0) };
        canvas.draw(tree, &[], "", "");
        canvas.text
    };
    trees.iter().map(draw).collect::<Vec<_>>().join("\n")
}

fn title(node: &Node, is_root: bool) -> String {
    let is_placed = is_root && !node.namespace.is_empty();
    let place = if is_placed { format!(" in {}", node.namespace) } else { String::new() };
    printable(&format!("{}/{}{place}", node.kind.name(), node.name))
}

/// Where the longest title ends.
fn width(node: &Node, depth: usize) -> usize {
    let own = 3 * depth + title(node, depth == 0).chars().count();
    node.children.iter().map(|child| width(child, depth + 1)).fold(own, usize::max)
}

struct Canvas {
    text: String,
    style: Style,
    width: usize,
}

impl Canvas {
    /// `branch` precedes the node's own line, and `indent` every line below it.
    fn draw(&mut self, node: &Node, ancestors: &[&Node], branch: &str, indent: &str) {
        let (repeated, own): (Vec<_>, Vec<_>) =
            node.health.causes.iter().partition(|cause| is_repeated(cause, node, ancestors));

        let title = title(node, ancestors.is_empty());
        let gap = " ".repeat(self.width + 2 - branch.chars().count() - title.chars().count());
        let title = if ancestors.is_empty() { self.style.paint(Tint::Bold, &title) } else { title };
        let (words, tint) = describe(node.health.state);
        let state = self.style.paint(tint, words);
        self.text += &format!("{branch}{title}{gap}{state}{}", readiness(node));
        if !repeated.is_empty() {
            self.text += &self.style.paint(Tint::Dim, " (see above)");
        }
        self.text += "\n";

        let ancestors = [ancestors, &[node]].concat();
        let children: Vec<_> =
            node.children.iter().filter(|child| !adds_nothing(child, &ancestors)).collect();
        let margin = format!("{indent}{}", if children.is_empty() { "   " } else { "│  " });
        for cause in own {
            self.remark(&margin, cause_tint(cause), without_stutter(&cause.message));
        }
        for note in &node.health.notes {
            self.remark(&margin, Tint::Dim, &format!("note: {note}"));
        }

        for (index, child) in children.iter().enumerate() {
            let is_last = index + 1 == children.len();
            let (branch, stem) = if is_last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            self.draw(child, &ancestors, &format!("{indent}{branch}"), &format!("{indent}{stem}"));
        }
    }

    fn remark(&mut self, margin: &str, tint: Tint, text: &str) {
        for line in self.style.wrap(&printable(text), margin.chars().count(), "  ") {
            self.text += &format!("{margin}{}\n", self.style.paint(tint, &line));
        }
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
        (State::Ready, _) => "",
        (_, Some(true)) => ", still ready",
        (State::Degraded, Some(false)) => ", not ready",
        (State::Degraded, None) if node.kind != Kind::Cluster => ", readiness unknown",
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
        "Degraded" => Tint::Red,
        "Retrying" => Tint::Yellow,
        _ => Tint::Dim,
    }
}

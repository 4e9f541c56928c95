//! Draws trees, for people and for programs.

use super::tree::{Cause, Kind, Node, State};
use crate::output::printable;

const BOLD: &str = "1";
const DIM: &str = "2";
const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";
const CYAN: &str = "36";

/// One line of JSON, in which every object keeps all its causes.
pub(crate) fn json(trees: &[Node]) -> serde_json::Result<String> {
    #[derive(serde::Serialize)]
    struct List<'a> {
        items: &'a [Node],
    }
    Ok(printable(&serde_json::to_string(&List { items: trees })?) + "\n")
}

/// The trees as text, in which each cause appears once, on the highest object that gives it.
pub(crate) fn text(trees: &[Node], colour: bool) -> String {
    let draw = |tree| {
        let mut canvas = Canvas { text: String::new(), colour, width: width(tree, 0) };
        canvas.draw(tree, &[], "", "");
        canvas.text
    };
    trees.iter().map(draw).collect::<Vec<_>>().join("\n")
}

fn title(node: &Node, is_root: bool) -> String {
    let place = if is_root { format!(" in {}", node.namespace) } else { String::new() };
    printable(&format!("{}/{}{place}", node.kind.name(), node.name))
}

/// Where the longest title ends.
fn width(node: &Node, depth: usize) -> usize {
    let own = 3 * depth + title(node, depth == 0).chars().count();
    node.children.iter().map(|child| width(child, depth + 1)).fold(own, usize::max)
}

struct Canvas {
    text: String,
    colour: bool,
    width: usize,
}

impl Canvas {
    /// `branch` precedes the node's own line, and `indent` every line below it.
    fn draw(&mut self, node: &Node, ancestors: &[&Node], branch: &str, indent: &str) {
        let (repeated, own): (Vec<_>, Vec<_>) =
            node.health.causes.iter().partition(|cause| is_repeated(cause, node, ancestors));

        let title = title(node, ancestors.is_empty());
        let gap = " ".repeat(self.width + 2 - branch.chars().count() - title.chars().count());
        let title = if ancestors.is_empty() { self.paint(BOLD, &title) } else { title };
        let (words, tint) = describe(node.health.state);
        let mut line = format!("{branch}{title}{gap}{}", self.paint(tint, words));
        if node.health.ready == Some(true) && node.health.state != State::Ready {
            line += ", still ready";
        }
        if !repeated.is_empty() {
            line += &self.paint(DIM, " (see above)");
        }
        self.text += &(line + "\n");

        let stem = if node.children.is_empty() { "   " } else { "│  " };
        for cause in own {
            let message = self.paint(cause_tint(cause), &printable(&cause.message));
            self.text += &format!("{indent}{stem}{message}\n");
        }

        let ancestors = [ancestors, &[node]].concat();
        for (index, child) in node.children.iter().enumerate() {
            let is_last = index + 1 == node.children.len();
            let (branch, stem) = if is_last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            self.draw(child, &ancestors, &format!("{indent}{branch}"), &format!("{indent}{stem}"));
        }
    }

    fn paint(&self, style: &str, text: &str) -> String {
        if self.colour { format!("\x1b[{style}m{text}\x1b[0m") } else { text.into() }
    }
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

fn describe(state: State) -> (&'static str, &'static str) {
    match state {
        State::Ready => ("Ready", GREEN),
        State::Paused => ("Paused", DIM),
        State::Deleting => ("Deleting", CYAN),
        State::Unexamined => ("Not yet examined", DIM),
        State::Progressing => ("Progressing", CYAN),
        State::Retrying => ("Retrying", YELLOW),
        State::Unknown => ("Unknown", YELLOW),
        State::NotReady => ("Not ready", RED),
        State::Degraded => ("Degraded", RED),
    }
}

fn cause_tint(cause: &Cause) -> &'static str {
    match cause.condition {
        "Degraded" => RED,
        "Retrying" => YELLOW,
        _ => DIM,
    }
}

//! What the demo prints: its narration, and a live picture below it.

use std::time::Duration;

use anyhow::Result;

use crate::{
    output::{self, Reader, Style, Tint},
    status::{render, tree::Node},
};

const MARGIN: &str = "  ";
/// Prose is broken at this width in a pipe, and on a wider terminal.
const PROSE_COLUMNS: usize = 80;
const READING_TIME: Duration = Duration::from_secs(3);
const ERASE_BELOW: &str = "\x1b[J";
/// Between these, a terminal cuts a long line short, so that each line takes one row.
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

#[derive(Default)]
pub(super) struct Screen {
    /// The rows of the picture that the next one replaces.
    live_rows: usize,
    has_begun: bool,
    reader_gone: bool,
}

impl Screen {
    pub(super) fn has_reader(&self) -> bool {
        !self.reader_gone
    }

    pub(super) fn heading(&mut self, text: &str) -> Result<()> {
        let style = prose();
        let gap = if self.has_begun { "\n" } else { "" };
        let lines = style.wrap(text, 0, "").join("\n");
        self.print(&format!("{gap}{}\n", style.paint(Tint::Bold, &lines)))
    }

    pub(super) fn say(&mut self, text: &str) -> Result<()> {
        self.plain(&prose().wrap(text, MARGIN.len(), "").join("\n"))
    }

    /// The command that does the same as the tour's next action.
    pub(super) fn command(&mut self, line: &str) -> Result<()> {
        self.plain(&prose().paint(Tint::Cyan, &format!("$ {line}")))
    }

    /// Something that the tour has checked.
    pub(super) fn confirm(&mut self, text: &str) -> Result<()> {
        let lines = prose().wrap(&format!("✓ {text}"), MARGIN.len(), "  ").join("\n");
        self.plain(&lines.replacen('✓', &prose().paint(Tint::Green, "✓"), 1))
    }

    pub(super) fn plain(&mut self, text: &str) -> Result<()> {
        self.print(&textwrap::indent(&format!("{text}\n"), MARGIN))
    }

    /// Draws the trees on a terminal, over their last picture.
    pub(super) fn redraw(&mut self, trees: &[Node]) -> Result<()> {
        let picture = picture(trees);
        // The cursor cannot go back to a row that has scrolled away.
        let room = output::size().map_or(24, |(_, rows)| rows) - 1;
        let lines: Vec<_> = picture.split_inclusive('\n').take(room).collect();
        self.print(&format!("{}{WRAP_OFF}{}{WRAP_ON}", self.erasure(), lines.concat()))?;
        self.live_rows = lines.len();
        Ok(())
    }

    /// Draws the trees in full, to stay.
    pub(super) fn keep(&mut self, trees: &[Node]) -> Result<()> {
        self.print(&format!("{}{}\n", self.erasure(), picture(trees)))
    }

    /// Gives a person time to read. A pipe needs none.
    pub(super) async fn pause(&self) {
        if output::is_terminal() {
            tokio::time::sleep(READING_TIME).await;
        }
    }

    fn erasure(&self) -> String {
        match self.live_rows {
            0 => String::new(),
            rows => format!("\r\x1b[{rows}A{ERASE_BELOW}"),
        }
    }

    fn print(&mut self, text: &str) -> Result<()> {
        (self.live_rows, self.has_begun) = (0, true);
        self.reader_gone |= output::print(text)? == Reader::Gone;
        Ok(())
    }
}

fn prose() -> Style {
    let style = Style::of_stdout();
    Style { columns: Some(style.columns.unwrap_or(PROSE_COLUMNS).min(PROSE_COLUMNS)), ..style }
}

fn picture(trees: &[Node]) -> String {
    if trees.is_empty() {
        return String::new();
    }
    let mut style = Style::of_stdout();
    style.columns = style.columns.map(|columns| columns.saturating_sub(MARGIN.len()));
    format!("\n{}", textwrap::indent(&render::text(trees, style), MARGIN))
}

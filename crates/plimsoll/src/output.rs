//! Writing to a terminal or a pipe.

use std::io::{self, ErrorKind, IsTerminal, Write};

use anyhow::{Context, Result};

/// Whether anyone still reads standard output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reader {
    Present,
    Gone,
}

/// Writes to standard output. A reader that has had enough, such as `head`, is no error.
pub(crate) fn print(text: &str) -> Result<Reader> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(Reader::Gone),
        written => written.map(|()| Reader::Present).context("cannot write to standard output"),
    }
}

pub(crate) fn is_terminal() -> bool {
    io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// The terminal's columns and rows, if standard output is one and knows them.
pub(crate) fn size() -> Option<(usize, usize)> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok()?;
    (size.ws_col > 0 && size.ws_row > 0).then(|| (size.ws_col.into(), size.ws_row.into()))
}

/// How text is dressed. The default suits a pipe: no colour, and no line is broken.
#[derive(Clone, Copy, Default)]
pub(crate) struct Style {
    pub(crate) colour: bool,
    pub(crate) columns: Option<usize>,
}

#[derive(Clone, Copy)]
pub(crate) enum Tint {
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

impl Style {
    /// Below this, broken lines are harder to read than overlong ones.
    const NARROWEST: usize = 20;

    pub(crate) fn of_stdout() -> Self {
        let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self { colour: is_terminal() && !refused, columns: size().map(|(columns, _)| columns) }
    }

    pub(crate) fn paint(self, tint: Tint, text: &str) -> String {
        if self.colour { format!("\x1b[{}m{text}\x1b[0m", tint as u8) } else { text.into() }
    }

    /// Breaks `text` at spaces to fit beside a margin. Lines after the first start with `hang`.
    pub(crate) fn wrap(self, text: &str, margin: usize, hang: &str) -> Vec<String> {
        let Some(columns) = self.columns else { return vec![text.into()] };
        let options = textwrap::Options::new(columns.saturating_sub(margin).max(Self::NARROWEST))
            .subsequent_indent(hang)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        textwrap::wrap(text, options).into_iter().map(String::from).collect()
    }
}

/// Spells out the characters that would steer a terminal, in the form that JSON also reads.
pub(crate) fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders_text = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders_text {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}

//! INI files in the dialect of gcfg, the Go library with which the providers read them.
//!
//! INI crates differ from it on quotes, escapes and comments, which would change passwords.

mod parse;
#[cfg(test)]
mod tests;

use std::fmt::{self, Display, Write};

use plimsoll_core::Failure;

use super::invalid_at;

/// Longer keys are not lined up, so that one of them cannot inflate every other line.
const WIDEST_ALIGNED_KEY: usize = 64;

/// A file's sections, in order of first appearance. Comments are not kept.
#[derive(Debug, Default)]
pub(super) struct Ini {
    pub(super) sections: Vec<Section>,
}

#[derive(Debug)]
pub(super) struct Section {
    pub(super) name: String,
    /// The `x` of `[Name "x"]`. Unlike other names, its letter case matters.
    pub(super) subsection: Option<String>,
    pub(super) entries: Vec<Entry>,
    /// 0 if it is not from the file.
    pub(super) line: usize,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) key: String,
    /// `None` for a key with no `=`, which turns a flag on and empties a list.
    pub(super) value: Option<String>,
    /// 0 if it is not from the file.
    pub(super) line: usize,
}

impl Ini {
    /// The section `[name]`, which is added at the end if there is none.
    pub(super) fn section(&mut self, name: &str) -> &mut Section {
        let index =
            self.sections.iter().position(|section| section.is(name)).unwrap_or_else(|| {
                let (name, entries) = (name.to_owned(), Vec::new());
                self.sections.push(Section { name, subsection: None, entries, line: 0 });
                self.sections.len() - 1
            });
        &mut self.sections[index]
    }
}

impl Section {
    /// Whether this is `[name]`, with no subsection.
    pub(super) fn is(&self, name: &str) -> bool {
        self.subsection.is_none() && self.name.eq_ignore_ascii_case(name)
    }

    /// The entry that counts for a key that takes one value: the last.
    pub(super) fn get(&self, key: &str) -> Option<&Entry> {
        self.entries.iter().rfind(|entry| entry.is(key))
    }

    /// Removes and returns every entry of `key`.
    pub(super) fn remove(&mut self, key: &str) -> Vec<Entry> {
        self.entries.extract_if(.., |entry| entry.is(key)).collect()
    }

    /// Gives `key` this one value, in the place where it first stood.
    pub(super) fn set(&mut self, key: &str, value: &str) {
        let place = self.entries.iter().position(|entry| entry.is(key));
        self.remove(key);
        self.entries.insert(place.unwrap_or(self.entries.len()), Entry::new(key, value));
    }

    /// Sets `key` unless it has a value.
    pub(super) fn set_default(&mut self, key: &str, value: &str) {
        if self.get(key).is_none_or(|entry| entry.value.as_deref() == Some("")) {
            self.set(key, value);
        }
    }
}

/// The typed readers take the setting's `name` from the caller, since messages never quote a file.
impl Entry {
    pub(super) fn new(key: &str, value: &str) -> Self {
        Self { key: key.to_owned(), value: Some(value.to_owned()), line: 0 }
    }

    fn is(&self, key: &str) -> bool {
        self.key.eq_ignore_ascii_case(key)
    }

    pub(super) fn text(&self, name: &str) -> Result<&str, Failure> {
        self.value.as_deref().ok_or_else(|| invalid_at(self.line, format!("{name} has no value")))
    }

    pub(super) fn flag(&self, name: &str) -> Result<bool, Failure> {
        match self.value.as_deref().map(|value| value.trim().to_ascii_lowercase()).as_deref() {
            None | Some("true" | "yes" | "on" | "1") => Ok(true),
            Some("false" | "no" | "off" | "0") => Ok(false),
            Some(_) => Err(invalid_at(self.line, format!("{name} must be true or false"))),
        }
    }

    pub(super) fn number(&self, name: &str) -> Result<u16, Failure> {
        let text = self.text(name)?.trim();
        let number = match text.strip_prefix("0x") {
            Some(digits) => u16::from_str_radix(digits, 16),
            None => text.parse(),
        };
        number.map_err(|_| {
            invalid_at(self.line, format!("{name} must be a whole number from 0 to 65535"))
        })
    }
}

/// The layout is that of OpenShift's operator, so that taking over from it changes no byte.
impl Display for Ini {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, section) in self.sections.iter().enumerate() {
            write!(f, "{}{section}", if index == 0 { "" } else { "\n" })?;
        }
        Ok(())
    }
}

impl Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subsection {
            Some(subsection) => writeln!(f, "[{} {}]", self.name, Quoted(subsection))?,
            None => writeln!(f, "[{}]", self.name)?,
        }
        let widths = self.entries.iter().map(|entry| entry.key.len());
        let width = widths.filter(|width| *width <= WIDEST_ALIGNED_KEY).max().unwrap_or(0);
        self.entries.iter().try_for_each(|Entry { key, value, .. }| match value {
            None => writeln!(f, "{key}"),
            Some(value) if needs_quotes(value) => writeln!(f, "{key:width$} = {}", Quoted(value)),
            Some(value) => writeln!(f, "{key:width$} = {value}"),
        })
    }
}

fn needs_quotes(value: &str) -> bool {
    value.contains([';', '#', '"', '\\', '\n']) || value.trim() != value
}

struct Quoted<'a>(&'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        self.0.chars().try_for_each(|c| match c {
            '"' | '\\' => write!(f, "\\{c}"),
            '\n' => f.write_str("\\n"),
            _ => f.write_char(c),
        })?;
        f.write_char('"')
    }
}

//! Reads as gcfg reads, and refuses what it refuses.

use std::collections::HashMap;
use std::iter::Peekable;
use std::str::Chars;

use plimsoll_core::Failure;

use super::{Entry, Ini, Section};
use crate::cloud_config::invalid_at;

const BAD_LINE: &str =
    "expected [Section] or key = value, with only letters, digits and - in the name";
const BAD_HEADER: &str = r#"a section starts with [Name] or [Name "subsection"] on its own line"#;
const BAD_ESCAPE: &str = r"a backslash must be written as \\, inside double quotes";
const ODD_SPACE: &str =
    "the value starts with a no-break or other special space; remove or quote it";
const OPEN_QUOTE: &str = r#"a double quote is not closed (write a literal one as \")"#;

impl Ini {
    /// A section that appears twice is read as one.
    pub(in crate::cloud_config) fn parse(text: &str) -> Result<Self, Failure> {
        if let Some((before, _)) = text.split_once('\0') {
            let problem = "it holds a NUL character; save the file as UTF-8";
            return Err(invalid_at(before.split('\n').count(), problem));
        }
        let mut reader = Reader { rest: text.chars().peekable(), line: 1 };
        reader.file().map_err(|problem| invalid_at(reader.line, problem))
    }
}

type Parsed<T> = Result<T, &'static str>;

struct Reader<'a> {
    rest: Peekable<Chars<'a>>,
    line: usize,
}

impl Reader<'_> {
    fn file(&mut self) -> Parsed<Ini> {
        let mut sections = Vec::new();
        let mut places = HashMap::new();
        let mut current = None;
        loop {
            if self.take('[') {
                let section = self.header()?;
                let identity = (section.name.to_lowercase(), section.subsection.clone());
                current = Some(*places.entry(identity).or_insert_with(|| {
                    sections.push(section);
                    sections.len() - 1
                }));
            } else if !self.at_line_end() {
                let entry = self.entry()?;
                let place = current.ok_or("a setting comes before the first [Section]")?;
                sections[place].entries.push(entry);
            }
            // All that can be left of the line is a comment.
            if !self.rest.any(|c| c == '\n') {
                return Ok(Ini { sections });
            }
            self.line += 1;
        }
    }

    fn header(&mut self) -> Parsed<Section> {
        let name = self.name().ok_or(BAD_HEADER)?;
        let subsection = if self.take('"') { Some(self.subsection()?) } else { None };
        if subsection.as_deref() == Some("") || !self.take(']') || !self.at_line_end() {
            return Err(BAD_HEADER);
        }
        Ok(Section { name, subsection, entries: Vec::new(), line: self.line })
    }

    fn subsection(&mut self) -> Parsed<String> {
        let mut name = String::new();
        loop {
            name.push(match self.rest.next() {
                None | Some('\n') => return Err(OPEN_QUOTE),
                Some('"') => return Ok(name),
                Some('\\') => self.rest.next_if(|c| matches!(c, '\\' | '"')).ok_or(BAD_ESCAPE)?,
                Some(c) => c,
            });
        }
    }

    fn entry(&mut self) -> Parsed<Entry> {
        let line = self.line;
        let key = self.name().ok_or(BAD_LINE)?;
        let value = if self.take('=') { Some(self.value()?) } else { None };
        if self.at_line_end() { Ok(Entry { key, value, line }) } else { Err(BAD_LINE) }
    }

    /// Quotes may open and close anywhere in a value. Blanks around it count only inside them.
    fn value(&mut self) -> Parsed<String> {
        self.skip_blanks();
        // Pasting from a web page leaves these, and gcfg would take one for part of the value.
        if self.rest.peek().is_some_and(|c| c.is_whitespace() && !c.is_ascii()) {
            return Err(ODD_SPACE);
        }
        let mut value = String::new();
        let mut significant = 0;
        while let Some(c) = self.rest.next_if(|c| !ends_line(*c)) {
            match c {
                '"' => self.quoted(&mut value)?,
                '\\' => {
                    self.rest.next_if_eq(&'\r');
                    match self.rest.next() {
                        Some('\n') => self.line += 1,
                        Some('"') => value.push('"'),
                        _ => return Err(BAD_ESCAPE),
                    }
                }
                '\r' => {}
                _ => value.push(c),
            }
            if !is_blank(c) {
                significant = value.len();
            }
        }
        value.truncate(significant);
        Ok(value)
    }

    fn quoted(&mut self, value: &mut String) -> Parsed<()> {
        loop {
            match self.rest.next() {
                None | Some('\n') => return Err(OPEN_QUOTE),
                Some('"') => return Ok(()),
                Some('\\') => value.push(match self.rest.next() {
                    Some('n') => '\n',
                    Some('t') => '\t',
                    Some(c @ ('\\' | '"')) => c,
                    _ => return Err(BAD_ESCAPE),
                }),
                Some('\r') => {}
                Some(c) => value.push(c),
            }
        }
    }

    fn name(&mut self) -> Option<String> {
        self.skip_blanks();
        let mut name = String::from(self.rest.next_if(|c| c.is_alphabetic())?);
        while let Some(c) = self.rest.next_if(|c| c.is_alphanumeric() || *c == '-') {
            name.push(c);
        }
        Some(name)
    }

    fn take(&mut self, wanted: char) -> bool {
        self.skip_blanks();
        self.rest.next_if_eq(&wanted).is_some()
    }

    fn at_line_end(&mut self) -> bool {
        self.skip_blanks();
        self.rest.peek().is_none_or(|c| ends_line(*c))
    }

    fn skip_blanks(&mut self) {
        while self.rest.next_if(|c| is_blank(*c)).is_some() {}
    }
}

fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\r')
}

fn ends_line(c: char) -> bool {
    matches!(c, '\n' | ';' | '#')
}

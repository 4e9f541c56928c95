//! Finds the reasons and condition types in Rust source.
//!
//! A reason is a word that is given to a parameter, variable or field called `reason`. Failures
//! and waits may get theirs in no other way, or they are reported as untraced.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

const CONSTRUCTORS: [&str; 7] =
    ["transient", "permanent", "lost", "polled", "watched", "with_reason", "Why::new"];
/// These take the reason of an event.
const EVENTS: [&str; 3] = ["normal", "warning", "record"];

/// Adds the text of each file under `path` that is not a test.
pub(super) fn read(path: &Path, texts: &mut Vec<String>) {
    if path.file_stem().is_some_and(|name| name == "tests") {
    } else if path.is_dir() {
        fs::read_dir(path).unwrap().for_each(|entry| read(&entry.unwrap().path(), texts));
    } else if path.extension().is_some_and(|it| it == "rs") {
        texts.push(fs::read_to_string(path).unwrap());
    }
}

/// A token's text, and what is inside it if it is a pair of brackets.
struct Token(String, Vec<Token>);

fn lex(stream: TokenStream) -> Vec<Token> {
    let mut tokens: Vec<Token> = Vec::new();
    let mut in_test = false;
    for tree in stream {
        let token = match tree {
            TokenTree::Group(group) if group.to_string().replace(' ', "") == "[cfg(test)]" => {
                in_test = true;
                continue;
            }
            TokenTree::Group(group) => {
                let text = if group.delimiter() == Delimiter::Brace { "{}" } else { "()" };
                Token(text.into(), lex(group.stream()))
            }
            other => Token(other.to_string(), Vec::new()),
        };
        match in_test {
            true => in_test = token.0 != "{}" && token.0 != ";",
            false => tokens.push(token),
        }
    }
    tokens
}

/// Calls `visit` with what lies before each token and with what lies from there on, at any depth.
fn walk(tokens: &[Token], visit: &mut impl FnMut(&[Token], &[Token])) {
    for (at, token) in tokens.iter().enumerate() {
        visit(&tokens[..at], &tokens[at..]);
        walk(&token.1, visit);
    }
}

fn starts(tokens: &[Token], texts: &[&str]) -> bool {
    tokens.len() >= texts.len()
        && tokens.iter().zip(texts).all(|(it, text)| *text == "_" || it.0 == *text)
}

fn until<'a>(tokens: &'a [Token], end: &str) -> &'a [Token] {
    tokens.split(|it| it.0 == end).next().unwrap()
}

fn mentions(tokens: &[Token], name: &str) -> bool {
    tokens.iter().any(|it| it.0.eq_ignore_ascii_case(name) || mentions(&it.1, name))
}

fn word(token: &Token) -> Option<String> {
    let text = token.0.strip_prefix('"')?.strip_suffix('"')?;
    let is_word = text.starts_with(char::is_uppercase) && text.chars().all(char::is_alphanumeric);
    is_word.then(|| text.into())
}

/// Which of these parameters is called `reason`. Commas inside `<>` part none.
fn position(parameters: &[Token]) -> Option<usize> {
    let mut depth = 0_usize;
    let parts = parameters.split(|it| {
        depth = (depth + usize::from(it.0 == "<")).saturating_sub((it.0 == ">").into());
        it.0 == "," && depth == 0
    });
    parts.filter(|it| !mentions(it, "self")).position(|it| starts(it, &["reason"]))
}

#[derive(Default)]
pub(super) struct Words {
    /// Every string that could be a reason or a condition type.
    pub all: BTreeSet<String>,
    pub reasons: BTreeSet<String>,
    pub conditions: BTreeSet<String>,
    pub untraced: Vec<String>,
    constants: BTreeMap<String, Vec<String>>,
    /// Functions and closures, each with the position of its parameter `reason`.
    takers: BTreeSet<(String, usize)>,
}

impl Words {
    pub(super) fn of(texts: &[String]) -> Self {
        let tokens: Vec<_> = texts.iter().flat_map(|it| lex(it.parse().unwrap())).collect();
        let mut words = Self::default();
        words.takers.extend(CONSTRUCTORS.map(|name| (name.into(), 0)));
        walk(&tokens, &mut |_, rest| words.declare(rest));
        words.takers.retain(|(name, _)| name != "new" && !EVENTS.contains(&name.as_str()));
        walk(&tokens, &mut |before, rest| words.gather(before, rest));
        words
    }

    fn declare(&mut self, tokens: &[Token]) {
        self.all.extend(word(&tokens[0]));
        let parameters = if starts(tokens, &["const", "_", ":", "&"]) {
            let value = until(tokens, ";").last().and_then(word);
            return self.constants.entry(tokens[1].0.clone()).or_default().extend(value);
        } else if starts(tokens, &["let", "_", "=", "|"]) {
            until(&tokens[4..], "|")
        } else if starts(tokens, &["fn", "_"]) {
            tokens.iter().find(|it| it.0 == "()").map_or(&[][..], |it| &it.1)
        } else {
            return;
        };
        self.takers.extend(position(parameters).map(|at| (tokens[1].0.clone(), at)));
    }

    fn gather(&mut self, before: &[Token], tokens: &[Token]) {
        let is_binding = starts(tokens, &["let"]) && mentions(until(tokens, "="), "reason");
        let value = if is_binding || starts(tokens, &["const", "REASONS"]) {
            until(tokens, ";")
        } else if starts(tokens, &["reason", ":"]) {
            // A field, or a constant of the module `reason`.
            until(&tokens[..tokens.len().min(4)], ",")
        } else {
            &[]
        };
        self.reasons.extend(self.values(value));
        if starts(tokens, &["_", "()"]) && before.last().is_none_or(|it| it.0 != "fn") {
            let path = &before[before.len().saturating_sub(3)..];
            let owner =
                ["Failure", "Wait", "Why"].into_iter().find(|it| starts(path, &[it, ":", ":"]));
            let name = if owner == Some("Why") { "Why::new" } else { &tokens[0].0 };
            self.call(name, &tokens[1].1, owner.is_some() || name == "with_reason");
        }
    }

    fn call(&mut self, name: &str, arguments: &[Token], is_ours: bool) {
        if name == "with_condition" {
            self.conditions.extend(self.values(arguments));
        } else if name == "with_section" {
            for prefix in self.values(arguments) {
                let kinds = ["Available", "Retrying", "Degraded"].map(|it| format!("{prefix}{it}"));
                self.conditions.extend(kinds);
            }
        }
        for (_, at) in self.takers.iter().filter(|(taker, _)| taker == name) {
            let Some(argument) = arguments.split(|it| it.0 == ",").nth(*at) else { continue };
            let values = self.values(argument);
            if is_ours && values.is_empty() && !mentions(argument, "reason") {
                let text: String = argument.iter().map(|it| it.0.as_str()).collect();
                self.untraced.push(format!("{name}({text})"));
            }
            self.reasons.extend(values);
        }
    }

    /// The words that an expression can give, which those in its patterns are not.
    fn values(&self, tokens: &[Token]) -> Vec<String> {
        let mut values = Vec::new();
        for (at, token) in tokens.iter().enumerate() {
            let after = &tokens[at + 1..];
            let is_pattern = [&["|"][..], &["=", ">"], &["if"]].iter().any(|it| starts(after, it));
            let is_compared = at >= 2 && starts(&tokens[at - 2..], &["=", "="]);
            if !is_pattern && !is_compared {
                values.extend(word(token));
                values.extend(self.constants.get(&token.0).into_iter().flatten().cloned());
                values.extend(self.values(&token.1));
            }
        }
        values
    }
}

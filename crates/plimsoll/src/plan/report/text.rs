//! The plan for people.

use plimsoll_kube::rehearsal::{Action, Field, Subject};
use serde_json::Value;

use super::{Report, Verdict, verb};
use crate::output::{Style, Tint, printable};
use crate::plan::object::title;
use crate::plan::remarks::Class;

impl Report {
    pub(in crate::plan) fn text(&self, style: Style) -> String {
        let mut text = String::new();
        for object in self.lineages.iter().filter_map(|line| line.last()) {
            let place = if object.namespace.is_empty() { "" } else { " in " };
            let heading = printable(&format!("{}{place}{}", title(object), object.namespace));
            text += &format!(
                "{}\n{}\n",
                style.paint(Tint::Bold, &heading),
                self.section(object, style)
            );
        }
        for note in self.notes.iter().filter(|it| it.object.is_none()) {
            text += &format!("Note: {}.\n", printable(&note.message));
        }
        let tint = match self.result {
            Verdict::NoChange => Tint::Green,
            Verdict::Changes => Tint::Bold,
            Verdict::Incomplete => Tint::Red,
        };
        text + &style.paint(tint, &self.summary()) + "\n"
    }

    fn section(&self, object: &Subject, style: Style) -> String {
        let line = |tint, mark: &str, word: &str, what: &str, why: &str| {
            let why = if why.is_empty() {
                String::new()
            } else {
                style.paint(Tint::Dim, &format!(" ({})", printable(why)))
            };
            format!(
                "  {} {}{why}\n",
                style.paint(tint, &format!("{mark} {word:<7}")),
                printable(what)
            )
        };
        let mut text = String::new();
        for it in self.problems.iter().filter(|it| it.object == *object) {
            let word = match it.class {
                Class::Refused => "refused",
                Class::Waiting => "blocked",
                _ => "error",
            };
            text += &line(Tint::Red, "!", word, &it.message, "");
        }
        for it in self.changes.iter().filter(|it| it.object == *object) {
            let (tint, mark) = match it.action {
                Action::Create => (Tint::Green, "+"),
                Action::Update => (Tint::Yellow, "~"),
                Action::Replace => (Tint::Red, "±"),
                Action::Delete => (Tint::Red, "-"),
            };
            text += &line(
                tint,
                mark,
                verb(it.action),
                &format!("{} {}", it.target.noun, it.target.name),
                &it.why,
            );
            for field in &it.fields {
                text += &format!("{:14}{}\n", "", printable(&describe(field, it.action)));
            }
        }
        for it in self.kept.iter().filter(|it| it.object == *object) {
            text += &line(
                Tint::Cyan,
                "=",
                "keep",
                &format!("{} {}", it.target.noun, it.target.name),
                &it.why,
            );
        }
        for it in self.notes.iter().filter(|it| it.object.as_ref() == Some(object)) {
            text += &line(Tint::Dim, " ", "note", &it.message, "");
        }
        text
    }
}

fn describe(Field { path, from, to }: &Field, action: Action) -> String {
    let show = |value: &Value| if value.is_null() { "none".into() } else { value.to_string() };
    match from.is_null() && action != Action::Update {
        true => format!("{path}: {}", show(to)),
        false => format!("{path}: {} → {}", show(from), show(to)),
    }
}

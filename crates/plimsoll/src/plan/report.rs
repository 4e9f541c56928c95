//! The plan itself: from a rehearsal's record to one entry for each resource.

mod mermaid;
#[cfg(test)]
mod tests;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_kube::cluster_api::MANAGED_BY;
use plimsoll_kube::rehearsal::{Action, Change, Field, Record, Subject, Target};
use serde::Serialize;

use super::focus::{Focus, lineage};
use super::object::{Object, title};
use super::remarks::{Class, Note, Problem, Remarks};
use super::sandbox::Store;
use crate::output::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Verdict {
    NoChange,
    Changes,
    Incomplete,
}

#[derive(Serialize)]
pub(super) struct Report {
    version: u32,
    pub result: Verdict,
    changes: Vec<Entry>,
    kept: Vec<Kept>,
    problems: Vec<Problem>,
    notes: Vec<Note>,
    /// Each object that is spoken of, preceded by all that it belongs to.
    #[serde(skip)]
    lineages: BTreeSet<Vec<Subject>>,
}

/// All the writes that one object makes to one resource.
#[derive(Serialize)]
struct Entry {
    action: Action,
    #[serde(flatten)]
    target: Target,
    object: Subject,
    why: String,
    fields: Vec<Field>,
    calls: Vec<String>,
}

#[derive(Serialize)]
struct Kept {
    #[serde(flatten)]
    target: Target,
    object: Subject,
    why: String,
}

impl Report {
    pub(super) fn of(record: Record, store: &Store, mut remarks: Remarks, focus: &Focus) -> Self {
        let line = |object: &Subject| lineage(store, object);
        let shows = |object: &Subject| focus.shows(&line(object));
        take_stock(&record, store, &mut remarks);

        let mut changes = fold(record.changes);
        let deleted = changes.iter().filter(|it| it.action == Action::Delete);
        let deleted: BTreeSet<_> = deleted.filter_map(|it| it.target.id.clone()).collect();
        changes.retain(|it| shows(&it.object));
        for entry in changes.iter_mut().filter(|it| it.why.is_empty()) {
            entry.why = why(entry.action, &line(&entry.object), store, &remarks);
        }
        changes.sort_by_cached_key(|it| (line(&it.object), it.action, it.target.clone()));

        let kept =
            record.kept.into_iter().map(|((object, target), why)| Kept { target, object, why });
        // What machines share is kept by each but the last.
        let stays = |it: &Kept| it.target.id.as_ref().is_none_or(|id| !deleted.contains(id));
        let kept: Vec<_> = kept.filter(|it| shows(&it.object) && stays(it)).collect();

        remarks.problems.retain(|it| it.class == Class::Refused || shows(&it.object));
        let problems = root_causes(&remarks, store);
        remarks.notes.retain(|it| it.object.as_ref().is_none_or(shows));

        let objects = (changes.iter().map(|it| &it.object))
            .chain(kept.iter().map(|it| &it.object))
            .chain(problems.iter().map(|it| &it.object))
            .chain(remarks.notes.iter().filter_map(|it| it.object.as_ref()));
        let lineages = objects.map(line).collect();
        let result = match (problems.is_empty(), changes.is_empty()) {
            (false, _) => Verdict::Incomplete,
            (true, false) => Verdict::Changes,
            (true, true) => Verdict::NoChange,
        };
        let notes = remarks.notes.into_iter().collect();
        Self { version: 1, result, changes, kept, problems, notes, lineages }
    }

    pub(super) fn json(&self) -> serde_json::Result<String> {
        Ok(printable(&serde_json::to_string(self)?) + "\n")
    }

    fn summary(&self) -> String {
        let counts =
            [Action::Create, Action::Update, Action::Replace, Action::Delete].map(|action| {
                format!(
                    "{} to {}",
                    self.changes.iter().filter(|it| it.action == action).count(),
                    verb(action)
                )
            });
        match (self.result, self.problems.len()) {
            (Verdict::NoChange, _) => "No change.".into(),
            (Verdict::Changes, _) => format!("Plan: {}.", counts.join(", ")),
            (_, 1) => format!("The plan is incomplete: 1 problem. So far {}.", counts.join(", ")),
            (_, all) => {
                format!("The plan is incomplete: {all} problems. So far {}.", counts.join(", "))
            }
        }
    }
}

fn verb(action: Action) -> &'static str {
    match action {
        Action::Create => "create",
        Action::Update => "update",
        Action::Replace => "replace",
        Action::Delete => "delete",
    }
}

/// Says of each object that is left what keeps it from being settled.
fn take_stock(record: &Record, store: &Store, remarks: &mut Remarks) {
    for object in store.all() {
        let subject = object.subject();
        match record.unfinished.get(&subject) {
            Some(outcomes) => remarks.problems.extend(Problem::of(&subject, outcomes)),
            None if !store.is_examined(object) => {}
            None if object.annotation(MANAGED_BY).is_some() => {
                remarks.note(Some(&subject), "another system manages it, so it is left alone");
            }
            None => {
                remarks.problem(&subject, Class::Waiting, "Unexamined", "no operator examined it")
            }
        }
    }
}

/// Leaves out what an owner already says, and the waits that a failure nearby explains.
fn root_causes(remarks: &Remarks, store: &Store) -> Vec<Problem> {
    let all: Vec<_> = remarks.problems.iter().map(|it| (lineage(store, &it.object), it)).collect();
    let failing = all.iter().filter(|(_, it)| it.class != Class::Waiting);
    let failing: BTreeSet<_> = failing.map(|(line, _)| line.first()).collect();
    let has_refusals = remarks.has_refusals();
    let is_explained = |line: &[Subject], problem: &Problem| {
        let is_relayed = all.iter().any(|(_, other)| {
            other.object != problem.object
                && line.contains(&other.object)
                && other.message.contains(&problem.message)
        });
        let follows = has_refusals || failing.contains(&line.first());
        problem.class != Class::Refused
            && (is_relayed || (problem.class == Class::Waiting && follows))
    };
    let mut causes: Vec<_> = all.iter().filter(|(line, it)| !is_explained(line, it)).collect();
    if causes.is_empty() {
        causes.extend(&all);
    }
    causes.sort();
    causes.into_iter().map(|(_, it)| Problem::clone(it)).collect()
}

fn why(action: Action, lineage: &[Subject], store: &Store, remarks: &Remarks) -> String {
    let deleted = lineage.iter().find(|it| store.recall(it).is_some_and(|it| it.is_deleting()));
    match (lineage.iter().find_map(|it| remarks.causes.get(it)), action, deleted) {
        (Some(cause), ..) => cause.clone(),
        (_, Action::Replace, _) => "it cannot be changed in place".into(),
        (_, Action::Create, _) => "it does not exist yet".into(),
        (_, _, Some(deleted)) => format!("{} is deleted", title(deleted)),
        (_, Action::Update, None) => "it differs from the spec".into(),
        (_, Action::Delete, None) => "the spec no longer has it".into(),
    }
}

fn fold(changes: Vec<(Subject, Change)>) -> Vec<Entry> {
    let (mut entries, mut latest) = (Vec::<Entry>::new(), BTreeMap::new());
    for (object, Change { action, target, call, fields, why }) in changes {
        let key = (object.clone(), target.noun.clone(), target.name.clone());
        let calls = Vec::from_iter(Some(call).filter(|it| !it.is_empty()));
        let new = Entry { action, target, object, why: why.unwrap_or_default(), fields, calls };
        let earlier = latest.get(&key).and_then(|index: &usize| entries.get_mut(*index));
        match earlier.and_then(|it| Some((it.together_with(&new)?, it))) {
            Some((action, earlier)) => earlier.absorb(action, new),
            None => {
                latest.insert(key, entries.len());
                entries.push(new);
            }
        }
    }
    entries
}

impl Entry {
    /// What this and a later write amount to, if they are about one resource.
    fn together_with(&self, later: &Self) -> Option<Action> {
        let is_same = self.target.id == later.target.id;
        let may_be_same = is_same || later.target.id.is_none();
        match (self.action, later.action) {
            (Action::Delete, Action::Create) if may_be_same => Some(Action::Replace),
            (Action::Create | Action::Replace, Action::Update) if may_be_same => Some(self.action),
            (Action::Update, Action::Update | Action::Delete) if is_same => Some(later.action),
            _ => None,
        }
    }

    fn absorb(&mut self, action: Action, later: Self) {
        let changes_course = std::mem::replace(&mut self.action, action) != action;
        if changes_course {
            self.fields.clear();
        }
        if action == Action::Delete || (changes_course && !later.why.is_empty()) {
            self.why = later.why;
        }
        for field in later.fields {
            match self.fields.iter_mut().find(|it| it.path == field.path) {
                Some(earlier) => earlier.to = field.to,
                None => self.fields.push(field),
            }
        }
        self.calls.extend(later.calls);
    }
}

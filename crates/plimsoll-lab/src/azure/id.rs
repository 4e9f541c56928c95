//! Resource ids, which compare without case.

use std::sync::Arc;

use super::kinds::{self, GROUP, INSTANCE, Kind, VM};

pub(super) const SUBSCRIPTIONS: &str = "Microsoft.Resources/subscriptions";

#[derive(Clone)]
pub(super) struct Id {
    pub text: String,
    /// The text in lower case. The keys of all that lies below begin with it and a slash.
    pub key: String,
    pub type_name: String,
    pub kind: &'static Kind,
    /// What holds it: a resource, a group or a subscription.
    pub parent: Option<Arc<Id>>,
}

/// What a path leads to.
pub(super) enum Target {
    Item(Id),
    /// A type without a name, below a scope. Actions such as `instanceView` look the same.
    List(Id, String),
}

impl Target {
    pub(super) fn parse(segments: &[&str]) -> Option<Self> {
        let is = |segment: &str, word| segment.eq_ignore_ascii_case(word);
        let [first, subscription, rest @ ..] = segments else { return None };
        if !is(first, "subscriptions") || segments.iter().any(|segment| segment.contains('/')) {
            return None;
        }
        let mut id = Id::new(format!("/subscriptions/{subscription}"), SUBSCRIPTIONS, None);
        let mut rest = rest;
        loop {
            let (type_name, after) = match rest {
                [] => return Some(Self::Item(id)),
                [word, namespace, name, after @ ..] if is(word, "providers") => {
                    (format!("{namespace}/{name}"), after)
                }
                [word, after @ ..] if is(word, "resourceGroups") && id.parent.is_none() => {
                    (GROUP.to_owned(), after)
                }
                [name, after @ ..] => (format!("{}/{name}", id.type_name), after),
            };
            let [name, after @ ..] = after else { return Some(Self::List(id, type_name)) };
            (id, rest) = (id.child(&type_name, name), after);
        }
    }
}

impl Id {
    fn new(text: String, type_name: &str, parent: Option<Arc<Self>>) -> Self {
        let (key, kind) = (text.to_lowercase(), kinds::named(type_name));
        Self { text, key, type_name: type_name.into(), kind, parent }
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let segments: Vec<_> = text.split('/').filter(|segment| !segment.is_empty()).collect();
        match Target::parse(&segments)? {
            Target::Item(id) => Some(id),
            Target::List(..) => None,
        }
    }

    pub(super) fn child(&self, type_name: &str, name: &str) -> Self {
        let known = kinds::named(type_name).name;
        let type_name = if known.is_empty() { type_name } else { known };
        let step = match type_name.strip_prefix(&self.type_name) {
            _ if type_name == GROUP => "/resourceGroups".into(),
            Some(nested) if nested.starts_with('/') => nested.into(),
            _ => format!("/providers/{type_name}"),
        };
        Self::new(format!("{}{step}/{name}", self.text), type_name, Some(Arc::new(self.clone())))
    }

    pub(super) fn name(&self) -> &str {
        last_segment(&self.text)
    }

    pub(super) fn is(&self, type_name: &str) -> bool {
        self.type_name == type_name
    }

    /// Whether it is a VM, by itself or in a Uniform scale set.
    pub(super) fn is_machine(&self) -> bool {
        self.is(VM) || self.is(INSTANCE)
    }

    /// Itself, then all that holds it.
    pub(super) fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |id| id.parent.as_deref())
    }

    pub(super) fn subscription(&self) -> &Self {
        self.lineage().last().unwrap_or(self)
    }

    pub(super) fn group(&self) -> Option<&Self> {
        self.lineage().find(|id| id.is(GROUP))
    }

    /// The resource that it is a child of, else itself.
    pub(super) fn root(&self) -> &Self {
        self.lineage().find(|id| id.type_name.matches('/').count() == 1).unwrap_or(self)
    }

    pub(super) fn is_root(&self) -> bool {
        self.root().key == self.key
    }

    /// As Compute often writes it: with the group in upper case.
    pub(super) fn shouted(&self) -> String {
        let Some(group) = self.group() else { return self.text.clone() };
        let rest = self.text.strip_prefix(&group.text).unwrap_or_default();
        format!("{}/resourceGroups/{}{rest}", self.subscription().text, group.name().to_uppercase())
    }
}

pub(super) fn last_segment(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// Whether `key` is `scope` or lies below it.
pub(super) fn is_within(key: &str, scope: &str) -> bool {
    key.strip_prefix(scope).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

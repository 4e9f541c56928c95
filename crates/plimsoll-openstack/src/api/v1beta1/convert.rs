//! Carries an object across the differences. What the other version has no place for is dropped.

use serde_json::{Map, Value, json};

use super::conditions;
use super::differences::Difference::{self, *};

type Members = Map<String, Value>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    /// From v1beta1 to v1beta2.
    Up,
    Down,
}

impl Direction {
    pub(super) fn reverse(self) -> Self {
        if self == Self::Up { Self::Down } else { Self::Up }
    }
}

pub(super) fn apply(table: &[Difference], direction: Direction, mut object: Value) -> Value {
    within(&mut object, "", table, direction);
    object
}

fn within(value: &mut Value, path: &str, table: &[Difference], direction: Direction) {
    let (first, rest) = path.split_once('.').unwrap_or((path, ""));
    match (first, value) {
        ("", Value::Object(members)) => match direction {
            Direction::Up => table.iter().for_each(|difference| up(difference, members)),
            Direction::Down => table.iter().rev().for_each(|difference| down(difference, members)),
        },
        ("*", Value::Array(items)) => {
            items.iter_mut().for_each(|item| within(item, rest, table, direction));
        }
        (name, value) => {
            value.get_mut(name).into_iter().for_each(|it| within(it, rest, table, direction));
        }
    }
}

fn descend(members: &mut Members, path: &str, table: &[Difference], direction: Direction) {
    let (first, rest) = path.split_once('.').unwrap_or((path, ""));
    members.get_mut(first).into_iter().for_each(|it| within(it, rest, table, direction));
}

fn up(difference: &Difference, members: &mut Members) {
    match *difference {
        Within(path, table) => descend(members, path, table, Direction::Up),
        Moved(old, new) => carry(members, old, new, Some),
        Negated(old, new) => carry(members, old, new, negate),
        Wrapper(name) | MayBeZero(name) => remove_if_zero(members, name),
        BlankIfUnset(names) => names.iter().for_each(|name| remove_if_zero(members, name)),
        ByName(name) => carry(members, name, name, list_by_name),
        OnlyOld(name, _) => drop(members.remove(name)),
        Flavor => {
            let name = members.remove("flavor").map(|name| json!({"filter": {"name": name}}));
            let id = members.remove("flavorID").map(|id| json!({"id": id}));
            members.extend(id.or(name).map(|flavor| ("flavor".into(), flavor)));
        }
        Latch => {
            if members.remove("ready") == Some(Value::Bool(true)) {
                put(members, "initialization.provisioned", Value::Bool(true));
            }
        }
        Conditions => list(members, "conditions").into_iter().for_each(conditions::modernise),
        OnlyNew(_) | Rule { .. } => {}
    }
}

fn down(difference: &Difference, members: &mut Members) {
    match *difference {
        Within(path, table) => descend(members, path, table, Direction::Down),
        Moved(old, new) => carry(members, new, old, Some),
        Negated(old, new) => carry(members, new, old, negate),
        Wrapper(name) => remove_if_zero(members, name),
        BlankIfUnset(names) => {
            for name in names {
                members.entry(*name).or_insert_with(|| json!(""));
            }
        }
        ByName(name) => carry(members, name, name, map_by_name),
        OnlyNew(name) => drop(members.remove(name)),
        Flavor => {
            let flavor = members.remove("flavor").unwrap_or_default();
            for (old, new) in [("flavor", "/filter/name"), ("flavorID", "/id")] {
                members.extend(flavor.pointer(new).map(|value| (old.into(), value.clone())));
            }
        }
        Latch => {
            let provisioned = members.get("initialization").and_then(|it| it.get("provisioned"));
            members.insert("ready".into(), json!(provisioned == Some(&Value::Bool(true))));
        }
        Conditions => list(members, "conditions").into_iter().for_each(conditions::antiquate),
        MayBeZero(_) | OnlyOld(..) | Rule { .. } => {}
    }
}

fn carry(members: &mut Members, from: &str, to: &str, change: fn(Value) -> Option<Value>) {
    if let Some(value) = take(members, from).and_then(change) {
        put(members, to, value);
    }
}

fn take(members: &mut Members, path: &str) -> Option<Value> {
    match path.split_once('.') {
        Some((first, rest)) => take(members.get_mut(first)?.as_object_mut()?, rest),
        None => members.remove(path),
    }
}

fn put(members: &mut Members, path: &str, value: Value) {
    let Some((first, rest)) = path.split_once('.') else {
        members.insert(path.into(), value);
        return;
    };
    if let Value::Object(inner) = members.entry(first).or_insert_with(|| json!({})) {
        put(inner, rest, value);
    }
}

fn list<'a>(members: &'a mut Members, name: &str) -> Option<&'a mut [Value]> {
    Some(members.get_mut(name)?.as_array_mut()?)
}

fn remove_if_zero(members: &mut Members, name: &str) {
    if members.get(name).is_some_and(|it| [json!(""), json!(0), json!([]), json!({})].contains(it))
    {
        members.remove(name);
    }
}

fn negate(value: Value) -> Option<Value> {
    Some(Value::Bool(!value.as_bool()?))
}

fn list_by_name(map: Value) -> Option<Value> {
    let Value::Object(map) = map else { return None };
    let mut entries: Vec<_> = map.into_iter().collect();
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    let item = |(name, mut item): (String, Value)| {
        item.as_object_mut()?.insert("name".into(), name.into());
        Some(item)
    };
    Some(entries.into_iter().filter_map(item).collect())
}

fn map_by_name(list: Value) -> Option<Value> {
    let Value::Array(list) = list else { return None };
    let entry = |mut item: Value| {
        let name = item.as_object_mut()?.remove("name")?;
        Some((name.as_str()?.to_owned(), item))
    };
    Some(Value::Object(list.into_iter().filter_map(entry).collect()))
}

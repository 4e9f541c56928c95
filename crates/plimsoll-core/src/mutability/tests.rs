use proptest::{collection, prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;

const TABLE: Table = Table::new(&[
    Field::mutable("spec.identity"),
    Field::immutable("spec.identity.region", "why"),
    Field::set_once("spec.groups", "why"),
    Field::mutable("spec.groups.rules"),
    Field::set_once("spec.endpoint.host", "why"),
    Field::immutable("spec.ports", "why"),
    Field::mutable("spec.ports[*].tags"),
    Field::immutable("spec.ports[*].id", "why").unless(|change| {
        change.index.is_some_and(|index| *change.new == change.old_object["status"]["ids"][index])
    }),
]);

fn refusals(table: Table, old: &Value, new: &Value) -> Vec<Refusal> {
    let old = json!({ "spec": old, "status": { "ids": ["a", "b"] } });
    table.refusals(&old, &json!({ "spec": new, "metadata": { "labels": { "new": "label" } } }))
}

#[test]
fn each_class_allows_what_it_says() {
    let cases = json!([
        [{ "identity": { "name": "a" } }, { "identity": { "name": "b" } }, null],
        [{ "identity": { "region": "a" } }, {}, "spec.identity.region: cannot be removed: why"],
        [{}, { "groups": {} }, null],
        [{ "groups": {} }, { "groups": { "rules": [1] } }, null],
        [{ "groups": {} }, {}, "spec.groups: cannot be removed: why"],
        [{ "groups": {} }, { "groups": { "x": 1 } }, "spec.groups.x: cannot be added: why"],
        [{ "endpoint": {} }, {}, null],
        [{ "endpoint": { "host": "" } }, { "endpoint": { "host": "a" } }, null],
        [{ "endpoint": { "host": "a" } }, {}, "spec.endpoint.host: cannot be removed: why"],
        [{ "ports": [] }, { "ports": null }, null],
        [{ "ports": [{}] }, { "ports": [{ "tags": ["a"] }] }, null],
        [{ "ports": [{}] }, { "ports": [{}, {}] }, "spec.ports: cannot gain or lose items: why"],
        [{ "ports": [{}, {}] }, { "ports": [{}, { "id": "b" }] }, null],
        [{ "ports": [{}] }, { "ports": [{ "id": "b" }] }, "spec.ports[0].id: cannot be added: why"],
        [
            { "portsmouth": 1 }, { "portsmouth": 2 },
            "spec.portsmouth: cannot be changed: it is not known to be safe to change"
        ],
    ]);
    for case in cases.as_array().unwrap() {
        let found: Vec<_> =
            refusals(TABLE, &case[0], &case[1]).iter().map(Refusal::to_string).collect();
        assert_eq!(found, Vec::from_iter(case[2].as_str()), "{case}");
    }
}

#[test]
fn a_table_is_held_against_a_schema() {
    let schema = json!({ "properties": { "status": {}, "spec": { "properties": {
        "identity": { "properties": { "name": {}, "region": {} } },
        "groups": { "properties": { "rules": { "items": {} } } },
        "endpoint": { "properties": { "host": {}, "port": {} } },
        "ports": { "items": { "properties": { "tags": {}, "mac": {} } } },
        "portsmouth": {},
    } } } });
    assert_eq!(TABLE.unclassified(&schema), ["spec.endpoint.port", "spec.portsmouth"]);
    assert_eq!(TABLE.unknown(&schema), ["spec.ports[*].id"]);
}

const FROZEN: Table = Table::new(&[Field::immutable("spec", "why")]);

/// Few names and values, so that two draws overlap and meet the entries of `TABLE`.
fn specs() -> impl Strategy<Value = Value> {
    fn object(values: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
        let names = prop::sample::select(&["identity", "region", "groups", "ports", "tags"][..]);
        collection::btree_map(names, values, 0..4).prop_map(|members| json!(members))
    }
    let leaves = vec![json!(null), json!(""), json!("a"), json!(0), json!(false), json!([])];
    object(prop::sample::select(leaves).prop_recursive(3, 16, 3, |inner| {
        prop_oneof![collection::vec(inner.clone(), 0..3).prop_map(Value::Array), object(inner)]
    }))
}

/// The same meaning, with unset members left out and unset items null.
fn tidy(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            let members = members.iter().map(|(name, member)| (name.clone(), tidy(member)));
            members.filter(|(_, member)| !member.is_null()).collect()
        }
        Value::Array(items) if !items.is_empty() => items.iter().map(tidy).collect(),
        _ if *value == json!("") || *value == json!([]) => Value::Null,
        _ => value.clone(),
    }
}

fn at(spec: &Value, field: &str) -> Value {
    let pointer = field["spec".len()..].replace(['.', '['], "/").replace(']', "");
    spec.pointer(&pointer).map_or(Value::Null, tidy)
}

fn fields(refusals: Vec<Refusal>) -> Vec<String> {
    refusals.into_iter().map(|refusal| refusal.field).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(11),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn spelling_unset_differently_is_no_change(spec in specs()) {
        prop_assert_eq!(refusals(FROZEN, &spec, &tidy(&spec)), []);
        prop_assert_eq!(refusals(TABLE, &tidy(&spec), &spec), []);
    }

    #[test]
    fn no_change_of_meaning_escapes_an_immutable_entry(old in specs(), new in specs()) {
        prop_assert_eq!(refusals(FROZEN, &old, &new).is_empty(), tidy(&old) == tidy(&new));
        prop_assert_eq!(fields(refusals(FROZEN, &old, &new)), fields(refusals(FROZEN, &new, &old)));
    }

    #[test]
    fn a_refusal_names_a_field_that_changed(old in specs(), new in specs()) {
        for field in fields(refusals(TABLE, &old, &new)) {
            prop_assert_ne!(at(&old, &field), at(&new, &field), "{}", field);
        }
    }

    #[test]
    fn the_most_specific_entry_wins(old in specs(), new in specs()) {
        const NESTED: Table = Table::new(&[
            Field::mutable("spec.ports.tags"),
            Field::immutable("spec.ports", "why"),
            Field::mutable("spec"),
        ]);
        let inside = |spec: &Value| json!({ "ports": { "tags": spec }, "other": spec });
        prop_assert_eq!(refusals(NESTED, &inside(&old), &inside(&new)), []);
        let beside = |spec: &Value| json!({ "ports": { "other": spec } });
        let admitted = refusals(NESTED, &beside(&old), &beside(&new)).is_empty();
        prop_assert_eq!(admitted, tidy(&old) == tidy(&new));
    }
}

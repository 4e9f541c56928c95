//! What holds for all objects, which are generated from the schemas.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{RngSeed, TestRunner};

use super::*;

/// Values for a schema. `zeros` allows empty strings, lists and objects where the schema does.
fn values(schema: &Value, zeros: bool) -> BoxedStrategy<Value> {
    let at_least = |keyword: &str| usize::from(!zeros || schema[keyword].as_f64() >= Some(1.0));
    if let Some(choices) = schema["enum"].as_array() {
        return select(choices.clone()).boxed();
    }
    match (schema["type"].as_str(), schema["properties"].as_object()) {
        (Some("object"), Some(members)) => {
            let required = schema["required"].as_array().cloned().unwrap_or_default();
            let (required, optional): (Vec<_>, Vec<_>) = (members.iter())
                .map(|(name, schema)| (Just(name.clone()), values(schema, zeros)))
                .partition(|(name, _)| required.contains(&json!(name.0)));
            let most = if schema["maxProperties"] == 1 { 1 } else { optional.len() };
            let least = if required.is_empty() { at_least("minProperties") } else { 0 };
            subsequence(optional, least..=most)
                .prop_flat_map(move |chosen| [required.clone(), chosen].concat())
                .prop_map(Value::from_iter)
                .boxed()
        }
        (Some("object"), None) => {
            let values = values(&schema["additionalProperties"], zeros);
            btree_map("[a-c]", values, at_least("minProperties")..3)
                .prop_map(Value::from_iter)
                .boxed()
        }
        (Some("array"), _) => vec(values(&schema["items"], zeros), at_least("minItems")..3)
            .prop_map(Value::from)
            .boxed(),
        (Some("boolean"), _) => any::<bool>().prop_map(Value::from).boxed(),
        (Some("integer"), _) => (at_least("minimum")..4).prop_map(Value::from).boxed(),
        _ => {
            let words = ["", "Ready", "Degraded", "True", "False"].map(Value::from);
            select(words[at_least("minLength")..].to_vec()).boxed()
        }
    }
}

fn for_all_objects(version: &str, zeros: bool, check: impl Fn(&Value, &Value)) {
    for kind in KINDS {
        let mut schema = schema_of(kind, version);
        let sections = schema["properties"].as_object_mut().unwrap();
        sections.retain(|name, _| ["spec", "status"].contains(&name.as_str()));
        let other = schema_of(kind, if version == "v1beta1" { "v1beta2" } else { "v1beta1" });
        let config = ProptestConfig {
            cases: 50,
            rng_seed: RngSeed::Fixed(14),
            failure_persistence: None,
            max_shrink_iters: 200,
            ..ProptestConfig::default()
        };
        let verdict = TestRunner::new(config).run(&values(&schema, zeros), |sections| {
            check(&object(kind, version, sections), &other);
            Ok(())
        });
        verdict.unwrap();
    }
}

#[test]
fn v1beta1_survives_a_round_trip() {
    for_all_objects("v1beta1", true, |old, schema| {
        assert_fits(&up(old), schema);
        assert_eq!(down(&up(old)), *old);
    });
}

#[test]
fn v1beta2_survives_a_round_trip() {
    for_all_objects("v1beta2", true, |new, schema| {
        assert_fits(&down(new), schema);
        assert_eq!(up(&down(new)), *new);
    });
}

/// The annotation would hide a field that the table loses.
#[test]
fn ordinary_specs_need_no_annotation() {
    for_all_objects("v1beta2", false, |new, _| {
        let mut new = new.clone();
        new.pointer_mut("/spec/template").map(|it| it.as_object_mut().unwrap().remove("metadata"));
        assert_eq!(keepsake(&down(&new))["spec"], Value::Null);
    });
    for_all_objects("v1beta1", false, |old, _| {
        let mut old = old.clone();
        for at in ["", "/bastion/spec", "/template/spec", "/template/spec/bastion/spec"] {
            let machine = old.pointer_mut(&format!("/spec{at}")).and_then(Value::as_object_mut);
            machine.filter(|it| it.contains_key("flavorID")).map(|it| it.remove("flavor"));
        }
        assert_eq!(keepsake(&up(&old))["spec"], Value::Null);
    });
}

#[test]
fn a_stale_copy_hides_nothing() {
    let previous = std::cell::RefCell::new(Value::Null);
    for_all_objects("v1beta1", true, |old, _| {
        let stale = previous.replace(old.clone());
        let mut plain = up(old);
        plain["metadata"] = json!({"name": "a"});
        let mut burdened = plain.clone();
        burdened["metadata"]["annotations"] = json!({ANNOTATION: stale.to_string()});
        let returned = up(&down(&burdened));
        assert_eq!((&returned["spec"], &returned["status"]), (&plain["spec"], &plain["status"]));
    });
}

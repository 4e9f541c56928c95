//! Cases go through the webhooks as the apiserver would send them.

mod create;
mod fuzz;
mod update;

use plimsoll_kube::Review;
use serde_json::Value;

use super::{tables, webhooks};
use crate::api::tests::*;

fn refusals(review: Review<&Value>) -> Vec<String> {
    let ending = format!("-{}", review.new["kind"].as_str().unwrap().to_lowercase());
    webhooks().iter().find(|webhook| webhook.path().ends_with(&ending)).unwrap().review(review)
}

/// `field` is the one field that is refused, or empty if the object is admitted.
#[track_caller]
fn assert_verdict(review: Review<&Value>, field: &str) {
    let spec = &review.new["spec"];
    let refusals = refusals(review);
    let fields: Vec<_> = refusals.iter().map(|it| it.split_once(": ").unwrap().0).collect();
    let expected = Vec::from_iter(Some(field).filter(|field| !field.is_empty()));
    assert_eq!(fields, expected, "{spec}: {refusals:?}");
}

#[test]
fn every_spec_field_has_a_class() {
    for (kind, table) in [
        (CLUSTER, tables::CLUSTER),
        (CLUSTER_TEMPLATE, tables::CLUSTER_TEMPLATE),
        (MACHINE, tables::MACHINE),
        (MACHINE_TEMPLATE, tables::MACHINE_TEMPLATE),
        (SERVER, tables::SERVER),
        (POOL, super::shared::POOL),
        (IDENTITY, super::shared::IDENTITY),
    ] {
        assert_eq!(table.unclassified(&schema(kind)), [""; 0], "{kind}");
        assert_eq!(table.unknown(&schema(kind)), [""; 0], "{kind}");
    }
}

#[test]
fn upstream_templates_are_admitted() {
    for object in upstream_objects().unwrap_or_default() {
        assert_verdict(Review::create(&object), "");
    }
}

//! Objects go through both webhooks here, as they would in an apiserver.

mod create;
mod defaults;
mod fuzz;
mod pool;
mod update;

use plimsoll_kube::Review;
use serde_json::Value;

use super::webhooks;
pub(crate) use crate::api::tests::*;

/// The object as it would be stored, or the refusals.
fn admit(mut review: Review<Value>, gates: &[&str]) -> Result<Value, Vec<String>> {
    let kind = review.new["kind"].as_str().unwrap().to_lowercase();
    let mut refusals = Vec::new();
    for webhook in webhooks().iter().filter(|webhook| webhook.path().ends_with(&kind)) {
        let mut seen = Review::create(&review.new).with_dry_run(review.dry_run);
        seen.old = review.old.as_ref();
        let seen = gates.iter().fold(seen, |seen, gate| seen.with_gate(gate));
        refusals.extend(webhook.review(seen.clone()));
        review.new = webhook.defaulted(seen);
    }
    if refusals.is_empty() { Ok(review.new) } else { Err(refusals) }
}

pub(crate) fn created(kind: &str, patch: &str) -> Value {
    admit(Review::create(sample(kind, patch)), &[]).unwrap()
}

fn update(old: &Value, patch: &str) -> Result<Value, Vec<String>> {
    admit(Review::update(old.clone(), edited(old, patch)), &[])
}

#[track_caller]
fn assert_refused(result: Result<Value, Vec<String>>, expected: &str) {
    let refusals = result.expect_err(expected);
    assert!(refusals.iter().any(|it| it.contains(expected)), "{expected} is not in {refusals:#?}");
}

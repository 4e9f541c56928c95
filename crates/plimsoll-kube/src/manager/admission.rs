//! Serves webhooks in the apiserver's AdmissionReview protocol.

use std::time::Instant;

use axum::{Json, Router, routing::post};
use http::StatusCode;
use json_patch::Patch;
use k8s_openapi::ByteString;
use prometheus_client::metrics::{
    counter::Counter,
    family::Family,
    histogram::{Histogram, exponential_buckets},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::{bodies::Bodies, conversion};
use crate::{Metrics, Review, Settings, Webhook, lean::Lean, webhook::Job};

/// Two objects of the 3 MiB that the apiserver accepts, and their envelope.
const MAX_REVIEW_BYTES: usize = 7 << 20;
const REVIEW_BYTES_AT_ONCE: usize = 64 << 20;

/// kube's own type would decode the objects, and [`Webhook`] decides whether to.
#[derive(Deserialize)]
struct AdmissionReview {
    request: AdmissionRequest,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionRequest {
    uid: String,
    /// Absent from a deletion.
    object: Option<Lean>,
    old_object: Option<Lean>,
    #[serde(default)]
    dry_run: bool,
}

pub(super) fn routes(
    webhooks: impl IntoIterator<Item = Webhook>,
    settings: &Settings,
    metrics: &Metrics,
) -> Router {
    let gates = settings.feature_gates.iter().filter(|(_, on)| **on);
    let gates: Vec<_> = gates.map(|(name, _)| name.clone()).collect();
    let requests = Family::<[(&str, String); 2], Counter>::default();
    let seconds = Histogram::new(exponential_buckets(0.001, 4.0, 7));
    metrics.register("plimsoll_webhook_requests", "Admission reviews answered", requests.clone());
    metrics.register(
        "plimsoll_webhook_duration_seconds",
        "Time to judge a review",
        seconds.clone(),
    );

    let reviews = Bodies::new(MAX_REVIEW_BYTES, REVIEW_BYTES_AT_ONCE);
    let conversions = conversion::bodies();
    let mut routes = Router::new();
    for webhook in webhooks {
        if let Job::Convert(convert) = webhook.job {
            routes = routes.route(&webhook.path(), conversions.limit(conversion::route(convert)));
            continue;
        }
        let (path, requests, seconds) = (webhook.path(), requests.clone(), seconds.clone());
        let gates = gates.clone();
        let handler = move |Json(AdmissionReview { request })| async move {
            let started = Instant::now();
            let (kind, uid) = (webhook.resource.kind.clone(), request.uid.clone());
            let judged = match webhook.job {
                // A default can be a new RSA key, and the Lease must be renewed meanwhile.
                Job::Fill(_) => spawn_blocking(move || judge(&webhook, request, gates)).await,
                _ => Ok(judge(&webhook, request, gates)),
            };
            let (refusals, patch) = judged.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
            seconds.observe(started.elapsed().as_secs_f64());
            let result = if refusals.is_empty() { "admitted" } else { "refused" };
            requests.get_or_create(&[("kind", kind), ("result", result.into())]).inc();
            Ok::<_, StatusCode>(Json(verdict(&uid, &refusals, &patch)))
        };
        routes = routes.route(&path, reviews.limit(post(handler)));
    }
    routes
}

/// The refusals, and the defaults.
fn judge(webhook: &Webhook, request: AdmissionRequest, gates: Vec<String>) -> (Vec<String>, Patch) {
    let Some(Lean(new)) = &request.object else { return Default::default() };
    let old = request.old_object.as_ref().map(|it| &it.0);
    let review = Review { new, old, dry_run: request.dry_run, gates };
    match webhook.job {
        Job::Fill(_) => (Vec::new(), json_patch::diff(new, &webhook.defaulted(review))),
        _ => (webhook.review(review), Patch::default()),
    }
}

fn verdict(uid: &str, refusals: &[String], patch: &Patch) -> Value {
    let mut response = json!({ "uid": uid, "allowed": refusals.is_empty() });
    if !refusals.is_empty() {
        response["status"] =
            json!({ "code": 422, "reason": "Invalid", "message": refusals.join("; ") });
    }
    if !patch.is_empty() {
        response["patchType"] = json!("JSONPatch");
        response["patch"] = json!(ByteString(json!(patch).to_string().into_bytes()));
    }
    json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response })
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::coordination::v1::Lease;
    use plimsoll_lab::fuzz::{Format, Fuzzer};

    use super::*;

    #[test]
    fn fuzz_admission_reviews() {
        let validating = Webhook::validating::<Lease>(|review| {
            Vec::from_iter(review.old.as_ref().map(|_| "spec: is immutable".into()))
        });
        let defaulting = Webhook::defaulting::<Lease>(|_, object| object["filled"] = json!(true));
        let serve = |body: &[u8]| {
            let mut verdicts = String::new();
            for webhook in [&validating, &defaulting] {
                let Json(AdmissionReview { request }) =
                    Json::from_bytes(body).map_err(|error| error.body_text())?;
                let uid = request.uid.clone();
                let (refusals, patch) = judge(webhook, request, Vec::new());
                assert!(patch.iter().all(|change| change.path().as_str() == "/filled"), "{patch}");
                let verdict = verdict(&uid, &refusals, &patch);
                assert_eq!(verdict["response"]["uid"], uid);
                verdicts += &verdict.to_string();
            }
            Ok(verdicts)
        };
        let lease = |seconds: u8| {
            let metadata = json!({"name": "a", "managedFields": [{"manager": "b"}]});
            json!({"metadata": metadata, "spec": {"leaseDurationSeconds": seconds}, "status": {}})
        };
        let seeds = [
            json!({"uid": "u", "object": lease(1), "dryRun": true}),
            json!({"uid": "u", "object": lease(2), "oldObject": lease(1)}),
            json!({"uid": "u", "object": null, "oldObject": lease(1)}),
        ];
        let seeds = seeds.map(|request| json!({"request": request}).to_string());
        Fuzzer::new(Format::Json, seeds).run(2000, serve).unwrap();
    }
}

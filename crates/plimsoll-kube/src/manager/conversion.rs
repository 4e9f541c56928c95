//! Serves a conversion in the apiserver's ConversionReview protocol.

use axum::Json;
use axum::routing::{MethodRouter, post};
use serde::Deserialize;
use serde_json::{Value, json};

use super::bodies::Bodies;
use crate::{lean::Lean, webhook::Convert};

/// The apiserver sends a whole list in one review.
const MAX_REVIEW_BYTES: usize = 128 << 20;
/// Leaves room for single objects beside the largest list.
const REVIEW_BYTES_AT_ONCE: usize = 160 << 20;

#[derive(Deserialize)]
struct ConversionReview {
    request: ConversionRequest,
}

#[derive(Deserialize)]
struct ConversionRequest {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    api_version: String,
    /// The apiserver puts their managed fields back.
    objects: Vec<Lean>,
}

pub(super) fn bodies() -> Bodies {
    Bodies::new(MAX_REVIEW_BYTES, REVIEW_BYTES_AT_ONCE)
}

pub(super) fn route(convert: Convert) -> MethodRouter {
    let handler = move |Json(ConversionReview { request })| async move {
        let mut review =
            json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview"});
        // Inside the macro, it would be copied.
        review["response"] = answer(request, convert);
        Json(review)
    };
    post(handler)
}

fn answer(request: ConversionRequest, convert: Convert) -> Value {
    let ConversionRequest { uid, api_version, objects } = request;
    let version = api_version.rsplit('/').next().unwrap_or_default();
    let converted = objects.into_iter().map(|Lean(object)| {
        if object["apiVersion"] == api_version {
            return Ok(object);
        }
        let name = object["metadata"]["name"].clone();
        let mut object = convert(object, version).map_err(|why| format!("{name}: {why}"))?;
        if let Some(fields) = object.as_object_mut() {
            fields.insert("apiVersion".into(), json!(api_version));
        }
        Ok(object)
    });
    match converted.collect::<Result<Vec<_>, String>>() {
        Ok(objects) => {
            let mut response = json!({ "uid": uid, "result": { "status": "Success" } });
            response["convertedObjects"] = Value::Array(objects);
            response
        }
        Err(why) => json!({ "uid": uid, "result": { "status": "Failed", "message": why } }),
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_lab::fuzz::{Format, Fuzzer};

    use super::*;

    fn converted(objects: Value) -> Value {
        let request =
            json!({ "uid": "u", "desiredAPIVersion": "a.example/v2", "objects": objects });
        answer(serde_json::from_value(request).unwrap(), name_the_version)
    }

    fn name_the_version(mut object: Value, version: &str) -> Result<Value, String> {
        object.get("spec").ok_or("has no spec")?;
        object["spec"] = json!(version);
        Ok(object)
    }

    #[test]
    fn only_objects_of_another_version_are_converted() {
        let objects = json!([
            { "apiVersion": "a.example/v1", "spec": "old" },
            { "apiVersion": "a.example/v2", "spec": "new" },
        ]);
        let expected = json!([
            { "apiVersion": "a.example/v2", "spec": "v2" },
            { "apiVersion": "a.example/v2", "spec": "new" },
        ]);
        assert_eq!(converted(objects)["convertedObjects"], expected);
    }

    #[test]
    fn a_failure_names_its_object() {
        let response = converted(json!([{ "metadata": { "name": "b" } }]));
        assert_eq!(
            response["result"],
            json!({"status": "Failed", "message": "\"b\": has no spec"})
        );
    }

    #[test]
    fn fuzz_conversion_reviews() {
        let metadata = json!({"name": "a", "managedFields": [{"manager": "b"}]});
        let objects = ["a.example/v1", "a.example/v2"]
            .map(|version| json!({"apiVersion": version, "metadata": metadata, "spec": {}}));
        let request = json!({"uid": "u", "desiredAPIVersion": "a.example/v2", "objects": objects});
        let serve = |body: &[u8]| {
            let Json(ConversionReview { request }) =
                Json::from_bytes(body).map_err(|error| error.body_text())?;
            let (uid, version) = (request.uid.clone(), request.api_version.clone());
            let count = request.objects.len();
            let response = answer(request, name_the_version);
            assert_eq!(response["uid"], uid);
            match response["convertedObjects"].as_array() {
                Some(objects) => {
                    assert_eq!(objects.len(), count);
                    assert!(objects.iter().all(|object| object["apiVersion"] == version));
                }
                None => assert_eq!(response["result"]["status"], "Failed"),
            }
            Ok(response.to_string())
        };
        let seed = json!({"request": request}).to_string();
        Fuzzer::new(Format::Json, [seed]).run(2000, serve).unwrap();
    }
}

//! Our CRDs against the lifecycle-manager's: what it accepts, we accept, and default and merge alike.

use plimsoll_lab::upstream;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;

#[test]
fn every_upstream_field_has_its_match() {
    let mut departures = Vec::new();
    for ours in crds() {
        let Some(text) = upstream::read(&format!("kyma/crds/{}.yaml", ours.spec.names.plural))
        else {
            return;
        };
        let theirs: Value = serde_saphyr::from_str(&text).unwrap();
        for version in theirs["spec"]["versions"].as_array().unwrap() {
            let same = ours.spec.versions.iter().find(|it| version["name"] == it.name).unwrap();
            assert!(version["served"] == same.served && version["storage"] == same.storage);
        }
        departures.extend(upstream::departures(&json!(ours), &theirs, "v1beta2"));
    }
    // `managed` has a default, so whether it is also required makes no difference.
    assert_eq!(departures, ["Kyma.spec.modules[]: required"]);
}

#[test]
fn upstreams_samples_lose_nothing_in_our_types() {
    fn is_within(part: &Value, whole: &Value) -> bool {
        match part {
            Value::Object(fields) => fields.iter().all(|(name, it)| is_within(it, &whole[name])),
            Value::Array(items) => items.iter().enumerate().all(|(n, it)| is_within(it, &whole[n])),
            _ => part == whole,
        }
    }
    fn check<K: DeserializeOwned + Serialize>(file: &str) {
        let Some(text) = upstream::read(&format!("kyma/samples/{file}.yaml")) else { return };
        let sample: Value = serde_saphyr::from_str(&text).unwrap();
        let kept = json!(serde_json::from_value::<K>(sample.clone()).unwrap());
        assert!(is_within(&sample["spec"], &kept["spec"]), "{file}: {kept:#}");
    }
    check::<Kyma>("kyma");
    check::<Manifest>("manifest");
    check::<ModuleReleaseMeta>("modulereleasemeta");
    check::<ModuleTemplate>("moduletemplate");
}

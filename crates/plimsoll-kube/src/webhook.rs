//! Validating admission, as a plain function of the old and the new object.

use std::sync::Arc;

use kube::{Resource, core::ApiResource};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A create or an update that awaits a verdict.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Review<K> {
    pub new: K,
    /// None on creation, and when the stored object cannot be decoded and is being repaired.
    pub old: Option<K>,
    pub dry_run: bool,
}

impl<K> Review<K> {
    pub fn create(new: K) -> Self {
        Self { new, old: None, dry_run: false }
    }

    pub fn update(old: K, new: K) -> Self {
        Self { new, old: Some(old), dry_run: false }
    }

    #[must_use]
    pub fn with_dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

type Validate = dyn Fn(Review<&Value>) -> Vec<String> + Send + Sync;

/// Checks the creates and updates of one kind. While it cannot be reached, they are refused.
#[derive(Clone)]
pub struct Webhook {
    pub(crate) resource: ApiResource,
    validate: Arc<Validate>,
}

impl Webhook {
    /// `validate` returns one refusal per offending field; none admits the object.
    ///
    /// It is not asked about an update that leaves `spec` as it was, so an object that today's
    /// rules refuse can still be labelled and released.
    pub fn validating<K>(validate: fn(&Review<K>) -> Vec<String>) -> Self
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + 'static,
    {
        let validate = move |Review { new, old, dry_run }: Review<&Value>| match decode(new) {
            Ok(new) => {
                validate(&Review { new, old: old.and_then(|old| decode(old).ok()), dry_run })
            }
            Err(refusal) => vec![refusal],
        };
        Self { resource: ApiResource::erase::<K>(&()), validate: Arc::new(validate) }
    }

    /// The URL path at which it is served.
    pub fn path(&self) -> String {
        let ApiResource { group, version, kind, .. } = &self.resource;
        format!("/validate-{}-{version}-{}", group.replace('.', "-"), kind.to_lowercase())
    }

    /// The refusals for objects as the apiserver sends them.
    pub fn review(&self, review: Review<&Value>) -> Vec<String> {
        if review.old.is_some_and(|old| old.get("spec") == review.new.get("spec")) {
            return Vec::new();
        }
        (self.validate)(review)
    }
}

/// A status that cannot be decoded is left out: the user did not write it and cannot repair it.
fn decode<K: DeserializeOwned>(object: &Value) -> Result<K, String> {
    serde_path_to_error::deserialize(object).or_else(|_| {
        let mut object = object.clone();
        object.as_object_mut().and_then(|fields| fields.remove("status"));
        serde_path_to_error::deserialize(object)
            .map_err(|error| format!("{}: {}", error.path(), error.inner()))
    })
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::coordination::v1::Lease;
    use serde_json::json;

    use super::*;

    fn fixed_duration() -> Webhook {
        Webhook::validating::<Lease>(|review| match &review.old {
            Some(old) if old.spec != review.new.spec => vec!["spec: is immutable".into()],
            _ => Vec::new(),
        })
    }

    fn lease(seconds: impl Into<Value>) -> Value {
        json!({ "metadata": {}, "spec": { "leaseDurationSeconds": seconds.into() } })
    }

    #[test]
    fn the_path_follows_the_kubebuilder_convention() {
        assert_eq!(fixed_duration().path(), "/validate-coordination-k8s-io-v1-lease");
    }

    #[test]
    fn the_function_judges_a_changed_spec() {
        let refusals = fixed_duration().review(Review::update(&lease(1), &lease(2)));
        assert_eq!(refusals, ["spec: is immutable"]);
    }

    #[test]
    fn an_undecodable_new_object_is_refused_by_field() {
        let refusals = fixed_duration().review(Review::create(&lease("long")));
        assert!(refusals[0].starts_with("spec.leaseDurationSeconds: invalid type"), "{refusals:?}");
    }

    #[test]
    fn an_undecodable_stored_object_can_be_labelled_and_repaired() {
        let stored = lease("long");
        let mut labelled = stored.clone();
        labelled["metadata"]["labels"] = json!({ "a": "b" });
        assert!(fixed_duration().review(Review::update(&stored, &labelled)).is_empty());
        assert!(fixed_duration().review(Review::update(&stored, &lease(1))).is_empty());
    }
}

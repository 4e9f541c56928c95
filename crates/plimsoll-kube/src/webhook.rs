//! Admission and conversion, as plain functions of the objects that the apiserver sends.

use std::sync::Arc;

use kube::{Resource, core::ApiResource};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A create or an update that awaits a verdict.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Review<K> {
    /// The object as it would be stored.
    pub new: K,
    /// None on creation, and when the stored object cannot be decoded and is being repaired.
    pub old: Option<K>,
    /// Whether nothing will be stored.
    pub dry_run: bool,
    /// The feature gates that were turned on.
    pub(crate) gates: Vec<String>,
}

impl<K> Review<K> {
    /// The review of a new object, for tests.
    pub fn create(new: K) -> Self {
        Self { new, old: None, dry_run: false, gates: Vec::new() }
    }

    /// The review of a change, for tests.
    pub fn update(old: K, new: K) -> Self {
        Self { old: Some(old), ..Self::create(new) }
    }

    /// The same review, as a dry run or not.
    #[must_use]
    pub fn with_dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_gate(mut self, name: &str) -> Self {
        self.gates.push(name.into());
        self
    }

    /// Whether `--feature-gates` turned a gate on.
    pub fn has_gate(&self, name: &str) -> bool {
        self.gates.iter().any(|gate| gate == name)
    }
}

type Validate = dyn Fn(Review<&Value>) -> Vec<String> + Send + Sync;
type Fill = dyn Fn(Review<&Value>, &mut Value) + Send + Sync;
pub(crate) type Convert = fn(Value, &str) -> Result<Value, String>;

#[derive(Clone)]
pub(crate) enum Job {
    Validate(Arc<Validate>),
    Fill(Arc<Fill>),
    Convert(Convert),
}

/// Validates, defaults or converts one kind. While it cannot be reached, what needs it is refused.
#[derive(Clone)]
pub struct Webhook {
    pub(crate) resource: ApiResource,
    pub(crate) job: Job,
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
        let validate = move |review: Review<&Value>| match review.decode() {
            Ok(review) => validate(&review),
            Err(refusal) => vec![refusal],
        };
        Self::of::<K>(Job::Validate(Arc::new(validate)))
    }

    /// `fill` edits the new object as it was sent, so that only what it touches is patched.
    ///
    /// It is not asked about an update that leaves `spec` as it was, so a new default never
    /// reaches a stored object through a label, nor about an object that validation will refuse
    /// as undecodable.
    pub fn defaulting<K>(fill: fn(&Review<K>, &mut Value)) -> Self
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + 'static,
    {
        let fill = move |review: Review<&Value>, object: &mut Value| {
            review.decode().iter().for_each(|review| fill(review, object));
        };
        Self::of::<K>(Job::Fill(Arc::new(fill)))
    }

    /// `convert` takes an object of one version of the kind and another version's name, such as
    /// `v1beta1`. It need not set `apiVersion`.
    pub fn converting<K: Resource<DynamicType = ()>>(
        convert: fn(Value, &str) -> Result<Value, String>,
    ) -> Self {
        Self::of::<K>(Job::Convert(convert))
    }

    fn of<K: Resource<DynamicType = ()>>(job: Job) -> Self {
        Self { resource: ApiResource::erase::<K>(&()), job }
    }

    /// The URL path at which it is served.
    #[doc(hidden)]
    pub fn path(&self) -> String {
        let ApiResource { group, version, kind, .. } = &self.resource;
        let (group, kind) = (group.replace('.', "-"), kind.to_lowercase());
        match self.job {
            Job::Validate(_) => format!("/validate-{group}-{version}-{kind}"),
            Job::Fill(_) => format!("/mutate-{group}-{version}-{kind}"),
            Job::Convert(_) => format!("/convert-{group}-{kind}"),
        }
    }

    /// Whether it is for objects of this kind.
    #[doc(hidden)]
    pub fn is_for(&self, kind: &str) -> bool {
        self.resource.kind == kind
    }

    /// An object in another version, such as `v1beta2`. Only a converting webhook has an answer.
    #[doc(hidden)]
    pub fn converted(&self, object: &Value, version: &str) -> Option<Result<Value, String>> {
        let Job::Convert(convert) = self.job else { return None };
        Some(convert(object.clone(), version))
    }

    /// The refusals for objects as the apiserver sends them. Only a validating webhook has any.
    pub fn review(&self, review: Review<&Value>) -> Vec<String> {
        match &self.job {
            Job::Validate(validate) if review.changes_spec() => validate(review),
            _ => Vec::new(),
        }
    }

    /// The new object with its defaults. Only a defaulting webhook adds any.
    pub fn defaulted(&self, review: Review<&Value>) -> Value {
        let mut object = review.new.clone();
        match &self.job {
            Job::Fill(fill) if review.changes_spec() => fill(review, &mut object),
            _ => {}
        }
        object
    }
}

impl Review<&Value> {
    fn changes_spec(&self) -> bool {
        self.old.is_none_or(|old| old.get("spec") != self.new.get("spec"))
    }

    fn decode<K: DeserializeOwned>(&self) -> Result<Review<K>, String> {
        let old = self.old.and_then(|old| decode(old).ok());
        Ok(Review { new: decode(self.new)?, old, dry_run: self.dry_run, gates: self.gates.clone() })
    }
}

/// A status that cannot be decoded is left out: the user did not write it and cannot repair it.
fn decode<K: DeserializeOwned>(object: &Value) -> Result<K, String> {
    serde_path_to_error::deserialize(object).or_else(|_| {
        let mut object = object.clone();
        object.as_object_mut().and_then(|fields| fields.remove("status"));
        serde_path_to_error::deserialize(&object)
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
    fn defaults_reach_a_new_or_changed_spec_and_no_other() {
        let webhook = Webhook::defaulting::<Lease>(|_, object| {
            object["spec"]["holderIdentity"] = json!("nobody");
        });
        let holder = |review| webhook.defaulted(review)["spec"]["holderIdentity"].clone();
        let (one, two, broken) = (lease(1), lease(2), lease("long"));
        assert_eq!(holder(Review::create(&one)), "nobody");
        assert_eq!(holder(Review::update(&one, &two)), "nobody");
        assert_eq!(holder(Review::update(&one, &one)), Value::Null);
        assert_eq!(holder(Review::create(&broken)), Value::Null);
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

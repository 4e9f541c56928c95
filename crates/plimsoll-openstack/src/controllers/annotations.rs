//! What an object must remember across a move, which drops status. These keys and the forms of
//! their values are stored in users' clusters, and must stay readable.

use kube::api::ObjectMeta;

/// `<project id>@<region>`: where the object's resources are.
pub(super) const PROJECT: &str = "plimsoll.infrastructure.cluster.x-k8s.io/project";
/// A JSON list of every tag that we may have set, so that one dropped from the spec can be told
/// from someone else's.
pub(super) const TAGS: &str = "plimsoll.infrastructure.cluster.x-k8s.io/tags";
/// Present if the object had its finalizer before we first saw it.
pub(super) const TAKEN_OVER: &str = "plimsoll.infrastructure.cluster.x-k8s.io/taken-over";
/// The id of the API's floating IP if we allocated it, or else [`BORROWED`].
pub(super) const API_ADDRESS: &str = "plimsoll.infrastructure.cluster.x-k8s.io/api-address";
pub(super) const BORROWED: &str = "borrowed";

/// On a server: a JSON list with, for each port, every address pair that we may have set.
pub(super) const PAIRS: &str = "plimsoll.infrastructure.cluster.x-k8s.io/address-pairs";
/// On a machine: the JSON of its template's address pairs, as they were last passed on to it.
pub(super) const TEMPLATE_PAIRS: &str =
    "plimsoll.infrastructure.cluster.x-k8s.io/template-address-pairs";

pub(super) fn get<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.annotations.as_ref()?.get(key).map(String::as_str)
}

pub(super) fn tags(meta: &ObjectMeta) -> Vec<String> {
    get(meta, TAGS).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

/// The value of [`TAGS`], which does not depend on the order of `tags`.
pub(super) fn tags_value<'a>(tags: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let tags: std::collections::BTreeSet<_> = tags.into_iter().collect();
    (!tags.is_empty()).then(|| serde_json::json!(tags).to_string())
}

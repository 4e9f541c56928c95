//! What the services' list calls have in common: filters and pages.

use std::cmp::Ordering;

use serde_json::{Value, json};

use super::cloud::Cloud;
use super::store::{Doc, Kind, plain};
use super::wire::{Reply, Request, Result, refuse};

pub(super) const TAG_FILTERS: [&str; 4] = ["tags", "tags-any", "not-tags", "not-tags-any"];
pub(super) const PAGING: [&str; 5] = ["limit", "marker", "sort_key", "sort_dir", "page_reverse"];

/// Whether a document passes the four tag filters.
pub(super) fn tags_match(request: &Request, doc: &Value) -> bool {
    TAG_FILTERS.into_iter().all(|filter| {
        let named = request.params(filter).flat_map(|list| list.split(','));
        let held: Vec<bool> = named.map(|tag| doc.texts("tags").any(|own| own == tag)).collect();
        let (all, any) = (!held.contains(&false), held.contains(&true));
        held.is_empty()
            || match filter {
                "tags" => all,
                "tags-any" => any,
                "not-tags" => !all,
                _ => !any,
            }
    })
}

/// Whether a field equals a filter's text. As in the services' databases, case does not count.
pub(super) fn equals(field: &Value, wanted: &str) -> bool {
    match field {
        Value::Null => false,
        Value::Array(items) => items.iter().any(|item| equals(item, wanted)),
        other => plain(other).eq_ignore_ascii_case(wanted),
    }
}

/// Applies the `fields` parameter.
pub(super) fn select_fields(request: &Request, doc: Value) -> Value {
    if request.param("fields").is_none() {
        return doc;
    }
    request.params("fields").filter_map(|key| Some((key, doc.get(key)?.clone()))).collect()
}

#[derive(Clone, Copy)]
pub(super) enum Order {
    ById,
    ByIdBackwards,
    OldestFirst,
    NewestFirst,
}

impl Order {
    fn compare(self, a: &Value, b: &Value) -> Ordering {
        match self {
            Self::ById => a.id().cmp(b.id()),
            Self::ByIdBackwards => b.id().cmp(a.id()),
            Self::OldestFirst => a["_serial"].as_u64().cmp(&b["_serial"].as_u64()),
            Self::NewestFirst => Self::OldestFirst.compare(b, a),
        }
    }
}

pub(super) struct Page<'a> {
    pub docs: Vec<&'a Value>,
    /// The path and query of the next page. A full page has one, even if nothing follows.
    pub next: Option<String>,
}

impl<'a> Page<'a> {
    /// The part of `docs` that the request's `marker` and `limit` select. The marker is a
    /// place in the order, and need not pass the request's filters.
    pub(super) fn of(
        cloud: &Cloud,
        request: &Request,
        kind: Kind,
        order: Order,
        mut docs: Vec<&'a Value>,
    ) -> Result<Self> {
        let most = cloud.options.page_size.max(1);
        let limit = match request.param("limit").map(str::parse::<usize>) {
            None | Some(Ok(0)) => most,
            Some(Ok(limit)) => limit.min(most),
            Some(Err(_)) => refuse!(400, "Limit must be an integer 0 or greater"),
        };
        if let Some(marker) = request.param("marker") {
            let Some(marked) = cloud.store.get(kind, marker) else {
                refuse!(400, "marker [{marker}] not found");
            };
            docs.retain(|doc| order.compare(doc, marked).is_gt());
        }
        docs.sort_by(|a, b| order.compare(a, b));
        docs.truncate(limit);
        let next = docs.last().filter(|_| docs.len() == limit).map(|last| link(request, last.id()));
        Ok(Self { docs, next })
    }

    /// The usual list body: the entries under `key`, and absolute links under `key_links`.
    pub(super) fn reply(
        self,
        cloud: &Cloud,
        request: &Request,
        key: &str,
        show: impl Fn(&Value) -> Value,
    ) -> Reply {
        let mut body = json!({key: self.docs.into_iter().map(show).collect::<Value>()});
        if let Some(next) = self.next {
            let href = cloud.service_url(request.service) + &next;
            body[format!("{key}_links")] = json!([{"rel": "next", "href": href}]);
        }
        Reply::ok(body)
    }
}

/// The request's own path and query, with another marker.
pub(super) fn link(request: &Request, marker: &str) -> String {
    let kept = request.query.iter().filter(|(key, _)| key != "marker" && key != "page_reverse");
    let query = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs(kept)
        .append_pair("marker", marker)
        .finish();
    format!("{}?{query}", request.path)
}

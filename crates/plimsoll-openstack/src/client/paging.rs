//! Reads the pages of a list, in any service's style.

use std::collections::HashSet;
use std::fmt;

use plimsoll_core::Failure;
use serde::Deserialize;
use serde::de::{self, DeserializeOwned, Deserializer, IgnoredAny, MapAccess, Visitor};
use url::form_urlencoded;

use super::classify::undecodable;
use super::reason;
use super::service::Service;

const PAGE_LIMIT: usize = 1000;
const BYTE_LIMIT: usize = 256 << 20;

/// A list that is being read.
pub(super) struct Pages<'a, T> {
    service: Service,
    key: &'a str,
    items: Vec<T>,
    /// The paging parameters of the last `next` link. The rest of a link is never used: behind a
    /// proxy it often names the wrong host, and a token must not follow it there.
    next: Vec<(String, String)>,
    markers: HashSet<String>,
    bytes: usize,
}

impl<'a, T: DeserializeOwned> Pages<'a, T> {
    pub(super) fn new(service: Service, key: &'a str) -> Self {
        Self {
            service,
            key,
            items: Vec::new(),
            next: Vec::new(),
            markers: HashSet::new(),
            bytes: 0,
        }
    }

    /// The query for the next page of the list that `query` asks for.
    pub(super) fn query<'q>(&'q self, query: &[(&'q str, &'q str)]) -> Vec<(&'q str, &'q str)> {
        let kept = query.iter().filter(|(name, _)| self.next.iter().all(|(next, _)| next != name));
        let paging = self.next.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        kept.copied().chain(paging).collect()
    }

    /// Takes in a page, and says whether another follows.
    pub(super) fn add(&mut self, body: &[u8]) -> Result<bool, Failure> {
        let mut json = serde_json::Deserializer::from_slice(body);
        let link = json
            .deserialize_map(Page { key: self.key, items: &mut self.items })
            .and_then(|link| json.end().map(|()| link))
            .map_err(|error| undecodable(self.service.name(), &error))?;
        let Some(link) = link.filter(|link| !link.is_empty()) else { return Ok(false) };

        let query = link.split_once('?').map_or("", |(_, query)| query);
        let parameter = |wanted: &str| {
            let mut pairs = form_urlencoded::parse(query.as_bytes()).into_owned();
            pairs.find(|(name, _)| name == wanted)
        };
        let marker =
            parameter("marker").ok_or_else(|| self.endless("has a link with no marker"))?;
        if !self.markers.insert(marker.1.clone()) {
            return Err(self.endless("leads back to a page that was already read"));
        }
        self.bytes += body.len();
        if self.markers.len() >= PAGE_LIMIT || self.bytes > BYTE_LIMIT {
            let size = BYTE_LIMIT >> 20;
            return Err(
                self.endless(&format!("is over the limit of {PAGE_LIMIT} pages or {size} MiB"))
            );
        }
        let limit = parameter("limit").filter(|(_, limit)| limit.parse::<u32>().is_ok());
        self.next = limit.into_iter().chain([marker]).collect();
        Ok(true)
    }

    /// What the failure to get the next page means for the list.
    pub(super) fn interrupted(&self, failure: Failure) -> Failure {
        // The same query worked a moment ago, so what is refused is a marker that was deleted.
        if !self.next.is_empty() && failure.why().reason() == reason::REQUEST_REFUSED {
            let Self { service, key, .. } = self;
            let message = format!("{service}'s list of {key} changed while it was being read");
            return Failure::transient(reason::CLOUD_BUSY, message);
        }
        failure
    }

    pub(super) fn into_items(self) -> Vec<T> {
        self.items
    }

    fn endless(&self, problem: &str) -> Failure {
        let message = format!("{}'s list of {} {problem}", self.service, self.key);
        Failure::transient(reason::CLOUD_UNAVAILABLE, message)
    }
}

/// Appends a page's items, and yields its `next` link.
struct Page<'a, T> {
    key: &'a str,
    items: &'a mut Vec<T>,
}

#[derive(Deserialize)]
struct Link {
    rel: String,
    href: String,
}

impl<'de, T: DeserializeOwned> Visitor<'de> for Page<'_, T> {
    type Value = Option<String>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a list of {}", self.key)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut has_items, mut next) = (false, None);
        while let Some(key) = map.next_key::<String>()? {
            if key == self.key {
                self.items.append(&mut map.next_value()?);
                has_items = true;
            } else if key == "next" {
                next = next.or(map.next_value()?);
            } else if key.ends_with("_links") {
                let mut links = map.next_value::<Option<Vec<Link>>>()?.into_iter().flatten();
                next = next.or(links.find(|link| link.rel == "next").map(|link| link.href));
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        // A reply without the array is not an empty list.
        if !has_items {
            return Err(de::Error::custom(format_args!("missing field `{}`", self.key)));
        }
        Ok(next)
    }
}

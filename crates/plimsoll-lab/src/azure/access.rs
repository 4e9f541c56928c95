//! What Resource Manager checks before a service sees a call: token, subscription, rate, rights.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Instant;

use super::cloud::Cloud;
use super::entra::PROBE_CLIENT;
use super::id::is_within;
use super::wire::{Refusal, Request, Result, refuse};
use super::{SUBSCRIPTION, operations};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Right {
    Nothing,
    Read,
    Write,
}

/// Resource Manager's token buckets: the class of call, how many fit, and how many come a second.
const READS: (&str, f64, f64) = ("reads", 250.0, 25.0);
const WRITES: (&str, f64, f64) = ("writes", 200.0, 10.0);
const DELETES: (&str, f64, f64) = ("deletes", 200.0, 10.0);

pub(super) struct Access {
    pub subscriptions: HashSet<String>,
    /// By the key of a scope. The narrowest applies, and without one everything is allowed.
    pub rights: BTreeMap<String, Right>,
    /// Until when each subscription refuses every call.
    pub throttled: HashMap<String, Instant>,
    /// By subscription and class: what was left, and when.
    buckets: HashMap<(String, &'static str), (f64, Instant)>,
}

impl Access {
    pub(super) fn seeded() -> Self {
        Self {
            subscriptions: [SUBSCRIPTION.into()].into(),
            rights: BTreeMap::new(),
            throttled: HashMap::new(),
            buckets: HashMap::new(),
        }
    }

    fn right(&self, key: &str) -> Right {
        let narrowest = self.rights.iter().rev().find(|(scope, _)| is_within(key, scope));
        narrowest.map_or(Right::Write, |(_, right)| *right)
    }

    /// Takes one call out of its bucket, and gives what is left. Nothing if it was empty.
    fn spend(&mut self, subscription: &str, bucket: (&'static str, f64, f64)) -> Option<f64> {
        let ((class, size, rate), now) = (bucket, Instant::now());
        let (left, since) = self.buckets.entry((subscription.into(), class)).or_insert((size, now));
        *left = size.min(*left + now.duration_since(*since).as_secs_f64() * rate);
        *since = now;
        (*left >= 1.0).then(|| {
            *left -= 1.0;
            left.floor()
        })
    }
}

impl Cloud {
    /// Lets a call in or not. `headers` gets what any answer to it must carry.
    pub(super) fn admit(
        &mut self,
        request: &Request,
        headers: &mut Vec<(String, String)>,
    ) -> Result<()> {
        let client = self.directory.bearer(request)?.to_owned();
        if request.param("api-version").is_empty() {
            refuse!(
                400,
                MissingApiVersionParameter,
                "The api-version query parameter is required."
            );
        }
        let subscription = request.segments.get(1).map(|it| it.to_lowercase()).unwrap_or_default();
        if !self.access.subscriptions.contains(&subscription) {
            refuse!(
                404,
                SubscriptionNotFound,
                "The subscription '{subscription}' could not be found."
            );
        }
        if client == PROBE_CLIENT {
            return Ok(());
        }
        let (bucket, needed) = match request.method.as_str() {
            "GET" | "HEAD" => (READS, Right::Read),
            "DELETE" => (DELETES, Right::Write),
            _ => (WRITES, Right::Write),
        };
        let (class, left) = (bucket.0, self.access.spend(&subscription, bucket));
        let header = format!("x-ms-ratelimit-remaining-subscription-{class}");
        headers.push((header, left.unwrap_or_default().to_string()));
        let until = self.access.throttled.get(&subscription);
        let ordered = until.and_then(|until| until.checked_duration_since(Instant::now()));
        let ordered = ordered.map(|wait| wait.as_secs_f64().ceil() as u32);
        if let Some(seconds) = ordered.or((left.is_none() && self.options.throttling).then_some(1))
        {
            let message = format!(
                "Number of '{class}' requests for subscription '{subscription}' exceeded the \
                 limit. Please try again after '{seconds}' seconds."
            );
            let refusal = Refusal::new(429, "SubscriptionRequestsThrottled", message);
            return Err(refusal.retry_after(seconds));
        }
        self.authorize(request, &client, needed)
    }

    fn authorize(&self, request: &Request, client: &str, needed: Right) -> Result<()> {
        let scope = format!("/{}", request.segments.join("/"));
        let is_allowed = self.access.right(&scope.to_lowercase()) >= needed;
        // A right to any part of a subscription lets its holder list that part.
        let is_wide_list = needed == Right::Read
            && matches!(request.route()[..], [_, _, _] | [_, _, "providers", _, _])
            && self.access.rights.values().any(|right| *right > Right::Nothing);
        if is_allowed || is_wide_list || operations::polled(&request.route()).is_some() {
            return Ok(());
        }
        let action = if needed == Right::Read { "read" } else { "write" };
        refuse!(
            403,
            AuthorizationFailed,
            "The client '{client}' does not have authorization to perform action '{action}' over \
             scope '{scope}' or the scope is invalid."
        )
    }

    /// Whether a list for this request may show the resource.
    pub(super) fn is_visible(&self, request: &Request, key: &str) -> bool {
        self.access.right(key) > Right::Nothing
            || self.directory.bearer(request).is_ok_and(|client| client == PROBE_CLIENT)
    }
}

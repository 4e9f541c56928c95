//! Limits how often a client calls, and how many of its calls are under way.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::Request;
use kube::Client;
use kube::client::Body;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep_until};

use super::is_watch;
use crate::places::briefly_in;

/// Each call under way takes a connection, and the apiserver sheds what it cannot queue.
const CALLS_AT_ONCE: usize = 16;

/// A client that makes `burst` calls at once and then one per `interval`, for each kind apart, as
/// a Go manager does. Events then never hold up a status.
pub(crate) fn throttled(client: Client, interval: Duration, burst: u32) -> Client {
    paced(client, interval, burst, resource_of)
}

/// The same for all kinds together. Only asking whether the cluster answers is kept apart, or a
/// long queue would pass for an outage.
pub(super) fn throttled_as_one(client: Client, interval: Duration, burst: u32) -> Client {
    paced(client, interval, burst, |path| if path == "/api" { path } else { "" })
}

/// The plural in the path of a call. Discovery has none.
fn resource_of(path: &str) -> &str {
    let after_version = if path.starts_with("/apis/") { 4 } else { 3 };
    let mut segments = path.split('/').skip(after_version);
    match segments.next() {
        Some("namespaces") => segments.nth(1).unwrap_or("namespaces"),
        first => first.unwrap_or_default(),
    }
}

struct Lane {
    paid_until: Mutex<Instant>,
    places: Semaphore,
}

impl Lane {
    fn new() -> Self {
        Self { paid_until: Mutex::new(Instant::now()), places: Semaphore::new(CALLS_AT_ONCE) }
    }

    async fn pay(&self, interval: Duration, burst: u32) {
        let allowance = interval.saturating_mul(burst.saturating_sub(1));
        // Waiting under the lock serves callers in order; one that gives up pays nothing.
        let mut paid_until = self.paid_until.lock().await;
        let now = Instant::now();
        let debt = paid_until.saturating_duration_since(now);
        if debt > allowance {
            sleep_until(now + (debt - allowance)).await;
        }
        *paid_until = now + debt + interval;
    }
}

/// Calls whose paths give the same `lane` share one allowance. Watches are free.
fn paced(client: Client, interval: Duration, burst: u32, lane: fn(&str) -> &str) -> Client {
    let namespace = client.default_namespace().to_owned();
    let mut lanes = HashMap::new();
    let service = tower::service_fn(move |request: Request<Body>| {
        let lane = lanes.entry(lane(request.uri().path()).to_owned());
        let lane = Arc::clone(lane.or_insert_with(|| Arc::new(Lane::new())));
        let client = client.clone();
        async move {
            if is_watch(&request) {
                return client.send(request).await;
            }
            let place = lane.places.acquire().await;
            lane.pay(interval, burst).await;
            briefly_in(place, pin!(client.send(request))).await
        }
    });
    Client::new(service, namespace)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures::future::join_all;
    use http::Response;
    use tokio::time::sleep;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn answering_after(latency: Duration) -> Client {
        let service = move |_| async move {
            sleep(latency).await;
            Ok::<_, Infallible>(Response::new(Body::empty()))
        };
        Client::new(tower::service_fn(service), "default")
    }

    /// When each of the calls, which begin together, is answered.
    async fn milliseconds(client: &Client, paths: &[&str]) -> Vec<u128> {
        let start = Instant::now();
        let call = async |path: &&str| {
            client.send(Request::get(*path).body(Body::empty()).unwrap()).await.unwrap();
            start.elapsed().as_millis()
        };
        join_all(paths.iter().map(call)).await
    }

    #[tokio::test(start_paused = true)]
    async fn each_kind_has_an_allowance_of_its_own() {
        let client = throttled(answering_after(Duration::ZERO), SECOND, 1);
        let paths = [
            "/apis/events.k8s.io/v1/namespaces/a/events",
            "/apis/events.k8s.io/v1/namespaces/b/events",
            "/apis/example.com/v1/namespaces/a/dials/events/status",
            "/apis/example.com/v1/dials",
            "/api/v1/namespaces/a/secrets/b",
            "/api/v1/namespaces/a",
            "/api/v1/namespaces",
        ];
        assert_eq!(milliseconds(&client, &paths).await, [0, 1000, 0, 1000, 0, 0, 1000]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_probe_does_not_queue_behind_other_calls() {
        let client = throttled_as_one(answering_after(Duration::ZERO), SECOND, 1);
        let paths = ["/api/v1/pods", "/api/v1/secrets", "/apis", "/api"];
        assert_eq!(milliseconds(&client, &paths).await, [0, 1000, 2000, 0]);
    }

    #[tokio::test(start_paused = true)]
    async fn calls_beyond_the_burst_are_spaced() {
        let client = throttled(answering_after(Duration::ZERO), SECOND, 3);
        for _round in 0..2 {
            assert_eq!(milliseconds(&client, &["/api"; 5]).await, [0, 0, 0, 1000, 2000]);
            sleep(Duration::from_mins(1)).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn calls_beyond_those_under_way_wait_but_not_for_long() {
        for (latency, expected) in [(100, [100, 200]), (30_000, [30_000, 31_000])] {
            let client = answering_after(Duration::from_millis(latency));
            let client = throttled(client, Duration::ZERO, 1);
            let ends = milliseconds(&client, &["/api/v1/pods"; CALLS_AT_ONCE + 1]).await;
            assert_eq!(ends[CALLS_AT_ONCE - 1..], expected);
        }
    }
}

//! Stale watches and stale lists, over all the taps of one run.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use parking_lot::Mutex;
use reqwest::RequestBuilder;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::timeout;

use super::api::kubernetes_status;
use super::tap::Reply;

/// How long to wait for something to hold back. kube lists again within 1.6 s of an expiry.
const BITE: Duration = Duration::from_millis(2500);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Holding {
    #[default]
    Nothing,
    Events,
    Lists,
}

#[derive(Default)]
pub(super) struct Lag {
    holding: watch::Sender<Holding>,
    /// How many events or lists are being held back.
    held: watch::Sender<usize>,
    /// Has one receiver for each open watch.
    expiry: watch::Sender<()>,
    /// By URL: each list that the cloud has been asked for, and the old answers now in force.
    cloud_lists: Mutex<HashMap<String, RequestBuilder>>,
    old_answers: Mutex<HashMap<String, Reply>>,
}

impl Lag {
    pub(super) fn hold_events(&self) {
        self.holding.send_replace(Holding::Events);
    }

    /// Expires every watch, and holds the answers to the lists that follow. That is as stale as an
    /// apiserver's list can be, but a cloud may go on answering from a replica that is behind.
    pub(super) async fn freeze_lists(&self) {
        let watches = self.expiry.receiver_count();
        self.holding.send_replace(Holding::Lists);
        self.expiry.send_replace(());
        self.until_held(watches).await;
        let asked = std::mem::take(&mut *self.cloud_lists.lock());
        for (url, request) in asked {
            self.cloud_lists.lock().extend(request.try_clone().map(|again| (url.clone(), again)));
            let answer = Reply::to(request).await;
            self.old_answers.lock().extend(answer.map(|answer| (url, answer)));
        }
    }

    /// Whether that many came to be held in time.
    pub(super) async fn until_held(&self, count: usize) -> bool {
        timeout(BITE, self.held.subscribe().wait_for(|held| *held >= count)).await.is_ok()
    }

    pub(super) fn release(&self) {
        self.old_answers.lock().clear();
        self.holding.send_replace(Holding::Nothing);
        self.held.send_replace(0);
    }

    async fn wait_out(&self, what: Holding) {
        if *self.holding.borrow() == what {
            self.held.send_modify(|held| *held += 1);
            let _ = self.holding.subscribe().wait_for(|now| *now != what).await;
        }
    }

    pub(super) async fn kubernetes_list(&self, request: RequestBuilder) -> Option<Reply> {
        let reply = Reply::to(request).await;
        self.wait_out(Holding::Lists).await;
        reply
    }

    pub(super) async fn cloud_list(&self, url: String, request: RequestBuilder) -> Option<Reply> {
        let old = self.old_answers.lock().get(&url).cloned();
        self.cloud_lists.lock().extend(request.try_clone().map(|again| (url, again)));
        if old.is_some() { old } else { Reply::to(request).await }
    }

    /// The body of a watch. It is passed on in whole lines, so that an expiry can follow any.
    pub(super) fn events(self: Arc<Self>, reply: reqwest::Response) -> Body {
        let start = Some((self.expiry.subscribe(), self, reply));
        Body::from_stream(futures::stream::unfold(start, |open| async move {
            let (mut expiry, lag, mut reply) = open?;
            let mut lines = Vec::new();
            while !lines.ends_with(b"\n") {
                tokio::select! {
                    chunk = reply.chunk() => lines.extend_from_slice(&chunk.ok()??),
                    _ = expiry.changed() => return Some((Ok(expired()), None)),
                }
            }
            lag.wait_out(Holding::Events).await;
            Some((Ok::<_, Infallible>(lines), Some((expiry, lag, reply))))
        }))
    }
}

fn expired() -> Vec<u8> {
    let status = kubernetes_status(410, "Expired", "too old resource version");
    format!("{}\n", json!({"type": "ERROR", "object": status})).into()
}

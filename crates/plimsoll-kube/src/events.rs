//! Kubernetes Events, sent in the background so that no pass waits for one.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::core::Request;
use kube::{Client, Resource};
use tokio::sync::mpsc;

use crate::Kind;

/// Events are a courtesy: beyond this backlog they are logged and dropped.
const BACKLOG: usize = 1024;
/// The apiserver's limit, in bytes.
const NOTE_LIMIT: usize = 1024;

/// Records events about one object, and logs them.
///
/// kube's recorder folds events that share a reason into one, whatever they say. Ours mark
/// changes and never repeat in a loop, so each is kept.
#[derive(Clone, Debug)]
pub struct Events {
    queue: mpsc::Sender<Event>,
    about: ObjectReference,
}

impl Events {
    pub(crate) fn new<K: Kind>(queue: mpsc::Sender<Event>, meta: &ObjectMeta) -> Self {
        let about = ObjectReference {
            api_version: Some(K::api_version(&()).into()),
            kind: Some(K::kind(&()).into()),
            name: meta.name.clone(),
            namespace: meta.namespace.clone(),
            uid: meta.uid.clone(),
            ..ObjectReference::default()
        };
        Self { queue, about }
    }

    /// Something was done.
    pub fn normal(&self, reason: &str, note: &str) {
        tracing::info!(reason, "{}", note.replace(char::is_control, " "));
        self.record("Normal", reason, note);
    }

    /// Something is, or was, wrong.
    pub fn warning(&self, reason: &str, note: &str) {
        tracing::warn!(reason, "{}", note.replace(char::is_control, " "));
        self.record("Warning", reason, note);
    }

    fn record(&self, kind: &str, reason: &str, note: &str) {
        let _ = self.queue.try_send(Event {
            metadata: ObjectMeta {
                generate_name: self.about.name.as_ref().map(|name| format!("{name}-")),
                namespace: Some(self.about.namespace.clone().unwrap_or_else(|| "default".into())),
                ..ObjectMeta::default()
            },
            type_: Some(kind.into()),
            reason: Some(reason.into()),
            note: Some(note[..note.floor_char_boundary(NOTE_LIMIT)].into()),
            action: Some("Reconcile".into()),
            regarding: Some(self.about.clone()),
            event_time: Some(MicroTime(jiff::Timestamp::now())),
            reporting_controller: Some("plimsoll".into()),
            reporting_instance: Some("plimsoll".into()),
            ..Event::default()
        });
    }
}

/// A queue, and the future that empties it until its last sender is dropped.
pub(crate) fn queue(client: Client) -> (mpsc::Sender<Event>, impl Future<Output = ()>) {
    let (sender, mut receiver) = mpsc::channel::<Event>(BACKLOG);
    let sending = async move {
        while let Some(event) = receiver.recv().await {
            // A namespace that is being deleted takes no events, and that is no fault.
            if let Err(error) = send(&client, &event).await {
                tracing::debug!(%error, "an event was not recorded");
            }
        }
    };
    (sender, sending)
}

/// The reply is of no interest, so it is not parsed.
async fn send(client: &Client, event: &Event) -> kube::Result<()> {
    let events = Request::new(Event::url_path(&(), event.metadata.namespace.as_deref()));
    let body = serde_json::to_vec(event).map_err(kube::Error::SerdeError)?;
    let request = events.create(&PostParams::default(), body).map_err(kube::Error::BuildRequest)?;
    client.request_text(request).await.map(drop)
}

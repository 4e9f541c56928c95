//! Makes, shares and renews the webhooks' certificate, and keeps the apiserver trusting it.
//!
//! Every replica does all of this, whether it leads or not. They agree because each write names
//! the version that it was based on.

mod keyring;
mod trust;

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::{FutureExt, Stream, StreamExt, future::try_join_all, stream::select_all};
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client,
    api::{ApiResource, Patch, PatchParams},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use self::{
    keyring::{Keyring, Terms},
    trust::Trust,
};
use super::tls::Certificate;
use crate::{
    Error, Operator, Scope,
    cache::feed,
    error::cause,
    manifests::{CERTIFICATES, Caller, WEBHOOK_SERVICE, callers},
};

/// Replicas that start together each lose a few races.
const TRIES: usize = 20;
const LONGEST_NOTICE: Duration = Duration::from_hours(1);
const AFTER_FAILURE: Duration = Duration::from_secs(5);
/// Keeps a contest with another writer from flooding the apiserver.
const BETWEEN_PASSES: Duration = Duration::from_millis(200);

/// Looks after one operator's certificate.
pub(super) struct Keeper {
    client: Client,
    namespace: String,
    secret: String,
    service: String,
    callers: Vec<Caller>,
    terms: Terms,
    certificate: Arc<Certificate>,
    /// The bundle that all callers have, and since when this process has seen it so.
    in_place: Option<(Vec<u8>, Instant)>,
}

/// What to do with an object that asks another program for its bundle.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rivals {
    /// At the start, the request is one that the predecessor left behind.
    Dismiss,
    /// Later it means that the predecessor is being installed again.
    Respect,
}

enum Setback {
    /// Another replica wrote first.
    Outdated,
    Failed(Error),
}

impl Keeper {
    pub(super) fn new(
        client: Client,
        operator: &Operator,
        namespace: &str,
        lifetime: Duration,
    ) -> Self {
        let service = operator.install.name(WEBHOOK_SERVICE);
        Self {
            client,
            namespace: namespace.into(),
            secret: operator.install.name(CERTIFICATES),
            callers: callers(operator),
            terms: Terms { host: format!("{service}.{namespace}.svc"), lifetime },
            service,
            certificate: Arc::default(),
            in_place: None,
        }
    }

    /// Returns the host name and its certificate, once the apiserver has been told to trust it.
    pub(super) async fn start(&mut self) -> Result<(String, Arc<Certificate>), Error> {
        self.settle(Rivals::Dismiss).await?;
        Ok((self.terms.host.clone(), self.certificate.clone()))
    }

    /// Follows, repairs and renews for ever.
    pub(super) async fn keep(mut self) {
        let mut changes = self.changes();
        let (mut pause, mut reported) = (self.notice() / 4, None);
        loop {
            let _ = timeout(pause, changes.next()).await;
            sleep(BETWEEN_PASSES).await;
            while let Some(Some(())) = changes.next().now_or_never() {}

            let failure = self.settle(Rivals::Respect).await.err();
            if let Some(error) = failure.as_ref().filter(|_| failure != reported) {
                warn!("the webhooks keep their present certificate: {error}");
            }
            let longest = if failure.is_some() { AFTER_FAILURE } else { Duration::MAX };
            (pause, reported) = (longest.min(self.notice() / 4), failure);
        }
    }

    /// How long all apiservers have to learn of an authority before its certificate is served.
    fn notice(&self) -> Duration {
        (self.terms.lifetime / 8).min(LONGEST_NOTICE)
    }

    /// Only metadata is watched, as a CRD is large.
    fn changes(&self) -> impl Stream<Item = ()> + Unpin + use<> {
        let watch = |resource: &ApiResource, namespace: Option<&String>, name: &String| {
            let (namespace, name) = (namespace.cloned(), Some(name.clone()));
            let scope = Scope { namespace, name, metadata_only: true, ..Scope::default() };
            // What breaks a watch also breaks a pass, which reports it.
            let events = feed(&self.client, resource, &scope, false, |_| Ok(()));
            events.filter_map(|event| std::future::ready(event.ok().map(drop))).boxed()
        };
        let secret = watch(&ApiResource::erase::<Secret>(&()), Some(&self.namespace), &self.secret);
        select_all(
            self.callers.iter().map(|it| watch(&it.resource, None, &it.name)).chain([secret]),
        )
    }

    async fn settle(&mut self, rivals: Rivals) -> Result<(), Error> {
        for _ in 0..TRIES {
            match self.pass(rivals).await {
                Ok(()) => return Ok(()),
                Err(Setback::Outdated) => sleep(BETWEEN_PASSES.mul_f64(fastrand::f64())).await,
                Err(Setback::Failed(error)) => return Err(error),
            }
        }
        Err(Error::new(format!(
            "another program keeps changing the Secret {}/{} or the webhooks' caBundle; stop it",
            self.namespace, self.secret
        )))
    }

    async fn pass(&mut self, rivals: Rivals) -> Result<(), Setback> {
        // Read before the Secret, so that no bundle is ever replaced by an older one.
        let reads = self.callers.iter().map(|caller| Trust::read(&self.client, caller));
        let mut trusts: Vec<_> = try_join_all(reads).await?.into_iter().flatten().collect();
        trusts.retain(|trust| rivals == Rivals::Dismiss || !trust.is_handed_over());
        let repairs = |bundle: &[u8]| -> Vec<_> {
            let repair = |it: &Trust| it.repair(&self.namespace, &self.service, bundle);
            trusts.iter().filter_map(|trust| Some((trust, repair(trust)?))).collect()
        };

        let secret = self.read_secret().await?;
        let stored = Keyring::from(secret.data.unwrap_or_default());
        let bundle = stored.bundle();
        let earlier = self.in_place.take().filter(|(known, _)| *known == bundle);
        if repairs(&bundle).is_empty() {
            self.in_place = earlier.or_else(|| Some((bundle, Instant::now())));
        }
        let is_known = self.in_place.as_ref().is_some_and(|it| it.1.elapsed() >= self.notice());
        let keyring = stored.advanced(&self.terms, SystemTime::now(), is_known)?;
        if keyring != stored {
            let metadata = json!({ "resourceVersion": secret.metadata.resource_version });
            self.write_secret(Patch::Merge(
                json!({ "metadata": metadata, "data": keyring.data() }),
            ))
            .await?;
        }
        if self.certificate.replace(keyring.serving()?) {
            info!(host = self.terms.host, "serving a new webhook certificate");
        }

        let writes = repairs(&keyring.bundle()).into_iter();
        let writes = writes.map(|(trust, patch)| trust.write(&self.client, patch));
        // One object that cannot be written must not keep the others from it.
        futures::future::join_all(writes).await.into_iter().collect()
    }

    /// A missing Secret is made by an apply, which unlike a create can be granted for one name.
    async fn read_secret(&self) -> Result<Secret, Setback> {
        let found = self.secrets().get_opt(&self.secret).await;
        match found.map_err(|error| Setback::of("read", &self.title(), &error))? {
            Some(secret) => Ok(secret),
            None => {
                let metadata = json!({ "name": self.secret });
                let empty = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata });
                self.write_secret(Patch::Apply(empty)).await
            }
        }
    }

    async fn write_secret(&self, patch: Patch<Value>) -> Result<Secret, Setback> {
        let written = self.secrets().patch(&self.secret, &as_plimsoll(), &patch).await;
        written.map_err(|error| Setback::of("write", &self.title(), &error))
    }

    fn secrets(&self) -> Api<Secret> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    fn title(&self) -> String {
        format!("the Secret {}/{}", self.namespace, self.secret)
    }
}

fn as_plimsoll() -> PatchParams {
    PatchParams { field_manager: Some("plimsoll".into()), ..PatchParams::default() }
}

impl Setback {
    fn of(verb: &str, title: &str, error: &kube::Error) -> Self {
        let advice = match error {
            kube::Error::Api(status) if status.code == 409 => return Self::Outdated,
            kube::Error::Api(status) if matches!(status.code, 403 | 404) => {
                "; apply the output of `plimsoll manifests`"
            }
            _ => "",
        };
        Self::Failed(Error::new(format!("cannot {verb} {title}: {}{advice}", cause(error))))
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

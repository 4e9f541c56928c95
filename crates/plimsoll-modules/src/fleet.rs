//! What Kymas and Manifests share.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use plimsoll_client::Trust;
use plimsoll_kube::{Cache, Contents, Error, Metrics, Runtime};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

use crate::Options;
use crate::api::names::label;
use crate::api::{Kyma, Manifest};
use crate::registry::Registry;
use crate::runtime::Runtimes;

#[derive(Clone)]
pub(crate) struct Fleet {
    pub kymas: Cache<Kyma>,
    /// Grouped by the label that names their Kyma.
    pub manifests: Cache<Manifest>,
    pub secrets: Arc<Contents<Secret>>,
    pub registry: Arc<Registry>,
    pub runtimes: Arc<Runtimes>,
    /// `--skr-image-pull-secret`
    pub pull_secret: Option<String>,
    /// `--restricted-default-modules`
    pub restricted: Vec<String>,
}

impl Fleet {
    /// The objects of the runtime's namespace.
    pub(crate) fn new(runtime: &Runtime, options: &Options) -> Result<Self, Error> {
        let ca_certs = runtime.settings.ca_certs()?.unwrap_or_default();
        let trust = Trust::from_pem(&ca_certs, "the --ca-certs file")
            .map_err(|failure| Error::new(failure.why().message()))?;
        let Options { setup, pace, restricted_default_modules, .. } = options.clone();
        let (namespace, window) =
            (runtime.settings.namespace.as_deref(), runtime.settings.failure_window);
        let secrets = Arc::new(Contents::new(runtime, namespace));
        let registry = Registry::new(
            setup.registry,
            Arc::clone(&secrets),
            namespace.unwrap_or_default(),
            window,
            trust,
        );
        Ok(Self {
            kymas: Cache::new(runtime, None),
            manifests: Cache::new(runtime, Some(label::KYMA_NAME)),
            registry: Arc::new(registry),
            runtimes: Arc::new(Runtimes::new(runtime, Arc::clone(&secrets), setup.allowed, pace)),
            pull_secret: setup.skr_image_pull_secret.filter(|name| !name.is_empty()),
            restricted: restricted_default_modules,
            secrets,
        })
    }

    /// See [`Cache::watch`].
    pub(crate) async fn watch(&self) -> Error {
        tokio::select! {
            error = self.kymas.watch() => error,
            error = self.manifests.watch() => error,
            error = self.secrets.watch() => error,
            error = self.runtimes.watch() => error,
        }
    }

    /// Resolves once the first lists are in.
    pub(crate) async fn filled(&self) {
        tokio::join!(self.kymas.filled(), self.manifests.filled(), self.runtimes.filled());
    }
}

/// The predecessor's count of why its controllers came back to an object.
#[derive(Clone, Default)]
pub(crate) struct Requeues(Family<[(&'static str, &'static str); 2], Counter>);

impl Requeues {
    pub(crate) fn of(metrics: &Metrics) -> Self {
        metrics.shared(|| {
            let requeues = Self::default();
            let help = "How passes ended, by the step that brings the next";
            metrics.register("lifecycle_mgr_requeue_reason", help, requeues.0.clone());
            requeues
        })
    }

    pub(crate) fn count(&self, reason: &'static str, failed: bool) {
        let kind = if failed { "unexpected" } else { "intended" };
        self.0.get_or_create(&[("requeue_reason", reason), ("requeue_type", kind)]).inc();
    }
}

//! Watches that most installations never need, and that start when an object first does.

use std::convert::Infallible;
use std::time::Duration;

use plimsoll_core::{Failure, Impact};
use plimsoll_kube::{Cache, Error, Inputs, Kind, Runtime};
use tokio::sync::SetOnce;
use tokio::time::{sleep, timeout};

const FIRST_LIST: Duration = Duration::from_secs(30);
const AFTER_REFUSAL: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct Demand(SetOnce<()>);

impl Demand {
    pub(super) fn raise(&self) {
        let _ = self.0.set(());
    }

    /// Runs `watch` once there is demand. One that is refused must not end the process, or any
    /// user could do that with one object.
    pub(super) async fn meet<F: Future<Output = Error>>(
        &self,
        watch: impl Fn() -> F,
    ) -> Infallible {
        self.0.wait().await;
        loop {
            let error = watch().await;
            tracing::warn!(%error, "cannot watch; will try again");
            sleep(AFTER_REFUSAL).await;
        }
    }
}

/// The objects of a kind that need not even be installed.
pub(super) struct OnDemand<K> {
    cache: Cache<K>,
    demand: Demand,
}

impl<K: Kind> OnDemand<K> {
    pub(super) fn new(runtime: &Runtime) -> Self {
        Self { cache: Cache::new(runtime, None), demand: Demand::default() }
    }

    pub(super) async fn watch(&self) -> Infallible {
        self.demand.meet(|| self.cache.watch()).await
    }

    /// The cache, once it is filled. It is empty while the kind is not installed.
    pub(super) async fn filled(&self) -> Result<&Cache<K>, Failure> {
        self.demand.raise();
        timeout(FIRST_LIST, self.cache.filled()).await.map(|()| &self.cache).map_err(|_| {
            let message = format!("cannot list {}; the operator's log says why", K::plural(&()));
            Failure::transient("KubernetesUnavailable", message)
        })
    }

    /// The same, for work that cannot do without the kind.
    pub(super) async fn installed(&self, inputs: &Inputs) -> Result<&Cache<K>, Failure> {
        let cache = self.filled().await?;
        cache.is_installed(inputs).then_some(cache).ok_or_else(|| {
            let message = format!("the CRD {}.{} is not installed", K::plural(&()), K::group(&()));
            Failure::permanent("DependencyFailed", message).with_impact(Impact::Unseen)
        })
    }
}

//! The three servers that leaders and candidates alike keep up: health, webhooks and metrics.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{Router, routing::get};
use http::StatusCode;
use kube::Client;
use tokio::{task::JoinSet, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{
    admission,
    certificates::Keeper,
    diagnostics,
    flags::ServerFlags,
    server::Server,
    tls::{ByHost, Certificate, Policy},
    values::Listen,
};
use crate::{Error, Metrics, Settings, Webhook, client::throttled};

const CLOSE_DEADLINE: Duration = Duration::from_secs(2);
const REVIEW_INTERVAL: Duration = Duration::from_millis(100);
const REVIEW_BURST: u32 = 20;

/// Dropping this stops the servers.
pub(super) struct Endpoints<'a> {
    flags: &'a ServerFlags,
    tls: Policy,
    ready: Arc<AtomicBool>,
    stop: CancellationToken,
    tasks: JoinSet<()>,
}

impl<'a> Endpoints<'a> {
    pub(super) fn new(flags: &'a ServerFlags) -> Result<Self, Error> {
        Ok(Self {
            flags,
            tls: Policy::new(flags.tls_min_version.unwrap_or_default(), &flags.tls_cipher_suites)?,
            ready: Arc::default(),
            stop: CancellationToken::new(),
            tasks: JoinSet::new(),
        })
    }

    /// The process is ready between [`Self::set_ready`] and `shutdown`.
    pub(super) async fn serve_health(&mut self, shutdown: CancellationToken) -> Result<(), Error> {
        let Listen::On(address) = &self.flags.health_addr else { return Ok(()) };
        let ready = self.ready.clone();
        let readiness = async move || match ready.load(Ordering::Relaxed) {
            _ if shutdown.is_cancelled() => (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
            true => (StatusCode::OK, "ok\n"),
        };
        let routes =
            Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(readiness));
        self.spawn(Server::bind("health", "--health-addr", address, routes, None).await?);
        Ok(())
    }

    pub(super) async fn serve_webhooks(
        &mut self,
        webhooks: Vec<Webhook>,
        keepers: Vec<Keeper>,
        settings: &Settings,
        metrics: &Metrics,
    ) -> Result<(), Error> {
        if webhooks.is_empty() {
            return Ok(());
        }
        let Listen::On(address) = self.flags.webhook_address() else {
            tracing::warn!("webhooks are off: this process will not refuse a forbidden change");
            return Ok(());
        };
        let tls = if self.flags.manage_webhook_certificate {
            let mut certificates = ByHost::default();
            for mut keeper in keepers {
                certificates.0.push(keeper.start().await?);
                self.tend(keeper.keep());
            }
            self.tls.acceptor(Arc::new(certificates))?
        } else {
            let dir = &self.flags.webhook_cert_dir;
            let certificate = Certificate::load(dir)?;
            self.tend(certificate.clone().follow("webhook", dir.clone()));
            self.tls.acceptor(certificate)?
        };
        let routes = admission::routes(webhooks, settings, metrics);
        self.spawn(Server::bind("webhooks", "--webhook-port", &address, routes, Some(tls)).await?);
        Ok(())
    }

    pub(super) async fn serve_metrics(
        &mut self,
        metrics: Metrics,
        client: Client,
    ) -> Result<(), Error> {
        let Listen::On(address) = &self.flags.diagnostics_address else { return Ok(()) };
        let (routes, tls) = if self.flags.insecure_diagnostics {
            (diagnostics::open(metrics), None)
        } else {
            // Anyone can cause a review, so reviews do not spend the operators' allowance.
            let client = throttled(client, REVIEW_INTERVAL, REVIEW_BURST);
            let dir = &self.flags.metrics_cert_dir;
            let certificate = Certificate::load_or_make(dir)?;
            self.tend(certificate.clone().follow("metrics", dir.clone()));
            let tls = self.tls.acceptor(certificate)?;
            (diagnostics::guarded(metrics, client), Some(tls))
        };
        self.spawn(Server::bind("metrics", "--diagnostics-address", address, routes, tls).await?);
        Ok(())
    }

    fn spawn(&mut self, server: Server) {
        self.tasks.spawn(server.serve(self.stop.clone()));
    }

    /// Does `chore` for as long as the servers run.
    fn tend(&mut self, chore: impl Future<Output = ()> + Send + 'static) {
        let chore = self.stop.clone().run_until_cancelled_owned(chore);
        self.tasks.spawn(async { chore.await.unwrap_or_default() });
    }

    pub(super) fn set_ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
    }

    /// Gives the requests in hand a moment to finish.
    pub(super) async fn close(self) {
        self.stop.cancel();
        if timeout(CLOSE_DEADLINE, self.tasks.join_all()).await.is_err() {
            tracing::debug!("dropped connections that were still open");
        }
    }
}

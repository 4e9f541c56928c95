//! The process around a set of operators: flags, servers, leader election and shutdown.

mod admission;
mod bodies;
mod certificates;
mod conversion;
mod diagnostics;
mod election;
mod endpoints;
mod flags;
mod logs;
mod preflight;
mod server;
mod signals;
pub(crate) mod tls;
pub(crate) mod values;

use std::time::Duration;

use futures::future::{BoxFuture, FutureExt, try_join_all};
use prometheus_client::metrics::{family::Family, gauge::Gauge, info::Info};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::{info, warn};

use self::{certificates::Keeper, election::Candidate, endpoints::Endpoints};
pub use self::{
    flags::Flags,
    logs::start_logs,
    signals::shutdown_on_signal,
    values::{object_name, parse_duration, parse_namespace},
};
use crate::{
    Error, LeaseTiming, Metrics, Operator, Runtime,
    client::{Connection, throttled},
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// With the handover and the servers' close, this fits a pod's usual 30 s of grace.
const DRAIN_DEADLINE: Duration = Duration::from_secs(20);

/// Runs `operators` as the whole process: with logs, and until a signal. Once the logs have
/// started, a failure ends the process.
pub async fn serve(flags: &Flags, operators: Vec<Operator>) -> Result<(), Error> {
    start_logs(flags)?;
    if let Err(error) = run(flags, operators, shutdown_on_signal()?).await {
        // Through the log, so that a JSON log stays JSON to its last line.
        tracing::error!("{error}");
        // Returning would wait for blocking tasks, while another process may already lead.
        std::process::exit(1);
    }
    Ok(())
}

/// Runs `operators` until `shutdown` is cancelled and they have drained.
///
/// When one fails or loses its Lease, all are dropped at once and the error is returned; the
/// process should then exit.
pub async fn run(
    flags: &Flags,
    operators: Vec<Operator>,
    shutdown: CancellationToken,
) -> Result<(), Error> {
    // However this ends, tasks that an operator spawned hear of it.
    let shutdown = shutdown.child_token();
    let _cancel = shutdown.drop_guard_ref();

    let count = operators.len();
    for operator in &operators {
        flags.election.check(operator.install.timing, count)?;
    }
    let gates: Vec<_> = operators.iter().flat_map(|operator| operator.gates).copied().collect();
    flags.without_effect(&gates).iter().for_each(|warning| warn!("{warning}"));
    let metrics = Metrics::of_process();
    metrics.register("plimsoll_build", "The running version", Info::new([("version", VERSION)]));
    let leading = Family::<[(&str, String); 1], Gauge>::default();
    metrics.register("plimsoll_leader", "1 while this process runs the operator", leading.clone());

    let mut endpoints = Endpoints::new(&flags.servers)?;
    let starting = start(flags, &operators, &mut endpoints, &metrics, &shutdown);
    let Some(connection) = shutdown.run_until_cancelled(starting).await else { return Ok(()) };
    let connection = connection?;
    let client = &connection.client;

    let runtime = Runtime {
        rehearsal: None,
        client: throttled(client.clone(), flags.call_interval(), flags.kube_api_burst),
        settings: flags.settings(),
        metrics,
        shutdown: shutdown.clone(),
        mandate: Default::default(),
    };
    let identity = identity();
    let runs = operators.into_iter().map(async |operator: Operator| {
        let install = &operator.install;
        let namespace = flags.election.lease_namespace().unwrap_or(home(&connection, &operator));
        let mut runtime = runtime.clone();
        let first = flags.election.lease_name(install, &runtime.settings);
        let further = install.further_leases.iter().filter(|lease| **lease != first);
        runtime.settings.namespace.take_if(|_| install.singleton && count > 1);
        let mut candidates = Vec::new();
        if let Some(timing) = timing(flags, &operator, count, client).await? {
            // The election's client is not throttled: a busy operator must not cost us the Lease.
            let candidate =
                |it: &String| Candidate::new(client.clone(), namespace, it, &identity, timing);
            candidates.extend([&first].into_iter().chain(further).map(candidate));
        }
        runtime.mandate = candidates.iter().map(Candidate::tenure).collect();
        let leading = leading.get_or_create(&[("operator", operator.name.clone())]).clone();
        run_when_elected(operator, runtime, candidates, leading).await
    });
    try_join_all(runs).await?;

    // Webhooks outlive the drain, whose own writes pass through them.
    endpoints.close().await;
    Ok(())
}

async fn start(
    flags: &Flags,
    operators: &[Operator],
    endpoints: &mut Endpoints<'_>,
    metrics: &Metrics,
    shutdown: &CancellationToken,
) -> Result<Connection, Error> {
    endpoints.serve_health(shutdown.clone()).await?;
    let connection = flags.cluster.open().await?;
    for operator in operators {
        preflight::require_crds(&connection.client, operator).await?;
    }
    let webhooks = operators.iter().flat_map(|operator| operator.webhooks.clone()).collect();
    let lifetime = flags.servers.webhook_certificate_lifetime;
    let keepers = (operators.iter().filter(|operator| !operator.webhooks.is_empty()))
        .map(|it| Keeper::new(connection.client.clone(), it, home(&connection, it), lifetime));
    endpoints.serve_webhooks(webhooks, keepers.collect(), &flags.settings(), metrics).await?;
    endpoints.serve_metrics(metrics.clone(), connection.client.clone()).await?;
    endpoints.set_ready();
    info!(version = VERSION, "ready");
    Ok(connection)
}

/// The namespace that the operator is installed in, which clusterctl lets the user choose.
fn home<'a>(connection: &'a Connection, operator: &'a Operator) -> &'a str {
    match connection.in_cluster {
        true => connection.client.default_namespace(),
        false => &operator.install.namespace,
    }
}

/// The pod's name for people, and a random part so that a restarted process is a new candidate.
fn identity() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "plimsoll".into());
    format!("{host}_{:032x}", fastrand::u128(..))
}

/// A Go program's identity ends in a UUID, which has dashes.
pub(crate) fn is_our_identity(holder: &str) -> bool {
    let random = holder.rsplit_once('_').map_or("", |(_, random)| random);
    random.len() == 32 && random.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// The timing of an operator's election, if there is one.
async fn timing(
    flags: &Flags,
    operator: &Operator,
    operators: usize,
    client: &kube::Client,
) -> Result<Option<LeaseTiming>, Error> {
    let election = &flags.election;
    let chosen = match &operator.choose_timing {
        Some(choose) if election.leader_elect && !election.sets_timing() => {
            choose(client.clone()).await
        }
        _ => None,
    };
    election.check(chosen.unwrap_or(operator.install.timing), operators)
}

/// Takes the Leases in order, keeping each while it waits for the next.
async fn run_when_elected(
    operator: Operator,
    runtime: Runtime,
    candidates: Vec<Candidate>,
    leading: Gauge,
) -> Result<(), Error> {
    let shutdown = &runtime.shutdown.clone();
    let work = async move {
        leading.set(1);
        let result = supervise(operator, runtime).await;
        leading.set(0);
        result
    };
    let mut work: BoxFuture<'_, _> = work.boxed();
    for candidate in candidates.into_iter().rev() {
        let under_lease = async move {
            match shutdown.run_until_cancelled(candidate.campaign()).await {
                Some(leader) => leader?.lead(work).await,
                None => Ok(()),
            }
        };
        work = under_lease.boxed();
    }
    work.await
}

/// Runs the operator in a task of its own, so that it cannot hold up the Lease's renewal.
async fn supervise(operator: Operator, runtime: Runtime) -> Result<(), Error> {
    let (name, shutdown) = (operator.name.clone(), runtime.shutdown.clone());
    info!(operator = name, "starting");
    let work = runtime.mandate.clone().guard(operator.start(runtime));
    let task = AbortOnDropHandle::new(tokio::spawn(work));
    let overdue = async {
        shutdown.cancelled().await;
        tokio::time::sleep(DRAIN_DEADLINE).await;
    };
    let why = tokio::select! {
        ended = task => match ended {
            Ok(Ok(())) if shutdown.is_cancelled() => return Ok(()),
            Ok(Ok(())) => "it stopped without being asked to".into(),
            Ok(Err(error)) => error.to_string(),
            Err(crash) => crash.to_string(),
        },
        () = overdue => format!("it was still busy {DRAIN_DEADLINE:?} after the shutdown began"),
    };
    Err(Error::new(format!("operator {name}: {why}")))
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;
    use crate::{Install, Settings};

    async fn supervised(
        work: impl Future<Output = Result<(), Error>> + Send + Sync + 'static,
        shutting_down: bool,
    ) -> String {
        let unused = tower::service_fn(|_| pending::<Result<axum::response::Response, Error>>());
        let runtime = Runtime::new(kube::Client::new(unused, "default"), Settings::default());
        if shutting_down {
            runtime.shutdown.cancel();
        }
        let operator = Operator::new("x", Install::new("ns", "x-", "lease"), |_| work);
        supervise(operator, runtime).await.unwrap_err().to_string()
    }

    #[tokio::test(start_paused = true)]
    async fn the_drain_is_bounded() {
        let error = supervised(pending(), true).await;
        assert_eq!(error, "operator x: it was still busy 20s after the shutdown began");
    }

    #[tokio::test]
    async fn an_operator_that_ends_early_ends_the_process() {
        assert!(supervised(async { Ok(()) }, false).await.contains("without being asked"));
        assert!(supervised(async { panic!("boom") }, false).await.contains("panicked"));
    }
}

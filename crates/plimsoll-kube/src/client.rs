//! Finding the cluster, and a client that hides nothing about it.

mod apiserver_env;

use std::{
    collections::HashMap,
    env,
    net::IpAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use http::{
    HeaderValue, Request, Response,
    header::{ACCEPT, USER_AGENT},
};
use kube::{
    Client, Config,
    client::Body,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until, timeout},
};
use tower::BoxError;

use crate::{Error, error::cause};

const CALL_DEADLINE: Duration = Duration::from_secs(30);
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
const MAX_KUBECONFIG_MIB: u64 = 16;
/// Someone else may run a further cluster.
const MAX_FOREIGN_REPLY_MIB: usize = 64;

/// The flags that choose a cluster.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
#[non_exhaustive]
pub struct ClusterFlags {
    /// The kubeconfig [default: $KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context [default: its current one]
    #[arg(long, env = "KUBECONTEXT", value_name = "NAME")]
    pub context: Option<String>,

    /// In a pod, a file that may set KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT, for a
    /// node where Services do not work yet
    #[arg(long, value_name = "FILE")]
    pub apiserver_env_file: Option<PathBuf>,
}

pub(crate) struct Connection {
    pub(crate) client: Client,
    /// Whether this is a pod, using its service account.
    pub(crate) in_cluster: bool,
}

impl ClusterFlags {
    /// Whether nothing at all points to a cluster, rightly or wrongly.
    #[doc(hidden)]
    pub fn is_unset(&self) -> bool {
        let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
        let is_named = self.kubeconfig.is_some() || self.context().is_some();
        !(is_named
            || ["KUBECONFIG", "KUBERNETES_SERVICE_HOST"].into_iter().any(is_set)
            || self.files().iter().any(|file| file.exists()))
    }

    /// A client for a cluster that has just answered. It never retries, and gives up on a call
    /// after 30 s; a watch has that long to begin.
    pub async fn connect(&self) -> Result<Client, Error> {
        Ok(self.open().await?.client)
    }

    pub(crate) async fn open(&self) -> Result<Connection, Error> {
        let files = self.files();
        let in_cluster = files.is_empty();
        let config = if in_cluster { self.in_cluster()? } else { self.load(&files).await? };
        let url = config.cluster_url.to_string();
        let client = build(config, usize::MAX).map_err(|error| {
            Error::new(format!("cannot use the credentials for {url}: {}", cause(&error)))
        })?;
        match client.list_core_api_versions().await {
            Ok(_) => Ok(Connection { client, in_cluster }),
            Err(kube::Error::Api(status)) if matches!(status.code, 401 | 403) => {
                Err(Error::new(format!(
                    "the cluster at {url} refused the credentials ({}); renew them, or choose \
                     others with --kubeconfig or --context",
                    status.message
                )))
            }
            Err(error) => Err(Error::new(format!(
                "cannot reach the cluster at {url}: {}; start it, or choose another with \
                 --kubeconfig or --context",
                cause(&error)
            ))),
        }
    }

    /// As for kubectl, only a file named by the flag has to exist.
    fn files(&self) -> Vec<PathBuf> {
        if let Some(file) = &self.kubeconfig {
            return vec![file.clone()];
        }
        let candidates: Vec<_> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => env::split_paths(&list).collect(),
            None => env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
        };
        candidates.into_iter().filter(|file| file.exists()).collect()
    }

    fn context(&self) -> Option<String> {
        self.context.clone().filter(|context| !context.is_empty())
    }

    fn in_cluster(&self) -> Result<Config, Error> {
        if self.context().is_some() || env::var_os("KUBERNETES_SERVICE_HOST").is_none() {
            return Err(Error::new(
                "found no kubeconfig; pass --kubeconfig FILE, or point KUBECONFIG at a file that \
                 exists",
            ));
        }
        let mut config = Config::incluster().map_err(|error| {
            Error::new(format!(
                "cannot use the pod's service account: {error}; mount its token, or pass \
                 --kubeconfig FILE"
            ))
        })?;
        if let Some(file) = self.apiserver_env_file.as_deref().filter(|file| file.exists()) {
            config.cluster_url = apiserver_env::read(file)
                .map_err(|why| Error::new(format!("cannot use {}: {why}", file.display())))?;
        }
        Ok(config)
    }

    async fn load(&self, files: &[PathBuf]) -> Result<Config, Error> {
        let names: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
        let unusable = |why| Error::new(format!("kubeconfig {}: {why}", names.join(", ")));

        let mut merged = Kubeconfig::default();
        for file in files {
            merged = merged.merge(read(file)?).map_err(|error| unusable(error.to_string()))?;
        }
        let options = KubeConfigOptions { context: self.context(), ..Default::default() };
        let mut clusters = merged.clusters.iter().filter_map(|named| named.cluster.as_ref());
        let names_a_proxy = clusters.any(|cluster| cluster.proxy_url.is_some());
        let mut config =
            Config::from_custom_kubeconfig(merged, &options).await.map_err(|error| {
                unusable(match error {
                    KubeconfigError::CurrentContextNotSet => {
                        "it has no current context; choose one with --context".into()
                    }
                    KubeconfigError::LoadContext(name) => {
                        format!("it has no context named {name:?}; choose another with --context")
                    }
                    other => other.to_string(),
                })
            })?;
        // kubectl never sends loopback traffic to the proxy of HTTPS_PROXY.
        if !names_a_proxy && config.cluster_url.host().is_some_and(is_loopback) {
            config.proxy_url = None;
        }
        Ok(config)
    }
}

/// A client for a further cluster, with the deadlines of [`ClusterFlags::connect`]. It makes
/// `burst` calls at once, and then one per `interval`.
pub fn client_for(config: Config, interval: Duration, burst: u32) -> kube::Result<Client> {
    Ok(paced(build(config, MAX_FOREIGN_REPLY_MIB << 20)?, interval, burst, |_| ""))
}

fn build(mut config: Config, reply_limit: usize) -> kube::Result<Client> {
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_DEADLINE);
    let agent = HeaderValue::from_static(concat!("plimsoll/", env!("CARGO_PKG_VERSION")));
    config.headers.push((USER_AGENT, agent));
    Client::try_from(config).map(|client| with_deadlines(client, reply_limit))
}

/// A client whose lists and watches hold nothing but metadata.
pub(crate) fn metadata_only(client: &Client) -> Client {
    let (client, namespace) = (client.clone(), client.default_namespace().to_owned());
    let service = tower::service_fn(move |mut request: Request<Body>| {
        let form = match is_watch(&request) {
            true => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
            false => "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
        };
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static(form));
        let client = client.clone();
        async move { client.send(request).await }
    });
    Client::new(service, namespace)
}

fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn read(file: &Path) -> Result<Kubeconfig, Error> {
    let unusable = |why| Error::new(format!("cannot read kubeconfig {}: {why}", file.display()));
    if file.metadata().is_ok_and(|metadata| metadata.len() > MAX_KUBECONFIG_MIB << 20) {
        return Err(unusable(format!("it is larger than {MAX_KUBECONFIG_MIB} MiB")));
    }
    Kubeconfig::read_from(file).map_err(|error| {
        unusable(match error {
            KubeconfigError::ReadConfig(error, _) => error.to_string(),
            // The parser's own message quotes the file, credentials included.
            KubeconfigError::Parse(error) => match error.location() {
                Some(at) => format!("line {} is not valid in a kubeconfig", at.line()),
                None => "it is not a valid kubeconfig".into(),
            },
            other => other.to_string(),
        })
    })
}

fn is_watch(request: &Request<Body>) -> bool {
    request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"))
}

fn with_deadlines(client: Client, reply_limit: usize) -> Client {
    let namespace = client.default_namespace().to_owned();
    let service = tower::service_fn(move |request| {
        let call = timeout(CALL_DEADLINE, send(client.clone(), request, reply_limit));
        async {
            let late = |_| format!("the apiserver did not answer within {CALL_DEADLINE:?}");
            call.await.map_err(late)?
        }
    });
    Client::new(service, namespace)
}

/// Resolves once the whole reply is in, so that a deadline covers a stalled body too.
async fn send(
    client: Client,
    request: Request<Body>,
    limit: usize,
) -> Result<Response<Body>, BoxError> {
    let (watch, method, uri) =
        (is_watch(&request), request.method().clone(), request.uri().clone());
    let response = client.send(request).await?;
    tracing::trace!(%method, %uri, status = response.status().as_u16(), "called the apiserver");
    if watch {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    let body = axum::body::to_bytes(axum::body::Body::new(body), limit).await?;
    Ok(Response::from_parts(head, body.into()))
}

/// A client that makes `burst` calls at once and then one per `interval`, for each kind apart, as
/// a Go manager does. Events then never hold up a status.
pub(crate) fn throttled(client: Client, interval: Duration, burst: u32) -> Client {
    paced(client, interval, burst, resource_of)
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

/// Calls whose paths give the same `lane` share one allowance. Watches are free.
fn paced(client: Client, interval: Duration, burst: u32, lane: fn(&str) -> &str) -> Client {
    let namespace = client.default_namespace().to_owned();
    let allowance = interval.saturating_mul(burst.saturating_sub(1));
    let mut lanes = HashMap::new();
    let service = tower::service_fn(move |request: Request<Body>| {
        let lane = lanes.entry(lane(request.uri().path()).to_owned());
        let paid_until = lane.or_insert_with(|| Arc::new(Mutex::new(Instant::now())));
        let (client, paid_until) = (client.clone(), Arc::clone(paid_until));
        async move {
            if !is_watch(&request) {
                // Waiting under the lock serves callers in order; one that gives up pays nothing.
                let mut paid_until = paid_until.lock().await;
                let now = Instant::now();
                let debt = paid_until.saturating_duration_since(now);
                if debt > allowance {
                    sleep_until(now + (debt - allowance)).await;
                }
                *paid_until = now + debt + interval;
            }
            client.send(request).await
        }
    });
    Client::new(service, namespace)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures::{future::join_all, stream};

    use super::*;

    fn answering(body: fn() -> axum::body::Body) -> Client {
        let service = move |_| async move { Ok::<_, Infallible>(Response::new(body())) };
        Client::new(tower::service_fn(service), "default")
    }

    fn stalled() -> axum::body::Body {
        axum::body::Body::from_stream(stream::pending::<Result<Vec<u8>, Infallible>>())
    }

    fn get(uri: &str) -> Request<Body> {
        Request::get(uri).body(Body::empty()).unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_stalled_reply_fails_a_call_but_not_a_watch() {
        let client = with_deadlines(answering(stalled), usize::MAX);
        let error = client.send(get("/api/v1/pods")).await.unwrap_err();
        assert_eq!(cause(&error), "the apiserver did not answer within 30s");
        assert!(client.send(get("/api/v1/pods?&watch=true")).await.is_ok());
    }

    #[tokio::test]
    async fn a_reply_beyond_the_limit_fails() {
        let client = with_deadlines(answering(|| "12345".into()), 4);
        assert_eq!(cause(&client.send(get("/api")).await.unwrap_err()), "length limit exceeded");
    }

    #[tokio::test(start_paused = true)]
    async fn each_kind_has_an_allowance_of_its_own() {
        let client = throttled(answering(axum::body::Body::empty), Duration::from_secs(1), 1);
        let start = Instant::now();
        let paths = [
            "/apis/events.k8s.io/v1/namespaces/a/events",
            "/apis/events.k8s.io/v1/namespaces/b/events",
            "/apis/example.com/v1/namespaces/a/dials/events/status",
            "/apis/example.com/v1/dials",
            "/api/v1/namespaces/a/secrets/b",
            "/api/v1/namespaces/a",
            "/api/v1/namespaces",
        ];
        let calls = paths.map(async |path| {
            client.send(get(path)).await.unwrap();
            start.elapsed().as_secs()
        });
        assert_eq!(join_all(calls).await, [0, 1, 0, 1, 0, 0, 1]);
    }

    #[tokio::test(start_paused = true)]
    async fn calls_beyond_the_burst_are_spaced() {
        let client = throttled(answering(axum::body::Body::empty), Duration::from_secs(1), 3);
        for _round in 0..2 {
            let start = Instant::now();
            let calls = (0..5).map(|_| async {
                client.send(get("/api")).await.unwrap();
                start.elapsed().as_secs()
            });
            assert_eq!(join_all(calls).await, [0, 0, 0, 1, 2]);
            tokio::time::sleep(Duration::from_mins(1)).await;
        }
    }
}

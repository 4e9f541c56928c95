//! Finding the cluster, and a client that hides nothing about it.

mod apiserver_env;
mod bounded;
mod kubeconfig;
mod pace;

use std::{env, path::PathBuf, time::Duration};

use http::{
    HeaderValue, Request, Response,
    header::{ACCEPT, USER_AGENT},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
};
use tokio::{sync::oneshot, time::timeout};
use tower::{BoxError, Layer};

pub(crate) use self::pace::throttled;
use crate::{
    Error,
    error::{RENEW, cause},
};

const CALL_DEADLINE: Duration = Duration::from_secs(30);
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// An exec plugin may wait for a person to log in.
const PLUGIN_DEADLINE: Duration = Duration::from_mins(5);
/// A page of 500 of the largest objects that etcd stores.
const MAX_REPLY_MIB: usize = 1024;
const MAX_EVENT_MIB: usize = 16;
/// For the text of an error.
const MAX_REFUSAL_MIB: usize = 4;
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
        let mut files = self.files();
        // As for kubectl, only a file named by the flag has to exist.
        files.retain(|file| self.kubeconfig.is_some() || file.exists());
        let in_cluster = files.is_empty();
        let (config, source) = if in_cluster {
            let config = self.in_cluster()?;
            let source = format!("the service account for {}", config.cluster_url);
            (config, source)
        } else {
            (kubeconfig::load(&files, self.context()).await?, kubeconfig::title(&files))
        };
        let client = log_in(config).await;
        let client = client.map_err(|why| Error::new(format!("cannot use {source}: {why}")))?;
        match client.list_core_api_versions().await {
            Ok(_) => Ok(Connection { client, in_cluster }),
            Err(error) => Err(unanswered(&source, &error)),
        }
    }

    fn files(&self) -> Vec<PathBuf> {
        if let Some(file) = &self.kubeconfig {
            return vec![file.clone()];
        }
        match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => env::split_paths(&list).collect(),
            None => env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
        }
    }

    fn context(&self) -> Option<String> {
        self.context.clone().filter(|context| !context.is_empty())
    }

    fn in_cluster(&self) -> Result<Config, Error> {
        if self.context().is_some() || env::var_os("KUBERNETES_SERVICE_HOST").is_none() {
            return Err(Error::new(format!(
                "found no {}; pass --kubeconfig FILE, or point KUBECONFIG at a file that exists",
                kubeconfig::title(&self.files()).trim_end()
            )));
        }
        let mut config = Config::incluster().map_err(|error| {
            Error::new(format!(
                "cannot use the pod's service account: {error}; mount its token, or pass \
                 --kubeconfig FILE"
            ))
        })?;
        if let Some(file) = self.apiserver_env_file.as_deref().filter(|file| file.exists()) {
            config.cluster_url = apiserver_env::read(file).map_err(|why| {
                Error::new(format!(
                    "cannot use {}: {why}; mend it, or leave out --apiserver-env-file",
                    file.display()
                ))
            })?;
        }
        Ok(config)
    }
}

/// Why the first call failed. `source` says where the address and the credentials came from.
fn unanswered(source: &str, error: &kube::Error) -> Error {
    const ANOTHER: &str = "choose another with --kubeconfig or --context";
    let why = cause(error);
    Error::new(match error {
        kube::Error::Api(status) if matches!(status.code, 401 | 403) => {
            format!(
                "the cluster refused the credentials of {source}, which may have expired; {RENEW}"
            )
        }
        kube::Error::Api(status) if status.code >= 500 => format!(
            "the cluster of {source} is unavailable (HTTP {}); try again later, or {ANOTHER}",
            status.code
        ),
        kube::Error::Api(_) | kube::Error::SerdeError(_) | kube::Error::FromUtf8(_) => {
            format!("the server of {source} is not a Kubernetes apiserver; {ANOTHER}")
        }
        _ if why.starts_with("invalid peer certificate") => {
            let fault = match () {
                () if why.contains("expired") => "has expired",
                () if why.contains("for name") => "is for another name",
                () => "is not signed by the given certificate authority",
            };
            format!(
                "cannot trust the cluster of {source}: its certificate {fault}; get a fresh \
                 kubeconfig, or {ANOTHER}"
            )
        }
        _ => format!("cannot reach the cluster of {source}: {why}; start it, or {ANOTHER}"),
    })
}

/// Left to itself, kube runs an exec plugin three times, with no deadline, on the caller's thread.
async fn log_in(mut config: Config) -> Result<Client, String> {
    let explain = |error: kube::Error| kubeconfig::unbuildable(&error);
    let mut tokens = None;
    if config.auth_info.exec.is_some() {
        let (config, (sender, receiver)) = (config.clone(), oneshot::channel());
        // The runtime would not end before a blocking task of its own.
        std::thread::spawn(move || drop(sender.send(config.auth_layer())));
        let Ok(Ok(layer)) = timeout(PLUGIN_DEADLINE, receiver).await else {
            return Err(format!("its exec plugin gave no token in {PLUGIN_DEADLINE:?}; {RENEW}"));
        };
        tokens = layer.map_err(explain)?;
    }
    let Some(tokens) = tokens else { return build(config, MAX_REPLY_MIB).map_err(explain) };
    config.auth_info.exec = None;
    let client = build(config, MAX_REPLY_MIB).map_err(explain)?;
    let namespace = client.default_namespace().to_owned();
    let anonymous = tower::service_fn(move |request: Request<Body>| {
        let client = client.clone();
        async move { client.send(request).await.map_err(BoxError::from) }
    });
    Ok(Client::new(tokens.layer(anonymous), namespace))
}

/// A client for a further cluster, with the deadlines of [`ClusterFlags::connect`]. It makes
/// `burst` calls at once, and then one per `interval`.
pub fn client_for(config: Config, interval: Duration, burst: u32) -> kube::Result<Client> {
    Ok(pace::throttled_as_one(build(config, MAX_FOREIGN_REPLY_MIB)?, interval, burst))
}

fn build(mut config: Config, limit_mib: usize) -> kube::Result<Client> {
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_DEADLINE);
    let agent = HeaderValue::from_static(concat!("plimsoll/", env!("CARGO_PKG_VERSION")));
    config.headers.push((USER_AGENT, agent));
    Client::try_from(config).map(|client| with_deadlines(client, limit_mib))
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

fn is_watch(request: &Request<Body>) -> bool {
    request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"))
}

fn with_deadlines(client: Client, limit_mib: usize) -> Client {
    let namespace = client.default_namespace().to_owned();
    let service = tower::service_fn(move |request| {
        let call = timeout(CALL_DEADLINE, send(client.clone(), request, limit_mib));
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
    limit_mib: usize,
) -> Result<Response<axum::body::Body>, BoxError> {
    let (watch, method, uri) =
        (is_watch(&request), request.method().clone(), request.uri().clone());
    let response = client.send(request).await?;
    tracing::trace!(%method, %uri, status = response.status().as_u16(), "called the apiserver");
    let (head, body) = response.map(axum::body::Body::new).into_parts();
    let body = match head.status.is_success() {
        true if watch => bounded::events(body, MAX_EVENT_MIB),
        true => bounded::reply(body, limit_mib).await?.into(),
        false => match bounded::reply(body, MAX_REFUSAL_MIB).await? {
            // A gateway may refuse without a word, and a message needs a cause.
            said if said.trim_ascii().is_empty() => format!("HTTP {}", head.status).into(),
            said => said.into(),
        },
    };
    Ok(Response::from_parts(head, body))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures::stream;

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
        let client = with_deadlines(answering(stalled), 1);
        let error = client.send(get("/api/v1/pods")).await.unwrap_err();
        assert_eq!(cause(&error), "the apiserver did not answer within 30s");
        assert!(client.send(get("/api/v1/pods?&watch=true")).await.is_ok());
    }

    #[tokio::test]
    async fn a_watch_may_be_of_any_length_but_an_event_may_not() {
        let watch = async |body| {
            let reply = with_deadlines(answering(body), 1).send(get("/api?watch=true")).await;
            reply.unwrap().into_body().collect_bytes().await.map_err(|error| cause(&error))
        };
        fn megabytes(ending: &str) -> axum::body::Body {
            let chunk = Ok::<_, Infallible>(" ".repeat(1 << 20) + ending);
            axum::body::Body::from_stream(stream::iter(vec![chunk; MAX_EVENT_MIB + 1]))
        }
        assert!(watch(|| megabytes("\n")).await.is_ok());
        assert!(watch(|| megabytes("")).await.unwrap_err().contains("event larger than"));
    }

    #[tokio::test]
    async fn a_refusal_without_a_word_is_told_by_its_code() {
        let gateway =
            |_| async { Response::builder().status(502).body(Body::from(b"\n".to_vec())) };
        let client = with_deadlines(Client::new(tower::service_fn(gateway), "default"), 1);
        let error = client.list_core_api_versions().await.unwrap_err();
        assert_eq!(cause(&error), "HTTP 502 Bad Gateway");
    }

    #[tokio::test]
    async fn a_reply_beyond_the_limit_fails() {
        let client = with_deadlines(answering(|| vec![0; (1 << 20) + 1].into()), 1);
        assert_eq!(
            cause(&client.send(get("/api")).await.unwrap_err()),
            "the apiserver sent a reply larger than the limit of 1 MiB"
        );
    }
}

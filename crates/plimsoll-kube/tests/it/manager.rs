//! The manager, running a toy operator.

use std::{
    fs,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use clap::Parser;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, CustomResource, CustomResourceExt, config::Kubeconfig};
use plimsoll_kube::{
    Error, Install, Operator, Webhook,
    manager::{self, Flags},
    manifests::{self, Placement},
};
use plimsoll_lab::{CertificateAuthority, ControlPlane, ScratchDir, free_port};
use reqwest::{StatusCode, tls};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{sleep, timeout};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

const PATIENCE: Duration = Duration::from_secs(60);
const ELECTION: &str = "--leader-elect --leader-elect-lease-duration=7s \
    --leader-elect-renew-deadline=5s --leader-elect-retry-period=200ms";

#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "manager.example.com", version = "v1", kind = "Dial", namespaced)]
struct DialSpec {
    size: u8,
}

fn dial_webhook() -> Webhook {
    Webhook::validating::<Dial>(|review| match &review.old {
        Some(old) if old.spec.size > review.new.spec.size && !review.dry_run => {
            vec!["spec.size: cannot shrink".into()]
        }
        _ => Vec::new(),
    })
}

/// Counts the toy operators that have started, and those that run now.
#[derive(Default)]
struct Census {
    started: AtomicUsize,
    running: AtomicUsize,
}

struct Counted(Arc<Census>);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}

fn toy(namespace: &str, census: &Arc<Census>) -> Operator {
    let census = census.clone();
    let install = Install::new(namespace, &format!("{namespace}-"), "toy");
    Operator::new("toy", install, async move |runtime| {
        census.started.fetch_add(1, SeqCst);
        assert_eq!(census.running.fetch_add(1, SeqCst), 0, "two leaders at once");
        let _counted = Counted(census);
        runtime.shutdown.cancelled().await;
        sleep(Duration::from_millis(500)).await;
        Ok(())
    })
}

struct Manager {
    health: u16,
    shutdown: CancellationToken,
    task: AbortOnDropHandle<Result<(), Error>>,
}

impl Manager {
    fn spawn(kubeconfig: &Path, operator: Operator, flags: &str) -> Self {
        let health = free_port().unwrap();
        let line = format!(
            "run --context= --health-addr=127.0.0.1:{health} --diagnostics-address=0 \
             --webhook-host=127.0.0.1 {flags} --kubeconfig"
        );
        let flags = Flags::parse_from(line.split_whitespace().chain(kubeconfig.to_str()));
        let shutdown = CancellationToken::new();
        let stop = shutdown.clone();
        let task = tokio::spawn(async move { manager::run(&flags, vec![operator], stop).await });
        Self { health, shutdown, task: AbortOnDropHandle::new(task) }
    }

    async fn start(kubeconfig: &Path, operator: Operator, flags: &str) -> Self {
        let manager = Self::spawn(kubeconfig, operator, flags);
        let (http, url) =
            (http().build().unwrap(), format!("http://127.0.0.1:{}/readyz", manager.health));
        let ready = async || http.get(&url).send().await.is_ok_and(|reply| reply.status() == 200);
        eventually("ready", async || manager.task.is_finished() || ready().await).await;
        assert!(!manager.task.is_finished(), "{:?}", manager.task.await);
        manager
    }

    async fn end(self) -> Result<(), String> {
        timeout(PATIENCE, self.task).await.unwrap().unwrap().map_err(|error| error.to_string())
    }
}

fn http() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE)
}

async fn eventually(what: &str, check: impl AsyncFn() -> bool) {
    let polling = async {
        while !check().await {
            sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(PATIENCE, polling).await.unwrap_or_else(|_| panic!("never {what}"));
}

async fn lab() -> (&'static ControlPlane, String, Arc<Census>) {
    let plane = ControlPlane::shared().await.unwrap();
    (plane, plane.create_namespace("manager").await.unwrap(), Arc::default())
}

#[tokio::test]
async fn candidates_lead_one_at_a_time_and_hand_over() {
    let (plane, namespace, census) = lab().await;
    let start = || Manager::start(plane.kubeconfig(), toy(&namespace, &census), ELECTION);
    let first = start().await;
    eventually("led", async || census.started.load(SeqCst) == 1).await;
    let (second, third) = tokio::join!(start(), start());
    sleep(Duration::from_secs(8)).await;
    assert_eq!(census.started.load(SeqCst), 1, "a renewed Lease was taken");

    first.shutdown.cancel();
    assert_eq!(first.end().await, Ok(()));
    eventually("taken over", async || census.started.load(SeqCst) == 2).await;
    second.shutdown.cancel();
    third.shutdown.cancel();
    assert_eq!((second.end().await, third.end().await), (Ok(()), Ok(())));

    let leases = Api::<Lease>::namespaced(plane.client().unwrap(), &namespace);
    let record = leases.get("toy").await.unwrap().spec.unwrap();
    assert_eq!(record.holder_identity.as_deref(), Some(""));
    assert_eq!(record.lease_transitions, Some(1));
}

#[tokio::test]
async fn losing_the_apiserver_ends_leadership_before_another_begins() {
    let (plane, namespace, census) = lab().await;
    let link = plane.watch_proxy(plane.kubeconfig()).await.unwrap();
    let first = Manager::start(link.kubeconfig(), toy(&namespace, &census), ELECTION).await;
    eventually("led", async || census.started.load(SeqCst) == 1).await;
    let second = Manager::start(plane.kubeconfig(), toy(&namespace, &census), ELECTION).await;

    drop(link);
    let error = first.end().await.unwrap_err();
    assert!(error.contains("lost the Lease") && error.contains("not renewed within 5s"), "{error}");
    eventually("taken over", async || census.started.load(SeqCst) == 2).await;
    second.shutdown.cancel();
    assert_eq!(second.end().await, Ok(()));
}

#[tokio::test]
async fn the_apiserver_obeys_the_webhook_of_a_manager_that_does_not_lead() {
    let (plane, namespace, census) = lab().await;
    let (dir, port) = (ScratchDir::new().unwrap(), free_port().unwrap());
    CertificateAuthority::new().unwrap().write_serving_certificate(dir.path()).unwrap();
    let operator =
        || toy(&namespace, &census).with_crds([Dial::crd()]).with_webhooks([dial_webhook()]);
    let url = format!("https://127.0.0.1:{port}/");
    let placement = Placement::outside(&url, &dir.path().join("ca.crt")).unwrap();
    for object in manifests::objects(&operator(), &placement) {
        plane.apply(&object.to_string()).await.unwrap();
    }
    let held = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": { "name": "toy" },
        "spec": { "holderIdentity": "another", "leaseDurationSeconds": 3600 },
    });
    plane.apply_in(&namespace, &held.to_string()).await.unwrap();
    let flags =
        format!("{ELECTION} --webhook-port={port} --webhook-cert-dir={}", dir.path().display());
    let manager = Manager::start(plane.kubeconfig(), operator(), &flags).await;

    let dials = Api::<Dial>::namespaced(plane.client().unwrap(), &namespace);
    let resize = async |size, dry_run| {
        let mut params = kube::api::PatchParams::apply("test");
        params.dry_run = dry_run;
        let dial = kube::api::Patch::Apply(Dial::new("a", DialSpec { size }));
        dials
            .patch("a", &params, &dial)
            .await
            .err()
            .map(|error| error.to_string())
            .unwrap_or_default()
    };
    assert_eq!(resize(200, false).await, "");
    let shrink = std::cell::Cell::new(200);
    // The apiserver takes a moment to notice a new webhook.
    eventually("refused", async || {
        shrink.set(shrink.get() - 1);
        resize(shrink.get(), false).await.contains("spec.size: cannot shrink")
    })
    .await;
    assert_eq!(resize(1, true).await, "");
    assert_eq!(resize(201, false).await, "");
    assert_eq!(census.started.load(SeqCst), 0);

    manager.shutdown.cancel();
    assert_eq!(manager.end().await, Ok(()));
    assert!(resize(202, false).await.contains("failed calling webhook"));
}

#[tokio::test]
async fn the_webhook_server_follows_its_certificate_and_keeps_its_limits() {
    let (plane, namespace, census) = lab().await;
    let (dir, port) = (ScratchDir::new().unwrap(), free_port().unwrap());
    let (old, new) = (CertificateAuthority::new().unwrap(), CertificateAuthority::new().unwrap());
    old.write_serving_certificate(dir.path()).unwrap();
    let flags = format!(
        "--webhook-port={port} --tls-min-version=VersionTLS13 --webhook-cert-dir={}",
        dir.path().display()
    );
    let operator = toy(&namespace, &census).with_webhooks([dial_webhook()]);
    let _manager = Manager::start(plane.kubeconfig(), operator, &flags).await;

    let url = format!("https://127.0.0.1:{port}{}", dial_webhook().path());
    let review =
        json!({ "request": { "uid": "1", "object": { "metadata": {}, "spec": { "size": 1 } } } });
    let post = async |ca: &CertificateAuthority, version, body: String| {
        let ca = reqwest::Certificate::from_pem(ca.pem().as_bytes()).unwrap();
        let http = http().tls_certs_only([ca]).tls_version_max(version).build().unwrap();
        let request = http.post(&url).header("content-type", "application/json").body(body);
        request.send().await.ok().map(|reply| reply.status())
    };
    let trusts = async |ca| {
        post(ca, tls::Version::TLS_1_3, review.to_string()).await == Some(StatusCode::OK)
    };
    assert!(trusts(&old).await && !trusts(&new).await);
    assert_eq!(post(&old, tls::Version::TLS_1_2, review.to_string()).await, None);
    let oversized = post(&old, tls::Version::TLS_1_3, " ".repeat((7 << 20) + 1)).await;
    assert_eq!(oversized, Some(StatusCode::PAYLOAD_TOO_LARGE));

    let next = ScratchDir::new().unwrap();
    new.write_serving_certificate(next.path()).unwrap();
    let as_notepad_saves = |name| {
        let text = fs::read_to_string(next.path().join(name)).unwrap().replace('\n', "\r\n");
        fs::write(dir.path().join(name), format!("\u{feff}{text}")).unwrap();
    };
    as_notepad_saves("tls.crt");
    sleep(Duration::from_secs(3)).await;
    assert!(trusts(&old).await, "half a pair displaced the good one");
    as_notepad_saves("tls.key");
    eventually("rotated", async || trusts(&new).await).await;
}

#[tokio::test]
async fn metrics_go_only_to_those_whom_the_cluster_allows() {
    let (plane, namespace, census) = lab().await;
    let grants = format!(
        "{{ apiVersion: v1, kind: ServiceAccount, metadata: {{ name: scraper }} }}
---
{{ apiVersion: v1, kind: ServiceAccount, metadata: {{ name: stranger }} }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ name: {namespace} }}
roleRef: {{ apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: 'system:monitoring' }}
subjects: [{{ kind: ServiceAccount, name: scraper, namespace: {namespace} }}]"
    );
    plane.apply_in(&namespace, &grants).await.unwrap();
    let token_of = async |account| {
        let file = plane.service_account_kubeconfig(&namespace, account).await.unwrap();
        let config = json!(Kubeconfig::read_from(file).unwrap());
        config["users"][0]["user"]["token"].as_str().unwrap().to_owned()
    };
    let port = free_port().unwrap();
    let flags = format!("--diagnostics-address=127.0.0.1:{port}");
    let _manager = Manager::start(plane.kubeconfig(), toy(&namespace, &census), &flags).await;
    eventually("started", async || census.started.load(SeqCst) == 1).await;

    let http = http().tls_danger_accept_invalid_certs(true).build().unwrap();
    let get = || http.get(format!("https://127.0.0.1:{port}/metrics"));
    let get_as = async |token: &str| get().bearer_auth(token).send().await.unwrap();
    assert_eq!(get().send().await.unwrap().status(), 401);
    assert_eq!(get_as("made-up").await.status(), 401);
    assert_eq!(get_as(&token_of("stranger").await).await.status(), 403);
    let scraper = token_of("scraper").await;
    eventually("allowed", async || get_as(&scraper).await.status() == 200).await;
    let metrics = get_as(&scraper).await.text().await.unwrap();
    assert!(metrics.contains("plimsoll_leader{operator=\"toy\"} 1"), "{metrics}");
    assert!(metrics.contains("plimsoll_build_info{version="), "{metrics}");
}

#[tokio::test]
async fn a_faulty_start_says_what_to_do() {
    let (plane, namespace, census) = lab().await;
    let toy = || toy(&namespace, &census);
    let busy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let empty = ScratchDir::new().unwrap();
    let mut absent = Dial::crd();
    absent.spec.group = "absent.example.com".into();

    let cases = [
        (toy().with_crds([absent]), String::new(), "does not serve Dial v1; apply the output of"),
        (
            toy(),
            format!("--diagnostics-address={}", busy.local_addr().unwrap()),
            "choose another --diagnostics-address",
        ),
        (
            toy().with_webhooks([dial_webhook()]),
            format!("--webhook-cert-dir={}", empty.path().display()),
            "point --webhook-cert-dir at tls.crt",
        ),
        (
            toy(),
            "--leader-elect --leader-elect-namespace=absent".into(),
            "namespaces \"absent\" not found; apply the output of",
        ),
    ];
    for (operator, flags, advice) in cases {
        let error = Manager::spawn(plane.kubeconfig(), operator, &flags).end().await.unwrap_err();
        assert!(error.contains(advice) && !error.contains('\n'), "{error}");
    }
    assert_eq!(census.started.load(SeqCst), 0);
}

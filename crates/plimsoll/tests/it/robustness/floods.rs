//! Input that is far beyond a limit, or has no end. It is refused by name, and the process's peak
//! memory shows that it was never held.

use std::convert::Infallible;
use std::process::Command;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use futures::future::join_all;
use futures::{Stream, StreamExt};
use plimsoll_lab::{CertificateAuthority, ScratchDir, Stub, free_port, registry};
use serde_json::json;

use super::{COMPONENT, clouds_yaml, leading_to, manifest, until_said};
use crate::azure::harness as azure;
use crate::cloud_controller::harness::{Cluster, LONG};
use crate::harness::{Kind, Operator, World};
use crate::modules::harness as modules;
use crate::program::fails;

fn blanks() -> impl Stream<Item = Result<Bytes, Infallible>> {
    futures::stream::repeat(Ok(Bytes::from(vec![b' '; 1 << 16])))
}

/// It does not say how long it is.
fn chunked() -> reqwest::Body {
    reqwest::Body::wrap_stream(blanks())
}

fn endless(status: StatusCode) -> Router {
    Router::new().fallback(async move || (status, Body::from_stream(blanks())))
}

/// Nine lines that stand for a billion values.
fn alias_bomb() -> String {
    let level = |it: usize| format!("a{it}: &a{it} [{}]\n", format!("*a{}, ", it - 1).repeat(10));
    (1..=9).map(level).fold("a0: &a0 boom\n".into(), |file, line| file + &line)
}

/// 8 GiB in 256 KiB, with a window of `2^window` bytes.
fn zstd_bomb(window: u8) -> Vec<u8> {
    let block_of_128_kib_of_blanks = [0x02, 0x00, 0x10, b' '];
    let header = [0x28, 0xb5, 0x2f, 0xfd, 0, (window - 10) << 3];
    [&header[..], &block_of_128_kib_of_blanks.repeat(1 << 16)].concat()
}

/// Fails if the process has at any time had `mib` more than at `start`.
#[track_caller]
fn assert_grew_less_than(mib: u64, operator: &Operator, start: u64) {
    let growth = operator.peak_mib() - start;
    println!("the peak grew by {growth} MiB");
    assert!(growth < mib, "the peak grew by {growth} MiB");
}

#[tokio::test]
async fn from_a_clouds_yaml_or_a_cloud() {
    let world = World::start().await;
    let cluster = world.cluster("demo", json!({})).await;
    cluster.ready().await;
    let start = world.operator.peak_mib();
    let [ok, broken] = [200, 502].map(|it| Stub::start(endless(it.try_into().unwrap())).unwrap());
    let login = json!({"user_id": "a", "password": "swordfish"});
    for (file, refusal) in [
        (alias_bomb(), "too deeply nested or too repetitive"),
        (clouds_yaml(ok.url(), login.clone()), "larger than the limit of 32 MiB"),
        (format!("a: {}", "[".repeat(500_000)), "clouds.yaml, at line 1"),
        (clouds_yaml(broken.url(), login), "502 Bad Gateway"),
    ] {
        world
            .apply(Kind::Secret, "cloud-config", json!({"stringData": {"clouds.yaml": file}}))
            .await;
        until_said(&cluster, refusal).await;
    }
    assert_grew_less_than(100, &world.operator, start);
}

#[tokio::test]
async fn from_azure() {
    let world = azure::World::builder().without_operator().await;
    let flood = Stub::start_tls(Router::new().fallback(endless_azure)).unwrap();
    let roots = world.cloud.files().join("roots.pem");
    std::fs::write(&roots, [world.simulator().ca_pem(), flood.ca_pem().unwrap()].concat()).unwrap();
    world.operator.set_flag("--azure-resource-manager-endpoint", flood.url());
    world.operator.set_flag("--ca-certs", roots.display());
    world.operator.start().await;
    let start = world.operator.peak_mib();
    let cluster = world.cluster("demo", json!({})).await;
    for refusal in ["limit of 32 MiB", "ends within 1000 pages"] {
        until_said(&cluster, refusal).await;
    }
    assert_grew_less_than(100, &world.operator, start);
}

/// The list of VM sizes has no last page, and no other reply has an end.
async fn endless_azure(headers: HeaderMap, uri: Uri) -> Response {
    if !uri.path().ends_with("/skus") {
        return Body::from_stream(blanks()).into_response();
    }
    let next = format!("https://{}{uri}", headers["host"].to_str().unwrap());
    axum::Json(json!({"value": [], "nextLink": next})).into_response()
}

#[tokio::test]
async fn from_a_cloud_config() {
    let cluster = Cluster::running("VSphere", LONG).await;
    let start = cluster.operator.peak_mib();
    for (config, refusal) in
        [(alias_bomb(), "too deeply nested or repetitive"), ("#".repeat(1_000_000), "256 KiB")]
    {
        cluster.set_cloud_config(&config).await;
        cluster.until(refusal, |it| it.message("Degraded").contains(refusal)).await;
    }
    assert_grew_less_than(100, &cluster.operator, start);
}

#[tokio::test]
async fn from_a_registry_or_a_runtime() {
    let world = modules::World::start().await;
    let start = world.operator.peak_mib();
    let flood = Stub::start(endless(StatusCode::OK)).unwrap();
    let challenge = [("www-authenticate", format!("Bearer realm=\"{}\"", flood.url()))];
    let gate = Router::new().fallback(async move || (StatusCode::UNAUTHORIZED, challenge));
    let (gate, own) = (Stub::start(gate).unwrap(), world.registry.url());
    world.give_kubeconfig("a").await;
    let push = async |layer: &[u8]| world.registry.push_blob(COMPONENT, layer).await.unwrap();
    for (repo, digest, refusal) in [
        (flood.url(), registry::digest(b"a"), "it is larger than the limit of 16 MiB"),
        (gate.url(), registry::digest(b"b"), "token is larger than the limit of 64 KiB"),
        (own.as_str(), push(&zstd_bomb(25)).await, "unpacked, it is larger"),
        (own.as_str(), push(&zstd_bomb(27)).await, "cannot be decompressed"),
        (own.as_str(), push(alias_bomb().as_bytes()).await, "YAML is beyond the limit"),
    ] {
        until_said(&manifest(&world, "a", repo, &digest).await, refusal).await;
    }

    let digest = push(world.config("settings").to_string().as_bytes()).await;
    let module = manifest(&world, "a", &own, &digest).await;
    let runtime = Stub::start_tls(endless(StatusCode::OK)).unwrap();
    world.set_kubeconfig("a", &leading_to(&world, &runtime)).await;
    until_said(&module, "a reply larger than the limit of 64 MiB").await;

    let (cut_off, mut watches) = tokio::sync::watch::channel(0);
    let answer = async move |uri: Uri| runtime_with_endless_events(&uri, cut_off);
    let runtime = Stub::start_tls(Router::new().fallback(answer)).unwrap();
    world.set_kubeconfig("a", &leading_to(&world, &runtime)).await;
    crate::harness::eventually("the watch to be dropped", async || {
        assert_grew_less_than(250, &world.operator, start);
        *watches.borrow_and_update() > 0
    })
    .await;

    let kubeconfig = json!({"stringData": {"config": alias_bomb()}});
    let labels = json!({"metadata": {"labels": {modules::KYMA_NAME: "a"}}});
    world.put("v1", "Secret", "a", crate::harness::merged(kubeconfig, labels)).await;
    until_said(&module, "the kubeconfig in Secret").await;
    assert_grew_less_than(250, &world.operator, start);
}

/// `cut_off` counts the watches that their reader has dropped.
fn runtime_with_endless_events(uri: &Uri, cut_off: tokio::sync::watch::Sender<usize>) -> Response {
    struct Counted(tokio::sync::watch::Sender<usize>);
    impl Drop for Counted {
        fn drop(&mut self) {
            self.0.send_modify(|count| *count += 1);
        }
    }
    if uri.query().is_some_and(|query| query.contains("watch=true")) {
        let counted = Counted(cut_off);
        return Body::from_stream(blanks().inspect(move |_| _ = &counted)).into_response();
    }
    let kind = json!({"name": "configmaps", "kind": "ConfigMap", "namespaced": true});
    let body = match uri.path() {
        "/api" => json!({"versions": ["v1"]}),
        "/api/v1" => json!({"groupVersion": "v1", "resources": [kind]}),
        "/api/v1/configmaps" => json!({"metadata": {"resourceVersion": "1"}, "items": []}),
        _ => return StatusCode::SERVICE_UNAVAILABLE.into_response(),
    };
    axum::Json(body).into_response()
}

#[tokio::test]
async fn to_the_webhooks() {
    let world = World::builder().without_operator().await;
    let (ca, dir) = (CertificateAuthority::new().unwrap(), ScratchDir::new().unwrap());
    let port = free_port().unwrap();
    ca.write_serving_certificate(dir.path()).unwrap();
    world.operator.set_flag("--webhook-port", port);
    world.operator.set_flag("--webhook-cert-dir", dir.path().display());
    world.operator.start().await;
    let start = world.operator.peak_mib();

    let root = reqwest::Certificate::from_pem(ca.pem().as_bytes()).unwrap();
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([root]).build().unwrap();
    let post = async |path: &str, body: reqwest::Body| {
        let request = http.post(format!("https://127.0.0.1:{port}/{path}")).body(body);
        let reply = request.header("content-type", "application/json").send().await;
        reply.ok().map(|it| it.status().as_u16())
    };
    let validate = "validate-infrastructure-cluster-x-k8s-io-v1beta2-openstackcluster";
    let convert = "convert-infrastructure-cluster-x-k8s-io-openstackcluster";

    assert_eq!(post(validate, "[".repeat(1 << 20).into()).await, Some(422));
    let deep = format!(r#"{{"request": {{"uid": "a", "object": {{"spec": {}"#, "[".repeat(1 << 20));
    assert_eq!(post(validate, deep.into()).await, Some(400));
    // The rest are cut off while they are being sent, so the answer may not be heard.
    let is_refusal = |answer: Option<u16>| matches!(answer, None | Some(408 | 413));
    assert!(is_refusal(post(convert, vec![b' '; 129 << 20].into()).await));
    assert_grew_less_than(32, &world.operator, start);
    let streams = (0..40).map(|_| post(validate, chunked()));
    assert!(join_all(streams).await.into_iter().all(is_refusal));
    assert_grew_less_than(150, &world.operator, start);
}

#[tokio::test]
async fn from_a_file() {
    for (line, refusal) in [
        ("run --controllers=openstack --health-addr=0 --kubeconfig=/dev/zero", "16 MiB"),
        ("status --kubeconfig=/dev/zero", "16 MiB"),
        (
            "manifests --controllers=openstack --webhook-url=https://a --webhook-ca=/dev/zero",
            "1 MiB",
        ),
        ("azure-config-credentials-injector --cloud-config-file-path=/dev/zero", "1 MiB"),
    ] {
        let mut capped = Command::new("/bin/sh");
        capped.args([
            "-c",
            r#"ulimit -d 262144 && exec "$@""#,
            "sh",
            env!("CARGO_BIN_EXE_plimsoll"),
        ]);
        // Each thread's stack counts too.
        capped.args(line.split(' ')).env_clear().env("TOKIO_WORKER_THREADS", "2");
        fails(&mut capped, refusal).await;
    }
}

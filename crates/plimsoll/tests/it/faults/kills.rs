//! SIGKILL after every single create, before its reply is heard. Relays between the operator and
//! the cloud keep the replies back, so this works on a real cloud too.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::Router;
use axum::body::Bytes;
use axum::http::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use parking_lot::Mutex;
use plimsoll_lab::Stub;
use plimsoll_lab::openstack::Service::{self, Compute, LoadBalancer, Network, Volume};
use serde_json::{Value, json};

use super::interruptions::has_one_of_each;
use super::support::{Demo, delete_demo, with_balancer, with_root_volume};
use crate::harness::{Builder, CREDENTIALS, Target, World, eventually};

const SERVICES: [(Service, &str); 4] = [
    (Network, "network"),
    (Compute, "compute"),
    (Volume, "volumev3"),
    (LoadBalancer, "load_balancer"),
];

#[derive(Default)]
struct Traffic {
    /// The paths of the creates that the cloud has carried out.
    created: Mutex<Vec<String>>,
    in_flight: AtomicUsize,
}

/// Returns the relay, and what `url` is through it.
fn relay(url: &str, ca_pem: Option<&str>, traffic: Arc<Traffic>) -> (Stub, String) {
    let origin = reqwest::Url::parse(url).unwrap().origin().ascii_serialization();
    let path = url.strip_prefix(&origin).unwrap();
    let roots =
        ca_pem.iter().flat_map(|it| reqwest::Certificate::from_pem_bundle(it.as_bytes()).unwrap());
    let http = reqwest::Client::builder().no_proxy().tls_certs_merge(roots).build().unwrap();
    let forward = async move |mut head: Parts, body: Bytes| {
        head.headers.remove(HOST);
        let request = http.request(head.method, format!("{origin}{}", head.uri));
        let request = request.headers(head.headers).body(body);
        // In a task, as the cloud goes on with a request whose sender has died.
        let reply = tokio::spawn(exchange(request, traffic)).await.unwrap();
        match reply {
            Some(reply) => reply,
            None => std::future::pending().await,
        }
    };
    let stub = Stub::start(Router::new().fallback(forward)).unwrap();
    let url = format!("{}{path}", stub.url());
    (stub, url)
}

/// `None` for a create that worked.
async fn exchange(
    request: reqwest::RequestBuilder,
    traffic: Arc<Traffic>,
) -> Option<(StatusCode, HeaderMap, Bytes)> {
    traffic.in_flight.fetch_add(1, SeqCst);
    let (http, request) = request.build_split();
    let request = request.unwrap();
    let create = (request.method() == Method::POST).then(|| request.url().path().to_owned());
    let reply = http.execute(request).await.unwrap();
    let (status, mut headers) = (reply.status(), reply.headers().clone());
    headers.remove(TRANSFER_ENCODING);
    headers.remove(CONTENT_LENGTH);
    let body = reply.bytes().await.unwrap();
    let created = create.filter(|_| status.is_success());
    traffic.created.lock().extend(created.clone());
    traffic.in_flight.fetch_sub(1, SeqCst);
    created.is_none().then_some((status, headers, body))
}

async fn killed_after_each_create(builder: Builder) {
    let (world, traffic) = (builder.without_operator().await, Arc::<Traffic>::default());
    let mut clouds: Value = serde_saphyr::from_str(&world.cloud.clouds_yaml()).unwrap();
    let mut relays = Vec::new();
    for (service, key) in SERVICES {
        let url = world.cloud.probe.url(service).await.unwrap();
        let (stub, url) = relay(&url, world.cloud.ca_pem.as_deref(), Arc::clone(&traffic));
        clouds["clouds"][&world.cloud.names.cloud][format!("{key}_endpoint_override")] = json!(url);
        relays.push(stub);
    }
    world.set_credentials(CREDENTIALS, &clouds.to_string()).await;
    let demo = Demo::apply(&world, with_balancer(), with_root_volume()).await;

    let mut kills = 0;
    loop {
        let earlier = traffic.created.lock().len();
        let has_created = || traffic.created.lock().len() > earlier;
        world.operator.start().await;
        let is_done =
            async || demo.machine.get().await.is_settled() && demo.cluster.get().await.is_settled();
        eventually("a create, or the end", async || has_created() || is_done().await).await;
        if !has_created() {
            break;
        }
        world.operator.kill();
        kills += 1;
        eventually("the cloud to finish", async || traffic.in_flight.load(SeqCst) == 0).await;
    }

    let mut creates = BTreeMap::new();
    for path in traffic.created.lock().iter() {
        *creates.entry(path.rsplit('/').next().unwrap().to_owned()).or_insert(0) += 1;
    }
    println!("{kills} kills after {creates:?}");
    // Each group's rules are made in one call.
    assert_eq!(creates.remove("security-group-rules"), Some(2));
    assert_eq!(creates.remove("security-groups"), Some(2));
    assert!(creates.len() == 12 && creates.values().all(|count| *count == 1), "{creates:?}");
    assert!(has_one_of_each(&world).await, "{:#?}", world.cloud.added().await);
    delete_demo(&world).await;
}

#[tokio::test]
async fn p_7_on_the_simulator() {
    killed_after_each_create(World::builder()).await;
}

#[tokio::test]
async fn p_7_on_a_real_cloud() {
    if let Some(cloud) = Target::real() {
        killed_after_each_create(World::builder().on(cloud)).await;
    }
}

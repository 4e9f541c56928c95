//! Every credential holds a marker. It is used, refused, malformed and quoted back by its server,
//! with logs at their most verbose, and the marker is then found nowhere.

use std::fs;

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Client;
use plimsoll_lab::azure::{CLIENT, ClientCertificate, SECRET_PREFIX};
use plimsoll_lab::openstack::Service::{Compute, Identity, Network};
use plimsoll_lab::openstack::{Effect, Fault};
use plimsoll_lab::registry::{self, Auth, PASSWORD, USER};
use plimsoll_lab::{Stub, azure as entra, echo, reveals};
use serde_json::{Value, json};

use super::{COMPONENT, clouds_yaml, leading_to, manifest, until_said};
use crate::azure::harness::{self as azure, IDENTITY};
use crate::cloud_controller::harness::{Cluster, HOME, LONG, NS};
use crate::harness::{CREDENTIALS, Kind, Object, Operator, Role, Version, World, secs};
use crate::modules::harness::{self as modules, in_state};

const MARKER: &str = "M4rk3rM4rk3r";
/// How a server's quotation of our request ends. Seeing it shows that the quotation got through.
const QUOTED: &str = "and that is all";
const MOST_VERBOSE: &str = "--v=10";

/// A secret that JSON, forms and URLs each spell in their own way.
fn marked(name: &str) -> String {
    format!("{name}~\"+&{MARKER}")
}

/// All that an operator has let others see.
struct Output(Vec<(&'static str, String)>);

impl Output {
    async fn of(operator: &Operator, client: &Client, homes: &[&str], history: &[Version]) -> Self {
        let mut places = vec![("the log", operator.log()), ("metrics", operator.metrics().await)];
        for home in homes {
            let events = Kind::Event.list(client, home).await;
            places.extend(events.iter().map(|event| ("an event", event.to_string())));
        }
        places.extend(history.iter().map(|version| ("a status", version["status"].to_string())));
        assert!(operator.log().contains("called the apiserver"), "the log is not verbose");
        Self(places)
    }

    fn find(&self, secret: &str) -> Vec<&(&'static str, String)> {
        self.0.iter().filter(|(_, text)| reveals(text, secret)).collect()
    }

    /// Neither the marker, nor any secret that could not be given one.
    fn assert_clean<'a>(&self, others: impl IntoIterator<Item = &'a str>) {
        for secret in others.into_iter().filter(|it| !it.is_empty()).chain([MARKER]) {
            if let Some((place, text)) = self.find(secret).first() {
                let line = text.lines().find(|line| reveals(line, secret)).unwrap_or(text);
                panic!("{secret} is in {place}: {line}");
            }
        }
    }
}

async fn histories(objects: &[&Object]) -> Vec<Version> {
    futures::future::join_all(objects.iter().map(|it| it.history())).await.concat()
}

async fn set_bootstrap_data(secret: Object, data: &str) {
    secret.patch(json!({"stringData": {"value": format!("#cloud-config\n{data}")}})).await;
}

/// The lines of a key, without its frame.
fn lines_of(pem: &str) -> impl Iterator<Item = &str> {
    pem.lines().filter(|line| line.len() == 64)
}

#[tokio::test]
async fn the_search_finds_a_marker_in_each_place() {
    let world = modules::World::builder().flags(MOST_VERBOSE).start().await;
    // A name is no secret, so the operator does write it everywhere.
    let name = MARKER.to_lowercase();
    let module = manifest(&world, &name, &world.registry.url(), &registry::digest(b"")).await;
    until_said(&module, &name).await;
    let kyma = world.object(modules::KYMA_API, "Kyma", &name);
    kyma.patch(json!({"metadata": {"labels": {modules::SKIP: null}}})).await;
    crate::harness::eventually("the name to be everywhere", async || {
        let (client, history) = (world.control.client().unwrap(), module.history().await);
        let output = Output::of(&world.operator, &client, &[&world.name], &history).await;
        let found = output.find(&name);
        let places = ["the log", "metrics", "an event", "a status"];
        places.iter().all(|place| found.iter().any(|(it, _)| it == place))
    })
    .await;
}

#[tokio::test]
async fn openstack() {
    let world = World::builder().flag(MOST_VERBOSE).sync_period(secs(1)).without_operator().await;
    let (cloud, password) = (world.simulator(), marked("password"));
    cloud.set_password("lab", &password).unwrap();
    world.set_credentials(CREDENTIALS, &cloud.clouds_yaml()).await;
    let cluster = world.cluster("demo", json!({})).await;
    let machine = world.machine("demo", "demo-0", Role::Worker, json!({})).await;
    set_bootstrap_data(world.object(Kind::Secret, "demo-0-bootstrap"), MARKER).await;
    let nova = cloud.inject(Fault::new(Compute, "POST", "/servers", Effect::Echo(500)));
    world.operator.start().await;
    until_said(&machine, QUOTED).await;
    nova.clear();
    world.all_ready().await;
    let neutron = cloud.inject(Fault::new(Network, "GET", "*", Effect::Echo(403)));
    until_said(&cluster, QUOTED).await;
    neutron.clear();

    let url = cloud.probe().unwrap().url(Identity).await.unwrap();
    let logins = |round: &str| {
        let secret = marked(round);
        [
            json!({"user_id": "a", "password": secret}),
            json!({"application_credential_id": "a", "application_credential_secret": secret}),
            json!({"token": secret}),
        ]
        .map(|auth| clouds_yaml(&url, auth))
    };
    let attempt = async |file: &str, refusal: &str| {
        // In between, so that the last refusal is not taken for this one.
        for (file, refusal) in [("clouds: {}", "has no cloud named"), (file, refusal)] {
            let secret = json!({"stringData": {"clouds.yaml": file}});
            world.apply(Kind::Secret, CREDENTIALS, secret).await;
            until_said(&cluster, refusal).await;
        }
    };
    for file in logins("wrong") {
        attempt(&file, "the login was refused").await;
    }
    let keystone = cloud.inject(Fault::new(Identity, "*", "*", Effect::Echo(401)));
    for file in logins("quoted") {
        attempt(&file, QUOTED).await;
    }
    keystone.clear();
    for auth in ["password: *MARKER", "password: [MARKER]", "password: \"MARKER", "MARKER"] {
        let file =
            format!("clouds:\n  lab:\n    auth:\n      {}\n", auth.replace("MARKER", MARKER));
        attempt(&file, "clouds.yaml, at line").await;
    }
    let in_url = url.replace("://", &format!("://lab:{MARKER}@"));
    attempt(&clouds_yaml(&in_url, json!({"token": "a"})), "with no user").await;
    world.set_credentials(CREDENTIALS, &cloud.clouds_yaml()).await;
    world.delete_cluster("demo").await;

    let history =
        histories(&[&cluster, &machine, &world.object(Kind::OpenStackServer, "demo-0")]).await;
    let output = Output::of(&world.operator, &world.client, &[&world.name], &history).await;
    let tokens: std::collections::BTreeSet<_> =
        cloud.calls().into_iter().map(|it| it.token).collect();
    output.assert_clean(tokens.iter().map(String::as_str));
}

#[tokio::test]
async fn azure() {
    use entra::{Effect::Echo, Fault};
    let builder = azure::World::builder().flag(MOST_VERBOSE).sync_period(secs(1));
    let world = builder.without_operator().await;
    let (cloud, certificate) = (world.simulator(), ClientCertificate::new().unwrap());
    cloud.set_secret(CLIENT, &marked("secret"));
    world.set_secret(IDENTITY, &marked("secret")).await;
    let cluster = world.cluster("demo", json!({})).await;
    let protected = json!({"commandToExecute": MARKER});
    let extension =
        json!({"name": "a", "publisher": "b", "version": "1.0", "protectedSettings": protected});
    let spec = json!({"vmExtensions": [extension]});
    let machine = world.machine("demo", "demo-0", Role::Worker, spec).await;
    set_bootstrap_data(world.object(Kind::Secret, "demo-0-bootstrap"), MARKER).await;
    let compute = cloud.inject(Fault::new("PUT", "*/virtualMachines/demo-0", Echo(500)));
    world.operator.start().await;
    until_said(&machine, QUOTED).await;
    compute.clear();
    world.all_ready().await;
    let reads = cloud.inject(Fault::new("GET", "/subscriptions/*", Echo(403)));
    until_said(&cluster, QUOTED).await;
    reads.clear();

    let point_at = async |name: &str| {
        cluster.patch(json!({"spec": {"identityRef": {"name": name}}})).await;
    };
    // An identity's type cannot change, so each has its own.
    let log_in_by = async |kind: &str| {
        let secret = (kind != "WorkloadIdentity").then(|| json!({"name": IDENTITY}));
        world.identity(&kind.to_lowercase(), json!({"type": kind, "clientSecret": secret})).await;
        point_at(&kind.to_lowercase()).await;
    };
    let attempt = async |kind: &str, secret: &str, refusal: &str| {
        // In between, so that the last refusal is not taken for this one.
        point_at("absent").await;
        until_said(&cluster, "absent").await;
        world.apply(Kind::Secret, IDENTITY, json!({"stringData": {"clientSecret": secret}})).await;
        log_in_by(kind).await;
        until_said(&cluster, refusal).await;
    };
    let (principal, certified) = ("ServicePrincipal", "ServicePrincipalCertificate");
    let pem =
        |round| format!("{round} {MARKER}\n{}{}", certificate.certificate_pem, certificate.key_pem);
    attempt(principal, &marked("wrong"), "AADSTS").await;
    attempt(certified, &pem("wrong"), "AADSTS").await;
    attempt(certified, MARKER, "neither PEM").await;
    attempt(certified, &certificate.key_pem, "no certificate matches").await;
    let logins = cloud.inject(Fault::new("*", "*/token", Echo(401)));
    fs::write(world.cloud.files().join("token"), marked("federated")).unwrap();
    attempt(principal, &marked("quoted"), QUOTED).await;
    attempt(certified, &pem("quoted"), QUOTED).await;
    attempt("WorkloadIdentity", MARKER, QUOTED).await;
    logins.clear();
    cloud.trust_certificate(CLIENT, &certificate.certificate_pem).unwrap();
    world.set_secret(IDENTITY, &pem("right")).await;
    log_in_by(certified).await;
    world.delete_cluster("demo").await;

    let history = histories(&[&cluster, &machine]).await;
    let output = Output::of(&world.operator, &world.client, &[&world.name], &history).await;
    // The second is how a signed assertion begins.
    output.assert_clean(lines_of(&certificate.key_pem).chain([SECRET_PREFIX, "\"alg\":\"RS256\""]));
}

#[tokio::test]
async fn modules() {
    let builder = modules::World::builder().registry(Auth::Token).flags(MOST_VERBOSE);
    let world = builder.setup("--oci-registry-cred-secret=registry").start().await;
    let log_in = async |config: String| {
        let secret = json!({"stringData": {".dockerconfigjson": config}});
        world.put("v1", "Secret", "registry", secret).await;
    };
    let quote = async |headers: HeaderMap| match headers.contains_key("authorization") {
        true => (StatusCode::INTERNAL_SERVER_ERROR, echo(&headers, &Value::Null)),
        false => (StatusCode::UNAUTHORIZED, String::new()),
    };
    let [plain, secure] =
        [Stub::start, Stub::start_tls].map(|it| it(Router::new().fallback(quote)).unwrap());
    let layer = async |value: Value| {
        let metadata = json!({"name": "key", "namespace": world.name});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"key": value}});
        let text = format!("{}\n---\n{secret}", world.namespace());
        world.registry.push_blob(COMPONENT, text.as_bytes()).await.unwrap()
    };
    let (repo, digest) = (world.registry.url(), layer(json!(MARKER)).await);
    world.give_kubeconfig("a").await;

    log_in(
        json!({"auths": {plain.url(): {"username": USER, "password": marked("a")}}}).to_string(),
    )
    .await;
    until_said(&manifest(&world, "a", plain.url(), &digest).await, "it answered 500").await;
    let module = manifest(&world, "a", &repo, &digest).await;
    for (config, refusal) in [
        (world.registry.docker_config(&marked("wrong")), "refused the credentials"),
        (json!({"auths": {"a": MARKER}}).to_string(), "invalid at line"),
        (json!({"auths": {"a": {"auth": MARKER}}}).to_string(), "not USER:PASSWORD"),
        (json!({"auths": {format!("u:{MARKER}@a"): {}}}).to_string(), "HOST[:PORT]"),
    ] {
        log_in(config).await;
        until_said(&module, refusal).await;
    }
    log_in(world.registry.docker_config(PASSWORD)).await;
    in_state(&module, "Ready").await;
    manifest(&world, "a", &repo, &layer(json!([MARKER])).await).await;
    until_said(&module, "cannot apply Secret").await;
    manifest(&world, "a", &repo, &digest).await;

    let (real, quoting) = (&world.line.kubeconfig, &leading_to(&world, &secure));
    let certificate = ClientCertificate::new().unwrap();
    let certified = |key: &str| {
        let [certificate, key] =
            [certificate.certificate_pem.as_str(), key].map(|it| BASE64_STANDARD.encode(it));
        json!({"client-certificate-data": certificate, "client-key-data": key})
    };
    for (kubeconfig, user, refusal) in [
        (real, json!({"token": MARKER}), "refuses the credentials"),
        (quoting, json!({"token": MARKER}), QUOTED),
        (real, json!({"token": [MARKER]}), "not valid in a kubeconfig"),
        (quoting, json!({"username": "a", "password": MARKER}), QUOTED),
        (real, certified(MARKER), "the kubeconfig in Secret"),
        (real, certified(&certificate.key_pem), "refuses the credentials"),
        (real, json!({"exec": {"command": "true", "args": [MARKER]}}), "exec is refused"),
    ] {
        let mut kubeconfig = kubeconfig.clone();
        kubeconfig["users"][0]["user"] = user;
        world.set_kubeconfig("a", &kubeconfig).await;
        until_said(&module, refusal).await;
    }

    let (client, history) = (world.control.client().unwrap(), module.history().await);
    let output = Output::of(&world.operator, &client, &[&world.name], &history).await;
    let token = real["users"][0]["user"]["token"].as_str().unwrap();
    output.assert_clean(lines_of(&certificate.key_pem).chain([PASSWORD, token]));
}

#[tokio::test]
async fn cloud_controller() {
    let cluster = Cluster::openshift(LONG).await;
    let says = async |text: &str| {
        cluster.until(text, |it| it.conditions().iter().any(|it| it.message.contains(text))).await;
    };
    cluster.declare("Azure").await;
    let secret = json!({"stringData": {"azure_client_secret": MARKER}});
    cluster.objects.put("Secret", NS, "azure-cloud-credentials", secret).await;
    let proxy =
        json!({"spec": {}, "status": {"httpsProxy": format!("http://a:{MARKER}@127.0.0.1:1")}});
    cluster.objects.put("Proxy", "", "cluster", proxy).await;
    cluster.set_cloud_config(&json!({"aadClientSecret": MARKER}).to_string()).await;
    cluster.operator.set_flag("--v", 10);
    cluster.operator.start().await;
    cluster.settled().await;

    cluster.proxy.fail(|method, path| method != "GET" && path.contains("/configmaps"));
    cluster.set_cloud_config(&json!({"aadClientSecret": marked("new")}).to_string()).await;
    says("injected by the lab").await;
    cluster.proxy.heal();
    for (platform, config, refusal) in [
        ("Azure", "{\"aadClientSecret\": MARKER}", "not JSON"),
        ("Azure", "{\"useInstanceMetadata\": \"MARKER\"}", "must be true or false"),
        ("OpenStack", "[Global]\n\npassword = \"MARKER\n", "at line 3"),
        ("OpenStack", "[Global]\nsecret-name = MARKER\n", "secret-name must be"),
        ("VSphere", "global:\n\n\n\n  password: *MARKER\n", "at line 5"),
        ("VSphere", "global:\n\n\n  port: MARKER\n", "at line 4"),
    ] {
        cluster.declare(platform).await;
        cluster.set_cloud_config(&config.replace("MARKER", MARKER)).await;
        says(refusal).await;
    }

    let (client, history) = (cluster.control().client().unwrap(), cluster.history().await);
    Output::of(&cluster.operator, &client, &[NS, HOME, "default"], &history).await.assert_clean([]);
}

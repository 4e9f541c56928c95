use futures::future::join_all;
use plimsoll_lab::openstack::{Call, Effect, Fault, Options, Service as Api, Simulator};
use serde_json::{Value, json};

use super::real_cloud::conforms;
use super::*;
use crate::client::Method;
use crate::client::Service::{Image, Network, Volume};

fn start(change: impl FnOnce(&mut Options)) -> Simulator {
    let mut options = Options::default();
    change(&mut options);
    Simulator::start(options).unwrap()
}

fn credentials(cloud: &Simulator, entry: &str) -> Credentials {
    let cacert = cloud.ca_pem().map(str::as_bytes);
    Credentials::parse(cloud.clouds_yaml().as_bytes(), cacert, entry, None).unwrap()
}

fn calls_to(cloud: &Simulator, api: Api) -> Vec<Call> {
    cloud.calls().into_iter().filter(|call| call.service == api).collect()
}

async fn networks(session: &Session) -> Result<Vec<Value>, Failure> {
    session.list(Network, &["networks"], &[], "networks").await
}

#[tokio::test]
async fn the_simulator_answers_as_a_real_cloud_does_under_its_own_ca() {
    let cloud = start(|options| options.tls = true);
    conforms(&credentials(&cloud, "lab")).await;
    assert_eq!(calls_to(&cloud, Api::Identity).len(), 1);
    assert_eq!(cloud.calls().iter().filter(|call| call.path.ends_with("/extensions")).count(), 1);
}

#[tokio::test]
async fn every_page_of_images_is_read_and_no_request_follows_the_last() {
    let cloud = start(|options| options.page_size = 2);
    for name in ["a", "b", "c", "d"] {
        cloud.add_image(name, &[]);
    }
    let session = open(&credentials(&cloud, "lab"));
    let images = session.list::<Value>(Image, &["images"], &[], "images").await.unwrap();
    let names: Vec<_> = images.iter().map(|image| &image["name"]).collect();
    assert_eq!(names, ["d", "c", "b", "a", "ubuntu-2404"]);
    assert_eq!(calls_to(&cloud, Api::Image).len(), 3);
}

#[tokio::test]
async fn an_application_credential_sends_no_scope_and_learns_its_project() {
    let cloud = start(|_| ());
    let project = open(&credentials(&cloud, "lab-appcred")).project().await.unwrap();
    let sent = &calls_to(&cloud, Api::Identity)[0].body["auth"];
    assert_eq!(sent["identity"]["methods"], json!(["application_credential"]));
    assert_eq!(sent.get("scope"), None);
    assert_eq!(project.id, cloud.probe().unwrap().project_id().await.unwrap());
    assert_eq!(open(&credentials(&cloud, "lab")).project().await, Ok(project));
}

#[tokio::test]
async fn a_missing_service_fails_only_its_own_calls() {
    let cloud = start(|options| options.without_services = vec![Api::Volume]);
    let session = open(&credentials(&cloud, "lab"));
    permanent(session.get(Volume, &["volumes", NO_SUCH_ID]).await, "ServiceNotOffered");
    networks(&session).await.unwrap();
    assert_eq!(calls_to(&cloud, Api::Identity).len(), 1);
}

#[tokio::test]
async fn a_revoked_token_costs_one_login_and_no_failure() {
    let cloud = start(|_| ());
    cloud.set_password("lab", "same").unwrap();
    let session = open(&credentials(&cloud, "lab"));
    for logins in 1..=3 {
        for listed in join_all((0..20).map(|_| networks(&session))).await {
            listed.unwrap();
        }
        assert_eq!(calls_to(&cloud, Api::Identity).len(), logins);
        cloud.set_password("lab", "same").unwrap();
    }
}

#[tokio::test]
async fn a_wrong_password_is_tried_three_times_in_five_minutes_and_its_fix_at_once() {
    let cloud = start(|_| ());
    let sessions = Sessions::new(None, CallMetrics::default());
    let old = credentials(&cloud, "lab");
    networks(&sessions.get(&old).unwrap()).await.unwrap();
    cloud.set_password("lab", "changed").unwrap();
    cloud.clear_calls();

    let mut messages = std::collections::BTreeSet::new();
    for _ in 0..30 {
        let objects = (0..3).map(async |_| networks(&*sessions.get(&old)?).await);
        for listed in join_all(objects).await {
            let why = permanent(listed, "OpenStackAuthenticationFailed");
            messages.insert(why.message().to_owned());
        }
        skip(10).await;
    }
    assert_eq!(calls_to(&cloud, Api::Identity).len(), 3);
    assert_eq!(messages.len(), 1, "{messages:?}");
    networks(&sessions.get(&credentials(&cloud, "lab")).unwrap()).await.unwrap();
}

#[tokio::test]
async fn no_call_goes_out_until_retry_after_has_passed() {
    let cloud = start(|_| ());
    let session = open(&credentials(&cloud, "lab"));
    let busy = Effect::RetryAfter { status: 503, seconds: 90 };
    cloud.inject(Fault::new(Api::Network, "GET", "*", busy).times(1));
    let first = transient(networks(&session).await, "CloudUnavailable");
    assert_eq!(first.delay(), Some(seconds(90)));
    skip(45).await;
    let second = transient(networks(&session).await, "CloudUnavailable");
    assert_eq!(second.message(), first.message());
    assert_eq!(calls_to(&cloud, Api::Network).len(), 1);
    skip(45).await;
    networks(&session).await.unwrap();
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_not_sent_twice() {
    let cloud = start(|_| ());
    let session = open(&credentials(&cloud, "lab"));
    // Leaves a connection open, which is when HTTP libraries are tempted to retry.
    let before = networks(&session).await.unwrap().len();
    cloud.inject(Fault::new(Api::Network, "POST", "*", Effect::LoseReply).times(1));
    let body = json!({"network": {"name": "once"}});
    let created = session.send(Network, Method::POST, &["networks"], &[], Some(&body)).await;
    transient(created, "NoAnswer");
    assert_eq!(networks(&session).await.unwrap().len(), before + 1);
}

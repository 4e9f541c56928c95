//! Runs against the entry `PLIMSOLL_TEST_CLOUD` (default `lab`) of the clouds.yaml that
//! `PLIMSOLL_TEST_CLOUDS` names. It makes three networks there, and deletes them.

use std::io::Write;

use futures::FutureExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::client::Method;
use crate::client::Service::{self, Compute, Image, LoadBalancer, Network, Volume};
use crate::client::credentials::Login;
use crate::client::keystone::log_in;
use crate::client::transport::{Clients, Transport};

fn real_cloud() -> Option<Credentials> {
    let Some(path) = std::env::var_os("PLIMSOLL_TEST_CLOUDS") else {
        // Written directly, since the test harness hides what a passing test prints.
        writeln!(std::io::stderr(), "skipped: PLIMSOLL_TEST_CLOUDS names no real cloud").unwrap();
        return None;
    };
    let cloud = std::env::var("PLIMSOLL_TEST_CLOUD").unwrap_or_else(|_| "lab".to_owned());
    Some(Credentials::parse(&std::fs::read(path).unwrap(), None, &cloud, None).unwrap())
}

#[tokio::test]
async fn every_service_answers_as_expected() {
    let Some(credentials) = real_cloud() else { return };
    conforms(&credentials).await;
}

#[tokio::test]
async fn a_token_that_was_issued_elsewhere_is_used_as_it_is() {
    let Some(credentials) = real_cloud() else { return };
    let sessions = Sessions::new(None, CallMetrics::default());
    let clients = Clients::new(credentials.trust.clone());
    let transport = Transport::new(clients.into(), CallMetrics::default(), false);
    let issued = log_in(&transport, &credentials).await.unwrap();
    let with_token = |token: &str| {
        let login = Login { secret: token.into(), request: None };
        sessions.get(&Credentials { login, ..credentials.clone() }).unwrap()
    };
    let session = with_token(issued.value.to_str().unwrap());
    assert_eq!(session.project().await, Ok(issued.project.clone()));
    assert_eq!(session.get(Network, &["ports", NO_SUCH_ID]).await, Ok(None));
    permanent(with_token("expired").project().await, "OpenStackAuthenticationFailed");
}

#[derive(Debug, PartialEq, Deserialize)]
struct Identified {
    id: String,
}

/// What the client relies on. The simulator is held to it too.
pub(super) async fn conforms(credentials: &Credentials) {
    let session = open(credentials);
    assert!(!session.project().await.unwrap().region.is_empty());
    assert!((38..=60).contains(&session.compute_version().await.unwrap()));
    assert_eq!(session.has_extension("router").await, Ok(true));
    assert_eq!(session.has_extension("no-such-extension").await, Ok(false));

    let collections: [(Service, &[&str]); 5] = [
        (Compute, &["servers"]),
        (Network, &["ports"]),
        (Image, &["images"]),
        (Volume, &["volumes"]),
        (LoadBalancer, &["lbaas", "pools"]),
    ];
    for (service, path) in collections {
        if !session.offers(service).await.unwrap() {
            continue;
        }
        session.list::<Identified>(service, path, &[], path[path.len() - 1]).await.unwrap();
        for id in [NO_SUCH_ID, "", "..", "a/b?c"] {
            let path = [path, &[id]].concat();
            assert_eq!(session.get(service, &path).await, Ok(None), "{service} {id:?}");
        }
        // A URL that the service does not route is no proof of absence.
        transient(session.get(service, &["unrouted", NO_SUCH_ID]).await, "CloudUnavailable");
        if service != Image {
            let path = [path, &[NO_SUCH_ID]].concat();
            assert_eq!(session.send(service, Method::DELETE, &path, &[], None).await, Ok(None));
        }
    }

    for (service, key) in [(Compute, "flavors"), (Image, "images")] {
        let whole = session.list::<Identified>(service, &[key], &[], key).await.unwrap();
        assert!(!whole.is_empty());
        assert_eq!(session.list(service, &[key], &[("limit", "1")], key).await, Ok(whole));
    }
    refusals_explain_themselves(&session).await;
    networks_are_made_paged_and_deleted(&session).await;
}

async fn refusals_explain_themselves(session: &Session) {
    let server = json!({"server": {"name": "x", "networks": "none", "user_data": "c2VjcmV0"}});
    let created = session.send(Compute, Method::POST, &["servers"], &[], Some(&server)).await;
    let why = permanent(created, "RequestRefused");
    assert_says(&why, "flavorRef");
    assert!(!why.message().contains("c2VjcmV0"), "{why:?}");

    let port = json!({"port": {"network_id": NO_SUCH_ID}});
    let created = session.send(Network, Method::POST, &["ports"], &[], Some(&port)).await;
    assert_says(&transient(created, "CloudBusy"), NO_SUCH_ID);
}

async fn networks_are_made_paged_and_deleted(session: &Session) {
    let name = format!("plimsoll test &é+ {}", jiff::Timestamp::now().as_nanosecond());
    let mut made = Vec::new();
    let check = std::panic::AssertUnwindSafe(async {
        for _ in 0..3 {
            let body = json!({"network": {"name": name}});
            let reply = session.send(Network, Method::POST, &["networks"], &[], Some(&body)).await;
            made.push(Identified::deserialize(&reply.unwrap().unwrap()["network"]).unwrap());
        }
        let query = [("name", name.as_str()), ("limit", "1")];
        let listed = session.list(Network, &["networks"], &query, "networks").await.unwrap();
        assert!(listed.len() == 3 && made.iter().all(|network| listed.contains(network)));
    });
    let checked = check.catch_unwind().await;
    for Identified { id } in made {
        let deleted = session.send(Network, Method::DELETE, &["networks", &id], &[], None).await;
        assert_eq!(deleted, Ok(Some(Value::Null)));
    }
    checked.unwrap();
}

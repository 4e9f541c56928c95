use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures::future::join_all;
use prometheus_client::registry::Registry;
use serde_json::{Value, json};

use super::scripted::Scripted;
use super::*;
use crate::client::Service::{Compute, Image, Network, Volume};
use crate::client::{Method, reason};

async fn port(session: &Session) -> Result<Option<Value>, Failure> {
    session.get(Network, &["ports", "p"]).await
}

#[tokio::test]
async fn a_tokens_life_is_measured_by_keystones_clock() {
    let cloud = Scripted::start(None).await;
    assert_eq!(open(&cloud.credentials("", None)).idle_for(), Duration::MAX);
    let session = cloud.session().await;
    skip(20 * 60).await;
    assert_eq!(session.project().await.unwrap().region, "r");
    assert!(session.idle_for() >= seconds(20 * 60));
    port(&session).await.unwrap();
    assert!(session.idle_for() < seconds(20 * 60));
    assert_eq!(cloud.requests(), ["GET /v2.0/ports/p"]);
    skip(5 * 60).await;
    session.project().await.unwrap();
    assert_eq!(cloud.requests(), ["login"]);
}

#[tokio::test]
async fn a_service_that_refuses_every_token_causes_one_login_a_minute() {
    let cloud = Scripted::start(None).await;
    let session = cloud.session().await;
    cloud.script(|_| StatusCode::UNAUTHORIZED);
    for _ in 0..2 {
        for _ in 0..3 {
            for result in join_all((0..20).map(|_| port(&session))).await {
                assert_says(&permanent(result, "OpenStackAuthenticationFailed"), "Neutron");
            }
        }
        assert_eq!(cloud.requests().iter().filter(|request| *request == "login").count(), 1);
        skip(60).await;
    }
    cloud.script(|_| "{}");
    port(&session).await.unwrap();
}

#[tokio::test]
async fn retry_after_pauses_one_service_and_the_calls_that_were_queued() {
    let cloud = Scripted::start(None).await;
    let session = cloud.session().await;
    cloud.script(|_| (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "100")]));
    join_all((0..30).map(|_| port(&session))).await;
    assert!(cloud.requests().len() <= 8);

    cloud.script(|_| "{}");
    skip(40).await;
    assert!(transient(port(&session).await, "Throttled").delay().unwrap() <= seconds(60));
    session.get(Image, &["images", "i"]).await.unwrap();
    skip(60).await;
    port(&session).await.unwrap();
    assert_eq!(cloud.requests(), ["GET /v2/images/i", "GET /v2.0/ports/p"]);
}

#[tokio::test]
async fn a_refused_write_is_not_repeated_for_a_minute() {
    let cloud = Scripted::start(None).await;
    let session = cloud.session().await;
    let create = async |name: &str| {
        session.send(Network, Method::POST, &["ports"], &[], Some(&json!({"name": name}))).await
    };
    cloud.script(|request| {
        let token = request.headers()["x-auth-token"].to_str().unwrap();
        (StatusCode::BAD_REQUEST, Json(json!({"message": format!("Bad {token}")})))
    });
    for name in ["a", "a", "b", "a"] {
        let why = permanent(create(name).await, "RequestRefused");
        assert_eq!(why.message(), "Neutron answered 400 Bad Request: Bad …");
    }
    assert_eq!(cloud.requests().len(), 2);

    skip(60).await;
    cloud.script(|_| (StatusCode::SERVICE_UNAVAILABLE, ""));
    transient(create("a").await, "CloudUnavailable");
    for acknowledgement in ["", "202 Accepted\n\nThe request is accepted for processing."] {
        cloud.script(move |_| (StatusCode::ACCEPTED, acknowledgement));
        assert_eq!(create("a").await, Ok(Some(Value::Null)));
    }
}

#[tokio::test]
async fn a_missing_service_is_looked_for_every_five_minutes() {
    let cloud = Scripted::start(None).await;
    let session = cloud.session().await;
    cloud.offer("volumev3");
    skip(240).await;
    let why = permanent(session.get(Volume, &["volumes", "v"]).await, "ServiceNotOffered");
    assert_says(&why, "Cinder");
    assert_eq!(why.delay(), Some(seconds(60)));
    assert_eq!(session.offers(Volume).await, Ok(false));
    assert_eq!(cloud.requests(), [""; 0]);
    skip(60).await;
    session.get(Volume, &["volumes", "v"]).await.unwrap();
    assert_eq!(cloud.requests(), ["login", "GET /v3/p1/volumes/v"]);
}

#[tokio::test]
async fn novas_version_is_discovered_once_and_sent_with_every_call() {
    for (newest, used) in [("2.100", Some(60)), ("2.38", Some(38)), ("2.4", None), ("", None)] {
        let cloud = Scripted::start(None).await;
        let session = cloud.session().await;
        cloud.script(move |request| {
            let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap());
            let sent = ["openstack-api-version", "user-agent"].map(header);
            Json(json!({"version": {"version": newest}, "sent": sent}))
        });
        for result in join_all((0..3).map(|_| session.get(Compute, &["servers", "s"]))).await {
            let Some(minor) = used else {
                assert_says(&permanent(result, "ServiceNotOffered"), "2.38 is needed");
                continue;
            };
            let agent = concat!("plimsoll/", env!("CARGO_PKG_VERSION"));
            assert_eq!(
                result.unwrap().unwrap()["sent"],
                json!([format!("compute 2.{minor}"), agent])
            );
        }
        assert_eq!(cloud.requests().iter().filter(|request| *request == "GET /v2.1/").count(), 1);
    }
}

#[tokio::test]
async fn a_token_follows_neither_a_redirect_nor_a_next_link() {
    let (cloud, elsewhere) = (Scripted::start(None).await, Scripted::start(None).await);
    let session = cloud.session().await;
    let away = format!("{}/v2.0/ports?marker=m", elsewhere.url());
    cloud.script(move |request| match request.uri().query() {
        None => Json(json!({"ports": [], "ports_links": [{"rel": "next", "href": away}]}))
            .into_response(),
        Some(_) => (StatusCode::FOUND, [("location", away.clone())]).into_response(),
    });
    let listed = session.list::<Value>(Network, &["ports"], &[], "ports").await;
    assert_says(&transient(listed, "CloudUnavailable"), "redirects are not followed");
    assert_eq!(cloud.requests(), ["GET /v2.0/ports", "GET /v2.0/ports?marker=m"]);
    assert_eq!(elsewhere.requests(), [""; 0]);
}

#[tokio::test]
async fn a_marker_that_was_deleted_between_pages_is_transient() {
    let cloud = Scripted::start(None).await;
    let session = cloud.session().await;
    cloud.script(|request| match request.uri().query() {
        None => (StatusCode::OK, r#"{"images": [1], "next": "/v2/images?marker=m"}"#),
        Some(_) => (StatusCode::BAD_REQUEST, r#"{"message": "marker not found"}"#),
    });
    transient(session.list::<u8>(Image, &["images"], &[], "images").await, "CloudBusy");
}

#[tokio::test]
async fn what_a_proxy_says_is_never_taken_for_the_services_answer() {
    let cloud = Scripted::start(None).await;
    let session = cloud.session().await;
    for (status, page, phrase) in [
        (StatusCode::NOT_FOUND, "<html>Not Found</html>".to_owned(), "a proxy or a wrong URL"),
        (StatusCode::OK, "<html>Sign in</html>".to_owned(), "is not JSON"),
        (StatusCode::OK, " ".repeat((32 << 20) + 1), "limit of 32 MiB"),
    ] {
        cloud.script(move |_| (status, page.clone()));
        assert_says(&transient(port(&session).await, "CloudUnavailable"), phrase);
        let deleted = session.send(Network, Method::DELETE, &["ports", "p"], &[], None).await;
        assert_says(&transient(deleted, "CloudUnavailable"), phrase);
    }
}

#[tokio::test]
async fn a_silent_service_gets_eight_calls_at_a_time_and_each_has_a_deadline() {
    let cloud = Scripted::start(None).await;
    let session = cloud.session().await;
    cloud.delay_replies(seconds(3600));
    let mut calls = tokio::task::JoinSet::new();
    for session in vec![session; 40] {
        calls.spawn(async move { port(&session).await });
    }
    let mut arrived = 0;
    while arrived < 8 {
        tokio::time::sleep(Duration::from_millis(50)).await;
        arrived += cloud.requests().len();
    }
    assert_eq!(arrived, 8);

    tokio::time::pause();
    let started = tokio::time::Instant::now();
    let mut results = calls.join_all().await.into_iter();
    assert!(started.elapsed() <= seconds(121));
    assert_says(&transient(results.next().unwrap(), "NoAnswer"), "answer within 60 s");
    assert!(results.all(|result| matches!(result, Err(Failure::Transient(_)))));
}

#[tokio::test]
async fn calls_are_counted_whether_or_not_they_are_answered() {
    let cloud = Scripted::start(None).await;
    // Bound but not listening, so that connections are refused and nothing else takes the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", closed.local_addr().unwrap());
    let credentials = cloud.credentials(&format!("image_endpoint_override: '{url}'"), None);
    let metrics = CallMetrics::default();
    let session = Sessions::new(None, metrics.clone()).get(&credentials).unwrap();

    let listed = session.list::<Value>(Image, &["images"], &[("name", "private")], "images").await;
    let why = transient(listed, "CloudUnavailable");
    assert_says(&why, &format!("Glance at {url} cannot be reached: Connection refused"));
    assert!(!why.message().contains("private"));

    let mut registry = Registry::default();
    registry.register("requests", "", metrics.requests);
    registry.register("seconds", "", metrics.duration);
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
    for line in [
        r#"requests_total{service="keystone",method="POST",status="201"} 1"#,
        r#"requests_total{service="glance",method="GET",status="none"} 1"#,
        r#"seconds_count{service="glance",method="GET"} 1"#,
    ] {
        assert!(text.lines().any(|shown| shown == line), "{line} is not in {text}");
    }
}

#[tokio::test]
async fn a_plans_session_logs_in_and_reads_but_sends_no_write() {
    let server = Scripted::start(None).await;
    let sessions = Sessions::new(None, CallMetrics::default()).reading_only(true);
    let session = sessions.get(&server.credentials("", None)).unwrap();
    session.get(Network, &["ports", "a"]).await.unwrap();
    for method in [Method::POST, Method::PUT, Method::PATCH, Method::DELETE] {
        for path in [&["ports", "a"], &["auth", "tokens"]] {
            let sent = session.send(Network, method.clone(), path, &[], None).await;
            assert_says(&permanent(sent, reason::REQUEST_REFUSED), "a plan writes nothing");
        }
    }
    assert_eq!(server.requests(), ["login", "GET /v2.0/ports/a"]);
}

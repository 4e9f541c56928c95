//! Registries that speak TLS, send us elsewhere, or never stop sending.

use std::convert::Infallible;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::response::Redirect;
use axum::routing::get;
use http::{StatusCode, Uri};
use plimsoll_lab::Stub;
use plimsoll_lab::registry::{self as lab, Auth, Component, PASSWORD, USER};
use serde_json::json;

use super::*;

fn trusting(stub: &Stub) -> Pulls {
    Pulls::new(Trust::from_pem(stub.ca_pem().unwrap().as_bytes(), "the CA").unwrap(), RECHECK)
}

fn login_at(stub: &Stub) -> Access {
    let config = json!({"auths": {stub.url(): {"username": USER, "password": PASSWORD}}});
    Access::from_docker_config(config.to_string().as_bytes(), "").unwrap()
}

async fn stocked(auth: Auth) -> lab::Registry {
    let registry = lab::Registry::start(auth).await.unwrap();
    registry.publish(&Component::new(COMPONENT, "1.0.0", TWO_OBJECTS)).await.unwrap();
    registry
}

fn challenging(realm: String) -> Router {
    let challenge = [("www-authenticate", format!("Bearer realm=\"{realm}\""))];
    Router::new().fallback(async move || (StatusCode::UNAUTHORIZED, challenge))
}

fn endless(status: StatusCode) -> Router {
    let chunks = || futures::stream::repeat(Ok::<_, Infallible>(Bytes::from(vec![b' '; 1 << 16])));
    Router::new().fallback(async move || (status, Body::from_stream(chunks())))
}

#[tokio::test]
async fn a_registry_with_tls_is_trusted_only_under_its_own_ca() {
    let registry = stocked(Auth::Token).await;
    let (tls, other) = (registry.serve_tls().unwrap(), registry.serve_tls().unwrap());
    let access = login_at(&tls);
    for strangers in [pulls(), trusting(&other)] {
        let refusal = strangers.descriptor(&access, COMPONENT, "1.0.0").await;
        assert_permanent(refusal, "UntrustedCertificate", "--ca-certs");
    }
    assert!(!registry.saw_credentials());
    let layer = trusting(&tls).descriptor(&access, COMPONENT, "1.0.0").await.unwrap().layer.clone();
    assert_eq!(names(&trusting(&tls).objects(&access, &layer).await.unwrap()), ["first", "second"]);
}

#[tokio::test]
async fn a_registry_with_tls_cannot_have_the_password_sent_without_it() {
    let plain = stocked(Auth::Token).await;
    let tls = Stub::start_tls(challenging(format!("{}/token", plain.url()))).unwrap();
    assert!(trusting(&tls).descriptor(&login_at(&tls), COMPONENT, "1.0.0").await.is_err());
    assert_eq!(plain.reads(), 0);
}

#[tokio::test]
async fn a_redirect_is_followed_without_the_credentials() {
    for (auth, works) in [(Auth::Anonymous, true), (Auth::Token, false)] {
        let storage = stocked(auth).await;
        let url = storage.url();
        let answer = async move |uri: Uri, headers: http::HeaderMap| {
            let onward = Redirect::temporary(&format!("{url}{uri}"));
            headers.contains_key("authorization").then_some(onward).ok_or(StatusCode::UNAUTHORIZED)
        };
        let front = Stub::start(Router::new().fallback(get(answer))).unwrap();
        let found = pulls().descriptor(&login_at(&front), COMPONENT, "1.0.0").await;
        assert_eq!((found.is_ok(), storage.saw_credentials()), (works, false), "{found:?}");
    }
}

#[tokio::test]
async fn no_reply_is_read_beyond_its_limit() {
    let flood = Stub::start(endless(StatusCode::OK)).unwrap();
    for (routes, words) in [
        (endless(StatusCode::OK), "its manifest is larger than the limit of 4 MiB"),
        (endless(StatusCode::BAD_GATEWAY), "it answered 502"),
        (challenging(flood.url().into()), "its token is larger than the limit of 64 KiB"),
    ] {
        let registry = Stub::start(routes).unwrap();
        let failure = pulls().descriptor(&login_at(&registry), COMPONENT, "1").await.unwrap_err();
        assert!(failure.why().message().contains(words), "{failure:?}");
    }
}

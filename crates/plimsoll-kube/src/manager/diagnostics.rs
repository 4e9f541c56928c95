//! `/metrics`, and the guard that lets the cluster decide who may read it.

use axum::{
    Router,
    extract::{Request, State},
    middleware::{self, Next},
    response::Response,
    routing::get,
};
use http::{
    StatusCode,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec, UserInfo},
    authorization::v1::{NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{Api, Client, api::PostParams};

use crate::{Metrics, error::cause};

const PATH: &str = "/metrics";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) fn open(metrics: Metrics) -> Router {
    Router::new().route(PATH, get(async move || ([(CONTENT_TYPE, OPEN_METRICS)], metrics.encode())))
}

pub(super) fn guarded(metrics: Metrics, client: Client) -> Router {
    open(metrics).route_layer(middleware::from_fn_with_state(client, guard))
}

async fn guard(
    State(client): State<Client>,
    request: Request,
    next: Next,
) -> Result<Response, (StatusCode, &'static str)> {
    let unknown = (StatusCode::UNAUTHORIZED, "send a bearer token that the cluster knows\n");
    let unchecked = |error| {
        tracing::warn!("cannot check a request for metrics: {}", cause(&error));
        (StatusCode::SERVICE_UNAVAILABLE, "cannot ask the cluster about this token\n")
    };
    let token = bearer_token(&request).ok_or(unknown)?;
    let user = identify(client.clone(), token).await.map_err(unchecked)?.ok_or(unknown)?;
    if !may_read(client, user).await.map_err(unchecked)? {
        return Err((StatusCode::FORBIDDEN, "this user may not get the URL /metrics\n"));
    }
    Ok(next.run(request).await)
}

fn bearer_token(request: &Request) -> Option<String> {
    let (scheme, token) = request.headers().get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().into())
}

async fn identify(client: Client, token: String) -> kube::Result<Option<UserInfo>> {
    let spec = TokenReviewSpec { token: token.into(), ..Default::default() };
    let review = TokenReview { spec, ..Default::default() };
    let status = Api::all(client).create(&PostParams::default(), &review).await?.status;
    Ok(status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user))
}

async fn may_read(client: Client, user: UserInfo) -> kube::Result<bool> {
    let spec = SubjectAccessReviewSpec {
        user: user.username,
        uid: user.uid,
        groups: user.groups,
        extra: user.extra,
        non_resource_attributes: Some(NonResourceAttributes {
            path: Some(PATH.into()),
            verb: Some("get".into()),
        }),
        resource_attributes: None,
    };
    let review = SubjectAccessReview { spec, ..Default::default() };
    let status = Api::all(client).create(&PostParams::default(), &review).await?.status;
    Ok(status.is_some_and(|status| status.allowed))
}

//! `/metrics`, and the guard that lets the cluster decide who may read it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use aws_lc_rs::digest::{SHA256, digest};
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
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{Metrics, error::cause};

const PATH: &str = "/metrics";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const UNKNOWN: Refusal = (StatusCode::UNAUTHORIZED, "send a bearer token that the cluster knows\n");
const FORBIDDEN: Refusal = (StatusCode::FORBIDDEN, "this user may not get the URL /metrics\n");
const ALLOWED_FOR: Duration = Duration::from_secs(60);
const REFUSED_FOR: Duration = Duration::from_secs(5);
const MAX_VERDICTS: usize = 1024;

pub(super) fn open(metrics: Metrics) -> Router {
    Router::new().route(PATH, get(async move || ([(CONTENT_TYPE, OPEN_METRICS)], metrics.encode())))
}

pub(super) fn guarded(metrics: Metrics, client: Client) -> Router {
    let state = (client, Arc::<Verdicts>::default());
    open(metrics).route_layer(middleware::from_fn_with_state(state, guard))
}

type Refusal = (StatusCode, &'static str);
type Verdict = Result<(), Refusal>;

/// The cluster's recent answers and when they lapse, by the digest of the token.
#[derive(Default)]
struct Verdicts(Mutex<HashMap<Vec<u8>, (Verdict, Instant)>>);

impl Verdicts {
    fn recall(&self, digest: &[u8]) -> Option<Verdict> {
        let (verdict, lapses) = *self.0.lock().get(digest)?;
        (Instant::now() < lapses).then_some(verdict)
    }

    fn note(&self, digest: &[u8], verdict: Verdict) {
        let (mut known, now) = (self.0.lock(), Instant::now());
        known.retain(|_, (_, lapses)| now < *lapses);
        if known.len() < MAX_VERDICTS {
            let term = if verdict.is_ok() { ALLOWED_FOR } else { REFUSED_FOR };
            known.insert(digest.into(), (verdict, now + term));
        }
    }
}

async fn guard(
    State((client, verdicts)): State<(Client, Arc<Verdicts>)>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let token = bearer_token(&request).ok_or(UNKNOWN)?;
    let digest = digest(&SHA256, token.as_bytes()).as_ref().to_vec();
    match verdicts.recall(&digest) {
        Some(verdict) => verdict?,
        None => {
            let verdict = judge(client, token).await.map_err(|error| {
                tracing::warn!("cannot check a request for metrics: {}", cause(&error));
                (StatusCode::SERVICE_UNAVAILABLE, "cannot ask the cluster about this token\n")
            })?;
            verdicts.note(&digest, verdict);
            verdict?;
        }
    }
    Ok(next.run(request).await)
}

async fn judge(client: Client, token: String) -> kube::Result<Verdict> {
    let Some(user) = identify(client.clone(), token).await? else { return Ok(Err(UNKNOWN)) };
    Ok(may_read(client, user).await?.then_some(()).ok_or(FORBIDDEN))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn verdicts_lapse_and_are_bounded() {
        let verdicts = Verdicts::default();
        verdicts.note(b"scraper", Ok(()));
        (0..2 * MAX_VERDICTS).for_each(|it| verdicts.note(&it.to_be_bytes(), Err(UNKNOWN)));
        assert_eq!(verdicts.0.lock().len(), MAX_VERDICTS);
        let recalled = || [&b"scraper"[..], &0_usize.to_be_bytes()].map(|it| verdicts.recall(it));
        assert_eq!(recalled(), [Some(Ok(())), Some(Err(UNKNOWN))]);
        tokio::time::advance(REFUSED_FOR).await;
        assert_eq!(recalled(), [Some(Ok(())), None]);
        tokio::time::advance(ALLOWED_FOR).await;
        assert_eq!(recalled(), [None, None]);
    }
}

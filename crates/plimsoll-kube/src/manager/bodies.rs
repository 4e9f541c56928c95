//! Bounds the memory that requests' bodies take, singly and together.

use std::future::ready;
use std::sync::Arc;

use axum::body::HttpBody;
use axum::extract::{DefaultBodyLimit, Request};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::MethodRouter;
use futures::StreamExt;
use http::StatusCode;
use tokio::sync::Semaphore;

#[derive(Clone)]
pub(super) struct Bodies {
    largest: usize,
    /// A permit for each byte.
    room: Arc<Semaphore>,
}

impl Bodies {
    pub(super) fn new(largest: usize, together: usize) -> Self {
        Self { largest, room: Arc::new(Semaphore::new(together)) }
    }

    /// Requests wait for room before they are read.
    pub(super) fn limit(&self, route: MethodRouter) -> MethodRouter {
        let bodies = self.clone();
        let admit = move |request: Request, next: Next| bodies.clone().admit(request, next);
        let route: MethodRouter = route.layer(DefaultBodyLimit::max(self.largest));
        route.layer(middleware::from_fn(admit))
    }

    async fn admit(self, request: Request, next: Next) -> Response {
        let size = request.body().size_hint().exact().unwrap_or(self.largest as u64);
        let Some(size) = u32::try_from(size).ok().filter(|it| *it as usize <= self.largest) else {
            // A client that is still sending would see a broken connection instead of the answer.
            let rest = request.into_body().into_data_stream();
            rest.take_while(|chunk| ready(chunk.is_ok())).count().await;
            let refusal = format!("the request is larger than {} MiB", self.largest >> 20);
            return (StatusCode::PAYLOAD_TOO_LARGE, refusal).into_response();
        };
        let _room = self.room.acquire_many(size).await;
        next.run(request).await
    }
}

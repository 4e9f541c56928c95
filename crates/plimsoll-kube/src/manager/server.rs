//! An HTTP server on which every step has a deadline.

use std::{
    io::ErrorKind,
    net::{Ipv4Addr, Ipv6Addr},
    pin::pin,
    time::Duration,
};

use axum::{
    Router,
    extract::Request,
    middleware::{self, Next},
    response::{IntoResponse, Response},
    serve::Listener,
};
use http::StatusCode;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tracing::{debug, info};

use super::values::Address;
use crate::Error;

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
const REQUEST_DEADLINE: Duration = Duration::from_secs(10);
/// Go clients drop an idle connection after 90 s. Closing it sooner would race with their next
/// request, and fail somebody's write.
const IDLE_DEADLINE: Duration = Duration::from_secs(100);
const MAX_HEADER_BYTES: usize = 64 << 10;
const MAX_CONNECTIONS: usize = 512;

pub(super) struct Server {
    listener: TcpListener,
    routes: Router,
    tls: Option<TlsAcceptor>,
}

impl Server {
    /// `what` and `flag` tell the user which server this is and how to move it.
    pub(super) async fn bind(
        what: &str,
        flag: &str,
        address: &Address,
        routes: Router,
        tls: Option<TlsAcceptor>,
    ) -> Result<Self, Error> {
        let failed = |error| {
            Error::new(format!(
                "cannot serve {what} on {address}: {error}; choose another {flag}, or 0 for off"
            ))
        };
        let listener = listen(address).await.map_err(failed)?;
        info!(address = %listener.local_addr().map_err(failed)?, "serving {what}");
        // Until it is given a state, a router builds its handlers anew for each request.
        let routes = routes.layer(middleware::from_fn(with_deadline)).with_state(());
        Ok(Self { listener, routes, tls })
    }

    /// Serves until `stop`, then answers the requests in hand.
    pub(super) async fn serve(mut self, stop: CancellationToken) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                Some(_) = connections.join_next() => {}
                // This accept waits out errors such as a full file table.
                (stream, _) = Listener::accept(&mut self.listener),
                    if connections.len() < MAX_CONNECTIONS =>
                {
                    let (routes, tls) = (self.routes.clone(), self.tls.clone());
                    connections.spawn(greet(stream, tls, routes, stop.clone()));
                }
            }
        }
        drop(self.listener);
        while connections.join_next().await.is_some() {}
    }
}

async fn listen(Address { host, port }: &Address) -> std::io::Result<TcpListener> {
    if !host.is_empty() {
        return TcpListener::bind((host.as_str(), *port)).await;
    }
    // The IPv6 wildcard takes both families, on a machine that has IPv6.
    match TcpListener::bind((Ipv6Addr::UNSPECIFIED, *port)).await {
        Err(error) if error.kind() != ErrorKind::AddrInUse => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, *port)).await
        }
        bound => bound,
    }
}

async fn with_deadline(request: Request, next: Next) -> Response {
    let response = timeout(REQUEST_DEADLINE, next.run(request)).await;
    response.unwrap_or_else(|_| StatusCode::REQUEST_TIMEOUT.into_response())
}

async fn greet(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    routes: Router,
    stop: CancellationToken,
) {
    // Without this, small replies are merely slower.
    let _ = stream.set_nodelay(true);
    let Some(tls) = tls else { return converse(stream, routes, stop).await };
    match timeout(HANDSHAKE_DEADLINE, tls.accept(stream)).await {
        Ok(Ok(stream)) => converse(stream, routes, stop).await,
        Ok(Err(error)) => debug!("a TLS handshake failed: {error}"),
        Err(_) => debug!("a TLS handshake took too long"),
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    routes: Router,
    stop: CancellationToken,
) {
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_DEADLINE)
            .max_buf_size(MAX_HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes))
    );
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        // A peer that has gone needs no answer.
        let _ = connection.await;
    }
}

#[cfg(test)]
mod tests {
    use axum::routing::post;
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    async fn reply_to(request: &str) -> String {
        let routes = Router::new()
            .route("/", post(async |body: String| body))
            .layer(middleware::from_fn(with_deadline));
        let (mut client, server) = tokio::io::duplex(4096);
        tokio::spawn(converse(server, routes, CancellationToken::new()));
        client.write_all(request.as_bytes()).await.unwrap();
        let mut reply = String::new();
        timeout(2 * IDLE_DEADLINE, client.read_to_string(&mut reply)).await.unwrap().unwrap();
        reply
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_stalls_is_dropped() {
        assert_eq!(reply_to("POST / HTTP/1.1\r\nHost:").await, "");
        let reply = reply_to("POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf").await;
        assert!(reply.starts_with("HTTP/1.1 408"), "{reply}");
    }

    #[tokio::test]
    async fn a_connection_past_the_limit_waits_until_another_ends() {
        // Both ends together take more than the 1,024 files that a shell usually allows.
        let files = getrlimit(Resource::Nofile);
        setrlimit(
            Resource::Nofile,
            Rlimit { current: files.current.map(|it| it.max(2048)), ..files },
        )
        .unwrap();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let address = listener.local_addr().unwrap();
        let server = Server { listener, routes: Router::new(), tls: None };
        tokio::spawn(server.serve(CancellationToken::new()));
        let ask = async || {
            let mut stream = TcpStream::connect(address).await.unwrap();
            stream.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
            stream
        };
        let mut open = Vec::new();
        for _ in 0..MAX_CONNECTIONS {
            let mut stream = ask().await;
            assert_eq!(stream.read_u8().await.unwrap(), b'H');
            open.push(stream);
        }
        let mut further = ask().await;
        assert!(timeout(Duration::from_millis(200), further.read_u8()).await.is_err());
        open.pop();
        assert_eq!(further.read_u8().await.unwrap(), b'H');
    }
}

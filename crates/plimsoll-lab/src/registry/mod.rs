//! OCI registries on loopback, and a publisher that fills them as module authors do.

mod publisher;
mod real;
mod server;

use std::net::Ipv4Addr;
use std::ops::Deref;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

pub use publisher::{Component, Publisher, digest, tar};
pub use real::RealRegistry;

use crate::Stub;

/// The one account of a registry that wants credentials.
pub const USER: &str = "lab";
pub const PASSWORD: &str = "lab-password";

/// How a registry tells who is asking.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Auth {
    Anonymous,
    /// The password comes with each request.
    Basic,
    /// The password buys a token for one repository.
    Token,
}

/// Something that goes wrong until it is cleared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Every request gets this status.
    Status(u16),
    /// The token service alone answers 503.
    NoTokens,
    /// A download ends halfway.
    BrokenDownload,
    /// A download has the right length and the wrong content.
    WrongBytes,
}

/// A registry inside this process, which serves until it is dropped.
pub struct Registry {
    publisher: Publisher,
    state: Arc<Mutex<server::State>>,
    _serving: AbortOnDropHandle<std::io::Result<()>>,
}

impl Registry {
    pub async fn start(auth: Auth) -> Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let host = socket.local_addr()?.to_string();
        let state = Arc::new(Mutex::new(server::State::new(auth)));
        let routes = server::router(Arc::clone(&state), &format!("http://{host}"));
        let serving = axum::serve(socket, routes).into_future();
        let _serving = AbortOnDropHandle::new(tokio::spawn(serving));
        Ok(Self { publisher: Publisher::new(host, auth)?, state, _serving })
    }

    /// Serves the same registry over HTTPS too, on another port.
    pub fn serve_tls(&self) -> Result<Stub> {
        Stub::serve(true, |url| server::router(Arc::clone(&self.state), url))
    }

    /// Starts a fault, or with `None` ends it.
    pub fn set_fault(&self, fault: Option<Fault>) {
        self.state.lock().fault = fault;
    }

    /// How often a blob has been asked for.
    pub fn downloads(&self, digest: &str) -> usize {
        self.state.lock().reads.iter().filter(|read| read.path.ends_with(digest)).count()
    }

    /// How many reads of any kind there have been.
    pub fn reads(&self) -> usize {
        self.state.lock().reads.len()
    }

    /// Whether any read came with credentials, right or wrong.
    pub fn saw_credentials(&self) -> bool {
        self.state.lock().reads.iter().any(|read| read.with_credentials)
    }
}

impl Deref for Registry {
    type Target = Publisher;

    fn deref(&self) -> &Publisher {
        &self.publisher
    }
}

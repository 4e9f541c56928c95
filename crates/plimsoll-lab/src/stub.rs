//! A server on loopback that answers as a test tells it to.

use std::net::Ipv4Addr;

use anyhow::Result;
use axum::Router;

use crate::serving::{self, Serving};

/// Serves on a thread of its own until it is dropped.
pub struct Stub {
    url: String,
    ca_pem: Option<String>,
    _serving: Serving,
}

impl Stub {
    /// Serves plain HTTP.
    pub fn start(routes: Router) -> Result<Self> {
        Self::serve(false, |_| routes)
    }

    /// Serves HTTPS, under a new CA.
    pub fn start_tls(routes: Router) -> Result<Self> {
        Self::serve(true, |_| routes)
    }

    /// `routes` is given the URL.
    pub(crate) fn serve(tls: bool, routes: impl FnOnce(&str) -> Router) -> Result<Self> {
        let (socket, address) = serving::bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let url = format!("{}://{address}", if tls { "https" } else { "http" });
        let (ca_pem, tls) = tls.then(|| serving::tls(address.ip())).transpose()?.unzip();
        Ok(Self { _serving: serving::serve(socket, tls, routes(&url))?, url, ca_pem })
    }

    /// It ends without a slash.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The certificate to trust, when serving HTTPS.
    pub fn ca_pem(&self) -> Option<&str> {
        self.ca_pem.as_deref()
    }
}

//! What the lab's servers have in common.

mod agenda;
mod faults;
mod listener;

use std::collections::VecDeque;

use axum::body::{Body, Bytes};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;

pub(crate) use agenda::{Agenda, Simulated};
pub use faults::Injected;
pub(crate) use faults::{Faults, Turns, glob};
pub(crate) use listener::{Serving, TlsListener, acceptor, bind, serve, tls};

const MAX_CALLS: usize = 100_000;

/// The latest calls to a simulator.
pub(crate) struct CallLog<C>(Mutex<VecDeque<C>>);

impl<C: Clone> CallLog<C> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(crate) fn record(&self, call: C) {
        let mut calls = self.0.lock();
        if calls.len() == MAX_CALLS {
            calls.pop_front();
        }
        calls.push_back(call);
    }

    pub(crate) fn all(&self) -> Vec<C> {
        self.0.lock().iter().cloned().collect()
    }

    pub(crate) fn clear(&self) {
        self.0.lock().clear();
    }
}

/// A body that fails at once makes hyper close the connection before it has sent the headers.
pub(crate) fn hang_up() -> Response {
    let failure = Err::<Bytes, _>(std::io::Error::other("the reply was lost"));
    Body::from_stream(futures::stream::iter([failure])).into_response()
}

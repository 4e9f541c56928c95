mod calls;
mod classify;
mod credentials;
mod fuzz;
mod login_schedule;
mod real_cloud;
mod scripted;
mod simulated;
mod tls;
mod urls;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_core::{Failure, Impact};

use super::credentials::Credentials;
use super::{CallMetrics, Session, Sessions};

const NO_SUCH_ID: &str = "00000000-0000-4000-8000-000000000000";

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn open(credentials: &Credentials) -> Arc<Session> {
    Sessions::new(None, CallMetrics::default()).get(credentials).unwrap()
}

/// Moves the clock on, then lets it run again so that real sockets do not time out at once.
async fn skip(count: u64) {
    tokio::time::pause();
    tokio::time::advance(seconds(count)).await;
    tokio::time::resume();
}

#[track_caller]
fn permanent<T: Debug>(result: Result<T, Failure>, reason: &str) -> plimsoll_core::Why {
    match result {
        Err(Failure::Permanent(why))
            if (why.reason(), why.impact()) == (reason, Impact::Unseen) =>
        {
            why
        }
        other => panic!("expected a permanent {reason}, got {other:?}"),
    }
}

#[track_caller]
fn transient<T: Debug>(result: Result<T, Failure>, reason: &str) -> plimsoll_core::Why {
    match result {
        Err(Failure::Transient(why))
            if (why.reason(), why.impact()) == (reason, Impact::Unseen) =>
        {
            why
        }
        other => panic!("expected a transient {reason}, got {other:?}"),
    }
}

#[track_caller]
fn assert_says(why: &plimsoll_core::Why, phrase: &str) {
    assert!(why.message().contains(phrase), "{:?} lacks {phrase:?}", why.message());
}

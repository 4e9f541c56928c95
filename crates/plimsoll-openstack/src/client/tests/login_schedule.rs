use std::cell::RefCell;

use futures::future::join_all;
use plimsoll_client::Tokens;
use tokio::time::{Instant, advance, sleep};

use super::*;
use crate::client::keystone::Token;
use crate::client::{Project, reason, refused};

/// Tokens, and the second at which each real login began.
struct Watched {
    tokens: Tokens<Token>,
    start: Instant,
    logins: RefCell<Vec<u64>>,
}

impl Watched {
    fn new() -> Self {
        Self { tokens: Tokens::default(), start: Instant::now(), logins: RefCell::default() }
    }

    async fn get(
        &self,
        takes: u64,
        outcome: Result<Token, Failure>,
    ) -> Result<Arc<Token>, Failure> {
        let log_in = async {
            self.logins.borrow_mut().push(self.start.elapsed().as_secs());
            sleep(seconds(takes)).await;
            outcome
        };
        self.tokens.get(log_in).await
    }

    /// Asks once a second, and counts the tokens that it got.
    async fn ask_for(&self, length: u64, outcome: fn() -> Result<Token, Failure>) -> u64 {
        let mut granted = 0;
        for _ in 0..length {
            granted += u64::from(self.get(0, outcome()).await.is_ok());
            advance(seconds(1)).await;
        }
        granted
    }
}

/// A token that lasts 100 s.
fn granted() -> Result<Token, Failure> {
    let project = Project { auth_url: String::new(), region: String::new(), id: String::new() };
    let (value, roots) = ("t".parse().unwrap(), Default::default());
    Ok(Token { value, lifetime: seconds(100), project, roots })
}

fn refusal() -> Result<Token, Failure> {
    Err(refused(reason::AUTHENTICATION_FAILED, "no"))
}

fn outage() -> Result<Token, Failure> {
    Err(Failure::transient(reason::CLOUD_UNAVAILABLE, "down"))
}

#[tokio::test(start_paused = true)]
async fn a_refused_login_is_tried_after_one_and_four_minutes_then_every_five() {
    let watched = Watched::new();
    watched.ask_for(900, refusal).await;
    assert_eq!(watched.logins.take(), [0, 60, 240, 540, 840]);
    let why = permanent(watched.get(0, granted()).await, "OpenStackAuthenticationFailed");
    assert_eq!(why.delay(), Some(seconds(1140 - 900)));

    // A success starts the schedule afresh.
    watched.ask_for(241, granted).await;
    watched.ask_for(200, refusal).await;
    assert_eq!(watched.logins.take(), [1140, 1220, 1280]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_does_not_restart_the_schedule_of_refusals() {
    let watched = Watched::new();
    watched.ask_for(60, refusal).await;
    watched.ask_for(1, outage).await;
    watched.ask_for(200, refusal).await;
    assert_eq!(watched.logins.take(), [0, 60, 61, 241]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_shared_for_longer_and_longer() {
    let watched = Watched::new();
    watched.ask_for(30, outage).await;
    assert_eq!(watched.logins.take(), [0, 1, 3, 7, 15, 23]);
    assert_eq!(transient(watched.get(0, granted()).await, "CloudUnavailable").delay(), None);
}

#[tokio::test(start_paused = true)]
async fn keystones_retry_after_is_obeyed() {
    let watched = Watched::new();
    watched.ask_for(50, || outage().map_err(|failure| failure.again_in(seconds(20)))).await;
    assert_eq!(watched.logins.take(), [0, 20, 40]);
}

#[tokio::test(start_paused = true)]
async fn callers_share_one_login_and_its_outcome() {
    for outcome in [granted, refusal, outage] {
        let watched = Watched::new();
        let results = join_all((0..50).map(|_| watched.get(5, outcome()))).await;
        assert_eq!(watched.logins.take(), [0]);
        assert!(results.iter().all(|result| result.is_ok() == outcome().is_ok()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_is_renewed_early_and_outlasts_an_outage_but_not_a_refusal() {
    let watched = Watched::new();
    assert_eq!(watched.ask_for(161, granted).await, 161);
    assert_eq!(watched.logins.take(), [0, 80, 160]);
    assert_eq!(watched.ask_for(200, outage).await, 99);

    let watched = Watched::new();
    watched.ask_for(1, granted).await;
    assert_eq!(watched.ask_for(200, refusal).await, 79);
}

#[tokio::test(start_paused = true)]
async fn a_slow_renewal_holds_up_only_its_own_caller() {
    let watched = Watched::new();
    let old = watched.get(0, granted()).await.unwrap();
    advance(seconds(80)).await;
    let (new, meanwhile) = tokio::join!(watched.get(10, granted()), watched.get(0, granted()));
    assert!(Arc::ptr_eq(&old, &meanwhile.unwrap()));

    // A late 401 for the old token does not cost the new one.
    watched.tokens.discard(&old);
    assert!(Arc::ptr_eq(&new.unwrap(), &watched.get(0, granted()).await.unwrap()));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_login_blocks_no_one() {
    let watched = Watched::new();
    tokio::time::timeout(seconds(1), watched.get(10, granted())).await.unwrap_err();
    watched.get(0, granted()).await.unwrap();
}

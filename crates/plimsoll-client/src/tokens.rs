//! When a credential logs in: one at a time, ahead of expiry, and seldom after a refusal.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use plimsoll_core::Failure;
use tokio::time::Instant;

use super::holds::Hold;
use super::reason;

/// The pauses after each refusal; the last repeats. A cloud can lock a user out for trying more.
const REFUSAL_PAUSES: [u64; 3] = [60, 180, 300];
/// The pauses after each transient failure, which keep many objects from each trying in turn.
const OUTAGE_PAUSES: [u64; 4] = [1, 2, 4, 8];

/// Bounds on a lifetime, so that odd dates neither cause a login for each call nor overflow.
const SHORTEST_LIFETIME: Duration = Duration::from_secs(1);
const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

/// What a login yields.
pub trait Expiring {
    /// How long it is good for, from when it was issued.
    fn lifetime(&self) -> Duration;
}

pub struct Tokens<T> {
    state: Mutex<State<T>>,
    logging_in: tokio::sync::Mutex<()>,
}

impl<T> Default for Tokens<T> {
    fn default() -> Self {
        Self { state: Mutex::new(State::with(None)), logging_in: tokio::sync::Mutex::default() }
    }
}

struct State<T> {
    current: Option<Current<T>>,
    hold: Option<Hold>,
    refusals: usize,
    outages: usize,
}

struct Current<T> {
    token: Arc<T>,
    obtained: Instant,
    renew_at: Instant,
    expires: Instant,
}

impl<T: Expiring> Tokens<T> {
    /// A token that is good now. `log_in` is awaited only if a login is due.
    pub async fn get(
        &self,
        log_in: impl Future<Output = Result<T, Failure>>,
    ) -> Result<Arc<T>, Failure> {
        if let Some(answer) = self.state.lock().answer() {
            return answer;
        }
        let _turn = match self.logging_in.try_lock() {
            Ok(turn) => turn,
            Err(_) => {
                // A slow renewal need not hold up those who can use the old token.
                if let Some(token) = self.state.lock().unexpired() {
                    return Ok(token);
                }
                self.logging_in.lock().await
            }
        };
        if let Some(answer) = self.state.lock().answer() {
            return answer;
        }
        let outcome = log_in.await;
        let mut state = self.state.lock();
        match outcome {
            Ok(token) => Ok(state.accept(token)),
            Err(failure) => {
                let failure = state.hold(failure);
                state.unexpired().ok_or(failure)
            }
        }
    }

    /// Forgets a token that a service refused, unless it has been replaced already.
    pub fn discard(&self, token: &Arc<T>) {
        self.state.lock().current.take_if(|current| Arc::ptr_eq(&current.token, token));
    }

    /// Makes a login due once the token is `age` old.
    pub fn renew_at_age(&self, age: Duration) {
        if let Some(current) = &mut self.state.lock().current
            && current.obtained.elapsed() >= age
        {
            current.renew_at = current.obtained;
        }
    }
}

impl<T> State<T> {
    fn with(current: Option<Current<T>>) -> Self {
        Self { current, hold: None, refusals: 0, outages: 0 }
    }
}

impl<T: Expiring> State<T> {
    /// `None` if a login is due.
    fn answer(&self) -> Option<Result<Arc<T>, Failure>> {
        if let Some(current) = self.current.as_ref().filter(|c| Instant::now() < c.renew_at) {
            return Some(Ok(current.token.clone()));
        }
        let failure = self.hold.as_ref()?.failure()?;
        Some(self.unexpired().ok_or(failure))
    }

    fn unexpired(&self) -> Option<Arc<T>> {
        let current = self.current.as_ref().filter(|current| Instant::now() < current.expires);
        current.map(|current| current.token.clone())
    }

    fn accept(&mut self, token: T) -> Arc<T> {
        let lifetime = token.lifetime().clamp(SHORTEST_LIFETIME, LONGEST_LIFETIME);
        let (token, now) = (Arc::new(token), Instant::now());
        let current = Current {
            token: token.clone(),
            obtained: now,
            renew_at: now + lifetime * 4 / 5,
            expires: now + lifetime,
        };
        *self = Self::with(Some(current));
        token
    }

    /// Puts off the next login, and returns the failure that stands until then.
    fn hold(&mut self, mut failure: Failure) -> Failure {
        if !matches!(failure, Failure::Transient(_)) {
            self.current = None;
            self.outages = 0;
            // A login that stops at the certificate costs the user no attempt.
            if failure.why().reason() != reason::UNTRUSTED_CERTIFICATE {
                failure = failure.again_in(next_pause(&REFUSAL_PAUSES, &mut self.refusals));
            }
        }
        let delay = failure.why().delay();
        let pause = delay.unwrap_or_else(|| next_pause(&OUTAGE_PAUSES, &mut self.outages));
        self.hold = Some(Hold::new(failure.clone(), pause));
        failure
    }
}

fn next_pause(pauses: &[u64], step: &mut usize) -> Duration {
    let pause = Duration::from_secs(pauses[*step]);
    *step = (*step + 1).min(pauses.len() - 1);
    pause
}

//! Counts one run's writes, and strikes at those that its cases name.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, mpsc};

use super::api::Attempt;
use super::case::{Case, Fault, Phase, Write};
use super::lag::Lag;
use super::tap::Reply;

/// Longer than the operator's quickest poll, so that a pass is made on what is stale.
const STALE_FOR: Duration = Duration::from_millis(1200);

pub(super) enum Fate {
    Made(Reply),
    Refused(u16),
}

/// Asks the run to kill the operator and start another. No other fault strikes until it is dropped.
pub(super) struct Kill {
    pub wipes_status: bool,
    _strike: OwnedMutexGuard<()>,
}

#[derive(Clone, Default)]
pub(super) struct Notes {
    /// Those that succeeded, in order.
    pub writes: Vec<Write>,
    /// How often each thing was created.
    pub creates: BTreeMap<String, usize>,
    pub fired: Vec<Case>,
    /// Every write and fault, for a person to read.
    pub journal: String,
}

struct State {
    phase: Phase,
    armed: Vec<Case>,
    /// Counts the operator's processes.
    life: usize,
    is_down: bool,
    last_write: Instant,
    notes: Notes,
}

pub(super) struct Saboteur {
    pub lag: Arc<Lag>,
    started: Instant,
    state: Mutex<State>,
    /// Writes take turns, so that "just before" and "just after" are exact.
    turn: tokio::sync::Mutex<()>,
    /// So do faults, lest one cut another short.
    strike: Arc<tokio::sync::Mutex<()>>,
    kills: mpsc::UnboundedSender<Kill>,
}

impl Saboteur {
    pub(super) fn new(cases: &[Case]) -> (Arc<Self>, mpsc::UnboundedReceiver<Kill>) {
        let ((kills, orders), started) = (mpsc::unbounded_channel(), Instant::now());
        let state = Mutex::new(State {
            phase: Phase::Create,
            armed: cases.to_vec(),
            life: 0,
            is_down: false,
            last_write: started,
            notes: Notes::default(),
        });
        let (lag, turn, strike) = Default::default();
        (Arc::new(Self { lag, started, state, turn, strike, kills }), orders)
    }

    pub(super) fn begin(&self, phase: Phase) {
        self.note(&format!("--- {phase}"));
        self.state.lock().phase = phase;
    }

    pub(super) fn notes(&self) -> Notes {
        self.state.lock().notes.clone()
    }

    /// Which process is calling. `None` for the last words of one that is being killed.
    pub(super) fn life(&self) -> Option<usize> {
        let state = self.state.lock();
        (!state.is_down).then_some(state.life)
    }

    pub(super) fn revive(&self) {
        self.state.lock().is_down = false;
    }

    /// When the last write or fault ended, which is now if one is under way.
    pub(super) fn idle_since(&self) -> Instant {
        let mut state = self.state.lock();
        if self.turn.try_lock().is_err() || self.strike.try_lock().is_err() {
            state.last_write = Instant::now();
        }
        state.last_write
    }

    /// Makes a write of the process `life`, or does not. `None` withholds the reply.
    pub(super) async fn write(
        self: &Arc<Self>,
        life: usize,
        attempt: &Attempt,
        send: impl Future<Output = Option<Reply>>,
    ) -> Option<Fate> {
        let _turn = self.turn.lock().await;
        self.life().filter(|now| *now == life)?;
        let (write, case) = self.state.lock().identify(&attempt.name);
        let send = async {
            let reply = send.await?;
            self.record(write, attempt, &reply);
            Some(reply)
        };
        let Some(case) = case else { return send.await.map(Fate::Made) };
        let strike = Arc::clone(&self.strike).lock_owned().await;
        match case.fault {
            Fault::KillBefore => return self.kill(case, strike).await,
            Fault::Answer(status) => {
                self.fire(case);
                return Some(Fate::Refused(status));
            }
            Fault::StaleWatch => self.lag.hold_events(),
            Fault::StaleList => self.lag.freeze_lists().await,
            Fault::KillAfter | Fault::LoseReply | Fault::WipeStatus => {}
        }
        let reply = send.await;
        match case.fault {
            // It was not the write after all, so the case stays armed.
            _ if !reply.as_ref().is_some_and(|it| it.status.is_success()) => self.lag.release(),
            Fault::StaleWatch | Fault::StaleList => {
                tokio::spawn(Arc::clone(self).stay_stale(case, strike));
            }
            Fault::LoseReply => {
                self.fire(case);
                return None;
            }
            _ => return self.kill(case, strike).await,
        }
        reply.map(Fate::Made)
    }

    async fn kill(&self, case: Case, strike: OwnedMutexGuard<()>) -> Option<Fate> {
        let order = Kill { wipes_status: case.fault == Fault::WipeStatus, _strike: strike };
        self.fire(case);
        {
            let mut state = self.state.lock();
            (state.life, state.is_down) = (state.life + 1, true);
        }
        self.kills.send(order).ok()?;
        drop(self.strike.lock().await);
        None
    }

    /// Staleness counts only if the operator was really kept waiting for something.
    async fn stay_stale(self: Arc<Self>, case: Case, _strike: OwnedMutexGuard<()>) {
        if self.lag.until_held(1).await {
            self.fire(case);
            tokio::time::sleep(STALE_FOR).await;
        }
        self.lag.release();
    }

    fn record(&self, write: Write, attempt: &Attempt, reply: &Reply) {
        self.note(&format!("{} #{}: {}", write.name, write.occurrence, reply.status.as_u16()));
        let notes = &mut self.state.lock().notes;
        if attempt.has_created(reply.status) {
            *notes.creates.entry(write.name.clone()).or_default() += 1;
        }
        if reply.status.is_success() {
            notes.writes.push(write);
        }
    }

    fn fire(&self, case: Case) {
        self.note(&format!("!!! {case}"));
        let mut state = self.state.lock();
        state.armed.retain(|armed| *armed != case);
        state.notes.fired.push(case);
    }

    fn note(&self, line: &str) {
        let (mut state, at) = (self.state.lock(), self.started.elapsed().as_secs_f32());
        state.last_write = Instant::now();
        writeln!(state.notes.journal, "{at:6.2} {line}").unwrap();
    }
}

impl State {
    /// Which write an attempt will be if it succeeds, and the case that waits for that.
    fn identify(&self, name: &str) -> (Write, Option<Case>) {
        let phase = self.phase;
        let earlier = self.notes.writes.iter().filter(|it| it.phase == phase && it.name == name);
        let write = Write { phase, name: name.into(), occurrence: earlier.count() + 1 };
        let case = self.armed.iter().find(|case| case.write == write).cloned();
        (write, case)
    }
}

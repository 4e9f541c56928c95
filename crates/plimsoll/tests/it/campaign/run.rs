//! One run: a scenario from its creation to its deletion, under some faults or none.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use kube::Api;
use kube::api::{DynamicObject, Patch};
use serde_json::json;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::sleep;

use super::case::{Case, Phase};
use super::saboteur::{Kill, Notes, Saboteur};
use super::state::{State, Thing};
use crate::harness::{Operator, secs};

/// Stands for the minutes after which the cloud is read again, or a late create given up.
const SYNC_PERIOD: &str = "10s";
/// A run is given up after this long without a write, or after a phase of `LONGEST_PHASE`.
const PATIENCE: Duration = secs(45);
const LONGEST_PHASE: Duration = secs(300);
/// How long nothing must be written before a look. With no state to expect, that is the only sign
/// that nothing more will come.
const CALM: Duration = Duration::from_millis(250);
const CALM_WITHOUT_BASELINE: Duration = secs(3);
/// Switches on one of the faults that `lab/campaign/plants` puts into a copy of the product.
const PLANT: &str = "PLIMSOLL_PLANT";

/// What a user does.
pub(super) trait Scenario {
    type Stage: Stage;

    /// Kinds of thing, each with a text that one of them has once the change is made. Without
    /// these, a product that ignored the change would agree with its own baseline.
    const CHANGED: &[(&str, &str)];

    /// Sets the stage, with foreign look-alikes on it.
    async fn set(saboteur: &Arc<Saboteur>) -> Self::Stage;

    /// Begins a phase, and does not wait for its end.
    async fn play(stage: &Self::Stage, phase: Phase);
}

/// An operator that is yet to be started, whose every call passes a tap, and what it works on.
/// Dropping it judges the statuses that were stored.
pub(super) trait Stage {
    fn operator(&self) -> &Operator;

    /// Whether the operator says that the phase is over. It is asked often, so it should be cheap.
    async fn is_settled(&self, phase: Phase) -> bool;

    async fn things(&self) -> Vec<Thing>;

    /// The kinds whose status the operator writes.
    fn reported(&self) -> Vec<Api<DynamicObject>>;
}

/// What a run without faults did.
pub(super) struct Baseline {
    pub states: Vec<State>,
    pub creates: BTreeMap<String, usize>,
}

pub(super) struct Ran {
    /// The state after each phase, or what went wrong.
    pub verdict: Result<Vec<State>, String>,
    pub notes: Notes,
    pub log: String,
}

pub(super) fn run<S: Scenario>(cases: &[Case], baseline: Option<&Baseline>) -> Ran {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let ((saboteur, kills), mut log) = (Saboteur::new(cases), String::new());
    let perform = async {
        let stage = S::set(&saboteur).await;
        let run = Run { stage: &stage, saboteur: &saboteur, baseline, changed: S::CHANGED };
        let verdict = AssertUnwindSafe(run.supervised::<S>(kills)).catch_unwind().await;
        stage.operator().kill();
        log = stage.operator().log();
        // Its `Drop` must not be the second panic.
        let judged = catch_unwind(AssertUnwindSafe(|| drop(stage)));
        judged.and(verdict)
    };
    let ended = catch_unwind(AssertUnwindSafe(|| runtime.block_on(perform))).flatten();
    let verdict = ended.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Err(text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic").into())
    });
    Ran { verdict, notes: saboteur.notes(), log }
}

struct Run<'a, T> {
    stage: &'a T,
    saboteur: &'a Saboteur,
    baseline: Option<&'a Baseline>,
    changed: &'a [(&'a str, &'a str)],
}

impl<T: Stage> Run<'_, T> {
    async fn supervised<S: Scenario<Stage = T>>(
        &self,
        kills: UnboundedReceiver<Kill>,
    ) -> Result<Vec<State>, String> {
        for (flag, value) in
            [("--sync-period", SYNC_PERIOD), ("--kube-api-qps", "-1"), ("--v", "0")]
        {
            self.stage.operator().set_flag(flag, value);
        }
        let mut foreign = self.stage.things().await;
        foreign.retain(Thing::is_guarded);
        assert!(!foreign.is_empty(), "the stage has nothing foreign on it");
        self.saboteur.begin(Phase::Create);
        S::play(self.stage, Phase::Create).await;
        self.start().await;
        let phases = async {
            let mut states = vec![self.converge(Phase::Create, &foreign).await?];
            for phase in [Phase::Change, Phase::Delete] {
                self.saboteur.begin(phase);
                S::play(self.stage, phase).await;
                states.push(self.converge(phase, &foreign).await?);
            }
            Ok(states)
        };
        tokio::select! {
            verdict = phases => verdict,
            never = self.restart_on_order(kills) => match never {},
        }
    }

    async fn start(&self) {
        let plant = std::env::var(PLANT).unwrap_or_default();
        self.stage.operator().start_with(&[(PLANT, &plant)]).await;
    }

    async fn restart_on_order(&self, mut kills: UnboundedReceiver<Kill>) -> Infallible {
        loop {
            let order = kills.recv().await.unwrap();
            self.stage.operator().kill();
            if order.wipes_status {
                self.wipe_status().await;
            }
            // Lets the taps discard what the dead process had sent.
            sleep(Duration::from_millis(30)).await;
            self.saboteur.revive();
            self.start().await;
        }
    }

    async fn wipe_status(&self) {
        let wipe = Patch::Merge(json!({"status": null}));
        for api in self.stage.reported() {
            for object in api.list_metadata(&Default::default()).await.unwrap() {
                let name = object.metadata.name.unwrap();
                match api.patch_status(&name, &Default::default(), &wipe).await {
                    Err(kube::Error::Api(status)) if status.code == 404 => {}
                    wiped => drop(wiped.unwrap()),
                }
            }
        }
    }

    /// Waits until the phase has ended as it should.
    async fn converge(&self, phase: Phase, foreign: &[Thing]) -> Result<State, String> {
        let calm = if self.baseline.is_some() { CALM } else { CALM_WITHOUT_BASELINE };
        let (started, mut looked) = (Instant::now(), Instant::now());
        loop {
            sleep(CALM / 2).await;
            let idle = self.saboteur.idle_since();
            let is_late = idle.elapsed() > PATIENCE || started.elapsed() > LONGEST_PHASE;
            // Once after each burst of writes, and then less and less often.
            let is_due = looked < idle + calm || looked.elapsed() > secs(1).max(idle.elapsed() / 3);
            if !is_late && (idle.elapsed() < calm || !is_due) {
                continue;
            }
            looked = Instant::now();
            assert!(!self.stage.operator().has_died(), "the operator ended by itself");
            let is_settled = self.stage.is_settled(phase).await;
            if !is_settled && !is_late {
                continue;
            }
            let things = self.stage.things().await;
            let failed = |problem| format!("in the {phase} phase, {problem}");
            self.check_harm(&things, foreign).map_err(failed)?;
            match self.check_outcome(phase, &things, foreign) {
                Ok(state) if is_settled && self.saboteur.idle_since() == idle => return Ok(state),
                Err(problem) if is_late && is_settled => return Err(failed(problem)),
                outcome if is_late => {
                    let problem = outcome.err().unwrap_or_default();
                    return Err(failed(format!("it never settled\n{problem}")));
                }
                _ => {}
            }
        }
    }

    /// What no later pass can undo.
    fn check_harm(&self, things: &[Thing], foreign: &[Thing]) -> Result<(), String> {
        for theirs in foreign {
            let now = things.iter().find(|it| it.id == theirs.id).map(|it| &it.body);
            if now != Some(&theirs.body) {
                let (title, before, now) = (theirs.title(), &theirs.body, json!(now));
                return Err(format!("a foreign resource touched: {title}\n{before}\n{now}"));
            }
        }
        let Some(baseline) = self.baseline else { return Ok(()) };
        let mut creates = self.saboteur.notes().creates;
        creates.retain(|name, count| *count > baseline.creates.get(name).copied().unwrap_or(0));
        match creates.pop_first() {
            Some((name, count)) => Err(format!("a duplicate: {name} succeeded {count} times")),
            None => Ok(()),
        }
    }

    fn check_outcome(
        &self,
        phase: Phase,
        things: &[Thing],
        foreign: &[Thing],
    ) -> Result<State, String> {
        let state = State::of(things);
        if let Some(baseline) = self.baseline {
            state.against(&baseline.states[phase as usize])?;
        }
        // The rest holds for the baseline too, which nothing else is compared with.
        for (kind, text) in self.changed.iter().filter(|_| phase == Phase::Change) {
            if !things.iter().any(|it| it.kind == *kind && it.body.to_string().contains(text)) {
                return Err(format!("another state: no {kind} has {text}"));
            }
        }
        let is_left = |it: &&Thing| {
            let is_held = it.body["metadata"]["finalizers"].is_array();
            (it.is_in_cloud || is_held) && foreign.iter().all(|theirs| theirs.id != it.id)
        };
        match things.iter().find(is_left).filter(|_| phase == Phase::Delete) {
            Some(left) => Err(format!("a leak: {}", left.title())),
            None => Ok(state),
        }
    }
}

//! Runs the operators in the sandbox until nothing more happens.
//!
//! All runs on one thread, so that "nothing more" is exact and takes no waiting: it is when the
//! thread has no task to run while no pass is under way.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use plimsoll_kube::rehearsal::{Record, Rehearsal};
use plimsoll_kube::{Operator, Runtime, Settings};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::cluster_api;
use super::focus::{Focus, lineage};
use super::remarks::{Class, Problem, Remarks};
use super::report::Report;
use super::rollout::Rollouts;
use super::sandbox::Sandbox;

const DEADLINE: Duration = Duration::from_mins(15);
/// How often all objects may be tried again. Each try that changes something brings another.
const MOST_TRIES: usize = 30;

pub(super) struct Stage {
    pub sandbox: Arc<Sandbox>,
    pub operators: Vec<Operator>,
    pub settings: Settings,
    pub rollouts: Rollouts,
    pub remarks: Remarks,
    pub focus: Focus,
}

impl Stage {
    pub(super) async fn play(self) -> Result<Report> {
        tokio::task::spawn_blocking(move || {
            let (rehearsal, idle) = (Rehearsal::default(), Arc::new(Notify::new()));
            let watched = (rehearsal.clone(), Arc::clone(&self.sandbox), Arc::clone(&idle));
            let mut builder = tokio::runtime::Builder::new_current_thread();
            builder.enable_all().on_thread_park(move || {
                let (rehearsal, sandbox, idle) = &watched;
                let passes = rehearsal.passes();
                if passes.begun == passes.ended && !sandbox.is_reading() {
                    idle.notify_waiters();
                }
            });
            let thread = builder.build()?;
            let report = thread.block_on(self.supervise(&rehearsal, &idle));
            thread.shutdown_background();
            report
        })
        .await?
    }

    async fn supervise(mut self, rehearsal: &Rehearsal, idle: &Notify) -> Result<Report> {
        let mut running = JoinSet::new();
        for operator in std::mem::take(&mut self.operators) {
            let mut runtime =
                Runtime::new(Arc::clone(&self.sandbox).client(), self.settings.clone());
            runtime.rehearsal = Some(rehearsal.clone());
            running.spawn(operator.start(runtime));
        }
        tokio::select! {
            biased;
            Some(ended) = running.join_next() => {
                ended??;
                bail!("an operator ended before the plan was made")
            }
            report = tokio::time::timeout(DEADLINE, self.direct(rehearsal, idle)) => {
                let minutes = DEADLINE.as_secs() / 60;
                report.map_err(|_| anyhow!("the plan took over {minutes} minutes; plan one cluster at a time"))?
            }
        }
    }

    async fn direct(mut self, rehearsal: &Rehearsal, idle: &Notify) -> Result<Report> {
        let record = self.settle(rehearsal, idle).await?;
        cluster_api::check(&self.sandbox.store.lock(), &mut self.remarks);
        self.rollouts.check(&mut self.remarks);

        // What a trial machine would change is no part of the plan, so it comes afterwards.
        let rollouts = std::mem::take(&mut self.rollouts);
        let trials = rollouts.try_templates(&mut self.sandbox.store.lock(), &mut self.remarks);
        if !trials.is_empty() {
            let tried = self.settle(rehearsal, idle).await?;
            let mut store = self.sandbox.store.lock();
            for (machine, template) in &trials {
                for (object, outcomes) in &tried.unfinished {
                    if lineage(&store, object).contains(machine) {
                        let problems = Problem::of(template, outcomes).into_iter();
                        self.remarks
                            .problems
                            .extend(problems.filter(|it| it.class != Class::Waiting));
                    }
                }
            }
            tried
                .unfinished
                .keys()
                .filter(|it| !record.unfinished.contains_key(it))
                .for_each(|it| store.remove(it));
        }
        if let Some(request) = &*self.sandbox.unserved.lock() {
            bail!("Plimsoll met a bug of its own: a plan cannot serve {request}");
        }
        Ok(Report::of(record, &self.sandbox.store.lock(), self.remarks, &self.focus))
    }

    async fn settle(&mut self, rehearsal: &Rehearsal, idle: &Notify) -> Result<Record> {
        let mut last = None;
        for _ in 0..MOST_TRIES {
            idle.notified().await;
            while self.step() {
                idle.notified().await;
            }
            let record = rehearsal.record();
            let problems =
                record.unfinished.iter().flat_map(|(object, it)| Problem::of(object, it));
            let state = (record.changes.len(), problems.collect::<BTreeSet<_>>());
            if last.as_ref() == Some(&state) {
                return Ok(record);
            }
            last = Some(state);
            rehearsal.retry();
        }
        bail!("the plan does not settle, as the cloud's answers keep changing; try again later")
    }

    /// Whether Cluster API had anything to do.
    fn step(&mut self) -> bool {
        let mut store = self.sandbox.store.lock();
        let before = store.version();
        cluster_api::step(&mut store);
        self.rollouts.step(&mut store, &mut self.remarks);
        store.version() != before
    }
}

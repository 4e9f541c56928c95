//! Sees every stored version of the ClusterOperator, and holds each against the status rules.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use kube::api::{DynamicObject, ListParams, WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use plimsoll_core::Truth::{False, True, Unknown};
use plimsoll_core::check::{Checker, Sighting};
use plimsoll_lab::ControlPlane;
use tokio_util::task::AbortOnDropHandle;

use super::objects::Objects;
use super::{NAME, release};
use crate::harness::{BACKGROUND, Version, catalogue, eventually};

const SECTIONS: [&str; 2] = ["CloudConfigController", "TrustedCABundleControllerController"];
const SUMMARIES: [&str; 5] = ["Available", "Progressing", "Degraded", "Retrying", "Upgradeable"];

pub(super) struct Witness {
    api: Api<DynamicObject>,
    record: Arc<Mutex<Record>>,
    _watch: AbortOnDropHandle<()>,
}

struct Record {
    window: Duration,
    checker: Checker,
    was_available: bool,
    versions: Vec<Version>,
    violations: Vec<String>,
}

impl Witness {
    /// For a cluster that has no ClusterOperator yet.
    pub(super) fn start(control: &ControlPlane, window: Duration) -> Self {
        let _background = BACKGROUND.enter();
        let api = Objects::new(control.client().unwrap()).api("ClusterOperator", "");
        let from = block_on(|| async { api.list(&ListParams::default()).await })
            .unwrap()
            .metadata
            .resource_version;
        let (checker, was_available, versions, violations) =
            (checker(window), false, vec![], vec![]);
        let record =
            Arc::new(Mutex::new(Record { window, checker, was_available, versions, violations }));
        let (watched, kept) = (api.clone(), Arc::clone(&record));
        let watch = tokio::spawn(async move {
            let Err(error) = watch(&watched, from.unwrap(), &kept).await;
            kept.lock().violations.push(format!("lost sight of the ClusterOperator: {error}"));
        });
        Self { api, record, _watch: AbortOnDropHandle::new(watch) }
    }

    pub(super) async fn history(&self) -> Vec<Version> {
        let number = |it: &Version| it.text("metadata.resourceVersion").parse::<u64>().unwrap();
        // A connection opened on the test's runtime would stall once a `Drop` holds that up.
        let api = self.api.clone();
        let stored = BACKGROUND.spawn(async move { api.get_opt(NAME).await }).await.unwrap();
        let due = stored.unwrap().map(|it| number(&Version::of(&it)));
        eventually("the watch to catch up", async || {
            self.record.lock().versions.last().map(number) >= due
        })
        .await;
        self.record.lock().versions.clone()
    }

    pub(super) fn assert_no_violation(&self) {
        let violations = self.record.lock().violations.join("\n\n");
        assert!(violations.is_empty(), "{violations}");
    }

    /// The violations in all that is stored by now.
    pub(super) fn finish(&self) -> Vec<String> {
        if !thread::panicking() {
            block_on(|| self.history());
        }
        self.record.lock().violations.clone()
    }

    pub(super) fn report(&self) -> String {
        self.record.lock().versions.iter().map(outline).collect()
    }
}

/// On another thread, since the caller's is inside a runtime.
fn block_on<F: Future<Output: Send>>(work: impl FnOnce() -> F + Send) -> F::Output {
    thread::scope(|scope| scope.spawn(|| BACKGROUND.block_on(work())).join().unwrap())
}

fn checker(window: Duration) -> Checker {
    let checker = Checker::new(window + window / 4).with_ready_called("Available");
    let checker = SECTIONS.into_iter().fold(checker, |it, prefix| it.with_section(prefix, window));
    ["cloud config", "CA bundle", "operands", "rollout"]
        .into_iter()
        .fold(checker, Checker::with_optional)
}

/// A plain watch never lists again, so it cannot skip a version unnoticed.
async fn watch(
    api: &Api<DynamicObject>,
    mut from: String,
    record: &Mutex<Record>,
) -> anyhow::Result<std::convert::Infallible> {
    loop {
        let mut events = api.watch(&WatchParams::default(), &from).await?.boxed();
        while let Some(event) = events.next().await {
            from = match event? {
                WatchEvent::Added(it) | WatchEvent::Modified(it) | WatchEvent::Deleted(it) => {
                    record.lock().see(Version::of(&it));
                    it.resource_version().unwrap()
                }
                WatchEvent::Bookmark(bookmark) => bookmark.metadata.resource_version,
                WatchEvent::Error(error) => anyhow::bail!("{error:?}"),
            };
        }
    }
}

impl Record {
    fn see(&mut self, new: Version) {
        let old = self.versions.last().filter(|it| it.at("metadata.uid") == new.at("metadata.uid"));
        // A status that was wiped begins again, like a new object's.
        if old.is_none() || new.conditions().is_empty() {
            (self.checker, self.was_available) = (checker(self.window), false);
        }
        self.was_available |= new.is("Available", True);
        // The predecessor has no Retrying, and a test may store a status of the predecessor's.
        if new.condition("Retrying").is_some() {
            let mut conditions = new.conditions();
            conditions.retain(|it| {
                SUMMARIES.contains(&&*it.kind)
                    || SECTIONS.iter().any(|prefix| it.kind.starts_with(prefix))
            });
            let sighting = Sighting {
                at: Timestamp::now(),
                provisioned: self.was_available,
                conditions,
                ..Sighting::default()
            };
            let mut problems: Vec<_> =
                self.checker.check(sighting).iter().map(ToString::to_string).collect();
            problems.extend(dialect_problems(old, &new).map(String::from));
            problems.extend(catalogue::unlisted(old, &new));
            for problem in problems {
                let before = old.map(outline).unwrap_or_default();
                self.violations.push(format!("{problem}\nfrom {before}to {}", outline(&new)));
            }
        }
        self.versions.push(new);
    }
}

/// What OpenShift asks on top of the status rules.
fn dialect_problems(old: Option<&Version>, new: &Version) -> impl Iterator<Item = &'static str> {
    let is_quiet = ["Progressing", "Retrying", "Degraded"].iter().all(|kind| new.is(kind, False));
    let rules = [
        (SUMMARIES.iter().all(|kind| !new.is(kind, Unknown)), "a summary is Unknown"),
        (
            new.is("Degraded", True) == new.is("Upgradeable", False),
            "Upgradeable disagrees with Degraded",
        ),
        (new.message("Degraded") == new.message("Upgradeable"), "Upgradeable lacks the cause"),
        (is_quiet || release(new) == old.and_then(release), "a version was reported too soon"),
    ];
    rules.into_iter().filter(|(holds, _)| !holds).map(|(_, problem)| problem)
}

/// The summaries, and whatever else has something to say.
fn outline(version: &Version) -> String {
    let mut text = format!("release {:?}:\n", release(version));
    for it in version.conditions() {
        if SUMMARIES.contains(&&*it.kind) || !it.message.is_empty() {
            text += &format!("  {}={:?} {} {:?}\n", it.kind, it.status, it.reason, it.message);
        }
    }
    text
}

//! The failure window: how long transient failures have gone on.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::causes::{self, Cause};
use super::findings::{self, Finding};
use super::{Rules, after, elapsed};
use crate::Part;
use crate::condition::{self, Condition, DEGRADED, RETRYING, Truth};

/// Failures further apart than this are not one outage.
const LONGEST_GAP: Duration = Duration::from_secs(150);
/// How long a process must see an inherited failure for itself.
const OWN_SIGHT: Duration = Duration::from_secs(15);
const SHORTEST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

/// The section that a window is for. All the parts that have none share one.
type Track = Option<&'static str>;

/// The open windows of an object. Parts that fail independently must not use up each other's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Windows(BTreeMap<Track, Window>);

impl Windows {
    /// The windows that an earlier process left in status.
    pub(super) fn inherit(rules: &Rules, previous: &[Condition], now: Timestamp) -> Self {
        let inherited = |track| Some((track, Window::inherit(rules, track, previous, now)?));
        Self(rules.tracks().filter_map(inherited).collect())
    }

    pub(super) fn advance(&mut self, rules: &Rules, findings: &[Finding<'_>], now: Timestamp) {
        for track in rules.tracks() {
            let window = Window::advance(self.0.remove(&track), rules, track, findings, now);
            self.0.extend(window.map(|window| (track, window)));
        }
    }

    pub(super) fn of(&self, part: Part) -> Option<&Window> {
        self.0.get(&part.section)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Window> {
        self.0.values()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Window {
    pub opened: Timestamp,
    pub causes: Vec<Cause>,
    /// The window has passed, so its causes degrade.
    pub passed: bool,
    /// An essential part has failed for a whole window. An optional part's long failure must not
    /// turn the first blip of an essential one into an outage.
    pub passed_for_essentials: bool,
    essentials_since: Option<Timestamp>,
    inherited: bool,
    first_seen_here: Option<Timestamp>,
    last_try: Timestamp,
}

impl Window {
    fn open(now: Timestamp) -> Self {
        Self {
            opened: now,
            causes: Vec::new(),
            passed: false,
            passed_for_essentials: false,
            essentials_since: None,
            inherited: false,
            first_seen_here: None,
            last_try: now,
        }
    }

    fn inherit(
        rules: &Rules,
        track: Track,
        previous: &[Condition],
        now: Timestamp,
    ) -> Option<Self> {
        let opened = |track: Track| {
            let retrying =
                condition::find(previous, &format!("{}{RETRYING}", track.unwrap_or_default()));
            retrying.filter(|it| it.status == Truth::True).map(|it| it.last_transition_time)
        };
        // `Retrying` has the start of the oldest window. If that is a section's, the start of the
        // shared one is not known.
        let is_hidden =
            track.is_none() && rules.tracks().flatten().any(|it| opened(Some(it)) == opened(None));
        let opened = opened(track).map(|at| if is_hidden { now } else { at.min(now) })?;
        let mut causes = causes::read(previous, RETRYING);
        causes.retain(|cause| rules.track_of(&cause.label) == track);
        if causes.is_empty() {
            return None;
        }
        let degraded = causes::read(previous, DEGRADED);
        let essential = causes.iter().any(|cause| !rules.is_optional(&cause.label));
        Some(Self {
            opened,
            passed: causes.iter().any(|cause| cause.is_among(&degraded)),
            essentials_since: essential.then_some(opened),
            inherited: true,
            causes,
            ..Self::open(now)
        })
    }

    /// The window after a pass, or None if the pass closed it.
    fn advance(
        window: Option<Self>,
        rules: &Rules,
        track: Track,
        findings: &[Finding<'_>],
        now: Timestamp,
    ) -> Option<Self> {
        let own = || findings.iter().filter(|finding| finding.part.section == track);
        let failing = || own().flat_map(|it| it.blips.iter().map(|why| (it.part, *why)));
        let tried = failing().next().is_some();
        let mut window = match window {
            Some(old) if tried && elapsed(old.last_try, now) > LONGEST_GAP => Self::open(now),
            Some(old) => old,
            None => Self::open(now),
        };

        let skipped = |label: &str| findings::of(findings, label).is_some_and(Finding::was_skipped);
        window.causes.retain(|cause| skipped(&cause.label));
        window.causes.splice(0..0, failing().map(|(part, why)| Cause::new(part, why)));
        if window.causes.is_empty() {
            return None;
        }
        if window.causes.iter().all(|cause| rules.is_optional(&cause.label)) {
            (window.essentials_since, window.passed_for_essentials) = (None, false);
        }
        if !tried {
            return Some(window);
        }

        // Silence that the server asked for is not a gap.
        let pause = failing().filter_map(|(_, why)| why.delay()).max().unwrap_or_default();
        window.last_try = after(now, pause);
        window.first_seen_here.get_or_insert(now);
        window.passed |= now >= window.end(window.opened, rules);
        if failing().any(|(part, _)| !part.optional) {
            let since = *window.essentials_since.get_or_insert(now);
            window.passed_for_essentials |= now >= window.end(since, rules);
        }
        Some(window)
    }

    fn end(&self, start: Timestamp, rules: &Rules) -> Timestamp {
        let end = after(start, rules.window);
        match self.first_seen_here {
            Some(seen) if self.inherited => end.max(after(seen, OWN_SIGHT)),
            _ => end,
        }
    }

    /// Waiting as long as the failure has lasted doubles the delay each time, and stays right
    /// however many extra passes the watches cause.
    pub(super) fn backoff(&self, rules: &Rules, now: Timestamp) -> Duration {
        let lasted = elapsed(self.first_seen_here.unwrap_or(now), now);
        let ends = [Some(self.opened), self.essentials_since].into_iter().flatten();
        ends.map(|start| elapsed(now, self.end(start, rules)))
            .filter(|left| !left.is_zero())
            .fold(lasted.clamp(SHORTEST_BACKOFF, LONGEST_BACKOFF), Duration::min)
    }
}

//! The state of every object as metrics, counted from the caches at each scrape.
//!
//! Nothing is kept per object, so no series outlives its object. Only an object that is not
//! settled gets series of its own: their number follows the trouble, not the fleet.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use jiff::Timestamp;
use kube::Resource;
use kube::api::ObjectMeta;
use kube::core::object::HasStatus;
use parking_lot::Mutex;
use plimsoll_core::condition::{PAUSED, READY, RETRYING, SUMMARIES, find, is_true};
use plimsoll_core::{Condition, Truth};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use super::worker::Shared;
use super::{Gate, Reconciler};
use crate::cache::Stored;
use crate::cluster_api::cluster_name;
use crate::{Inputs, Metrics};

type Labels = Vec<(&'static str, String)>;

#[derive(Debug, Default)]
struct Tally {
    objects: BTreeMap<Labels, f64>,
    conditions: BTreeMap<Labels, f64>,
    unsettled: BTreeMap<Labels, f64>,
    windows: BTreeMap<Labels, f64>,
}

trait Counted: Send + Sync {
    fn count(&self, tally: &mut Tally, now: Timestamp);
}

/// The drivers of this process.
#[derive(Clone, Default)]
pub(super) struct Census(Arc<Mutex<Vec<Weak<dyn Counted>>>>);

impl Census {
    /// Counts the driver's objects for as long as it runs.
    pub(super) fn include<R: Reconciler>(metrics: &Metrics, driver: &Arc<Shared<R>>) {
        let census = metrics.shared(|| {
            let census = Self::default();
            metrics.collect(census.clone());
            census
        });
        let driver: Weak<Shared<R>> = Arc::downgrade(driver);
        census.0.lock().push(driver);
    }
}

impl<R: Reconciler> Counted for Shared<R> {
    fn count(&self, tally: &mut Tally, now: Timestamp) {
        let (kind, nobody) = (R::Object::kind(&()), Inputs::default());
        tally.begin(&kind);
        for object in self.cache.everything() {
            if self.reconciler.gate(&nobody, object.meta()) == Gate::NotOurs {
                continue;
            }
            let mut conditions = match &object {
                Stored::Readable(object) => object.status().map(R::conditions).unwrap_or_default(),
                Stored::Unreadable(object) => object.conditions(),
            };
            // Others may add any number of types.
            conditions.retain(|it| self.rules.owns(&it.kind));
            tally.add(&kind, object.meta(), &conditions, self.rules.window(), now);
        }
    }
}

impl Tally {
    /// A count that falls to nothing must read 0 rather than vanish.
    fn begin(&mut self, kind: &str) {
        self.objects.entry(vec![("kind", kind.into())]).or_default();
        let answers = SUMMARIES.iter().flat_map(|it| [(*it, Truth::True), (*it, Truth::False)]);
        for (condition, status) in answers.chain([(READY, Truth::Unknown)]) {
            let labels = [vec![("kind", kind.into())], answer(condition, status)].concat();
            self.conditions.entry(labels).or_default();
        }
    }

    fn add(
        &mut self,
        kind: &str,
        meta: &ObjectMeta,
        conditions: &[Condition],
        window: Duration,
        now: Timestamp,
    ) {
        let of_kind = vec![("kind", kind.to_owned())];
        let identity = vec![
            ("kind", kind.to_owned()),
            // Prometheus gives `namespace` to the pod that it scrapes.
            ("object_namespace", meta.namespace.clone().unwrap_or_default()),
            ("name", meta.name.clone().unwrap_or_default()),
            ("cluster_name", cluster_name(meta).unwrap_or_default().to_owned()),
        ];
        let paused = is_true(conditions, PAUSED);
        // What a paused object says of itself is no longer kept up.
        let current = conditions.iter().filter(|it| !paused || it.kind == PAUSED);
        for condition in current {
            let answer = answer(&condition.kind, condition.status);
            *self.conditions.entry([&of_kind[..], &answer].concat()).or_default() += 1.0;
            let settled = if condition.kind == READY { Truth::True } else { Truth::False };
            if SUMMARIES.contains(&condition.kind.as_str()) && condition.status != settled {
                let reason = [("reason", condition.reason.clone())];
                let since = condition.last_transition_time.as_duration().as_secs_f64();
                self.unsettled.insert([&identity[..], &answer, &reason].concat(), since);
            }
        }
        let retrying = find(conditions, RETRYING).filter(|it| it.status == Truth::True && !paused);
        if let Some(retrying) = retrying {
            let open_for = now.duration_since(retrying.last_transition_time).as_secs_f64();
            let left = (window.as_secs_f64() - open_for.max(0.0)).max(0.0);
            self.windows
                .insert([identity, vec![("reason", retrying.reason.clone())]].concat(), left);
        }
        *self.objects.entry(of_kind).or_default() += 1.0;
    }
}

fn answer(condition: &str, status: Truth) -> Labels {
    vec![("condition", condition.into()), ("status", format!("{status:?}"))]
}

impl Collector for Census {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (mut tally, now) = (Tally::default(), Timestamp::now());
        let drivers: Vec<_> = self.0.lock().iter().filter_map(Weak::upgrade).collect();
        drivers.iter().for_each(|driver| driver.count(&mut tally, now));
        for (name, help, series) in [
            ("plimsoll_objects", "Objects that this process looks after.", tally.objects),
            ("plimsoll_conditions", "Objects, by each condition's status.", tally.conditions),
            (
                "plimsoll_unsettled_since_seconds",
                "The Unix time at which a summary condition of an object left its settled status.",
                tally.unsettled,
            ),
            (
                "plimsoll_failure_window_remaining_seconds",
                "How long a failure may still be retried before it degrades its object.",
                tally.windows,
            ),
        ] {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (labels, value) in &series {
                family.encode_family(labels)?.encode_gauge(value)?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Census {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Census").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_core::condition::DEGRADED;

    use super::*;

    fn tally(rows: &[(&str, Truth)], seconds_later: i64) -> Tally {
        let condition = |(kind, status): &(&str, Truth)| Condition {
            kind: (*kind).into(),
            status: *status,
            reason: "Because".into(),
            message: String::new(),
            last_transition_time: Timestamp::from_second(1000).unwrap(),
            observed_generation: None,
        };
        let conditions: Vec<_> = rows.iter().map(condition).collect();
        let now = Timestamp::from_second(1000 + seconds_later).unwrap();
        let mut tally = Tally::default();
        tally.add("Thing", &ObjectMeta::default(), &conditions, Duration::from_secs(120), now);
        tally
    }

    fn conditions_in(series: &BTreeMap<Labels, f64>) -> Vec<&str> {
        let labels = series.keys().flatten().filter(|(key, _)| *key == "condition");
        labels.map(|(_, value)| value.as_str()).collect()
    }

    #[test]
    fn a_settled_object_has_no_series_of_its_own() {
        let tally = tally(&[(READY, Truth::True), (DEGRADED, Truth::False)], 0);
        assert_eq!(conditions_in(&tally.conditions), [DEGRADED, READY]);
        assert!(tally.unsettled.is_empty() && tally.windows.is_empty());
    }

    #[test]
    fn only_summaries_name_their_object() {
        let tally = tally(&[(READY, Truth::Unknown), ("NetworkReady", Truth::True)], 0);
        assert_eq!(conditions_in(&tally.unsettled), [READY]);
        assert_eq!(tally.unsettled.values().collect::<Vec<_>>(), [&1000.0]);
    }

    #[test]
    fn a_window_counts_down_to_zero() {
        for (later, left) in [(-5, 120.0), (30, 90.0), (500, 0.0)] {
            let windows = tally(&[(RETRYING, Truth::True)], later).windows;
            assert_eq!(windows.into_values().collect::<Vec<_>>(), [left]);
        }
    }

    #[test]
    fn a_paused_object_raises_no_alarm() {
        let rows = [(DEGRADED, Truth::True), (RETRYING, Truth::True), (PAUSED, Truth::True)];
        let tally = tally(&rows, 0);
        assert_eq!(conditions_in(&tally.unsettled), [PAUSED]);
        assert!(tally.windows.is_empty());
    }
}

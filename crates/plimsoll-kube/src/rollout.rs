//! Whether a Deployment, a StatefulSet or a DaemonSet has finished rolling out.
//!
//! Counts of pods cannot tell a rollout from a reboot, and conditions can be left from the
//! rollout before. So counts are compared only while a rollout is open: from when the workload
//! shows a change, or its owner knows of one, until it is complete.

use std::time::Duration;

use kube::ResourceExt;
use kube::api::DynamicObject;
use plimsoll_core::{Failure, Impact, Outcome, Wait};
use serde_json::Value;

/// A Deployment, a StatefulSet or a DaemonSet.
#[derive(Clone, Copy, Debug)]
pub struct Workload<'a> {
    kind: Kind,
    object: &'a DynamicObject,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Deployment,
    StatefulSet,
    DaemonSet,
}

impl<'a> Workload<'a> {
    /// `None` if objects of this kind do not roll out.
    pub fn new(kind: &str, object: &'a DynamicObject) -> Option<Self> {
        match kind {
            "Deployment" => Some(Self { kind: Kind::Deployment, object }),
            "StatefulSet" => Some(Self { kind: Kind::StatefulSet, object }),
            "DaemonSet" => Some(Self { kind: Kind::DaemonSet, object }),
            _ => None,
        }
    }

    /// Its kind and name, with which every message about it starts.
    pub fn title(&self) -> String {
        format!("{:?} {}", self.kind, self.object.name_any())
    }

    /// Only a pod that has stayed ready for the workload's `minReadySeconds` counts.
    pub fn has_ready_pod(&self) -> bool {
        match self.kind {
            Kind::Deployment | Kind::StatefulSet => self.count("availableReplicas") > 0,
            Kind::DaemonSet => self.count("numberAvailable") > 0,
        }
    }

    /// The steps that its rollout has left, which are none once it is complete.
    ///
    /// `open` says that a rollout is known to have begun and not to have ended. One that updates
    /// no further pod within `patience` is overdue.
    pub fn rollout(&self, open: bool, patience: Duration) -> Vec<Outcome> {
        let generation = self.object.metadata.generation.unwrap_or_default();
        let observed = self.count("observedGeneration") >= generation;
        let (updated, left) = match self.kind {
            _ if !observed => (0, Some("waits for Kubernetes to see its change".into())),
            Kind::Deployment => (self.count("updatedReplicas"), self.left_of_deployment(open)),
            Kind::StatefulSet => (self.count("updatedReplicas"), self.left_of_stateful_set(open)),
            Kind::DaemonSet => (self.count("updatedNumberScheduled"), self.left_of_daemons(open)),
        };
        let Some(left) = left else { return Vec::new() };
        let title = self.title();
        let wait = Wait::watched("RollingOut", format!("{title} {left}")).within(patience);
        let wait = wait.at_stage((&title, self.object.uid(), generation, updated));
        let mut steps = vec![wait.with_impact(Impact::Serving).into()];
        if observed && self.progress() == Some("ProgressDeadlineExceeded") {
            let message = format!("{title} has stalled, and is past its progress deadline");
            let stall = Failure::transient("RolloutStalled", message);
            steps.push(stall.with_impact(Impact::Serving).into());
        }
        steps
    }

    fn left_of_deployment(&self, open: bool) -> Option<String> {
        let wanted = self.object.data["spec"]["replicas"].as_i64().unwrap_or(1);
        let [all, updated, available] =
            ["replicas", "updatedReplicas", "availableReplicas"].map(|field| self.count(field));
        if !open && all == updated && self.progress() == Some("NewReplicaSetAvailable") {
            None
        } else if updated < wanted {
            Some(format!("has updated {updated} of {wanted} pods"))
        } else if all > updated {
            Some("still has old pods".into())
        } else {
            (available < wanted).then(|| format!("has {available} of {wanted} pods available"))
        }
    }

    /// Pods below a partition, and all under `OnDelete`, are left old on purpose.
    fn left_of_stateful_set(&self, open: bool) -> Option<String> {
        let (spec, status) = (&self.object.data["spec"], &self.object.data["status"]);
        let (wanted, strategy) = (spec["replicas"].as_i64().unwrap_or(1), &spec["updateStrategy"]);
        let spared = match strategy["type"].as_str() {
            Some("OnDelete") => wanted,
            _ => strategy["rollingUpdate"]["partition"].as_i64().unwrap_or_default(),
        };
        let (due, updated) = (wanted.saturating_sub(spared), self.count("updatedReplicas"));
        let available = self.count("availableReplicas");
        if updated < due && (open || status["currentRevision"] != status["updateRevision"]) {
            Some(format!("has updated {updated} of {due} pods"))
        } else {
            (open && available < wanted)
                .then(|| format!("has {available} of {wanted} pods available"))
        }
    }

    /// Pods that are not ready do not count, or one node that is down would hold every rollout.
    fn left_of_daemons(&self, open: bool) -> Option<String> {
        let [wanted, scheduled, updated] =
            ["desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled"]
                .map(|field| self.count(field));
        if wanted == 0 {
            Some("has no node to run on".into())
        } else if updated < scheduled || (open && updated < wanted) {
            Some(format!("has updated {updated} of {wanted} pods"))
        } else {
            (open && !self.has_ready_pod()).then(|| "has no ready pod".into())
        }
    }

    fn count(&self, field: &str) -> i64 {
        self.object.data["status"][field].as_i64().unwrap_or_default()
    }

    /// The reason of a Deployment's `Progressing` condition.
    fn progress(&self) -> Option<&str> {
        let conditions = self.object.data["status"]["conditions"].as_array()?;
        let is_progress = |condition: &&Value| condition["type"] == "Progressing";
        conditions.iter().find(is_progress)?["reason"].as_str()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Debug, PartialEq)]
    enum State {
        Complete,
        Rolling,
        Stalled,
    }
    use State::{Complete, Rolling, Stalled};

    /// The state outside a rollout, and inside one.
    fn states(kind: &str, status: Value) -> [State; 2] {
        let metadata = json!({"name": "a", "generation": 2});
        let object = json!({"metadata": metadata, "spec": {"replicas": 2}, "status": status});
        let object = serde_json::from_value(object).unwrap();
        let workload = Workload::new(kind, &object).unwrap();
        [false, true].map(|open| match &workload.rollout(open, Duration::MAX)[..] {
            [] => Complete,
            [Outcome::Waiting(_)] => Rolling,
            [Outcome::Waiting(_), Outcome::Failed(Failure::Transient(_))] => Stalled,
            other => panic!("{other:?}"),
        })
    }

    #[test]
    fn a_deployment_is_judged_on_its_observed_generation_and_counts() {
        let (done, late) = ("NewReplicaSetAvailable", "ProgressDeadlineExceeded");
        let cases = [
            ("rolled out", 2, done, [2, 2, 2], [Complete, Complete]),
            ("the last generation was complete", 1, done, [2, 2, 2], [Rolling, Rolling]),
            ("the last generation stalled", 1, late, [2, 2, 0], [Rolling, Rolling]),
            ("between Recreate's halves, or evicted", 2, done, [0, 0, 0], [Complete, Rolling]),
            ("a node reboots", 2, done, [2, 2, 1], [Complete, Rolling]),
            ("old pods remain", 2, done, [2, 0, 2], [Rolling, Rolling]),
            ("a surge is left", 2, "ReplicaSetUpdated", [3, 2, 3], [Rolling, Rolling]),
            ("new pods start", 2, "ReplicaSetUpdated", [2, 2, 1], [Rolling, Rolling]),
            ("new pods never start", 2, late, [2, 2, 0], [Stalled, Stalled]),
        ];
        for (case, observed, reason, [all, updated, available], expected) in cases {
            let status = json!({
                "observedGeneration": observed,
                "conditions": [{"type": "Progressing", "reason": reason}],
                "replicas": all, "updatedReplicas": updated, "availableReplicas": available,
            });
            assert_eq!(states("Deployment", status), expected, "{case}");
        }
        assert_eq!(states("Deployment", Value::Null), [Rolling, Rolling]);
    }

    #[test]
    fn a_stateful_set_needs_every_pod_at_its_newest_revision() {
        let cases = [
            ("rolled out", 2, "new", [2, 2], [Complete, Complete]),
            ("not observed", 1, "new", [2, 2], [Rolling, Rolling]),
            ("an old pod remains", 2, "old", [1, 2], [Rolling, Rolling]),
            ("one pod is not ready", 2, "new", [2, 1], [Complete, Rolling]),
        ];
        for (case, observed, current, [updated, available], expected) in cases {
            let status = json!({
                "observedGeneration": observed, "currentRevision": current, "updateRevision": "new",
                "updatedReplicas": updated, "availableReplicas": available,
            });
            assert_eq!(states("StatefulSet", status), expected, "{case}");
        }
    }

    #[test]
    fn a_pod_that_is_only_briefly_ready_does_not_count() {
        for (kind, ready, available) in [
            ("Deployment", "readyReplicas", "availableReplicas"),
            ("DaemonSet", "numberReady", "numberAvailable"),
        ] {
            for count in [0, 1] {
                let object = json!({"metadata": {}, "status": {ready: 1, available: count}});
                let object = serde_json::from_value(object).unwrap();
                assert_eq!(Workload::new(kind, &object).unwrap().has_ready_pod(), count == 1);
            }
        }
    }

    #[test]
    fn a_daemon_set_ignores_reboots_and_new_nodes() {
        let cases = [
            ("rolled out", 2, [3, 3, 3, 3], [Complete, Complete]),
            ("not observed", 1, [3, 3, 3, 3], [Rolling, Rolling]),
            ("a node is down", 2, [3, 3, 3, 2], [Complete, Complete]),
            ("a new node, or the last pod's turn", 2, [4, 3, 3, 3], [Complete, Rolling]),
            ("old pods remain", 2, [3, 3, 1, 3], [Rolling, Rolling]),
            ("no pod starts", 2, [1, 1, 1, 0], [Complete, Rolling]),
            ("no node fits", 2, [0, 0, 0, 0], [Rolling, Rolling]),
        ];
        for (case, observed, [wanted, scheduled, updated, ready], expected) in cases {
            let status = json!({
                "observedGeneration": observed,
                "desiredNumberScheduled": wanted, "currentNumberScheduled": scheduled,
                "updatedNumberScheduled": updated, "numberReady": scheduled, "numberAvailable": ready,
            });
            assert_eq!(states("DaemonSet", status), expected, "{case}");
        }
    }
}

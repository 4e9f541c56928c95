use serde_json::json;

use super::*;
use crate::api::{Manager, ManifestSpec};

fn object(data: Value) -> DynamicObject {
    let mut object: DynamicObject =
        serde_json::from_value(json!({"metadata": {"name": "a", "generation": 2}})).unwrap();
    object.data = data;
    object
}

fn reasons(kind: &str, status: Value, undisturbed: bool) -> Vec<&'static str> {
    let live = object(json!({"spec": {"replicas": 4}, "status": status}));
    let steps = rollout(kind, &live, Past { undisturbed, recovery: None });
    let reason = |step: &Outcome| match step {
        Outcome::Waiting(wait) if wait.why().impact() == Impact::Broken => wait.why().reason(),
        Outcome::Failed(Failure::Permanent(why)) => why.reason(),
        other => panic!("{other:?}"),
    };
    steps.iter().map(reason).collect()
}

fn deployment(observed: i64, progress: &str, available: i64) -> Value {
    let enough = if available >= 3 { "True" } else { "False" };
    json!({
        "observedGeneration": observed, "replicas": 4, "updatedReplicas": 4, "availableReplicas": available,
        "conditions": [{"type": "Progressing", "reason": progress}, {"type": "Available", "status": enough}],
    })
}

#[test]
fn a_deployment_is_ready_only_at_its_own_generation_and_fails_only_past_its_deadline() {
    let (done, rolling) = ("NewReplicaSetAvailable", &["RollingOut"][..]);
    for (case, status, undisturbed, expected) in [
        ("rolled out", deployment(2, done, 4), false, &[][..]),
        ("brand new", Value::Null, false, rolling),
        ("the old rollout does not vouch", deployment(1, done, 4), true, rolling),
        ("a pod has yet to start", deployment(2, done, 3), false, rolling),
        ("a node reboots", deployment(2, done, 3), true, &[]),
        ("too many pods are lost", deployment(2, done, 2), true, rolling),
        (
            "stalled",
            deployment(2, "ProgressDeadlineExceeded", 0),
            false,
            &["RollingOut", "RolloutStalled"],
        ),
    ] {
        assert_eq!(reasons("Deployment", status, undisturbed), expected, "{case}");
    }
}

#[test]
fn one_ready_pod_does_not_speak_for_a_stateful_set_and_a_daemon_set_may_have_no_node() {
    let status = json!({"observedGeneration": 2, "updatedReplicas": 4, "availableReplicas": 1});
    assert_eq!(reasons("StatefulSet", status, true), ["RollingOut"]);
    let nowhere = |observed| json!({"observedGeneration": observed, "desiredNumberScheduled": 0});
    assert_eq!(reasons("DaemonSet", nowhere(2), false), [""; 0]);
    assert_eq!(reasons("DaemonSet", nowhere(1), false), ["RollingOut"]);
}

#[test]
fn only_a_module_with_nothing_to_serve_needs_no_manager() {
    let own = [Id::new("apps/v1", "Deployment", "a", "own")];
    let manager = |kind: &str, namespace: Option<&str>, name: &str| {
        let (group, version) = ("apps".into(), "v1".into());
        Some(Manager {
            group,
            version,
            kind: kind.into(),
            namespace: namespace.map(Into::into),
            name: name.into(),
        })
    };
    for (manager, resource, objects, expected) in [
        (None, None, &[][..], Ok(None)),
        (None, Some(json!({})), &[], Err("ManagerNotFound")),
        (None, Some(json!({})), &own, Ok(None)),
        (manager("Deployment", None, "own"), None, &own, Ok(None)),
        (
            manager("Deployment", Some("b"), "own"),
            None,
            &own,
            Ok(Some("Deployment b/own".to_owned())),
        ),
        (manager("ReplicaSet", Some("a"), "own"), None, &own, Err("UnknownManagerKind")),
    ] {
        let manifest = Manifest::new("m", ManifestSpec { manager, resource, ..Default::default() });
        let found = outside_manager(&manifest, objects).map(|id| id.map(|id| id.to_string()));
        assert_eq!(found.map_err(|failure| failure.why().reason()), expected);
    }
}

#[test]
fn a_pods_trouble_reads_the_same_between_its_tries() {
    let said = |state: Value, restarts: i64| {
        let container =
            json!({"name": "c", "image": "app:1", "state": state, "restartCount": restarts});
        let pod = object(json!({"status": {"containerStatuses": [container]}}));
        trouble(&pod).map(|failure| failure.why().message().to_owned())
    };
    let waiting = |reason| json!({"waiting": {"reason": reason}});
    assert_eq!(said(waiting("ContainerCreating"), 0), None);
    assert_eq!(said(waiting("ErrImagePull"), 0).unwrap(), "cannot pull the image app:1");
    assert_eq!(said(waiting("ImagePullBackOff"), 0), said(waiting("ErrImagePull"), 0));
    assert_eq!(said(waiting("CrashLoopBackOff"), 1).unwrap(), "its container c keeps ending");
    assert_eq!(said(json!({"running": {}}), 3), said(waiting("CrashLoopBackOff"), 3));
}

#[test]
fn old_pods_do_not_count_against_a_workload_that_is_updated_by_hand() {
    let status = json!({
        "observedGeneration": 2, "currentRevision": "old", "updateRevision": "new", "availableReplicas": 1,
        "desiredNumberScheduled": 1, "currentNumberScheduled": 1, "numberAvailable": 1,
    });
    for kind in ["DaemonSet", "StatefulSet"] {
        for (strategy, left) in [("OnDelete", 0), ("RollingUpdate", 1)] {
            let live =
                object(json!({"spec": {"updateStrategy": {"type": strategy}}, "status": status}));
            let steps = rollout(kind, &live, Past { undisturbed: false, recovery: None });
            assert_eq!(steps.len(), left, "{kind} {strategy}");
        }
    }
}

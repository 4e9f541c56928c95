mod causes;
mod fleet;

use jiff::{SignedDuration, Timestamp};
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{
    render::{self, Look},
    selection::Selection,
    tree::{Kind, Kind::*, Node, State, forest},
};
use crate::output::Style;

const REFUSED: &str = "credentials: Keystone refused the login";
const READY: &[(&str, &str, &str)] = &[("Ready", "True", ""), ("Degraded", "False", "")];

struct Object(Kind, Value);

/// A condition's type may be followed by its reason: `Degraded/Forbidden`.
fn object(kind: Kind, name: &str, conditions: &[(&str, &str, &str)]) -> Object {
    let conditions = conditions.iter().map(|(kind, status, message)| {
        let (kind, reason) = kind.split_once('/').unwrap_or((kind, ""));
        json!({
            "type": kind, "status": status, "reason": reason, "message": message,
            "observedGeneration": 1, "lastTransitionTime": Timestamp::UNIX_EPOCH,
        })
    });
    let metadata = json!({ "name": name, "namespace": "team", "generation": 1 });
    let status = json!({ "conditions": conditions.collect::<Vec<_>>() });
    Object(kind, json!({ "metadata": metadata, "status": status }))
}

fn cluster(name: &str, kind: &str) -> Object {
    let mut cluster = object(Cluster, name, &[]);
    cluster.1["spec"]["infrastructureRef"] = json!({ "kind": kind, "name": name });
    cluster
}

impl Object {
    fn with(mut self, field: &str, value: Value) -> Self {
        self.1["metadata"][field] = value;
        self
    }

    fn owned_by(self, kind: Kind, name: &str) -> Self {
        let version = format!("{}/v1beta1", kind.group());
        let owner = json!({ "apiVersion": version, "kind": kind.name(), "name": name, "uid": "1" });
        self.with("ownerReferences", json!([owner]))
    }

    fn in_cluster(self, name: &str) -> Self {
        self.with("labels", json!({ "cluster.x-k8s.io/cluster-name": name }))
    }
}

fn trees(objects: impl IntoIterator<Item = Object>) -> Vec<Node> {
    trees_without(&[], objects)
}

/// The trees, this many seconds after their conditions last changed.
fn text_after(seconds: i64, trees: &[Node]) -> String {
    let now = Timestamp::UNIX_EPOCH + SignedDuration::from_secs(seconds);
    Look { style: Style::default(), now, expand: false }.text(trees)
}

fn text(trees: &[Node]) -> String {
    text_after(40, trees)
}

fn trees_without(unread: &[Kind], objects: impl IntoIterator<Item = Object>) -> Vec<Node> {
    let decode = |Object(kind, value)| (kind, serde_json::from_value(value).unwrap());
    let objects: Vec<(Kind, DynamicObject)> = objects.into_iter().map(decode).collect();
    forest(objects.iter().map(|(kind, object)| (*kind, object)), unread)
}

fn broken_cluster() -> Vec<Object> {
    let both = format!("{REFUSED}\nbastion: no flavor is named \"m1.smal\"");
    let locked_out = [("Ready", "Unknown", REFUSED), ("Degraded", "True", REFUSED)];
    let no_flavor =
        [("Ready", "False", ""), ("Degraded", "True", "server: no flavor is named \"m1.smal\"")];
    vec![
        cluster("prod", "OpenStackCluster"),
        object(OpenStackCluster, "prod", &[locked_out[0], ("Degraded", "True", &both)])
            .owned_by(Cluster, "prod"),
        object(OpenStackServer, "prod-bastion", &no_flavor).owned_by(OpenStackCluster, "prod"),
        object(OpenStackMachine, "cp-0", &locked_out).in_cluster("prod"),
        object(OpenStackServer, "cp-0", &locked_out).owned_by(OpenStackMachine, "cp-0"),
        object(OpenStackMachine, "md-0", &no_flavor).in_cluster("prod"),
        object(OpenStackServer, "lone", READY),
        cluster("elsewhere", "AWSCluster"),
    ]
}

#[test]
fn each_cause_is_shown_once() {
    let expected = r#"Cluster/prod in team                Degraded
└─ OpenStackCluster/prod            Degraded, readiness unknown (for 40s)
   │  credentials: Keystone refused the login
   │  bastion: no flavor is named "m1.smal"
   ├─ OpenStackServer/prod-bastion  Degraded, not ready (see above)
   ├─ OpenStackMachine/cp-0         Degraded, readiness unknown (see above)
   └─ OpenStackMachine/md-0         Degraded, not ready (for 40s)
         server: no flavor is named "m1.smal"

OpenStackServer/lone in team        Ready
"#;
    assert_eq!(text(&trees(broken_cluster())), expected);
}

#[test]
fn a_machines_server_is_shown_only_if_it_adds_something() {
    let shown = |conditions| {
        let server = object(OpenStackServer, "a", conditions).owned_by(OpenStackMachine, "a");
        render::text(&trees([object(OpenStackMachine, "a", READY), server]), Style::default())
    };
    assert_eq!(shown(READY), "OpenStackMachine/a in team  Ready\n");
    assert!(shown(&[("Paused", "True", "")]).contains("OpenStackServer/a"));
    assert!(shown(&[("Ready", "True", "spec: a remark")]).contains("note: spec: a remark"));
}

#[test]
fn remarks_are_notes_that_wrap_inside_the_tree_and_leave_it_ready() {
    let conditions = [
        ("Ready", "True", "spec: spec.network has no effect beside spec.managedSubnets"),
        ("BastionReady", "True", "providerID has no effect"),
        ("Audited", "True", "another controller's words"),
    ];
    let bastion = object(OpenStackServer, "b", READY).owned_by(OpenStackCluster, "a");
    let trees = trees([object(OpenStackCluster, "a", &conditions), bastion]);
    let expected = "OpenStackCluster/a in team  Ready
│  note: spec: spec.network has no
│    effect beside spec.managedSubnets
│  note: providerID has no effect
└─ OpenStackServer/b        Ready
";
    assert_eq!(render::text(&trees, Style { colour: false, columns: Some(40) }), expected);
    assert!(trees[0].is_all_ready());
}

#[test]
fn a_label_that_its_cause_repeats_is_left_out() {
    let message = "server: server a is BUILD\nspec: spec.image is missing";
    let trees = trees([object(OpenStackServer, "a", &[("Progressing", "True", message)])]);
    let text = text(&trees);
    assert!(text.ends_with("\n   server a is BUILD\n   spec: spec.image is missing\n"), "{text}");
}

#[test]
fn the_tree_stands_without_cluster_api() {
    let with_core = trees(broken_cluster());
    let without = trees(broken_cluster().into_iter().filter(|object| object.0 != Cluster));
    assert_eq!(without[0], with_core[0].children[0]);
}

#[test]
fn a_selected_object_shows_the_causes_that_its_parent_would() {
    for spelling in ["osm/cp-0", "OpenStackMachine/cp-0", "openstackmachines.infrastructure/cp-0"] {
        let found = spelling.parse::<Selection>().unwrap().find(trees(broken_cluster()));
        let text = text(&found);
        assert!(text.starts_with("OpenStackMachine/cp-0 in team") && text.contains(REFUSED));
    }
    assert!("pod/x".parse::<Selection>().is_err() && "prod".parse::<Selection>().is_err());
}

#[test]
fn a_status_about_an_earlier_spec_is_not_believed() {
    for conditions in [READY, &[("Degraded", "True", REFUSED)], &[]] {
        let trees = trees([object(OpenStackServer, "a", conditions).with("generation", json!(2))]);
        assert_eq!(text(&trees), "OpenStackServer/a in team  Not yet examined\n");
        assert!(!trees[0].is_all_ready());
    }
}

#[test]
fn a_failed_optional_part_is_told_apart_from_an_outage() {
    let conditions = [("Ready", "True", ""), ("Degraded", "True", "bastion: no image")];
    let trees = trees([object(OpenStackCluster, "a", &conditions)]);
    assert!(text(&trees).contains("Degraded, still ready (for 40s)\n   bastion: no image"));
    assert!(!trees[0].is_all_ready());
}

#[test]
fn a_deletion_shows_at_once_unless_a_pause_holds_it() {
    let state = |conditions| {
        let deleting = json!("2026-01-01T00:00:00Z");
        let server = object(OpenStackServer, "a", conditions).with("deletionTimestamp", deleting);
        trees([server])[0].health.state
    };
    assert_eq!(state(READY), State::Deleting);
    assert_eq!(state(&[("Paused", "True", "")]), State::Paused);
}

#[test]
fn a_cluster_without_its_infrastructure_is_not_ready() {
    let trees = trees([cluster("prod", "OpenStackCluster")]);
    assert!(text(&trees).contains("there is no OpenStackCluster named \"prod\""));
    assert!(!trees[0].is_all_ready());
}

#[test]
fn an_objects_text_cannot_steer_the_terminal() {
    let message = "server: \x1b[2J\u{9b}31m\rok\u{202e}\x7f";
    let trees = trees([object(OpenStackServer, "a", &[("Degraded", "True", message)])]);
    let json = render::json(&trees, &[]).unwrap();
    for output in [&text(&trees), &json] {
        assert!(output.chars().all(|c| c == '\n' || (' '..='~').contains(&c)), "{output:?}");
    }
    let decoded: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(decoded["items"][0]["causes"][0]["message"], message);
    assert!(
        render::text(&trees, Style { colour: true, columns: None })
            .contains("\x1b[31mDegraded\x1b[0m")
    );
}

#[test]
fn a_manifest_is_shown_under_its_kyma_or_else_alone() {
    let of_prod = json!({ "operator.kyma-project.io/kyma-name": "prod" });
    let trees = trees([
        object(Manifest, "add-on", READY),
        object(Manifest, "prod-greeter", &[("Degraded", "True", REFUSED)]).with("labels", of_prod),
        object(Kyma, "prod", READY),
    ]);
    let roots: Vec<_> = trees.iter().map(|it| (it.name.as_str(), it.is_all_ready())).collect();
    assert_eq!(roots, [("prod", false), ("add-on", true)]);
    let selection: Selection = "manifests/prod-greeter".parse().unwrap();
    assert_eq!(selection.find(trees)[0].health.state, State::Degraded);
}

#[test]
fn azure_machines_are_shown_under_their_cluster_even_beside_a_namesake() {
    let trees = trees([
        cluster("prod", "AzureCluster"),
        cluster("unbuilt", "AzureCluster"),
        object(AzureCluster, "prod", READY),
        object(AzureMachine, "prod-0", &[("Degraded", "True", REFUSED)]).in_cluster("prod"),
        object(OpenStackCluster, "prod", READY),
    ]);
    let roots: Vec<_> = trees.iter().map(|it| (it.kind, it.health.state)).collect();
    let due =
        [(Cluster, State::Degraded), (Cluster, State::NotReady), (OpenStackCluster, State::Ready)];
    assert_eq!(roots, due);
    assert!(trees[1].health.causes[0].message.contains("no AzureCluster named \"unbuilt\""));
    let selection: Selection = "azureclusters/prod".parse().unwrap();
    assert_eq!(selection.find(trees)[0].children[0].name, "prod-0");
}

use plimsoll_core::{Failure, Wait};
use serde_json::{Value, json};

use super::*;
use crate::output::Style;
use crate::plan::kinds::Kinds;
use crate::plan::object::subject;

fn ours() -> Subject {
    subject("AzureCluster", "team", "prod")
}

fn change(action: Action, name: &str, id: Option<&str>, mtu: [Value; 2]) -> (Subject, Change) {
    let target = Target { noun: "network".into(), name: name.into(), id: id.map(Into::into) };
    let [from, to] = mtu.map(|mtu| json!({"mtu": mtu}));
    let (call, fields) = (verb(action).into(), Field::between(&from, &to));
    (ours(), Change { action, target, call, fields, why: None })
}

fn report(mut record: Record) -> Report {
    let mut store = Store::new(Kinds::usual());
    for kind in ["Cluster", "AzureCluster"] {
        let labels = json!({"cluster.x-k8s.io/cluster-name": "prod"});
        store.put(json!({"kind": kind, "metadata": {"namespace": "team", "name": "prod", "labels": labels}}));
    }
    if !record.changes.is_empty() {
        record.unfinished.entry(ours()).or_default();
    }
    Report::of(record, &store, Remarks::default(), &Focus::All)
}

fn of(changes: Vec<(Subject, Change)>) -> Report {
    report(Record { changes, ..Record::default() })
}

const NONE: [Value; 2] = [Value::Null, Value::Null];

#[test]
fn the_writes_to_one_resource_are_one_change() {
    use Action::{Create, Delete, Update};
    let report = of(vec![
        change(Create, "new", None, [Value::Null, json!(1)]),
        change(Update, "edited", Some("e"), [json!(1), json!(2)]),
        change(Update, "old", Some("o"), [json!(1), json!(2)]),
        change(Delete, "rebuilt", Some("r"), NONE),
        change(Update, "new", None, [json!(1), json!(2)]),
        change(Update, "edited", Some("e"), [json!(2), Value::Null]),
        change(Delete, "old", Some("o"), NONE),
        change(Create, "rebuilt", None, NONE),
        change(Delete, "old", Some("twin"), NONE),
    ]);
    let expected = "\
AzureCluster/prod in team
  + create  network new (it does not exist yet)
              mtu: 2
  ~ update  network edited (it differs from the spec)
              mtu: 1 → none
  ± replace network rebuilt (it cannot be changed in place)
  - delete  network old (the spec no longer has it)
  - delete  network old (the spec no longer has it)

Plan: 1 to create, 1 to update, 1 to replace, 2 to delete.
";
    assert_eq!(report.text(Style::default()), expected);
    assert_eq!(report.changes.iter().map(|it| it.calls.len()).sum::<usize>(), 9);
}

#[test]
fn the_json_is_as_documented() {
    let report = of(vec![change(Action::Update, "a", Some("1"), [json!(1), json!(2)])]);
    let expected = json!({
        "version": 1, "result": "changes", "kept": [], "problems": [], "notes": [],
        "changes": [{
            "action": "update", "type": "network", "name": "a", "id": "1",
            "object": {"kind": "AzureCluster", "namespace": "team", "name": "prod"},
            "why": "it differs from the spec", "calls": ["update"],
            "fields": [{"path": "mtu", "from": 1, "to": 2}],
        }],
    });
    assert_eq!(serde_json::from_str::<Value>(&report.json().unwrap()).unwrap(), expected);
}

#[test]
fn what_is_unexamined_waiting_or_failing_is_never_no_change() {
    let result = |outcomes: Option<Vec<_>>| {
        let unfinished = outcomes.map(|it| (ours(), it)).into_iter().collect();
        let report = report(Record { unfinished, ..Record::default() });
        (report.result, report.problems.iter().map(|it| it.reason).collect::<Vec<_>>())
    };
    let (wait, failure) = (Wait::polled("Slow", "slow"), Failure::transient("Down", "down"));
    assert_eq!(result(Some(vec![])), (Verdict::NoChange, vec![]));
    for (outcomes, reason) in [
        (None, "Unexamined"),
        (Some(vec![plimsoll_core::Outcome::Blocked]), "Blocked"),
        (Some(vec![wait.clone().into()]), "Slow"),
        (Some(vec![wait.into(), failure.into()]), "Down"),
    ] {
        assert_eq!(result(outcomes), (Verdict::Incomplete, vec![reason]));
    }
}

#[test]
fn users_text_stays_text() {
    let report = of(vec![change(Action::Create, "\")\n<b>%%\u{1b}[2J", None, NONE)]);
    let coloured = report.text(Style { colour: true, columns: None });
    assert!(coloured.contains("\u{1b}[32m+ create"));
    for text in [coloured, report.json().unwrap()] {
        assert!(text.contains("<b>%%\\u001b[2J") && !text.contains("\n<b>"), "{text}");
    }
    let graph = report.mermaid();
    let expected = [
        "flowchart LR",
        r#"summary(["Plan#58; 1 to create, 0 to update, 0 to replace, 0 to delete."])"#,
        r#"o0["Cluster/prod in team"]"#,
        r#"o0 --> o1["AzureCluster/prod"]"#,
        r#"o1 --> r0("create network #34;#41;#92;u000a#60;b#62;#37;#37;#92;u001b#91;2J"):::create"#,
    ];
    assert_eq!(graph.lines().map(str::trim).take(5).collect::<Vec<_>>(), expected);
}

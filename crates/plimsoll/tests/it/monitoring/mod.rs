//! The metrics, and the alerts and dashboard that are built on them.

mod prometheus;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use plimsoll_core::Truth::True;
use plimsoll_core::condition::{DEGRADED, PAUSED, RETRYING};
use plimsoll_lab::{azure as azure_lab, openstack as openstack_lab};
use serde_json::{Value, json};

use self::prometheus::Prometheus;
use crate::azure::harness::World as AzureWorld;
use crate::harness::{Role, World, eventually, secs};
use crate::program::{plimsoll, succeeds};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn read(path: &str) -> String {
    std::fs::read_to_string(in_repository(path)).unwrap()
}

/// Both providers, with an object in each state that there is a series for.
async fn troubled_fleet() -> (World, AzureWorld) {
    let window = secs(3600);
    let openstack = World::builder().failure_window(window).start().await;
    openstack.cluster("prod", json!({})).await.ready().await;
    let typo = json!({"flavor": {"filter": {"name": "m1.smal"}}});
    openstack.machine("prod", "prod-0", Role::Worker, typo).await.until_is(DEGRADED, True).await;
    let outage = openstack_lab::Fault::new(
        openstack_lab::Service::Network,
        "POST",
        "*",
        openstack_lab::Effect::Status(503),
    );
    openstack.simulator().inject(outage);
    openstack.cluster("new", json!({})).await.until_is(RETRYING, True).await;

    let azure = AzureWorld::start().await;
    let blip = azure_lab::Fault::new("PUT", "*", azure_lab::Effect::Status(503)).times(1);
    azure.simulator().inject(blip);
    let resting = azure.cluster("resting", json!({})).await;
    resting.ready().await;
    resting.patch(json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": ""}}})).await;
    resting.until_is(PAUSED, True).await;
    (openstack, azure)
}

#[tokio::test]
async fn series_name_what_is_wrong_and_go_when_it_is_mended() {
    let world = World::start().await;
    let cluster = world.cluster("prod", json!({})).await;
    cluster.ready().await;
    let typo = json!({"flavor": {"filter": {"name": "m1.smal"}}});
    let machine = world.machine("prod", "prod-0", Role::Worker, typo).await;
    let reason = machine.until_is(DEGRADED, True).await.condition(DEGRADED).unwrap().reason;

    let series = format!(
        "plimsoll_unsettled_since_seconds{{kind=\"OpenStackMachine\",object_namespace=\"{}\",\
         name=\"prod-0\",cluster_name=\"prod\",condition=\"Degraded\",status=\"True\",\
         reason=\"{reason}\"}} ",
        world.name
    );
    let has = async |text: &str| world.operator.metrics().await.contains(text);
    eventually("the machine's series", async || has(&series).await).await;
    let ready = r#"plimsoll_conditions{kind="OpenStackCluster",condition="Ready",status="True"} 1"#;
    assert!(has(ready).await);

    world.delete_cluster("prod").await;
    eventually("its series to go", async || !has("prod").await).await;
    assert!(has(r#"plimsoll_objects{kind="OpenStackMachine"} 0"#).await);
}

#[tokio::test]
async fn the_manual_lists_exactly_the_metrics_that_are_exported() {
    let (openstack, azure) = troubled_fleet().await;
    let mut exported = BTreeSet::new();
    for operator in [&openstack.operator, openstack.webhooks, &azure.operator] {
        let text = operator.metrics().await;
        let families =
            text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '));
        exported.extend(families.map(|family| match family {
            (name, "counter") => format!("{name}_total"),
            (name, "info") => format!("{name}_info"),
            (name, _) => name.to_owned(),
        }));
    }
    let manual = read("docs/monitoring.md");
    let (tables, _) = manual.split_once("### lifecycle-manager").unwrap();
    let first_cells = tables.lines().filter_map(|row| row.strip_prefix('|')?.split('|').next());
    let quoted = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    let listed: BTreeSet<_> = quoted.filter(|it| it.contains('_')).map(String::from).collect();
    assert_eq!(listed, exported);
}

#[tokio::test]
async fn real_prometheus_passes_the_tests_of_the_alert_rules() {
    let Some(promtool) = prometheus::program("promtool") else { return };
    let tests = in_repository("monitoring/alerts.test.yaml");
    succeeds(Command::new(promtool).args(["test", "rules"]).arg(tests)).await;
}

#[test]
fn every_alert_has_a_test_in_which_it_fires_and_a_line_in_the_manual() {
    let (rules, tests) = (read("monitoring/alerts.yaml"), read("monitoring/alerts.test.yaml"));
    let alerts: Vec<_> =
        rules.lines().filter_map(|it| it.trim().strip_prefix("- alert: ")).collect();
    assert!(!alerts.is_empty());
    for alert in alerts {
        assert!(tests.contains(&format!("alertname: {alert}\n        exp_alerts:")), "{alert}");
        assert!(read("docs/monitoring.md").contains(&format!("| `{alert}` |")), "{alert}");
    }
}

#[tokio::test]
async fn real_prometheus_answers_every_query_of_the_dashboard_and_the_alerts() {
    let Some(program) = prometheus::program("prometheus") else { return };
    let (openstack, azure) = troubled_fleet().await;
    let targets = [
        ("capo", openstack.operator.metrics_address()),
        ("webhooks", openstack.webhooks.metrics_address()),
        ("capz", azure.operator.metrics_address()),
    ];
    let server =
        Prometheus::start(&program, &targets, &in_repository("monitoring/alerts.yaml")).await;

    let dashboard: Value = serde_json::from_str(&read("monitoring/dashboard.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    let queries: Vec<_> =
        panels.iter().filter_map(|it| it["targets"].as_array()).flatten().collect();
    assert!(queries.len() > 20);
    for query in queries {
        let expression = query["expr"].as_str().unwrap();
        let filled = expression.replace("$job", ".*").replace("$__rate_interval", "1m");
        let legend = query["legendFormat"].as_str().unwrap_or_default();
        let shown = legend.split("{{").filter_map(|rest| Some(rest.split_once("}}")?.0));
        let grouped = expression.split(" by (").skip(1).filter_map(|it| it.split(')').next());
        let grouped = grouped.flat_map(|labels| labels.split(", ")).filter(|it| *it != "le");
        let found = server.until_found(&filled).await;
        for label in shown.chain(grouped) {
            assert!(found.iter().all(|it| it.contains_key(label)), "no {label} in {expression}");
        }
    }

    // The rules' own tests make their series up, so each name is looked for here.
    let rules = read("monitoring/alerts.yaml");
    let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && !"_:".contains(c));
    for metric in words.filter(|word| word.contains("plimsoll_")) {
        server.until_found(metric).await;
    }

    server.until_found(r#"ALERTS{alertstate="firing"}"#).await;
    let alerts = server.get("alerts", &[]).await;
    let mut firing =
        alerts["alerts"].as_array().unwrap().iter().filter(|it| it["state"] == "firing");
    let alert = firing.next().unwrap();
    assert_eq!(firing.next(), None);
    assert_eq!(alert["labels"]["alertname"], "PlimsollClusterDegraded");
    let advice = alert["annotations"]["description"].as_str().unwrap();
    let mut status = plimsoll(advice.split_once("plimsoll ").unwrap().1);
    let tree = succeeds(status.env("KUBECONFIG", openstack.control_plane.kubeconfig())).await;
    assert!(tree.contains("m1.smal"), "{tree}");
}

//! Transient failures, inside their window and past it.

use std::time::Duration;

use plimsoll_core::Truth::{False, True};

use super::super::harness::{Cluster, LONG};
use super::{CONFIG, TRUST, degraded_by, is_healthy, until_cloud_conf_has};
use crate::harness::{Version, eventually, secs};

const WINDOW: Duration = secs(4);
const MAIN_WINDOW: i64 = 5;
const CAUSE: &str = "injected by the lab";

fn fail_writes_of(cluster: &Cluster, name: &'static str) {
    cluster.proxy.fail(move |method, path| method != "GET" && path.ends_with(name));
}

/// The second in which a condition last changed.
fn since(status: &Version, kind: &str) -> i64 {
    status.condition(kind).unwrap().last_transition_time.as_second()
}

#[tokio::test]
async fn cc_2_failed_writes_inside_the_window_never_degrade() {
    let cluster = Cluster::running("AWS", LONG).await;
    let before = cluster.history().await.len();
    fail_writes_of(&cluster, "/cloud-conf");
    cluster.set_cloud_config("[Global]\nZone=east\n").await;
    cluster.until("a retry", |it| it.message("Retrying").contains(CAUSE)).await;
    let passes = cluster.passes().await;
    eventually("more retries", async || cluster.passes().await >= passes + 3).await;

    cluster.proxy.heal();
    until_cloud_conf_has(&cluster, "east").await;
    cluster.settled().await;
    for status in &cluster.history().await[before..] {
        assert!(status.is("Degraded", False) && status.is("Available", True));
        assert!(is_healthy(status, CONFIG));
    }
}

#[tokio::test]
async fn cc_2_failed_writes_degrade_after_a_window_that_survives_a_restart() {
    const RETRYING: &str = "CloudConfigControllerRetrying";
    let cluster = Cluster::running("AWS", WINDOW).await;
    fail_writes_of(&cluster, "/cloud-conf");
    cluster.set_cloud_config("[Global]\nZone=east\n").await;
    let opened = since(&cluster.until("a retry", |it| it.is(RETRYING, True)).await, RETRYING);
    cluster.operator.kill();
    eventually("a later second", async || jiff::Timestamp::now().as_second() > opened).await;
    cluster.operator.start().await;

    let status = degraded_by(&cluster, CAUSE).await;
    assert_eq!([since(&status, RETRYING), since(&status, "Retrying")], [opened; 2]);
    assert!(since(&status, "Degraded") >= opened + MAIN_WINDOW);
    assert!(status.message("CloudConfigControllerDegraded").contains(CAUSE));
    assert!(status.is("Available", True) && is_healthy(&status, TRUST));

    cluster.proxy.heal();
    until_cloud_conf_has(&cluster, "east").await;
    assert!(is_healthy(&cluster.settled().await, CONFIG));
}

#[tokio::test]
async fn p_18_the_windows_of_a_failing_ca_sync_run_together_and_end_unprompted() {
    let cluster = Cluster::openshift(WINDOW).await;
    cluster.declare("AWS").await;
    fail_writes_of(&cluster, "/ccm-trusted-ca");
    cluster.operator.start().await;

    let status = degraded_by(&cluster, CAUSE).await;
    assert!(status.message("Degraded").contains("ccm-trusted-ca"));
    let history = cluster.history().await;
    let first = history.iter().find(|it| !it.conditions().is_empty()).unwrap();
    assert!(first.is("Retrying", True) && first.is("Degraded", False));
    let opened = since(first, &format!("{TRUST}Retrying"));
    assert_eq!(since(&status, "Retrying"), opened);
    assert!(since(&status, "Degraded") >= opened + MAIN_WINDOW);
    assert!(status.is(&format!("{TRUST}Degraded"), True) && is_healthy(&status, CONFIG));
    assert!(status.is("Available", False));

    cluster.proxy.heal();
    assert!(is_healthy(&cluster.settled().await, TRUST));
}

#[tokio::test]
async fn available_falls_after_a_whole_window_without_a_ready_pod() {
    let cluster = Cluster::running("AWS", WINDOW).await;
    let before = cluster.history().await.len();
    cluster.kubelet.set_health(|_| false);
    let status = cluster.until("the window to pass", |it| it.is("Available", False)).await;
    assert!(status.message("Available").contains("has no ready pod"));
    assert!(status.is("Degraded", True));
    assert!(since(&status, "Available") >= since(&status, "Retrying") + MAIN_WINDOW);

    cluster.kubelet.set_health(|_| true);
    cluster.settled().await;
    let history = &cluster.history().await[before..];
    assert!(history[0].is("Available", True) && history[0].is("Retrying", True));
    assert!(history.iter().all(|it| it.is("Progressing", False)));
}

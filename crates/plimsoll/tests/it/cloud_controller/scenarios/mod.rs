//! What OpenShift's operator does, and where we do better. A cluster costs seconds, so a test
//! takes one through several scenarios.
//!
//! Under the `LONG` window, whatever degrades has done so at once, and whatever stays quiet does
//! so however slow the machine is. The windows' exact lengths are tested with a chosen clock,
//! beside the operator's `dialect`.

mod config;
mod faults;
mod rollouts;
mod trust;
mod windows;

use plimsoll_core::Truth::{False, True};
use serde_json::{Value, json};

use super::harness::{Cluster, NS};
use crate::harness::{Version, eventually};

const AWS: &str = "aws-cloud-controller-manager";
const AZURE: &str = "azure-cloud-controller-manager";
const NODE_MANAGER: &str = "azure-cloud-node-manager";
const CONFIG: &str = "CloudConfigController";
const TRUST: &str = "TrustedCABundleControllerController";

/// Returns once a pass has both begun and ended since the call.
async fn another_pass(cluster: &Cluster) {
    for _ in 0..2 {
        let passes = cluster.passes().await;
        let touch = json!({"metadata": {"labels": {"touched": jiff::Timestamp::now().as_nanosecond().to_string()}}});
        cluster.objects.patch("Proxy", "", "cluster", touch).await;
        eventually("another pass", async || cluster.passes().await > passes).await;
    }
}

/// Waits for `Degraded` to name `cause`.
async fn degraded_by(cluster: &Cluster, cause: &str) -> Version {
    let status = cluster.until(cause, |it| it.message("Degraded").contains(cause)).await;
    assert!(status.is("Degraded", True) && status.is("Upgradeable", False));
    assert!(status.message("Upgradeable").contains(cause));
    assert_ne!(status.reason("Upgradeable"), "AsExpected");
    status
}

fn is_healthy(status: &Version, section: &str) -> bool {
    status.is(&format!("{section}Available"), True)
        && status.is(&format!("{section}Degraded"), False)
}

/// The `data` of a ConfigMap that the operands mount.
async fn output(cluster: &Cluster, name: &str) -> Value {
    cluster.objects.get("ConfigMap", NS, name).await["data"].clone()
}

async fn until_cloud_conf_has(cluster: &Cluster, text: &str) -> Version {
    let has = |it: &Version| it["data"]["cloud.conf"].as_str().is_some_and(|it| it.contains(text));
    cluster.objects.until("ConfigMap", NS, "cloud-conf", has).await
}

async fn generation(cluster: &Cluster, kind: &str, name: &str) -> i64 {
    cluster.objects.get(kind, NS, name).await.at("metadata.generation").as_i64().unwrap()
}

/// Gives one key of `images.json` another value.
fn set_image(cluster: &Cluster, key: &str, image: Value) {
    let json = std::fs::read(cluster.file("images.json")).unwrap();
    let mut images: Value = serde_json::from_slice(&json).unwrap();
    images[key] = image;
    cluster.write("images.json", &images.to_string());
}

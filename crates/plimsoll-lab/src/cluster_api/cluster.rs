//! What core does for a Cluster.

use anyhow::Result;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::conditions::{self, LATCH};
use super::contract::Contract;
use super::objects::Edit;
use super::pass::{Draft, Pass};
use super::{
    CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL, cluster_resource, machine_resource, pool_resource,
};

const FINALIZER: &str = "cluster.cluster.x-k8s.io";
const ENDPOINT: &str = "spec.controlPlaneEndpoint";

pub(super) async fn reconcile(pass: &mut Pass, name: &str) -> Result<()> {
    let Some(mut draft) = pass.get(&cluster_resource(), name).await? else { return Ok(()) };
    draft.object.add_finalizer(FINALIZER);
    draft.save().await?;

    let cluster = &mut draft.object;
    let paused = cluster.get("spec.paused") == true || cluster.has_pause_annotation();
    conditions::set_paused(cluster, paused);
    if paused {
        return draft.save().await;
    }

    let mut infra = None;
    if cluster.get("spec.infrastructureRef").is_null() {
        cluster.set(LATCH, true);
    } else {
        if let Some((contract, mut found)) = pass.infrastructure(cluster).await? {
            found.object.set_owner(cluster, !cluster.get("spec.topology").is_null());
            found.object.set_cluster_name(name);
            found.save().await?;
            copy_from(cluster, contract, &found.object);
            infra = Some(found);
        }
        conditions::mirror_ready(cluster, infra.as_ref().map(|infra| &infra.object));
    }
    cluster.set("status.phase", phase(cluster));
    cluster.set("status.observedGeneration", cluster.metadata.generation);

    if cluster.is_deleting() {
        let label = format!("{CLUSTER_NAME_LABEL}={name}");
        let pools = pass.list(&pool_resource(), &label).await?;
        let blockers = next_to_delete(pools, pass.list(&machine_resource(), &label).await?, infra);
        if blockers.is_empty() {
            return draft.release(FINALIZER).await;
        }
        for blocker in blockers {
            blocker.delete().await?;
        }
    }
    draft.save().await
}

fn copy_from(cluster: &mut DynamicObject, contract: Contract, infra: &DynamicObject) {
    if !contract.is_provisioned(infra) {
        return;
    }
    if !is_valid(cluster.get(ENDPOINT)) && is_valid(infra.get(ENDPOINT)) {
        cluster.set(ENDPOINT, infra.get(ENDPOINT).clone());
    }
    cluster.set("status.failureDomains", contract.failure_domains(infra));
    cluster.set(LATCH, true);
}

fn is_valid(endpoint: &Value) -> bool {
    endpoint["host"].as_str().is_some_and(|host| !host.is_empty())
        && endpoint["port"].as_u64().is_some_and(|port| port != 0)
}

fn phase(cluster: &DynamicObject) -> &'static str {
    if cluster.is_deleting() {
        "Deleting"
    } else if cluster.get(LATCH) == true && is_valid(cluster.get(ENDPOINT)) {
        "Provisioned"
    } else if cluster.get("spec.infrastructureRef").is_null() {
        "Pending"
    } else {
        "Provisioning"
    }
}

/// Pools, then other workers, then the control plane, then the InfraCluster.
fn next_to_delete(pools: Vec<Draft>, machines: Vec<Draft>, infra: Option<Draft>) -> Vec<Draft> {
    let (control_plane, workers): (Vec<_>, _) = machines
        .into_iter()
        .partition(|machine| machine.object.labels().contains_key(CONTROL_PLANE_LABEL));
    let stages = [pools, workers, control_plane, Vec::from_iter(infra)];
    stages.into_iter().find(|stage| !stage.is_empty()).unwrap_or_default()
}

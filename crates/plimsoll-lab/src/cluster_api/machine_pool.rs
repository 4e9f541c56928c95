//! What core does for a MachinePool.

use anyhow::{Context, Result};
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::json;

use super::conditions::{self, LATCH};
use super::contract::Contract;
use super::objects::Edit;
use super::pass::Pass;
use super::{CLUSTER_NAME_LABEL, cluster_resource, machine_resource, pool_resource};

const FINALIZER: &str = "machinepool.cluster.x-k8s.io";
const POOL_NAME_LABEL: &str = "cluster.x-k8s.io/pool-name";

pub(super) async fn reconcile(pass: &mut Pass, name: &str) -> Result<()> {
    let Some(mut draft) = pass.get(&pool_resource(), name).await? else { return Ok(()) };
    let cluster_name =
        draft.object.text("spec.clusterName").context("spec.clusterName is not set")?.to_owned();
    let Some(cluster) = pass.get(&cluster_resource(), &cluster_name).await? else { return Ok(()) };
    draft.object.add_finalizer(FINALIZER);
    draft.object.set_cluster_name(&cluster_name);
    draft.object.set_owner(&cluster.object, false);
    draft.save().await?;

    let pool = &mut draft.object;
    let paused = cluster.object.get("spec.paused") == true || pool.has_pause_annotation();
    conditions::set_paused(pool, paused);
    if paused {
        return draft.save().await;
    }
    let Some((contract, mut infra)) = pass.infrastructure(pool).await? else {
        if pool.is_deleting() {
            return draft.release(FINALIZER).await;
        }
        conditions::mirror_ready(pool, None);
        return draft.save().await;
    };
    infra.object.set_owner(pool, true);
    infra.object.set_cluster_name(&cluster_name);
    infra.save().await?;
    if pool.is_deleting() {
        infra.delete().await?;
    } else if !infra.object.is_deleting() {
        make_machines(pass, pool, &infra.object).await?;
        copy_from(pool, contract, &infra.object);
    }
    conditions::mirror_ready(pool, Some(&infra.object));
    draft.save().await
}

fn copy_from(pool: &mut DynamicObject, contract: Contract, infra: &DynamicObject) {
    if contract.is_provisioned(infra) {
        pool.set(LATCH, true);
        for field in ["spec.providerIDList", "status.replicas"] {
            pool.set(field, infra.get(field).clone());
        }
    }
}

/// Gives each of the provider's machines a Machine of the same name.
async fn make_machines(pass: &mut Pass, pool: &DynamicObject, infra: &DynamicObject) -> Result<()> {
    let Some(kind) = infra.text("status.infrastructureMachineKind") else { return Ok(()) };
    let types = infra.types.clone().unwrap_or_default();
    let (group, version) = types.api_version.split_once('/').unwrap_or_default();
    let members = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    let (name, cluster) = (pool.name_any(), pool.text("spec.clusterName").unwrap_or_default());
    let labels = format!("{POOL_NAME_LABEL}={name},{CLUSTER_NAME_LABEL}={cluster}");

    let machines = pass.list(&machine_resource(), &labels).await?;
    for member in pass.list(&members, &labels).await?.iter().map(|it| it.object.name_any()) {
        if machines.iter().any(|machine| machine.object.name_any() == member) {
            continue;
        }
        let mut machine = DynamicObject::new(&member, &machine_resource()).data(json!({"spec": {
            "clusterName": cluster,
            "bootstrap": {"dataSecretName": ""},
            "infrastructureRef": {"apiGroup": group, "kind": kind, "name": member},
        }}));
        machine.set_cluster_name(cluster);
        machine.labels_mut().insert(POOL_NAME_LABEL.into(), name.clone());
        machine.set_owner(pool, true);
        pass.create(&machine_resource(), &machine).await?;
    }
    Ok(())
}

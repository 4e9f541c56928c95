//! What core does for a Machine.

use anyhow::{Context, Result};
use kube::ResourceExt;
use kube::api::DynamicObject;

use super::conditions::{self, LATCH};
use super::contract::Contract;
use super::objects::Edit;
use super::pass::Pass;
use super::{cluster_resource, machine_resource};

const FINALIZER: &str = "machine.cluster.x-k8s.io";
const BOOTSTRAPPED: &str = "status.initialization.bootstrapDataSecretCreated";
const PROVIDER_ID: &str = "spec.providerID";

pub(super) async fn reconcile(pass: &mut Pass, name: &str) -> Result<()> {
    let Some(mut draft) = pass.get(&machine_resource(), name).await? else { return Ok(()) };
    let cluster_name =
        draft.object.text("spec.clusterName").context("spec.clusterName is not set")?;
    let cluster_name = cluster_name.to_owned();
    let Some(cluster) = pass.get(&cluster_resource(), &cluster_name).await? else { return Ok(()) };
    draft.object.add_finalizer(FINALIZER);
    draft.object.set_cluster_name(&cluster_name);
    if !draft.object.owner_references().iter().any(|owner| owner.controller == Some(true)) {
        draft.object.set_owner(&cluster.object, false);
    }
    draft.save().await?;

    let machine = &mut draft.object;
    let paused = cluster.object.get("spec.paused") == true || machine.has_pause_annotation();
    conditions::set_paused(machine, paused);
    if paused {
        return draft.save().await;
    }

    if machine.text("spec.bootstrap.dataSecretName").is_some() {
        machine.set(BOOTSTRAPPED, true);
    }
    match pass.infrastructure(machine).await? {
        Some((contract, mut infra)) => {
            infra.object.set_owner(machine, true);
            infra.object.set_cluster_name(&cluster_name);
            infra.save().await?;
            copy_from(machine, contract, &infra.object);
            conditions::mirror_ready(machine, Some(&infra.object));
            if machine.is_deleting() {
                infra.delete().await?;
            }
        }
        None if machine.is_deleting() => return draft.release(FINALIZER).await,
        None => conditions::mirror_ready(machine, None),
    }
    machine.set("status.phase", phase(machine));
    machine.set("status.observedGeneration", machine.metadata.generation);
    draft.save().await
}

fn copy_from(machine: &mut DynamicObject, contract: Contract, infra: &DynamicObject) {
    let provisioned = contract.is_provisioned(infra) || machine.get(LATCH) == true;
    let Some(provider_id) = infra.text(PROVIDER_ID).filter(|_| provisioned) else { return };
    machine.set(PROVIDER_ID, provider_id);
    for field in ["status.addresses", "status.failureDomain"] {
        machine.set(field, infra.get(field).clone());
    }
    if let (Contract::V1Beta1, Some(domain)) = (contract, infra.text("spec.failureDomain")) {
        machine.set("spec.failureDomain", domain);
    }
    machine.set(LATCH, true);
}

fn phase(machine: &DynamicObject) -> &'static str {
    if machine.is_deleting() {
        "Deleting"
    } else if machine.text(PROVIDER_ID).is_some() {
        "Provisioned"
    } else if machine.get(BOOTSTRAPPED) == true {
        "Provisioning"
    } else {
        "Pending"
    }
}

//! A pool's AzureMachinePoolMachines, and their Machines.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use plimsoll_core::Failure;
use plimsoll_kube::cluster_api::{CLUSTER_NAME_LABEL, Machine, WATCH_FILTER_LABEL};
use plimsoll_kube::{Context, Gate, Inputs, Key, Reconciler};
use serde_json::json;

use super::instance::Instances;
use super::owner::MachinePool;
use super::record::MODEL;
use super::{Pools, Shared};
use crate::api::{AzureMachinePool, AzureMachinePoolMachine, AzureMachinePoolMachineSpec, names};
use crate::client::{Id, RECHECK};

pub(super) const POOL_LABEL: &str = "azuremachinepool.infrastructure.cluster.x-k8s.io/machine-pool";
/// Cluster API finds them by this and the cluster's name.
const OWNER_LABEL: &str = "cluster.x-k8s.io/pool-name";
/// Makes a machine the first to go when its pool shrinks.
const DELETE_FIRST: &str = "cluster.x-k8s.io/delete-machine";

/// The objects that stand for one instance.
pub(super) struct Member {
    pub object: Arc<AzureMachinePoolMachine>,
    /// Cluster API makes it soon after.
    pub machine: Option<Arc<Machine>>,
    is_paused: bool,
}

impl Member {
    pub(super) fn all(
        shared: &Shared,
        inputs: &Inputs,
        pool: &AzureMachinePool,
    ) -> Result<Vec<Self>, Failure> {
        let (cache, mut members) = (&shared.pools.members, Vec::new());
        for name in cache.group(inputs, &Key::of(pool.meta())) {
            let Some(object) = cache.get(inputs, &Key::beside(pool.meta(), &name))? else {
                continue;
            };
            let machine = shared.core.machine_of(inputs, object.meta())?;
            let is_paused = shared.core.gate(inputs, object.meta()) == Gate::Paused;
            members.push(Self { object, machine, is_paused });
        }
        Ok(members)
    }

    fn either(&self, test: impl Fn(&ObjectMeta) -> bool) -> bool {
        test(self.object.meta()) || self.machine.as_ref().is_some_and(|it| test(it.meta()))
    }

    pub(super) fn is_leaving(&self) -> bool {
        self.either(|meta| meta.deletion_timestamp.is_some())
    }

    pub(super) fn is_marked(&self) -> bool {
        self.either(|meta| {
            meta.annotations.as_ref().is_some_and(|all| all.contains_key(DELETE_FIRST))
        })
    }

    /// The digest of the model that its instance was made from.
    pub(super) fn model(&self) -> Option<&str> {
        self.object.annotations().get(MODEL).map(String::as_str)
    }

    /// Has Cluster API drain its Node and delete it. Without a Machine nothing would drain it, so
    /// this says whether it asked.
    pub(super) async fn retire(&self, shared: &Shared) -> Result<bool, Failure> {
        let Some(machine) = self.machine.as_ref().filter(|_| !self.is_leaving() && !self.is_paused)
        else {
            return Ok(false);
        };
        let deleted = shared.core.machines.delete(machine).await.map(|()| true);
        deleted.map_err(|it| it.context(format!("cannot delete Machine {}", machine.name_any())))
    }

    /// The same, for an instance that has gone or is about to, with or without a Machine.
    pub(super) async fn dismiss(&self, shared: &Shared) -> Result<(), Failure> {
        if self.machine.is_some() || self.is_leaving() || self.is_paused {
            return self.retire(shared).await.map(drop);
        }
        let deleted = shared.pools.members.delete(&self.object).await;
        deleted.map_err(|it| it.context(format!("cannot delete {}", self.object.name_any())))
    }

    /// Gives one that CAPZ made what ours have from the start.
    pub(super) async fn adopt(
        &self,
        shared: &Shared,
        pool: &AzureMachinePool,
        model: &str,
    ) -> Result<(), Failure> {
        let filter = pool.labels().get(WATCH_FILTER_LABEL);
        let is_adopted =
            self.model().is_some() && self.object.labels().get(WATCH_FILTER_LABEL) == filter;
        if is_adopted || self.is_paused {
            return Ok(());
        }
        let (labels, annotations) =
            (json!({WATCH_FILTER_LABEL: filter}), json!({MODEL: self.model().unwrap_or(model)}));
        let patch = json!({"metadata": {"labels": labels, "annotations": annotations}});
        let patched = shared.pools.members.patch(&self.object, patch).await;
        patched
            .map(drop)
            .map_err(|it| it.context(format!("cannot update {}", self.object.name_any())))
    }
}

/// Makes the object for an instance that was made from the model with this digest.
pub(super) async fn enrol(
    shared: &Shared,
    cx: &Context<Pools>,
    owner: &MachinePool,
    instance: &Id,
    model: &str,
) -> Result<(), Failure> {
    let (pool, cluster) = (&cx.object, owner.cluster_name());
    let name = names::pool_machine(&pool.name_any(), instance.name());
    let spec = AzureMachinePoolMachineSpec {
        provider_id: format!("azure://{instance}"),
        instance_id: instance.name().into(),
    };
    let mut object = AzureMachinePoolMachine::new(&name, spec);
    let mut labels = BTreeMap::from([
        (CLUSTER_NAME_LABEL.into(), cluster.into()),
        (cluster.into(), "owned".into()),
        (POOL_LABEL.into(), pool.name_any()),
        (OWNER_LABEL.into(), names::label_value(&owner.name_any())),
    ]);
    labels.extend(
        pool.labels().get(WATCH_FILTER_LABEL).map(|it| (WATCH_FILTER_LABEL.into(), it.clone())),
    );
    object.metadata.namespace = pool.namespace();
    object.metadata.labels = Some(labels);
    object.annotations_mut().insert(MODEL.into(), model.into());
    object.finalizers_mut().extend(Instances::FINALIZER.map(String::from));
    // Its Machine is to be its controller.
    object.owner_references_mut().extend(pool.owner_ref(&()));

    let stored = shared.pools.members.create(&object).await;
    let stored = stored.map_err(|it| it.context(format!("cannot create {name}")))?;
    if stored.labels().get(POOL_LABEL) != Some(&pool.name_any()) {
        let message =
            format!("AzureMachinePoolMachine {name} already exists, and is not this pool's");
        return Err(Failure::permanent("NotOurs", message).again_in(RECHECK));
    }
    Ok(())
}

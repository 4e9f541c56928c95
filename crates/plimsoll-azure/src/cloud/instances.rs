//! The instances of a scale set: one list per set, which has their power states too.

use std::sync::Arc;

use jiff::Timestamp;
use plimsoll_client::{Freshness, Index, Items};
use plimsoll_core::Failure;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use tokio::time::Instant;

use super::{Found, Health, Reader};
use crate::client::{Id, State, kind};

/// The little that we keep of an instance.
#[derive(Clone, Debug)]
pub(crate) struct Instance {
    /// As Azure spells it.
    pub id: String,
    key: String,
    /// The id of its scale set, if that is Flexible.
    set: String,
    pub host_name: String,
    /// Its `provisioningState`.
    pub state: String,
    /// Its `imageReference`.
    pub image: Value,
    pub created: Option<Timestamp>,
    pub health: Health,
}

impl Instance {
    pub(crate) fn of(vm: &Value) -> Self {
        let text = |pointer| vm.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        Self {
            id: text("/id").into(),
            key: text("/id").to_lowercase(),
            set: text("/properties/virtualMachineScaleSet/id").into(),
            host_name: text("/properties/osProfile/computerName").into(),
            state: text("/properties/provisioningState").into(),
            image: vm["properties"]["storageProfile"]["imageReference"].clone(),
            created: text("/properties/timeCreated").parse().ok(),
            health: Health::of(vm),
        }
    }
}

impl<'de> Deserialize<'de> for Instance {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::of(&Value::deserialize(deserializer)?))
    }
}

impl Index<Self> for Instance {
    fn id(instance: &Self) -> &str {
        &instance.key
    }

    fn is_changing(instance: &Self) -> bool {
        State::parse(&instance.state) == State::Running || instance.health.power == "starting"
    }
}

impl Reader {
    /// Every VM in a scale set. With `anew`, from a list that begins now.
    pub(crate) async fn instances(
        &self,
        set: &Found,
        anew: bool,
    ) -> Result<Vec<Arc<Instance>>, Failure> {
        let usual = self.freshness(&kind::INSTANCE);
        let fresh =
            Freshness { begun_after: anew.then(Instant::now).or(usual.begun_after), ..usual };
        self.among_instances(set, fresh, Items::all).await
    }

    /// One VM of a scale set. `None` is Azure's own word that it does not exist.
    pub(crate) async fn instance(
        &self,
        set: &Found,
        id: &Id,
    ) -> Result<Option<Arc<Instance>>, Failure> {
        let fresh = self.freshness(&kind::INSTANCE);
        match self.among_instances(set, fresh, |all| all.matching(&[id.key()])).await?.pop() {
            None => self.instance_now(id).await,
            listed => Ok(listed),
        }
    }

    /// Asks by id, since a list can lag behind in what it has and in what it lacks.
    pub(crate) async fn instance_now(&self, id: &Id) -> Result<Option<Arc<Instance>>, Failure> {
        Ok(self.refresh(id).await?.map(|found| Arc::new(Instance::of(&found))))
    }

    async fn among_instances(
        &self,
        set: &Found,
        fresh: Freshness,
        select: impl Fn(&Items<Instance, Instance>) -> Vec<Arc<Instance>>,
    ) -> Result<Vec<Arc<Instance>>, Failure> {
        let shelf = self.inventory.instances.lock().get_or(set.id.key().into(), Arc::default);
        let load = async {
            let view = ("$expand", "instanceView");
            let listed = if set.text("/properties/orchestrationMode") == "Flexible" {
                let quoted = set.id.to_string().replace('\'', "''");
                let filter = format!("'virtualMachineScaleSet/id' eq '{quoted}'");
                let query = [("$filter", filter.as_str()), view];
                let listed =
                    self.session.list::<Instance>(set.id.parent(), &kind::VM, &query).await;
                // A rehearsal adds every VM that it has imagined.
                listed.map(|all| all.into_iter().filter(|it| set.id.is(&it.set)).collect())
            } else {
                self.session.list(&set.id, &kind::INSTANCE, &[view]).await
            };
            listed.map_err(|it| {
                it.context(format!("cannot list the instances of {}", set.id.label()))
            })
        };
        self.select(&shelf, fresh, select, load).await
    }
}

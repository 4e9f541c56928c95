//! OpenStackFloatingIPPool: an IPAM provider whose addresses are floating IPs.
//!
//! The IPAddresses say what is claimed, and the cloud says what exists. Status only reports it.

mod ledger;
mod work;

use std::collections::HashMap;
use std::sync::Arc;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use plimsoll_core::{Condition, Part, Verdict};
use plimsoll_kube::{Context, Gate, Inputs, Key, Reconciler, Stopped, conditions};
use tokio::time::Instant;

use self::ledger::Ledger;
use self::work::Work;
use super::Shared;
use super::access::{Access, is_taken_over};
use super::parts::{CLOUD, CREDENTIALS, POOL, SPEC};
use crate::api::{FloatingIpPool, FloatingIpPoolStatus};
use crate::resources::Owner;
use crate::resources::pool::Stock;

const ADDRESS_FINALIZER: &str =
    "openstackfloatingippool.infrastructure.cluster.x-k8s.io/delete-floating-ip";

pub(super) struct Pools(pub Arc<Shared>);

impl Reconciler for Pools {
    type Object = FloatingIpPool;
    /// Since when each address that should not exist has been seen, by id.
    type Scratch = HashMap<String, Instant>;

    const FINALIZER: Option<&'static str> =
        Some("openstackfloatingippool.infrastructure.cluster.x-k8s.io");
    const PARTS: &'static [Part] = &[SPEC, CREDENTIALS, CLOUD, POOL];

    fn gate(&self, inputs: &Inputs, meta: &ObjectMeta) -> Gate {
        self.0.core.gate(inputs, meta)
    }

    async fn reconcile(&self, cx: &mut Context<Self>) -> Result<(), Stopped> {
        let (shared, pool) = (&*self.0, Arc::clone(&cx.object));
        let has_record = cx.status.network.is_some();
        let mut access = Access::open(shared, cx, &pool.spec.identity_ref, has_record).await?;
        // By this tag CAPO finds the addresses that no status lists.
        let tags = [format!("cluster-api-provider-openstack-fip-pool-{}", pool.name_any())];
        access.claim(shared, cx, &tags).await?;
        let result = async {
            let ledger = Ledger::read(shared, &cx.inputs, &pool).await;
            let ledger = cx.require(POOL, ledger)?;
            let tags = access.neutron_tags(&mut cx.pass, tags.to_vec()).await;
            let tags = cx.require(POOL, tags)?;
            let stock = self.stock(cx, &ledger);
            Work { shared, cloud: &access.cloud, pool: &pool, stock, ledger, tags }.run(cx).await
        };
        let result = result.await;
        access.close(cx, &tags, result).await
    }

    fn provisioned(pool: &FloatingIpPool) -> bool {
        pool.status.as_ref().is_some_and(|status| status.network.is_some())
    }

    fn conditions(status: &FloatingIpPoolStatus) -> Vec<Condition> {
        conditions::read(&status.conditions)
    }

    fn render(status: &mut FloatingIpPoolStatus, verdict: &Verdict) {
        status.conditions = conditions::write(&verdict.conditions);
    }
}

impl Pools {
    fn stock(&self, cx: &Context<Self>, ledger: &Ledger) -> Stock {
        let (pool, key) = (&cx.object, Key::of(cx.object.meta()));
        let is_namesake = |other: &Key| other.name == key.name && *other != key;
        let mut recorded = [&cx.status.available[..], &cx.status.claimed].concat();
        recorded.extend(ledger.taken());
        Stock {
            mark: Owner::new(&key, cx.is_deleting()).claim("ip-pool", "", None).mark,
            predecessors_description: format!(
                "Created by cluster-api-provider-openstack OpenStackFloatingIPPool {}",
                key.name
            ),
            recorded,
            inherits: is_taken_over::<Self>(pool.meta())
                && !self.0.pools.keys(&cx.inputs).iter().any(is_namesake),
            pre_allocated: pool.spec.pre_allocated.clone(),
        }
    }
}

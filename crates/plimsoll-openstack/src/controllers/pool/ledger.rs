//! A pool's claims and IPAddresses, sorted by what is to be done about them.

use std::sync::Arc;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use plimsoll_core::Failure;
use plimsoll_kube::cluster_api::{self, CLUSTER_NAME_LABEL, WATCH_FILTER_LABEL};
use plimsoll_kube::{Cache, Gate, Inputs, Key, Kind};

use crate::api::FloatingIpPool;
use crate::controllers::Shared;
use crate::controllers::ipam::{Address, Claim, PoolName};

#[derive(Default)]
pub(super) struct Ledger {
    /// IPAddresses that stay.
    pub held: Vec<Arc<Address>>,
    /// IPAddresses whose claim has gone.
    pub released: Vec<Arc<Address>>,
    /// Claims that lack an IPAddress or do not name it yet, oldest first.
    pub waiting: Vec<Arc<Claim>>,
    /// Why some claims are left alone.
    pub skipped: Vec<String>,
}

impl Ledger {
    pub(super) async fn read(
        shared: &Shared,
        inputs: &Inputs,
        pool: &FloatingIpPool,
    ) -> Result<Self, Failure> {
        let (claims, addresses) = match pool.meta().deletion_timestamp {
            Some(_) => (shared.claims.filled().await?, shared.addresses.filled().await?),
            None => {
                (shared.claims.installed(inputs).await?, shared.addresses.installed(inputs).await?)
            }
        };
        let mut ledger = Self::default();
        for address in of_pool(addresses, inputs, pool, |it| &it.spec.pool_ref)? {
            let key = Key::of(address.meta());
            let claim = match claims.get(inputs, &key)? {
                Some(claim) => Some(claim),
                None => claims.fetch(&key).await?,
            };
            let is_frozen = is_paused(shared, inputs, pool, address.meta())
                || claim
                    .as_ref()
                    .is_some_and(|it| is_paused(shared, inputs, pool, &with_cluster(it)));
            match is_frozen || claim.is_some_and(|claim| holds(&claim, &address)) {
                true => ledger.held.push(address),
                false => ledger.released.push(address),
            }
        }
        let mut claims = of_pool(claims, inputs, pool, |it| &it.spec.pool_ref)?;
        claims.sort_by_key(|claim| claim.creation_timestamp());
        for claim in claims.into_iter().filter(|it| it.meta().deletion_timestamp.is_none()) {
            let (name, meta) = (claim.name_any(), with_cluster(&claim));
            if claim.status.address_ref.name == name && ledger.address_of(&claim).is_some() {
                continue;
            }
            let cluster = cluster_api::cluster_name(&meta).map(|it| Key::beside(&meta, it));
            let cluster = cluster.map(|key| shared.core.clusters.get(inputs, &key)).transpose()?;
            if is_paused(shared, inputs, pool, &meta) {
                ledger.skipped.push(format!("{name} (paused)"));
            } else if cluster == Some(None) {
                ledger.skipped.push(format!("{name} (its Cluster does not exist)"));
            } else {
                ledger.waiting.push(claim);
            }
        }
        Ok(ledger)
    }

    pub(super) fn address_of(&self, claim: &Claim) -> Option<&Arc<Address>> {
        self.held.iter().find(|address| address.meta().name == claim.meta().name)
    }

    /// The addresses that any IPAddress still has.
    pub(super) fn taken(&self) -> Vec<String> {
        self.held.iter().chain(&self.released).map(|it| it.spec.address.clone()).collect()
    }
}

/// The objects that name `pool`. Any change to one of them brings another pass.
fn of_pool<K: Kind>(
    cache: &Cache<K>,
    inputs: &Inputs,
    pool: &FloatingIpPool,
    pool_ref: fn(&K) -> &PoolName,
) -> Result<Vec<Arc<K>>, Failure> {
    let pool = Key::of(pool.meta());
    let all = cache.all(inputs, &pool.namespace)?.into_iter();
    let ours = all.filter(|it| pool_ref(it).is_ours() && pool_ref(it).name == pool.name);
    ours.filter_map(|it| cache.get(inputs, &Key::of(it.meta())).transpose()).collect()
}

/// A claim's metadata, with its Cluster named where other objects name theirs.
pub(super) fn with_cluster(claim: &Claim) -> ObjectMeta {
    let mut meta = claim.meta().clone();
    let cluster = claim.spec.cluster_name.clone().map(|name| (CLUSTER_NAME_LABEL.into(), name));
    meta.labels.get_or_insert_default().extend(cluster);
    meta
}

/// Claims belong to whichever instance has their pool, whatever their own watch filter.
fn is_paused(shared: &Shared, inputs: &Inputs, pool: &FloatingIpPool, meta: &ObjectMeta) -> bool {
    let mut meta = meta.clone();
    let filter = pool.labels().get_key_value(WATCH_FILTER_LABEL);
    meta.labels.get_or_insert_default().extend(filter.map(|(k, v)| (k.clone(), v.clone())));
    shared.core.gate(inputs, &meta) != Gate::Open
}

/// Whether the address may still be in use. Deleting the IPAddress alone does not end that.
fn holds(claim: &Claim, address: &Address) -> bool {
    let is_finished = claim.meta().deletion_timestamp.is_some()
        && claim.finalizers().iter().all(|it| it == "foregroundDeletion");
    let is_of_a_namesake = address.meta().deletion_timestamp.is_some()
        && address.owner_references().iter().all(|it| Some(&it.uid) != claim.meta().uid.as_ref());
    !is_finished && !is_of_a_namesake
}

//! `floatingIPPoolRef`: a server's claim on a pool, and the address that the claim brings.

use std::sync::Arc;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use plimsoll_core::graph::Want;
use plimsoll_core::{Failure, Impact, Outcome, Wait};
use plimsoll_kube::cluster_api::{CLUSTER_NAME_LABEL, WATCH_FILTER_LABEL};
use plimsoll_kube::{Context, Inputs, Key, Stopped};

use super::Shared;
use super::ipam::{self, Claim, ClaimSpec, PoolName};
use super::parts::POOL_ADDRESS;
use super::server::Servers;
use crate::api::{Address, OpenStackServer, PoolRef, non_empty};
use crate::cloud::OpenStack;
use crate::resources::Graph;
use crate::resources::pool::Lease;

const CLAIM_FINALIZER: &str = "openstackmachine.infrastructure.cluster.x-k8s.io/ip-claim";

/// The address that the server should have. Until there is one, no server is booted.
pub(super) async fn obtain(
    shared: &Shared,
    cx: &mut Context<Servers>,
) -> Result<Option<String>, Stopped> {
    let server = Arc::clone(&cx.object);
    let Some(pool) = server.spec.floating_ip_pool_ref.as_ref().filter(|_| !cx.is_deleting()) else {
        return Ok(None);
    };
    match claimed_address(shared, &cx.inputs, &server, pool).await {
        Ok(address) => Ok(Some(address)),
        Err(outcome) if cx.status.instance_id.is_none() => Err(cx.stop(POOL_ADDRESS, outcome)),
        Err(outcome) => {
            cx.pass.report(POOL_ADDRESS, harmless(outcome));
            Ok(None)
        }
    }
}

/// Once the rest of the pass is over: attaches the address, or lets go of the claim.
pub(super) async fn settle(
    shared: &Shared,
    cx: &mut Context<Servers>,
    cloud: &OpenStack,
    address: Option<String>,
) {
    if cx.is_deleting() && cx.object.spec.floating_ip_pool_ref.is_some() && cx.pass.is_done() {
        let released = release(shared, &cx.object).await;
        cx.pass.report(
            POOL_ADDRESS,
            released.map_err(|it| it.context("cannot release its IPAddressClaim")),
        );
    }
    let Some(address) = address else { return };
    let ports = cx.status.resources.iter().flat_map(|it| &it.ports);
    let ports: Vec<_> = ports.map(|port| port.id.clone()).collect();
    if cx.status.instance_state.as_deref().is_none_or(|state| state == "DELETED") {
        return cx.pass.report(POOL_ADDRESS, Outcome::Blocked);
    }
    let mut graph = Graph::default();
    let lease =
        graph.add(POOL_ADDRESS, Want::Present, &[], Lease { address: &address, ports: &ports });
    graph.run(cloud, &mut cx.pass).await;

    // Nova takes its time to list an address that Neutron has attached.
    let is_listed = cx.status.addresses.iter().any(|it| it.address == address);
    if !is_listed
        && !cx.status.addresses.is_empty()
        && lease.found().is_some_and(|it| it.is_attached())
    {
        cx.status.addresses.push(Address { type_: "ExternalIP".into(), address: address.clone() });
    }
}

/// Trouble with its claim must not get a running machine replaced.
fn harmless(outcome: Outcome) -> Outcome {
    match outcome {
        Outcome::Waiting(wait) => wait.with_impact(Impact::Serving).into(),
        Outcome::Failed(failure) => failure.with_impact(Impact::Serving).into(),
        other => other,
    }
}

fn claim_key(server: &OpenStackServer) -> Key {
    Key::beside(server.meta(), &format!("{}-floating-ip-address", server.name_any()))
}

/// By name, as a move changes UIDs, and older releases of CAPO made the machine the owner.
fn is_claim_of(server: &OpenStackServer, claim: &Claim) -> bool {
    claim.owner_references().iter().any(|it| it.name == server.name_any())
}

async fn claimed_address(
    shared: &Shared,
    inputs: &Inputs,
    server: &OpenStackServer,
    pool: &PoolRef,
) -> Result<String, Outcome> {
    let (claims, key) = (shared.claims.installed(inputs).await?, claim_key(server));
    let claim = match claims.get(inputs, &key)? {
        Some(claim) => claim,
        None => {
            let created = claims.create(&new_claim(server, pool, &key)?).await;
            created.map_err(|failure| failure.context("cannot create its IPAddressClaim"))?
        }
    };
    if !is_claim_of(server, &claim) {
        let message = format!("IPAddressClaim {key} exists, and belongs to something else");
        return Err(Failure::permanent("NotOurs", message).into());
    }
    let addresses = shared.addresses.installed(inputs).await?;
    match addresses.get(inputs, &Key::beside(claim.meta(), &claim.status.address_ref.name))? {
        Some(address) => Ok(address.spec.address.clone()),
        None => Err(why_unserved(shared, inputs, &claim)?),
    }
}

/// The pool's own trouble, if it is ours and has any.
fn why_unserved(shared: &Shared, inputs: &Inputs, claim: &Claim) -> Result<Outcome, Failure> {
    let PoolName { kind, name, .. } = &claim.spec.pool_ref;
    let mut message = format!("waiting for an address from {kind} {name}");
    if claim.spec.pool_ref.is_ours() {
        let pool =
            shared.pools.get(inputs, &Key::beside(claim.meta(), name))?.ok_or_else(|| {
                let message = format!("spec.floatingIPPoolRef: {kind} {name} does not exist");
                Failure::permanent("DependencyFailed", message)
            })?;
        for outcome in shared.pools.unfinished(inputs, &pool).unwrap_or_default() {
            if let Outcome::Failed(failure @ Failure::Permanent(_)) = outcome {
                message = format!("{message}: {}", failure.why().message());
            }
        }
    }
    Ok(Wait::watched("WaitingForIPAMProvider", message).into())
}

fn new_claim(server: &OpenStackServer, pool: &PoolRef, key: &Key) -> Result<Claim, Failure> {
    let mut pool_ref = PoolName { kind: pool.kind.clone(), ..PoolName::ours(&pool.name) };
    match non_empty(&pool.api_group) {
        Some(group) => pool_ref.api_group = group.into(),
        None if pool_ref.is_ours() => {}
        None => {
            let message = format!("spec.floatingIPPoolRef.apiGroup is needed for a {}", pool.kind);
            return Err(Failure::permanent("InvalidSpec", message));
        }
    }
    let mut labels = server.labels().clone();
    labels.retain(|label, _| [CLUSTER_NAME_LABEL, WATCH_FILTER_LABEL].contains(&label.as_str()));
    Ok(Claim {
        api_version: Claim::api_version(&()).into(),
        kind: Claim::kind(&()).into(),
        spec: ClaimSpec { cluster_name: labels.get(CLUSTER_NAME_LABEL).cloned(), pool_ref },
        metadata: ObjectMeta {
            name: Some(key.name.clone()),
            namespace: Some(key.namespace.clone()),
            labels: Some(labels),
            owner_references: Some(ipam::owner(server, true).into_iter().collect()),
            finalizers: Some(vec![CLAIM_FINALIZER.into()]),
            ..ObjectMeta::default()
        },
        ..Claim::default()
    })
}

async fn release(shared: &Shared, server: &OpenStackServer) -> Result<(), Failure> {
    let claims = shared.claims.filled().await?;
    let claim = claims.fetch(&claim_key(server)).await?;
    let Some(claim) = claim.filter(|claim| is_claim_of(server, claim)) else { return Ok(()) };
    ipam::remove(claims, claim, CLAIM_FINALIZER).await
}

//! AzureCluster: groups, network, load balancers, private DNS, bastion and failure domains.

mod deletion;
mod layout;
mod parts;
mod plan;
mod publish;
mod rivals;
mod survey;

use std::sync::Arc;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use plimsoll_client::text::some_of;
use plimsoll_core::condition::{self, PAUSED, READY};
use plimsoll_core::{Condition, Failure, Impact, Intent, Outcome, Part, Verdict, Wait};
use plimsoll_kube::cluster_api::{Cluster, OWNER, waiting_for_owner};
use plimsoll_kube::{Context, Gate, Inputs, Key, Reconciler, Stopped};

use self::parts::*;
use self::plan::Plan;
use self::rivals::ServiceOperator;
use super::access::Access;
use super::{CREDENTIALS, SPEC, Shared, dialect};
use crate::api::{AzureCluster, AzureClusterSpec, AzureClusterStatus, FailureDomain};
use crate::client::RECHECK;
use crate::cloud::Owner;
use crate::resources::cluster::{Record, Site, security_group};

/// CAPZ's summary of the cluster. It says what `Ready` says.
const NETWORK_READY: &str = "NetworkInfrastructureReady";
const DEFAULT_API_PORT: u16 = 6443;

pub(super) struct Clusters {
    shared: Arc<Shared>,
    service_operator: ServiceOperator,
}

impl Reconciler for Clusters {
    type Object = AzureCluster;
    type Scratch = ();

    const FINALIZER: Option<&'static str> = Some("azurecluster.infrastructure.cluster.x-k8s.io");
    const PARTS: &'static [Part] = &[
        OWNER,
        SPEC,
        OTHER_MANAGER,
        CREDENTIALS,
        MACHINES,
        ZONES,
        GROUPS,
        VNET,
        SECURITY_GROUPS,
        ROUTE_TABLES,
        PUBLIC_IPS,
        NAT_GATEWAYS,
        SUBNETS,
        PEERINGS,
        LOAD_BALANCERS,
        DNS_ZONE,
        DNS_LINKS,
        DNS_RECORD,
        PRIVATE_ENDPOINTS,
        ENDPOINT,
        BASTION,
    ];

    fn gate(&self, inputs: &Inputs, meta: &ObjectMeta) -> Gate {
        self.shared.core.gate_cluster(inputs, meta)
    }

    async fn reconcile(&self, cx: &mut Context<Self>) -> Result<(), Stopped> {
        let object = Arc::clone(&cx.object);
        // With a mistyped subscription or group, there would never be a way to look.
        if cx.is_deleting() && !Record::of(&object).has_begun() {
            return Ok(());
        }
        // Whatever stops the pass here, broken credentials are still reported beside it.
        let (cluster, obstacle) = match cx.is_deleting() {
            true => (None, self.wait_for_machines(cx)),
            false => (Some(self.owner(cx)?), step(cx, SPEC, object.spec.require_defaults())),
        };
        let namesake = rivals::unmarked_namesake(&self.shared.clusters.snapshot(), &object);
        let is_alone = self.is_alone(&object, namesake.as_ref(), cx).await;
        let is_alone = step(cx, OTHER_MANAGER, is_alone);
        let access = Access::open(&self.shared, cx, &object).await?;
        obstacle.and(is_alone)?;

        let mut site = Site {
            owner: Owner::cluster(&object.namespace().unwrap_or_default(), object.cluster_name()),
            subscription: access.subscription.clone(),
            record: Record::of(&object),
            zones: cx.status.failure_domains.keys().cloned().collect(),
            api_port: cluster
                .as_ref()
                .and_then(|it| it.api_server_port())
                .unwrap_or(DEFAULT_API_PORT),
            object,
        };
        access
            .claim_cluster(&self.shared, cx, &[(Record::ANNOTATION, Some(site.record.encode()))])
            .await?;
        let result = match cluster {
            Some(cluster) => converge(cx, &mut site, &access, &cluster).await,
            None => {
                deletion::run(&site, &access.cloud, namesake.is_some(), &cx.events, &mut cx.pass)
                    .await;
                Ok(())
            }
        };
        access.close(cx, result).await
    }

    fn provisioned(cluster: &AzureCluster) -> bool {
        cluster.status.as_ref().is_some_and(|status| status.ready)
    }

    /// CAPZ's conditions for its services say nothing of what applies, so none is ever held.
    fn conditions(status: &AzureClusterStatus) -> Vec<Condition> {
        let mut conditions = dialect::read(&status.conditions);
        let is_service = |kind: &str| Self::PARTS.iter().any(|part| part.condition() == Some(kind));
        conditions.retain(|it| it.observed_generation.is_some() || !is_service(&it.kind));
        conditions
    }

    fn render(status: &mut AzureClusterStatus, verdict: &Verdict) {
        let mut conditions = verdict.conditions.clone();
        if condition::is_true(&conditions, PAUSED) {
            let stored = dialect::read(&status.conditions).into_iter();
            conditions.extend(
                stored.filter(|it| condition::find(&verdict.conditions, &it.kind).is_none()),
            );
        } else {
            conditions.retain(|it| it.kind != NETWORK_READY);
            let ready = condition::find(&conditions, READY).cloned();
            conditions.extend(ready.map(|ready| Condition { kind: NETWORK_READY.into(), ..ready }));
        }
        dialect::write(&mut status.conditions, &conditions);
        status.ready |= verdict.complete;
    }
}

impl Clusters {
    pub(super) fn new(shared: &Arc<Shared>) -> Self {
        Self { shared: Arc::clone(shared), service_operator: ServiceOperator::default() }
    }

    fn owner(&self, cx: &mut Context<Self>) -> Result<Arc<Cluster>, Stopped> {
        let cluster = self.shared.core.cluster_of(&cx.inputs, cx.object.meta());
        let cluster = cx.require(OWNER, cluster)?;
        let unowned = || waiting_for_owner("Cluster").with_impact(Impact::Unseen);
        let cluster = step(cx, OWNER, cluster.ok_or_else(unowned))?;
        // A move drops the latch. But core copies the endpoint only after provisioning.
        let host = &cx.object.spec.control_plane_endpoint.host;
        let published = cluster.endpoint().is_some_and(|(copy, _)| copy == host);
        let was_built =
            !cx.object.spec.network_spec.vnet.id.is_empty() && Record::stored(&cx.object).is_some();
        cx.pass.provisioned |=
            published && was_built && !dialect::is_starting(&cx.status.conditions);
        Ok(cluster)
    }

    fn wait_for_machines(&self, cx: &mut Context<Self>) -> Result<(), Stopped> {
        let group = Key::beside(cx.object.meta(), cx.object.cluster_name());
        let machines = [
            ("AzureMachines", self.shared.machines.group(&cx.inputs, &group)),
            ("AzureMachinePools", self.shared.pools.objects.group(&cx.inputs, &group)),
        ];
        let wait =
            machines.into_iter().find(|(_, names)| !names.is_empty()).map(|(kind, names)| {
                let message = format!("waiting for these {kind} to go: {}", some_of(names));
                Wait::watched("WaitingForMachines", message)
            });
        step(cx, MACHINES, wait.map_or(Ok(()), Err))
    }

    async fn is_alone(
        &self,
        object: &AzureCluster,
        namesake: Option<&Key>,
        cx: &Context<Self>,
    ) -> Result<(), Failure> {
        let is_newcomer =
            !object.finalizers().iter().any(|it| Some(it.as_str()) == Self::FINALIZER);
        if let Some(other) = namesake.filter(|_| is_newcomer) {
            let message = format!(
                "AzureCluster {other} has the same cluster name and resource group, and its \
                 resources could not be told from this one's"
            );
            return Err(Failure::permanent("NotOurs", message).again_in(RECHECK));
        }
        self.service_operator.check(&self.shared.runtime, object, cx.changed_at).await
    }
}

/// Reports a step, and passes on its value if it went well.
fn step<T>(
    cx: &mut Context<Clusters>,
    part: Part,
    result: Result<T, impl Into<Outcome>>,
) -> Result<T, Stopped> {
    cx.require(part, result).inspect(|_| cx.pass.report(part, Outcome::Done))
}

async fn converge(
    cx: &mut Context<Clusters>,
    site: &mut Site,
    access: &Access,
    cluster: &Cluster,
) -> Result<(), Stopped> {
    let cloud = &access.cloud;
    let zones = find_zones(cx, site, access).await;
    let survey = survey::take(site, &cloud.reader, &mut cx.pass).await;
    let is_ours = site.network().vnet.is_recorded_as_owned(site.object.cluster_name());
    let survey = cx.require(if is_ours { VNET } else { VNET.without_condition() }, survey)?;
    // An address is made in all zones, and can never be moved.
    zones.or_else(|stopped| if cx.status.ready { Ok(()) } else { Err(stopped) })?;
    let mut opened = AzureCluster::clone(&cx.object);
    if survey.owns_vnet {
        security_group::open_control_plane(&mut opened.spec, site.api_port);
        site.record = Record::of(&opened);
    }
    site.record.begin();
    store(cx, site, &opened.spec).await?;

    let mut plan = Plan::new(site, Intent::Apply, None);
    layout::add_groups(&mut plan, &survey);
    layout::add_resources(&mut plan, &survey);
    let previous = Clusters::conditions(&cx.status);
    let had_condition = |part: Part| {
        part.condition().is_some_and(|kind| condition::find(&previous, kind).is_some())
    };
    let seen = plan.run(cloud, &mut cx.pass, had_condition).await;

    let spec = publish::filled_in(site, &seen, survey.owns_vnet);
    seen.brought(site).iter().for_each(|id| site.record.note_brought(id));
    if cx.pass.is_done() {
        site.record = site.record.settled(&spec, &seen.used());
    }
    publish::remark(&mut cx.pass, site, &spec, survey.owns_vnet);
    store(cx, site, &spec).await?;

    let endpoint = &spec.control_plane_endpoint;
    let is_known =
        (!endpoint.host.is_empty() && endpoint.port != 0) || cluster.endpoint().is_some();
    let outcome = match (is_known, spec.has_control_plane()) {
        (true, _) => Outcome::Done,
        (false, true) => Outcome::Blocked,
        (false, false) => {
            let message = "waiting for the control plane to fill in spec.controlPlaneEndpoint";
            Wait::watched("ExternallyManagedControlPlane", message).into()
        }
    };
    cx.pass.report(ENDPOINT, outcome);
    Ok(())
}

async fn store(
    cx: &mut Context<Clusters>,
    site: &mut Site,
    spec: &AzureClusterSpec,
) -> Result<(), Stopped> {
    if let Some(patch) = publish::patch(&cx.object, spec, &site.record) {
        cx.patch(patch).await?;
    }
    site.object = Arc::clone(&cx.object);
    Ok(())
}

async fn find_zones(
    cx: &mut Context<Clusters>,
    site: &mut Site,
    access: &Access,
) -> Result<(), Stopped> {
    let zones = match site.spec().extended_location {
        Some(_) => Ok(Vec::new()),
        None => access.cloud.reader.zones(&site.subscription, &site.spec().location).await,
    };
    site.zones = step(cx, ZONES, zones)?;
    let open = FailureDomain { control_plane: true, ..FailureDomain::default() };
    let describe = |zone: &String| {
        (zone.clone(), site.spec().failure_domains.get(zone).unwrap_or(&open).clone())
    };
    cx.status.failure_domains = site.zones.iter().map(describe).collect();
    Ok(())
}

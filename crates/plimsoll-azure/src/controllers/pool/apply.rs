//! Making a pool, and keeping it as the spec asks.

use std::time::Duration;

use kube::ResourceExt;
use plimsoll_core::{Failure, Impact, Outcome, Wait};
use plimsoll_kube::cluster_api::{OWNER, waiting_for_cluster};
use plimsoll_kube::{Context, Stopped};
use serde_json::json;
use tokio::time::Instant;

use super::record::Record;
use super::survey::{Seen, Subject, Survey};
use super::write::excuse;
use super::{
    CAPACITY, Family, MEMBERS, MODEL, Pools, REPLICAS, SCALE_SET, Shared, members, report,
};
use crate::api::OrchestrationMode;
use crate::client::reason;
use crate::cloud::{Arm, Found};
use crate::controllers::machine::boot;
use crate::controllers::{SPEC, template};
use crate::resources::pool::{Model, Pool};

/// How often a pool that only waits for its two reads to agree repeats them.
const REREAD: Duration = Duration::from_millis(900);

pub(super) async fn run(
    shared: &Shared,
    cx: &mut Context<Pools>,
    family: &Family,
    cloud: &Arm,
    pool: &Pool<'_>,
) -> Result<(), Stopped> {
    let wanted = check(cx, family, pool).map_err(|failure| failure.with_impact(Impact::Unseen));
    let wanted = cx.require(SPEC, wanted)?;
    cx.pass.report(SPEC, Outcome::Done);
    let subject = Subject { shared, family, reader: &cloud.reader, pool, wanted: &wanted };
    subject.describe_size(cx).await;
    if !pool.site.has_run() {
        let infrastructure = family
            .is_provisioned
            .then_some(())
            .ok_or_else(|| waiting_for_cluster(pool.site.cluster_name));
        cx.require(SCALE_SET, infrastructure.and_then(|()| family.owner.bootstrap_secret()))?;
    }

    // Follows our operation first, so that the survey shows how that ended.
    let followed = cloud.reader.observe(pool.id()).await;
    let is_awaited =
        followed.as_ref().map_or(true, |it| it.as_ref().is_some_and(Found::is_changing));
    let mut record = Record::of(&cx.object);
    let survey = subject.survey(cx, &mut record, false).await;
    let mut survey = cx.require(SCALE_SET, survey)?;
    let has_new_data = subject.has_new_data(cx, &survey).await;
    let must_write = |it: &Survey| !is_awaited && subject.must_write(it, has_new_data);
    let is_rereadable =
        cx.recorder.is_some() || cx.scratch.read_at.is_none_or(|at| at.elapsed() >= REREAD);
    if must_write(&survey)
        || !survey.step.retire.is_empty()
        || survey.instances.iter().any(Seen::lacks_its_object)
        || (survey.is_in_flux() && is_rereadable)
    {
        cx.scratch.read_at = Some(Instant::now());
        let anew = subject.survey(cx, &mut record, true).await;
        survey = cx.require(SCALE_SET, anew)?;
    }

    // Nothing is claimed for a scale set that cannot be made.
    let mut update = match must_write(&survey) {
        true => Some(subject.prepare(cx, &survey, &record).await),
        false => None,
    };
    if let Some(Err(outcome)) = update.take_if(|it| it.is_err() && survey.set.is_none()) {
        return Err(cx.stop(SCALE_SET, outcome));
    }
    record.widen(pool);
    cx.claim(&record.annotations()).await?;
    // An instance must be on record before the model changes, or it would pass for a new one.
    let kept = subject.keep_members(cx, &survey).await;
    update.take_if(|_| kept.is_err());
    cx.pass.report(MEMBERS, kept);
    subject.publish(cx, &survey).await?;

    let update = update.transpose().unwrap_or_else(|refusal| {
        cx.pass.report(if survey.has_model { REPLICAS } else { MODEL }, refusal);
        None
    });
    let excuse = followed
        .err()
        .map(Outcome::from)
        .or_else(|| excuse(&survey).filter(|_| update.is_none() && !is_awaited));
    subject.build(cx, cloud, &survey, &mut record, update.as_ref(), excuse).await;
    subject.retire(cx, &survey).await;
    report::all(cx, &subject, &survey);

    if survey.has_model && update.is_none() && cx.pass.is_done_with(SCALE_SET) {
        record.narrow(pool);
    }
    cx.claim(&record.annotations()).await
}

fn check(cx: &Context<Pools>, family: &Family, pool: &Pool<'_>) -> Result<Model, Failure> {
    pool.site.check_provider_id()?;
    pool.site.spec.require_defaults()?;
    let version = family.owner.version();
    let minor =
        version.and_then(|it| it.strip_prefix("v1.")?.split('.').next()?.parse::<u32>().ok());
    if pool.spec.orchestration_mode == OrchestrationMode::Flexible
        && minor.is_some_and(|it| it < 26)
    {
        let message = "orchestrationMode Flexible needs Kubernetes 1.26 or later";
        return Err(Failure::permanent(reason::INVALID_SPEC, message));
    }
    Model::of(pool, boot(cx.object.annotations(), version))
}

impl Subject<'_> {
    /// For an autoscaler that scales from zero.
    async fn describe_size(&self, cx: &mut Context<Pools>) {
        let (site, name) = (&self.pool.site, &self.pool.site.spec.vm_size);
        if cx.scratch.described.as_ref() == Some(name) && !cx.status.capacity.is_empty() {
            return;
        }
        match self.reader.size(site.subscription, &self.pool.spec.location, name).await {
            Ok(size) => {
                let described = template::describe(&size, site.spec.os_disk.is_windows());
                (cx.status.capacity, cx.status.node_info) =
                    (described.capacity, described.node_info);
            }
            // A size that has been withdrawn matters only to a write, which then says so.
            Err(Failure::Permanent(_)) => {}
            Err(failure) => return cx.pass.report(CAPACITY, failure),
        }
        cx.scratch.described = Some(name.clone());
    }

    /// One object for each instance, and no more. A failure does not keep the others from their turn.
    async fn keep_members(&self, cx: &Context<Pools>, survey: &Survey) -> Result<(), Failure> {
        let mut result = Ok(());
        for seen in &survey.instances {
            result = result.and(match &seen.member {
                Some(member) => member.adopt(self.shared, &cx.object, &survey.applied).await,
                // A list can still hold an instance whose object went because it was deleted.
                None if seen.lacks_its_object() => match self.reader.instance_now(&seen.id).await {
                    Ok(Some(instance)) if instance.state != "Deleting" => {
                        let owner = &self.family.owner;
                        members::enrol(self.shared, cx, owner, &seen.id, &survey.applied).await
                    }
                    gone => gone.map(drop),
                },
                None => Ok(()),
            });
        }
        for member in &survey.bereft {
            result = result.and(member.dismiss(self.shared).await);
        }
        result
    }

    /// Writes what Cluster API reads from specs.
    async fn publish(&self, cx: &mut Context<Pools>, survey: &Survey) -> Result<(), Stopped> {
        let (site, owner) = (&self.pool.site, &self.family.owner);
        let mut spec = json!({});
        let mut ids: Vec<_> =
            survey.instances.iter().map(|it| format!("azure://{}", it.id)).collect();
        ids.sort();
        if ids != self.pool.spec.provider_id_list {
            spec["providerIDList"] = json!(ids);
        }
        if !site.has_run() && survey.set.is_some() {
            spec["providerID"] = json!(site.provider_id());
        }
        // The cluster may gain other subnets.
        let mut interfaces = site.spec.network_interfaces.clone();
        for interface in &mut interfaces {
            interface.subnet_name = site.subnet_of(interface).unwrap_or_default().to_owned();
        }
        if survey.set.is_none() && interfaces != site.spec.network_interfaces {
            spec["template"] = json!({"networkInterfaces": interfaces});
        }
        if spec != json!({}) {
            cx.patch(json!({"spec": spec})).await?;
        }
        if survey.replicas != owner.replicas() {
            let patched = self
                .shared
                .pools
                .owners
                .patch(owner, json!({"spec": {"replicas": survey.replicas}}))
                .await;
            cx.pass.report(
                OWNER,
                patched.map_err(|it| {
                    it.context("cannot set the MachinePool's replicas").with_impact(Impact::Serving)
                }),
            );
        }
        Ok(())
    }

    async fn retire(&self, cx: &mut Context<Pools>, survey: &Survey) {
        let chosen =
            survey.step.retire.iter().filter_map(|at| survey.instances.get(*at)?.member.as_ref());
        for member in chosen {
            match member.retire(self.shared).await {
                Ok(true) => cx.events.normal(
                    "Deleting",
                    &format!("asked Cluster API to delete Machine {}", member.object.name_any()),
                ),
                Ok(false) => {
                    let message = format!(
                        "{} is to go, but is paused or has no Machine to drain it yet",
                        member.object.name_any()
                    );
                    cx.pass.report(MEMBERS, Wait::watched("WaitingForMachines", message));
                }
                Err(failure) => cx.pass.report(MEMBERS, failure),
            }
        }
    }
}

//! What a survey means for a pool's status.

use plimsoll_client::text::some_of;
use plimsoll_core::{Failure, Outcome, Wait};
use plimsoll_kube::Context;

use super::rollout::Standing;
use super::survey::{Seen, Subject, Survey};
use super::{BOOTSTRAP, MODEL, NODES, Pools, REPLICAS, ROLE};
use crate::api::{InstanceStatus, non_empty};
use crate::client::{State, reason};
use crate::cloud::Found;
use crate::controllers::dialect;
use crate::resources::pool::may_spread;

/// Each instance's own object tells of the rest.
const MOST_FAILURES: usize = 5;

pub(super) fn all(cx: &mut Context<Pools>, subject: &Subject<'_>, survey: &Survey) {
    nodes(cx, survey);
    replicas(cx, survey);
    model(cx, subject, survey);
    if subject.pool.site.reports_bootstrap() {
        bootstrap(cx, survey);
    }
    facts(cx, subject, survey);
}

/// The causes are among those of the replicas.
fn bootstrap(cx: &mut Context<Pools>, survey: &Survey) {
    let has_failed =
        |it: &&Seen| it.standing != Standing::Leaving && it.instance.health.blames_an_extension();
    let failed = || survey.instances.iter().filter(has_failed);
    let outcome = if failed().next().is_some() {
        let message = format!("an extension has failed on the instances {}", names(failed()));
        Failure::permanent(reason::PROVISIONING_FAILED, message).into()
    } else if survey.set.is_none()
        || survey.instances.iter().any(|it| it.instance.state == "Creating")
    {
        Outcome::Blocked
    } else {
        Outcome::Done
    };
    cx.pass.report(BOOTSTRAP, outcome);
}

fn names<'a>(instances: impl Iterator<Item = &'a Seen>) -> String {
    some_of(instances.map(|it| it.id.name().to_owned()))
}

/// A pool turns ready once all its replicas are, and stays so for as long as any is.
fn nodes(cx: &mut Context<Pools>, survey: &Survey) {
    let available = survey.count(Standing::Available);
    let is_starting = !cx.pass.provisioned || dialect::is_starting(&cx.status.conditions);
    let waiting = |message| Wait::polled("WaitingForNodes", message).at_stage(available).into();
    let outcome = match &survey.blindness {
        _ if survey.replicas == 0 || available >= survey.replicas => Outcome::Done,
        Some(blindness) => blindness.clone(),
        None if available == 0 => waiting("no instance has a ready Node"),
        None if is_starting => waiting("not every instance has a ready Node yet"),
        None => Outcome::Done,
    };
    cx.pass.report(NODES, outcome);
}

fn replicas(cx: &mut Context<Pools>, survey: &Survey) {
    let staying = || survey.instances.iter().filter(|it| it.standing != Standing::Leaving);
    let failures = staying().filter_map(|it| match &it.health {
        Outcome::Failed(failure) => Some(failure.clone()),
        _ => None,
    });
    failures.take(MOST_FAILURES).for_each(|failure| cx.pass.report(REPLICAS, failure));

    let (wanted, present) = (survey.replicas, staying().count() + survey.imagined);
    let is_rolling = survey.rolls && survey.instances.iter().any(|it| it.is_outdated);
    let leaving =
        || {
            survey.instances.iter().enumerate().filter(|(at, it)| {
                it.standing == Standing::Leaving || survey.step.retire.contains(at)
            })
        };
    let available = survey.count(Standing::Available);
    let outcome = if present < wanted {
        let mut message = format!("{present} of {wanted} instances exist");
        let deleted = || survey.instances.iter().filter(|it| it.is_being_deleted());
        if deleted().next().is_some() {
            message += &format!("; none is added until Azure has deleted {}", names(deleted()));
        }
        Wait::polled("ScaleSetScalingUp", message).at_stage(present).into()
    } else if !is_rolling && leaving().next().is_some() {
        let message =
            format!("instances are being drained and deleted: {}", names(leaving().map(|it| it.1)));
        Wait::polled("ScaleSetScalingDown", message).at_stage(survey.instances.len()).into()
    } else if survey.count(Standing::Unready) > 0 && available < wanted {
        let unready = names(staying().filter(|it| it.standing == Standing::Unready));
        let message =
            format!("{available} of {wanted} instances have a ready Node; waiting for {unready}");
        Wait::polled("WaitingForNodes", message).at_stage(available).into()
    } else if survey.count(Standing::Unknown) > 0 {
        Outcome::Blocked
    } else {
        Outcome::Done
    };
    cx.pass.report(REPLICAS, outcome);
}

fn model(cx: &mut Context<Pools>, subject: &Subject<'_>, survey: &Survey) {
    let Some(set) = &survey.set else { return cx.pass.report(MODEL, Outcome::Blocked) };
    let zones = subject.family.owner.zones();
    if !may_spread(set, zones) {
        let message = "the MachinePool's failureDomains have no effect: a scale set can lose no zone, nor gain its first";
        cx.pass.report(MODEL, Failure::permanent(reason::INVALID_SPEC, message));
    }
    if subject.pool.spec.zone_balance == Some(true) && set["properties"]["zoneBalance"] != true {
        let note = "zoneBalance has no effect unless the set is made with several failureDomains";
        cx.pass.note(MODEL, note);
    }

    let (outdated, all) =
        (survey.instances.iter().filter(|it| it.is_outdated).count(), survey.instances.len());
    let waiting =
        |message: &str| Wait::polled("ScaleSetModelOutOfDate", message).at_stage(outdated).into();
    let outcome = if !survey.has_model {
        // If that has failed, the failure says it all.
        if cx.pass.is_done_with(MODEL) {
            waiting("the scale set is being given the new model")
        } else {
            Outcome::Blocked
        }
    } else if outdated > 0 && survey.rolls {
        waiting(&format!(
            "{outdated} of {all} instances have an earlier model, and are being replaced"
        ))
    } else {
        Outcome::Done
    };
    cx.pass.report(MODEL, outcome);
    if let Some(version) =
        other_version(subject, survey).filter(|_| survey.has_model && outdated == 0)
    {
        let note = format!("its image runs Kubernetes {version}, not the MachinePool's version");
        cx.pass.note(MODEL, note);
    }
    if outdated > 0 && !survey.rolls {
        let whose = match subject.family.owner.is_autoscaled() {
            true => "an external autoscaler owns the instances",
            false => "the gate SkipMachinePoolModelReconciliation is on",
        };
        cx.pass.note(
            MODEL,
            format!("{outdated} of {all} instances have an earlier model, and stay, as {whose}"),
        );
    }
}

/// A Node's version that is not the MachinePool's. A vendor's suffix does not count.
fn other_version<'a>(subject: &Subject<'_>, survey: &'a Survey) -> Option<&'a str> {
    let release = |version: &str| version.split(['+', '-']).next().map(String::from);
    let wanted = release(subject.family.owner.version()?);
    let mut versions =
        survey.instances.iter().filter_map(|it| non_empty(&it.node.as_ref()?.version));
    versions.find(|it| release(it) != wanted)
}

fn facts(cx: &mut Context<Pools>, subject: &Subject<'_>, survey: &Survey) {
    let is_current = |it: &Seen| survey.has_model && !it.is_outdated;
    let status = &mut cx.status;
    let earlier = std::mem::take(&mut status.instances);
    let describe = |it: &Seen| {
        let known =
            || Some(earlier.iter().find(|old| old.instance_id == it.id.name())?.version.clone());
        InstanceStatus {
            provider_id: format!("azure://{}", it.id),
            instance_id: it.id.name().into(),
            instance_name: it.instance.host_name.clone(),
            provisioning_state: it.instance.state.clone(),
            version: it
                .node
                .as_ref()
                .map(|node| node.version.clone())
                .or_else(known)
                .unwrap_or_default(),
            latest_model_applied: is_current(it),
        }
    };
    status.instances = survey.instances.iter().map(describe).collect();
    status.replicas = survey.instances.len().try_into().ok();
    status.provisioning_state =
        survey.set.as_ref().map(Found::state_word).and_then(non_empty).map(String::from);
    status.infrastructure_machine_kind = "AzureMachinePoolMachine".into();
    (status.failure_reason, status.failure_message) = (None, None);
    if survey.has_model {
        status.image = Some(subject.wanted.image.clone());
    }
    if cx.pass.is_done_with(REPLICAS) {
        status.last_reconciled_replicas = survey.replicas.try_into().ok();
        let is_rolled_out = survey.has_model && survey.instances.iter().all(is_current);
        if is_rolled_out && other_version(subject, survey).is_none() {
            status.version = subject.family.owner.version().unwrap_or_default().into();
        }
    }
    // Cluster API attends to no Node of a pool before this, so it must not wait for them.
    let runs = |it: &Seen| it.instance.health.power == "running";
    let is_made =
        |set: &Found| set.state() == State::Succeeded || survey.instances.iter().any(runs);
    status.ready |= survey.set.as_ref().is_some_and(is_made) && cx.pass.is_done_with(ROLE);
}

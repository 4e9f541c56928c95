//! Applies the operands, and removes those that are no longer wanted.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::api::DynamicObject;
use plimsoll_core::{Failure, Outcome};
use plimsoll_kube::{Id, Key, Workload};
use serde_json::json;

use super::dialect::{self, OPERANDS};
use super::survey::{self, Plan};
use super::world::{Config, World};
use super::{CLOUD_CONF, Cx, MANAGED, MANAGED_CONFIG, TRUSTED_CA, config};
use crate::api::{ClusterOperator, GROUP, Related};
use crate::facts::Facts;
use crate::install::home;
use crate::operands::{self, ConfigKind, Operand, config_hash, references};

type Output = Result<Option<Config>, Failure>;

/// A workload that is wanted.
pub(super) struct Kept {
    pub id: Id,
    /// The apiserver's reply if it was applied, which no later version may stand in for: only it
    /// is sure to show our change as unobserved.
    pub live: Option<Arc<DynamicObject>>,
    /// What its pods cannot start without.
    pub lacks: Vec<Id>,
}

/// Returns the wanted workloads, if they are known.
pub(super) async fn keep(
    world: &World,
    cx: &mut Cx,
    plan: &Plan,
    config: Output,
    trust: Output,
) -> Option<Vec<Kept>> {
    let (config_id, trust_id) = (
        world.output(config::kind(world), CLOUD_CONF),
        world.output(ConfigKind::ConfigMap, TRUSTED_CA),
    );
    // Others read the shared config, so it outlives our interest in it.
    let mut wanted = BTreeSet::from([Id::new("ConfigMap", MANAGED, MANAGED_CONFIG)]);
    wanted.extend(matches!(trust, Ok(Some(_))).then(|| trust_id.clone()));
    if cx.status.related_objects.is_empty() {
        cx.status.related_objects = related(world, &[]);
    }
    let rendered = match (plan, config, trust) {
        (Plan::Undeclared, ..) => Err(Outcome::Done),
        (Plan::Unknown(_), ..) => Err(Outcome::Blocked),
        (_, Err(failure), _) | (_, _, Err(failure)) => Err(failure.into()),
        (Plan::RunNothing, ..) => Ok((Vec::new(), Vec::new())),
        (Plan::Run(facts), Ok(config), Ok(trust)) => {
            match (render(world, cx, facts), config.zip(trust)) {
                (Err(failure), _) => Err(failure.into()),
                (Ok(_), None) => Err(Outcome::Blocked),
                (Ok(operands), Some((config, trust))) => {
                    Ok((operands, vec![(config_id, config), (trust_id, trust)]))
                }
            }
        }
    };
    let (operands, outputs) = rendered.map_err(|outcome| cx.pass.report(OPERANDS, outcome)).ok()?;

    cx.status.related_objects = related(world, &operands);
    wanted.extend(outputs.iter().map(|(id, _)| id.clone()));
    let mut workloads = Vec::new();
    for operand in operands {
        let id = Id::new(
            &operand.kind.resource().kind,
            operand.namespace().unwrap_or_default(),
            operand.name(),
        );
        let (is_workload, mut kept) =
            (operand.kind.is_workload(), Kept { id, live: None, lacks: Vec::new() });
        let applied = apply(world, cx, operand, &outputs, &mut kept).await;
        cx.pass.report(OPERANDS, applied);
        wanted.insert(kept.id.clone());
        workloads.extend(is_workload.then_some(kept));
    }
    // What is replaced stays until its replacement exists.
    if cx.pass.is_done_with(OPERANDS) {
        let pruned = world.applier.prune(&cx.inputs, &cx.events, &wanted).await;
        cx.pass.report(OPERANDS, pruned);
    }
    Some(workloads)
}

fn render(world: &World, cx: &Cx, facts: &Facts) -> Result<Vec<Operand>, Failure> {
    operands::render(facts, &world.settings, &survey::images(world, &cx.inputs)?)
}

async fn apply(
    world: &World,
    cx: &Cx,
    mut operand: Operand,
    outputs: &[(Id, Config)],
    kept: &mut Kept,
) -> Result<(), Failure> {
    let (mut config_maps, mut secrets) = (Vec::new(), Vec::new());
    let mut absent_keys = Vec::new();
    for reference in references(&operand) {
        let id = world.output(reference.kind, &reference.name);
        // A watch may not have shown yet what this very pass wrote.
        let found = match outputs.iter().find(|(output, _)| *output == id) {
            Some((_, output)) => Some(output.clone()),
            None => world.read(&cx.inputs, reference.kind, &id.key).await?,
        };
        if let Some(entries) = found.as_ref().map(Config::entries) {
            let absent = reference.keys.iter().filter(|key| !entries.contains_key(key.as_str()));
            absent_keys.extend(absent.map(|key| format!("{id}, which has no key {key}")));
        }
        match found {
            Some(Config::Map(map)) => config_maps.push(map),
            Some(Config::Secret(secret)) => secrets.push(secret),
            None if reference.optional => {}
            None => kept.lacks.push(id),
        }
    }
    // Any change would swap running pods for ones that cannot start. Only a first install goes
    // ahead, since its credentials may be yet to come.
    if !absent_keys.is_empty() || (!kept.lacks.is_empty() && has_run(world, cx, &kept.id).await?) {
        let absent = kept.lacks.iter().map(|id| format!("{id}, which does not exist"));
        let needs = absent.chain(absent_keys).collect::<Vec<_>>().join(", and ");
        return Err(Failure::permanent("MountMissing", format!("{} needs {needs}", kept.id)));
    }
    operand
        .stamp(&config_hash(config_maps.iter().map(Arc::as_ref), secrets.iter().map(Arc::as_ref)));
    kept.live = Some(world.applier.apply(&cx.inputs, &cx.events, &json!(operand.object)).await?);
    Ok(())
}

/// Whether a workload has had a ready pod, under us or under the predecessor.
async fn has_run(world: &World, cx: &Cx, id: &Id) -> Result<bool, Failure> {
    if dialect::has_run(&cx.status) {
        return Ok(true);
    }
    let live = world.applier.find(&cx.inputs, id).await?;
    Ok(live.is_some_and(|live| Workload::new(&id.kind, &live).is_some_and(|it| it.has_ready_pod())))
}

fn related(world: &World, operands: &[Operand]) -> Vec<Related> {
    let entry = |group: &str, resource: &str, Key { namespace, name }| Related {
        group: group.into(),
        resource: resource.into(),
        namespace,
        name,
    };
    let mut related = vec![
        entry("", "namespaces", Key::new("", home(world.options.distribution()))),
        entry(GROUP, "clusteroperators", Key::new("", ClusterOperator::NAME)),
        entry("", "namespaces", Key::new("", &world.settings.namespace)),
    ];
    for operand in operands {
        let resource = operand.kind.resource();
        related.push(entry(&resource.group, &resource.plural, Key::of(&operand.object.metadata)));
    }
    related
}

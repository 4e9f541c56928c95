//! Defaults are worked out on the typed spec. Only what that changed reaches the object.

pub(super) mod cluster;
pub(super) mod machine;
pub(super) mod pool;
mod stored;

use kube::ResourceExt;
use plimsoll_kube::Review;
use serde::Serialize;
use serde_json::{Value, json};

use super::API_SERVER_ILB;
use crate::api::{
    AzureCluster, AzureClusterTemplate, AzureMachine, AzureMachinePool, AzureMachineTemplate,
};

pub(super) fn of_cluster(review: &Review<AzureCluster>, object: &mut Value) {
    // An object without a group has never been through here, so nothing was built for it.
    let stored = review.old.as_ref().map(|it| &it.spec).filter(|it| !it.resource_group.is_empty());
    let (name, twin) = (review.new.name_any(), review.has_gate(API_SERVER_ILB));
    edit(&review.new.spec, object, |spec| cluster::fill(spec, &name, stored, twin));
}

pub(super) fn of_cluster_template(review: &Review<AzureClusterTemplate>, object: &mut Value) {
    edit(&review.new.spec, object, |spec| cluster::fill_template(&mut spec.template.spec));
}

pub(super) fn of_machine(review: &Review<AzureMachine>, object: &mut Value) {
    let stored = review.old.as_ref().map(|it| &it.spec);
    edit(&review.new.spec, object, |spec| machine::fill(spec, stored));
}

pub(super) fn of_machine_template(review: &Review<AzureMachineTemplate>, object: &mut Value) {
    let stored = review.old.as_ref().map(|it| &it.spec.template.spec);
    edit(&review.new.spec, object, |spec| machine::fill_template(&mut spec.template.spec, stored));
}

pub(super) fn of_pool(review: &Review<AzureMachinePool>, object: &mut Value) {
    let stored = review.old.as_ref().map(|it| &it.spec);
    edit(&review.new.spec, object, |spec| pool::fill(spec, stored));
}

fn edit<S: Clone + Serialize>(spec: &S, object: &mut Value, fill: impl FnOnce(&mut S)) {
    let mut filled = spec.clone();
    fill(&mut filled);
    if let Some(sent) = object.get_mut("spec") {
        transfer(&json!(spec), &json!(filled), sent);
    }
}

/// Makes in `target` the changes that lead from `before` to `after`, and no others.
fn transfer(before: &Value, after: &Value, target: &mut Value) {
    match (after, &mut *target) {
        _ if before == after => {}
        (Value::Object(members), Value::Object(sent)) => {
            sent.retain(|name, _| before.get(name).is_none() || members.contains_key(name));
            for (name, member) in members.iter().filter(|(name, it)| before[name] != **it) {
                transfer(&before[name], member, sent.entry(name).or_insert(Value::Null));
            }
        }
        (Value::Array(items), Value::Array(sent)) => {
            sent.resize(items.len(), Value::Null);
            for (index, (item, sent)) in items.iter().zip(sent).enumerate() {
                transfer(&before[index], item, sent);
            }
        }
        _ => target.clone_from(after),
    }
}

/// Gives an unset field a value.
fn or<T: Default + PartialEq>(field: &mut T, value: impl Into<T>) {
    if *field == T::default() {
        *field = value.into();
    }
}

//! DELETE, and what stands in its way.

use serde_json::Value;

use super::cloud::Cloud;
use super::id::{Id, is_within};
use super::json::Json;
use super::kinds::{DNS_LINK, GROUP, Place, ROLE_ASSIGNMENT};
use super::links::{self, Grip};
use super::operations::{self, Work};
use super::store::Resource;
use super::wire::{Refusal, Reply, Request, Result, refuse};
use super::{view, writing};

pub(super) fn delete(cloud: &mut Cloud, request: &Request, id: &Id) -> Result {
    let root = id.root();
    if !id.is_root() && cloud.store.get(&root.key).is_none() {
        let (type_name, name) = (&root.type_name, root.name());
        refuse!(404, ResourceNotFound, "The Resource '{type_name}/{name}' was not found.");
    }
    cloud.find_parent(id)?;
    let resource = match cloud.find(id) {
        Ok(resource) => resource,
        Err(absent) if id.is(GROUP) => return Err(absent),
        Err(_) => return Ok(Reply::new(204, Value::Null)),
    };
    if let Some(headers) = operations::rejoin_deletion(cloud, request, resource) {
        return Ok(Reply { status: 202, body: Value::Null, headers });
    }
    writing::check_conditions(cloud, request, id)?;
    operations::check_turn(cloud, id)?;
    if !id.is(GROUP) {
        check_unused(cloud, id, &id.key)?;
        if let Some(link) = cloud.store.of_type(DNS_LINK, &id.key).first() {
            refuse!(
                409,
                CannotDeleteResource,
                "Cannot delete resource while nested resources exist, such as '{}'.",
                link.id.text
            );
        }
    }
    if id.kind.style.is_synchronous() {
        let last = if id.is(ROLE_ASSIGNMENT) { view::show(cloud, resource) } else { Value::Null };
        remove(cloud, &id.key);
        return Ok(Reply::new(200, last));
    }
    let headers = operations::start(cloud, request, id, Work::Delete, vec![id.key.clone()]);
    Ok(Reply { status: 202, body: Value::Null, headers })
}

/// Refuses if anything outside `family` needs the resource or a child of it.
pub(super) fn check_unused(cloud: &Cloud, id: &Id, family: &str) -> Result<()> {
    if cloud.reserved.contains(&id.key) {
        let name = id.name();
        refuse!(
            400,
            NicReservedForAnotherVm,
            "Nic {name} is reserved for another Virtual Machine."
        );
    }
    for used in cloud.store.get(&id.key).into_iter().chain(cloud.store.below(&id.key)) {
        let needs_it = |user: &&Resource| {
            !is_within(&user.id.key, family)
                && links::held_by(user)
                    .any(|(link, target)| link.grip == Grip::Blocks && target == used.id.key)
        };
        if let Some(user) = cloud.store.users(&used.id.key).find(needs_it) {
            let (status, code) = used.id.kind.in_use;
            let (name, user) = (used.id.name(), &user.id.text);
            let message = format!("Resource {name} is in use by {user} and cannot be deleted.");
            return Err(Refusal::new(status, code, message));
        }
    }
    Ok(())
}

/// The end of a deletion. A group's members go as they become free, until none can.
pub(super) fn complete(cloud: &mut Cloud, id: &Id) -> Result<()> {
    while id.is(GROUP) {
        let below = cloud.store.below(&id.key).map(|member| &member.id);
        let members = below.filter(|it| it.parent.as_ref().is_some_and(|it| it.key == id.key));
        let (mut free, mut obstacle) = (Vec::new(), None);
        for member in members {
            match check_unused(cloud, member, &member.key) {
                Ok(()) => free.push(member.key.clone()),
                Err(refusal) => obstacle = Some(refusal),
            }
        }
        let Some(obstacle) = obstacle else { break };
        if free.is_empty() {
            let message = format!("Deletion of resource group '{}' failed.", id.name());
            let refusal = Refusal::new(409, "ResourceGroupDeletionBlocked", message);
            return Err(refusal.detail(obstacle.code, obstacle.message));
        }
        free.iter().for_each(|key| remove(cloud, key));
    }
    remove(cloud, &id.key);
    Ok(())
}

/// Removes a resource with all that lies below it or belongs to it, and asks no questions.
pub(super) fn remove(cloud: &mut Cloud, key: &str) {
    let doomed: Vec<_> =
        cloud.store.get(key).into_iter().chain(cloud.store.below(key)).cloned().collect();
    for resource in doomed {
        let id = &resource.id;
        cloud.store.remove(&id.key);
        let users: Vec<_> = cloud.store.users(&id.key).map(|user| user.id.key.clone()).collect();
        for user in users {
            cloud.store.update(&user, |user| let_go(user, &id.key));
        }
        resource.owned.iter().for_each(|owned| remove(cloud, owned));
        if id.kind.place != Place::Apart {
            cloud.store.update(&id.root().key, Resource::touch);
        }
        (id.kind.removed)(cloud, &resource);
    }
}

fn let_go(user: &mut Resource, gone: &str) {
    let held: Vec<_> = links::held_by(user).map(|(link, _)| link).collect();
    for link in held.into_iter().filter(|link| link.grip == Grip::LetsGo) {
        if let Value::Array(references) = user.body.slot("properties").slot(link.path) {
            references.retain(|reference| reference.text("id").to_lowercase() != gone);
        }
    }
}

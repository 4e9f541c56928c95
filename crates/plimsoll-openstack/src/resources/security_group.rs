//! The managed security groups and their rules.

use plimsoll_core::Failure;
use plimsoll_core::graph::{Handle, Resource};
use serde::Deserialize;
use serde_json::json;

use super::network::LayoutNodes;
use super::rules::{self, Meaning, Peers};
use super::{Claim, Move, Owned, Tags};
use crate::api::{ManagedGroup, OpenStackClusterSpec};
use crate::cloud::{Call, Items, OpenStack, Reader, Rule, Scope, SecurityGroup, Verb};

pub(crate) struct Group<'a> {
    pub claim: &'a Claim,
    pub tags: &'a Tags,
}

impl Resource<OpenStack> for Group<'_> {
    type Found = Owned<SecurityGroup>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        self.claim.find(cloud).await
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        let Claim { name, mark, .. } = self.claim;
        Ok(match found {
            Some(group) => group.tidy(self.tags),
            None => Move::Send(Call::create::<SecurityGroup>(
                name,
                json!({"name": name, "description": mark}),
            )),
        })
    }

    fn remove(&self, group: &Self::Found) -> Move {
        group.delete()
    }
}

/// The rules of one group. The group is ours as a whole, so a rule that is not wanted goes.
pub(crate) struct Rules<'a> {
    pub claim: &'a Claim,
    pub role: ManagedGroup,
    pub spec: &'a OpenStackClusterSpec,
    pub control_plane: Handle<Owned<SecurityGroup>>,
    pub worker: Handle<Owned<SecurityGroup>>,
    pub bastion: Option<String>,
    pub layout: LayoutNodes,
}

impl Resource<OpenStack> for Rules<'_> {
    type Found = Owned<SecurityGroup>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        self.claim.find(cloud).await
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        let group =
            found.ok_or_else(|| Failure::transient("CloudBusy", "its group has just gone"))?;
        let cidrs: Vec<_> =
            self.layout.require()?.subnets.iter().map(|it| it.cidr.clone()).collect();
        let (control_plane, worker) = (self.control_plane.require()?, self.worker.require()?);
        let bastion = self.bastion.as_deref();
        let peers =
            Peers { control_plane: &control_plane.id, worker: &worker.id, bastion, cidrs: &cidrs };
        let wanted = rules::wanted(self.role, self.spec, &peers);

        // New rules come first, so that a change never closes what stays open.
        let present: Vec<_> = group.rules.iter().map(Meaning::of).collect();
        let missing = wanted.iter().filter(|it| !present.contains(&Meaning::of(&it.rule)));
        let missing: Vec<_> = missing.map(|rule| rule.request(&group.id)).collect();
        if !missing.is_empty() {
            return Ok(Move::Send(add(group, &missing)));
        }
        let wanted: Vec<_> = wanted.iter().map(|it| Meaning::of(&it.rule)).collect();
        let unwanted = group.rules.iter().find(|rule| !wanted.contains(&Meaning::of(rule)));
        Ok(unwanted.map_or(Move::Settled, |rule| Move::Send(delete(group, rule))))
    }

    /// They go with their group.
    fn remove(&self, _: &Self::Found) -> Move {
        Move::Settled
    }
}

fn add(group: &SecurityGroup, rules: &[serde_json::Value]) -> Call {
    let id = group.id.clone();
    Call::to::<Rule>(Verb::Create, "", &Scope::Project, &[])
        .about(format!("rules in security group {}", group.name))
        .with_body(json!({ "security_group_rules": rules }))
        .shows(
            &Scope::Project,
            |reply| Vec::<Rule>::deserialize(&reply["security_group_rules"]).ok(),
            move |groups: &mut Items<SecurityGroup>, added| {
                groups.edit(&id, |group| {
                    group.rules.retain(|old| added.iter().all(|new| new.id != old.id));
                    group.rules.extend_from_slice(added);
                });
            },
        )
}

fn delete(group: &SecurityGroup, rule: &Rule) -> Call {
    let (group_id, rule_id) = (group.id.clone(), rule.id.clone());
    Call::to::<Rule>(Verb::Delete, "", &Scope::Project, &[&rule.id])
        .about(format!("rule {} of security group {}", rule.id, group.name))
        .because("its group is managed, and the spec does not ask for it")
        .shows(
            &Scope::Project,
            |_| Some(()),
            move |groups: &mut Items<SecurityGroup>, ()| {
                groups.edit(&group_id, |group| group.rules.retain(|rule| rule.id != rule_id));
            },
        )
}

//! A pool as one pass sees it: its scale set, and each instance with its objects and its Node.

use std::collections::HashMap;
use std::sync::Arc;

use plimsoll_core::{Failure, Outcome};
use plimsoll_kube::Context;

use super::members::Member;
use super::nodes::{self, Node, Nodes};
use super::record::Record;
use super::rollout::{Candidate, Goal, Standing, Step, next_step};
use super::{Family, Pools, Shared};
use crate::client::{Id, RECHECK, State};
use crate::cloud::{Found, Instance, Reader};
use crate::controllers::SKIP_ROLLOUTS;
use crate::resources::pool::{Model, Pool, capacity};

/// One instance.
pub(super) struct Seen {
    pub id: Id,
    pub instance: Arc<Instance>,
    /// `None` until the pass has made them.
    pub member: Option<Member>,
    pub node: Option<Node>,
    /// What Azure says of it.
    pub health: Outcome,
    pub standing: Standing,
    /// Whether it was made from an earlier model than the scale set has.
    pub is_outdated: bool,
}

#[derive(Default)]
pub(super) struct Survey {
    pub set: Option<Found>,
    pub instances: Vec<Seen>,
    /// Those whose instance no longer exists.
    pub bereft: Vec<Member>,
    /// Why the Nodes could not be seen.
    pub blindness: Option<Outcome>,
    /// How many VMs have only joined a Flexible set. They are not ours.
    pub guests: usize,
    /// The digest of the set's model, and whether that is the one that is wanted.
    pub applied: String,
    pub has_model: bool,
    pub replicas: usize,
    /// Whether outdated instances are ours to replace.
    pub rolls: bool,
    /// In a rehearsal, the instances that are yet to be listed, which it takes for ready.
    pub imagined: usize,
    pub step: Step,
}

/// What a survey is taken of.
pub(super) struct Subject<'a> {
    pub shared: &'a Shared,
    pub family: &'a Family,
    pub reader: &'a Reader,
    pub pool: &'a Pool<'a>,
    pub wanted: &'a Model,
}

impl Subject<'_> {
    /// With `anew` it rests on no shared read of Azure, and so is fit to act on.
    pub(super) async fn survey(
        &self,
        cx: &mut Context<Pools>,
        record: &mut Record,
        anew: bool,
    ) -> Result<Survey, Failure> {
        let Self { shared, family, reader, pool, wanted } = *self;
        let set =
            if anew { reader.refresh(pool.id()).await } else { reader.peek(pool.id()).await }?;
        if set.as_ref().is_some_and(|set| !pool.site.owns(set)) {
            let message = format!(
                "{} already exists in {}, and is not ours",
                pool.id().label(),
                pool.site.group().label()
            );
            return Err(Failure::permanent("NotOurs", message).again_in(RECHECK));
        }
        let applied = record.applied(set.as_ref(), wanted);
        let is_left_to_others = family.owner.is_autoscaled()
            || shared.runtime.settings.feature_gate(SKIP_ROLLOUTS) == Some(true);
        let mut survey = Survey {
            has_model: set.as_ref().is_some_and(|set| wanted.is_on(set, &applied)),
            replicas: family.owner.replicas(),
            rolls: !is_left_to_others,
            applied,
            ..Survey::default()
        };
        let members = Member::all(shared, &cx.inputs, &cx.object)?;
        let Some(set) = set else { return Ok(Survey { bereft: members, ..survey }) };
        self.match_up(&mut survey, &set, members, anew).await?;
        self.add_nodes(cx, &mut survey).await;

        let own_capacity = capacity(&set).saturating_sub(survey.guests);
        let unlisted = own_capacity.saturating_sub(survey.instances.len());
        survey.imagined = if cx.recorder.is_some() { unlisted } else { 0 };
        if family.owner.is_autoscaled() {
            survey.replicas = own_capacity;
        } else {
            let goal =
                Goal::new(survey.replicas, &pool.spec.strategy.rolling_update, survey.has_model);
            survey.step = next_step(goal, &survey.candidates(), unlisted - survey.imagined);
        }
        Ok(Survey { set: Some(set), ..survey })
    }

    async fn match_up(
        &self,
        survey: &mut Survey,
        set: &Found,
        members: Vec<Member>,
        anew: bool,
    ) -> Result<(), Failure> {
        let (pool, listed) = (self.pool, self.reader.instances(set, anew).await?);
        let by_id = |it: Member| Some((pool.instance_id(&it.object.spec.provider_id)?, it));
        let mut members: HashMap<_, _> = members.into_iter().filter_map(by_id).collect();
        let mut found = Vec::new();
        for instance in listed {
            match pool.instance_id(&instance.id) {
                Some(id) => found.push((members.remove(&id), id, instance)),
                None => survey.guests += 1,
            }
        }
        for (id, member) in members {
            match if member.is_leaving() { None } else { self.reader.instance_now(&id).await? } {
                Some(instance) => found.push((Some(member), id, instance)),
                None => survey.bereft.push(member),
            }
        }
        found.sort_by(|(_, a, _), (_, b, _)| a.key().cmp(b.key()));
        for (member, id, instance) in found {
            let has_other_template =
                member.as_ref().and_then(Member::model).is_some_and(|it| it != survey.applied);
            survey.instances.push(Seen {
                health: pool.health(set, &id, &instance),
                is_outdated: has_other_template || Model::has_other_image(&instance, set),
                standing: Standing::Unknown,
                node: None,
                id,
                instance,
                member,
            });
        }
        Ok(())
    }

    async fn add_nodes(&self, cx: &mut Context<Pools>, survey: &mut Survey) {
        if survey.instances.is_empty() {
            return;
        }
        // A Node may have failed since a shared read, which matters only while some are chosen to go.
        let is_calm = |it: &Seen, nodes: &Nodes| {
            !(survey.rolls && it.is_outdated)
                && (it.health != Outcome::Done || nodes.is_ready(&it.id))
        };
        let staying = survey.instances.iter().filter(|it| !it.is_leaving()).count();
        let enough = |nodes: &Nodes| {
            staying <= survey.replicas && survey.instances.iter().all(|it| is_calm(it, nodes))
        };
        let nodes = nodes::read(self.shared, cx, self.family.owner.cluster_name(), enough).await;
        for seen in &mut survey.instances {
            seen.node = nodes.as_ref().ok().and_then(|nodes| nodes.of(&seen.id)).cloned();
            seen.standing = seen.judge(nodes.is_ok());
        }
        survey.blindness = nodes.err();
    }
}

impl Seen {
    pub(super) fn is_being_deleted(&self) -> bool {
        self.instance.state == "Deleting"
    }

    fn is_leaving(&self) -> bool {
        self.is_being_deleted() || self.member.as_ref().is_some_and(Member::is_leaving)
    }

    fn judge(&self, can_see_nodes: bool) -> Standing {
        let power = self.instance.health.power.as_str();
        let is_off = power.starts_with("stopp") || power.starts_with("deallocat");
        let has_failed = matches!(self.health, Outcome::Failed(_));
        if self.is_leaving() {
            Standing::Leaving
        } else if self.node.as_ref().is_some_and(|node| node.is_ready) && !is_off {
            Standing::Available
        } else if has_failed && (can_see_nodes || power != "running") {
            Standing::Failed
        } else if can_see_nodes {
            Standing::Unready
        } else {
            Standing::Unknown
        }
    }

    pub(super) fn lacks_its_object(&self) -> bool {
        self.member.is_none() && self.standing != Standing::Leaving
    }
}

impl Survey {
    fn candidates(&self) -> Vec<Candidate> {
        let real = self.instances.iter().map(|it| Candidate {
            name: it.id.name().into(),
            created: it.instance.created,
            standing: it.standing,
            is_outdated: it.is_outdated && self.rolls,
            is_marked: it.member.as_ref().is_some_and(Member::is_marked),
        });
        let imagined = Candidate {
            name: String::new(),
            created: None,
            standing: Standing::Available,
            is_outdated: false,
            is_marked: false,
        };
        real.chain(std::iter::repeat_n(imagined, self.imagined)).collect()
    }

    pub(super) fn count(&self, standing: Standing) -> usize {
        let imagined = if standing == Standing::Available { self.imagined } else { 0 };
        self.instances.iter().filter(|it| it.standing == standing).count() + imagined
    }

    /// A write now would carry a capacity that is about to change, and so undo that change.
    pub(super) fn is_busy(&self) -> bool {
        self.set.as_ref().is_some_and(Found::is_changing)
            || self.instances.iter().any(Seen::is_being_deleted)
    }

    /// Whether the set has failed because of an instance that sending it again would not mend.
    pub(super) fn is_failed_for_good(&self) -> bool {
        let is_lasting = |it: &Seen| {
            it.instance.state == "Failed"
                && matches!(it.health, Outcome::Failed(Failure::Permanent(_)))
        };
        self.set.as_ref().is_some_and(|set| set.state() == State::Failed)
            && self.instances.iter().any(is_lasting)
    }

    /// Whether the set and its list of instances disagree, as when one read is older than the other.
    pub(super) fn is_in_flux(&self) -> bool {
        self.set.as_ref().is_some_and(|set| capacity(set) != self.instances.len() + self.guests)
    }
}

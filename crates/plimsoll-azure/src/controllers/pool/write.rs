//! When the scale set is written, and with what.

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::ResourceExt;
use plimsoll_core::graph::Handle;
use plimsoll_core::{Failure, Outcome, Pass, Wait};
use plimsoll_kube::Context;

use super::record::Record;
use super::rollout::Standing;
use super::survey::{Subject, Survey};
use super::{Pools, ROLE, SCALE_SET};
use crate::client::{RECHECK, State};
use crate::cloud::{Arm, Found, Graph, Node};
use crate::controllers::machine::{beside_a_running_vm, boot, bootstrap_data};
use crate::resources::machine::Order;
use crate::resources::machine::role::principal_of;
use crate::resources::pool::{Pool, Update, capacity, may_spread};

/// Why the scale set's node must not run, when there is no update for it to send.
pub(super) fn excuse(survey: &Survey) -> Option<Outcome> {
    let Some(set) = &survey.set else {
        // A new set numbers its instances from 0 again, and the old objects would delete those.
        let message = "it is made again once the objects of its lost instances have gone";
        return Some(Wait::watched("WaitingForMachines", message).into());
    };
    let label = set.id.label();
    (set.state() == State::Failed).then(|| match survey.is_failed_for_good() {
        true => {
            let message = format!("Azure marks {label} as failed, as an instance of it has");
            let failure = Failure::permanent("ScaleSetProvisionFailed", message);
            failure.again_in(RECHECK).into()
        }
        false => {
            Wait::polled("Queued", format!("{label} has failed, and waits to be sent again")).into()
        }
    })
}

impl Subject<'_> {
    /// An autoscaler may add instances at any time, so its set must always have the present
    /// bootstrap data. Any other gets that with the write that adds them.
    pub(super) async fn has_new_data(&self, cx: &mut Context<Pools>, survey: &Survey) -> bool {
        let owner = &self.family.owner;
        let Some(set) = survey.set.as_ref().filter(|_| owner.is_autoscaled()) else { return false };
        let Ok(key) = owner.bootstrap_secret() else { return true };
        // If it cannot be read, the attempt to write says so.
        let secret = self.shared.secrets.get(&cx.inputs, &key).await.ok().flatten();
        !bootstrap_data(secret.as_deref(), &key)
            .is_ok_and(|data| Pool::has_data(set, &BASE64_STANDARD.encode(data)))
    }

    fn gains_zones(&self, set: &Found) -> bool {
        let zones = self.family.owner.zones();
        may_spread(set, zones)
            && zones.iter().any(|zone| set.list("/zones").iter().all(|it| it != zone))
    }

    /// Whether a write is due that carries the set's capacity.
    fn must_reshape(&self, survey: &Survey, set: &Found) -> bool {
        let is_retried = set.state() == State::Failed && !survey.is_failed_for_good();
        let differs = !survey.has_model || self.gains_zones(set);
        !survey.is_busy() && (differs || is_retried || survey.step.add > 0)
    }

    pub(super) fn must_write(&self, survey: &Survey, has_new_data: bool) -> bool {
        let Some(set) = &survey.set else { return survey.bereft.is_empty() };
        self.must_reshape(survey, set) || (has_new_data && !set.is_changing())
    }

    pub(super) async fn prepare(
        &self,
        cx: &Context<Pools>,
        survey: &Survey,
        record: &Record,
    ) -> Result<Update, Outcome> {
        let (pool, owner) = (self.pool, &self.family.owner);
        let size = self
            .reader
            .size(pool.site.subscription, &pool.spec.location, &pool.site.spec.vm_size)
            .await?;
        let key = owner.bootstrap_secret()?;
        let secret = self.shared.secrets.get(&cx.inputs, &key).await?;
        let order = Order {
            size: &size,
            zone: owner.zones().first().map(String::as_str),
            availability_set: None,
            boot: boot(cx.object.annotations(), owner.version()),
            bootstrap_data: bootstrap_data(secret.as_deref(), &key)?,
        };
        let (listed, add) = (survey.instances.len() + survey.guests, survey.step.add);
        let (capacity, keeps_model) = match &survey.set {
            None => (Some(survey.replicas), false),
            Some(set) if self.must_reshape(survey, set) => (
                Some(capacity(set).max(listed).saturating_add(add)),
                survey.has_model && !self.gains_zones(set),
            ),
            Some(_) => (None, true),
        };
        Ok(Update {
            blueprint: pool.blueprint(&order, owner.zones())?,
            capacity,
            model: (!keeps_model).then(|| self.wanted.digest.clone()),
            added: record.added.clone(),
            seen: survey.set.clone(),
        })
    }

    pub(super) async fn build(
        &self,
        cx: &mut Context<Pools>,
        cloud: &Arm,
        survey: &Survey,
        record: &mut Record,
        update: Option<&Update>,
        excuse: Option<Outcome>,
    ) {
        let site = &self.pool.site;
        let mut pass = Pass::new(cx.pass.intent, cx.pass.generation, cx.pass.provisioned);
        let earlier_tags: Vec<_> = record.tags.keys().cloned().collect();
        let present = survey.set.as_ref().and_then(principal_of);
        // A set that was made again has a new identity, and an assignment cannot be changed.
        let former = record.principal.clone().filter(|it| Some(it) != present.as_ref());
        let is_stale = |role: &Found| {
            former
                .as_ref()
                .is_some_and(|it| it.eq_ignore_ascii_case(role.text("/properties/principalId")))
        };

        let (mut graph, mut set) = (Graph::default(), Handle::default());
        match excuse {
            Some(outcome) => {
                pass.report(SCALE_SET, outcome);
                if survey.is_failed_for_good() {
                    let tags = self.pool.scale_set(None, &earlier_tags).only_for_its_tags();
                    tags.add(&mut graph, SCALE_SET, &[]);
                }
            }
            None => {
                set = self.pool.scale_set(update, &earlier_tags).add(&mut graph, SCALE_SET, &[])
            }
        }

        let (holder, known) = (set.clone(), present.clone());
        let principal = move || known.clone().or_else(|| principal_of(&holder.found()?));
        match site.role_assignment(principal) {
            Some(role) if former.is_some() => {
                Node::unwanted(role.id().clone()).ours_if(is_stale).add(&mut graph, ROLE, &[]);
            }
            Some(role) if present.is_some() => drop(role.add(&mut graph, ROLE, &[])),
            Some(role) if update.is_some() => drop(role.add(&mut graph, ROLE, &[set.id()])),
            Some(_) => pass.report(ROLE, Outcome::Blocked),
            None => {}
        }
        graph.run(cloud, &mut pass).await;
        if former.is_none() || pass.is_done_with(ROLE) {
            record.principal = present;
        }
        if former.is_some() {
            pass.report(
                ROLE,
                Wait::polled("Creating", "the role is being given to the scale set's new identity"),
            );
        }

        // Unless the Nodes are known to be down, trouble with the set leaves them serving.
        let serves = survey.count(Standing::Available) + survey.count(Standing::Unknown) > 0;
        for (part, outcome) in pass.steps().iter().cloned() {
            cx.pass.report(part, beside_a_running_vm(outcome, pass.provisioned && serves));
        }
    }
}

//! What is made in Azure for a machine pool: one scale set. Everything here is pure.

mod body;
mod model;
mod scale_set;
#[cfg(test)]
mod tests;

use plimsoll_core::{Failure, Impact, Outcome, Wait};

pub(crate) use self::body::Blueprint;
pub(crate) use self::model::Model;
pub(crate) use self::scale_set::{Added, Update, capacity, may_spread};
use super::machine::{Site, power};
use crate::api::{AzureMachinePoolSpec, names};
use crate::client::{Id, RECHECK, State, kind};
use crate::cloud::{Found, Instance, Node};

/// A pool, and its place in a cluster.
pub(crate) struct Pool<'a> {
    pub spec: &'a AzureMachinePoolSpec,
    /// Its instances as one worker, whose `vm` is the scale set.
    pub site: Site<'a>,
}

impl<'a> Pool<'a> {
    /// `site` is for [`AzureMachinePoolSpec::as_machine`], under the pool's `name`.
    pub(crate) fn new(name: &str, spec: &'a AzureMachinePoolSpec, mut site: Site<'a>) -> Self {
        site.vm = site.group().child(&kind::SCALE_SET, &names::scale_set(name, site.spec));
        Self { spec, site }
    }

    pub(crate) fn id(&self) -> &Id {
        &self.site.vm
    }

    /// Reads an id or a provider ID, if it can be that of one of the set's own instances. The id
    /// that it gives has the group in lower case, as a Node's has.
    ///
    /// Azure names the VMs that a Flexible set makes after it. Others may only have joined it.
    pub(crate) fn instance_id(&self, text: &str) -> Option<Id> {
        let given = Id::scope(text.strip_prefix("azure://").unwrap_or(text));
        let (group, name) = (self.site.group_as_on_nodes(), given.name());
        let is_named_after_it = name
            .rsplit_once('_')
            .is_some_and(|(set, _)| set.eq_ignore_ascii_case(self.id().name()));
        let id = match is_named_after_it {
            true => group.child(&kind::VM, name),
            false => group.child(&kind::SCALE_SET, self.id().name()).child(&kind::INSTANCE, name),
        };
        (id == given).then_some(id)
    }

    /// An instance that is to be gone.
    pub(crate) fn without(&self, instance: &Id) -> Node<'_> {
        Node::unwanted(instance.clone()).ours_if(|found| {
            *found.id.kind() == kind::INSTANCE
                || self.id().is(found.text("/properties/virtualMachineScaleSet/id"))
        })
    }

    /// What Azure says of an instance of `set`.
    pub(crate) fn health(&self, set: &Found, id: &Id, instance: &Instance) -> Outcome {
        let (label, health) = (id.label(), &instance.health);
        let doing = |reason, verb| Wait::polled(reason, format!("Azure is {verb} {label}")).into();
        match instance.state.as_str() {
            "Creating" => doing("Creating", "creating"),
            "Deleting" => doing("Deleting", "deleting"),
            "Failed" => {
                let stated = health.failure().map(|it| it.context(format!("{label} has failed")));
                // Only for as long as the set has failed too is it sent again, for another host.
                let is_retried = health.power.is_empty() && set.state() != State::Succeeded;
                let message = match stated {
                    Some(passing @ Failure::Transient(_)) if is_retried => {
                        return passing.with_impact(Impact::Broken).into();
                    }
                    Some(failure) => failure.why().message().into(),
                    None => format!("{label} has failed"),
                };
                let impact =
                    if health.power == "running" { Impact::Serving } else { Impact::Broken };
                let failure = Failure::permanent("VMProvisionFailed", message);
                failure.with_impact(impact).again_in(RECHECK).into()
            }
            _ => match power(&label, self.site.spec.spot_vm_options.is_some(), health) {
                Ok(wait) => wait.map_or(Outcome::Done, Outcome::from),
                Err(failure) => failure.into(),
            },
        }
    }
}

//! The VM, whose health is its provisioning state and its power state together.

use plimsoll_core::graph::{Move, Resource};
use plimsoll_core::{Failure, Impact, Wait};
use serde_json::Value;

use super::{Site, vanished};
use crate::client::{Id, RECHECK, State, reason};
use crate::cloud::{Arm, Found, Health, Node, Reader, Request, Tags};

pub(crate) struct Vm<'a> {
    site: &'a Site<'a>,
    node: Node<'a>,
}

pub(crate) fn lost(vm: &Id) -> Failure {
    Failure::lost("VMDeleted", format!("{} no longer exists, and is not made again", vm.label()))
}

/// The failure of a VM that lacks an identity which the spec lists.
pub(crate) fn missing_identities(site: &Site<'_>, vm: &Found) -> Result<(), Failure> {
    let attached = vm["identity"]["userAssignedIdentities"].as_object();
    let is_attached = |id: &Id| attached.is_some_and(|all| all.keys().any(|it| id.is(it)));
    let missing: Vec<_> = site
        .user_identities()
        .filter(|id| !is_attached(id))
        .map(|id| id.name().to_owned())
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    let message =
        format!("{} lacks the user-assigned identity {}", vm.id.label(), missing.join(", "));
    Err(Failure::permanent("UserAssignedIdentityMissing", message).again_in(RECHECK))
}

impl<'a> Vm<'a> {
    /// `body` is `None` if the VM was there a moment ago. `earlier_tags` names all that we may have set.
    pub(crate) fn new(site: &'a Site<'a>, body: Option<Value>, earlier_tags: &[String]) -> Self {
        let role = if site.is_control_plane { "control-plane" } else { "node" };
        let tags = Tags::of(&site.owner)
            .named(site.vm.name())
            .role(role)
            .keeping(&site.additional_tags(), earlier_tags);
        let node =
            Node::wanted(site.vm.clone(), move || body.clone().ok_or_else(|| vanished(&site.vm)));
        Self { site, node: node.tagged(tags).ours_if(|found| site.owns(found)) }
    }

    fn failed(&self, found: &Found, health: &Health) -> Result<Move<Request>, Failure> {
        let stated =
            health.failure().map(|it| it.context(format!("{} has failed", found.id.label())));
        let failure = found.setback.clone().or(stated);
        let failure = failure.unwrap_or_else(|| {
            Failure::transient(
                reason::PROVISIONING_FAILED,
                format!("{} has failed", found.id.label()),
            )
        });
        match failure {
            // It holds no state yet, and sending it again asks for another host.
            Failure::Transient(_) if !self.site.has_run() => self.node.converge(Some(found)),
            failure => {
                // Anyone's failed update, such as a disk's attachment, marks a VM that runs on.
                let serves = self.site.has_run() && health.power == "running";
                let impact = if serves { Impact::Serving } else { Impact::Broken };
                let failure = Failure::permanent("VMProvisionFailed", failure.why().message());
                Err(failure.with_impact(impact).again_in(RECHECK))
            }
        }
    }

    fn powered(&self, found: &Found, health: &Health) -> Result<Move<Request>, Failure> {
        let is_spot = found.text("/properties/priority") == "Spot";
        Ok(match power(&found.id.label(), is_spot, health)? {
            Some(wait) => Move::Wait(wait),
            None if found.is_changing() => Move::Settled,
            None => self.node.retag(found),
        })
    }
}

/// What the power state of `vm` means: nothing if it is running.
pub(in crate::resources) fn power(
    vm: &str,
    is_spot: bool,
    health: &Health,
) -> Result<Option<Wait>, Failure> {
    match health.power.as_str() {
        "running" => Ok(None),
        "starting" => Ok(Some(Wait::polled("VMStarting", format!("{vm} is starting")))),
        "" | "unknown" => {
            let wait =
                Wait::polled("VMStateUnknown", format!("Azure gives no power state for {vm}"));
            Ok(Some(wait.with_impact(Impact::Unseen)))
        }
        power => {
            let may_be_evicted = is_spot && power.starts_with("deallocat");
            let hint = if may_be_evicted { "; as a spot VM, it may have been evicted" } else { "" };
            Err(Failure::permanent("VMNotRunning", format!("{vm} is {power}{hint}"))
                .again_in(RECHECK))
        }
    }
}

impl Resource<Arm> for Vm<'_> {
    /// Its health is there only if it is ours and has been made.
    type Found = (Found, Option<Health>);

    async fn observe(&self, reader: &Reader) -> Result<Option<Self::Found>, Failure> {
        let Some(found) = self.node.observe(reader).await? else { return Ok(None) };
        let is_made = match found.state_word() {
            "Creating" | "Deleting" => false,
            _ => found.exists() && (self.site.has_run() || !found.is_changing()),
        };
        let health = match is_made && self.site.owns(&found) {
            true => Some(reader.health(&found.id, found.state() == State::Failed).await?),
            false => None,
        };
        Ok(Some((found, health)))
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move<Request>, Failure> {
        match found {
            None if self.site.has_run() => Err(lost(&self.site.vm)),
            None => self.node.converge(None),
            Some((found, None)) => self.node.converge(Some(found)),
            Some((found, Some(health)))
                if found.state() == State::Failed && !health.blames_an_extension() =>
            {
                self.failed(found, health)
            }
            Some((found, Some(health))) => self.powered(found, health),
        }
    }

    fn remove(&self, (found, _): &Self::Found) -> Move<Request> {
        self.node.remove(found)
    }
}

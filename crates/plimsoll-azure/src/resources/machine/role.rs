//! The role of a VM's system-assigned identity.

use plimsoll_core::Failure;
use serde_json::json;

use super::Site;
use crate::api::{VmIdentity, non_empty};
use crate::client::{Id, kind};
use crate::cloud::{Found, Node};

const CONTRIBUTOR: &str = "b24988ac-6180-42a0-ab88-20f7382dd24c";

pub(crate) fn principal_of(vm: &Found) -> Option<String> {
    non_empty(vm.text("/identity/principalId")).map(String::from)
}

impl Site<'_> {
    /// `principal` gives the id of the VM's identity, if that is known. An assignment takes no tags,
    /// so our mark is its description.
    pub(crate) fn role_assignment<'s>(
        &'s self,
        principal: impl Fn() -> Option<String> + Clone + Send + Sync + 's,
    ) -> Option<Node<'s>> {
        let role = self.spec.system_assigned_identity_role.as_ref();
        let role = role
            .filter(|it| self.spec.identity == VmIdentity::SystemAssigned && !it.name.is_empty())?;
        let subscription = Id::subscription(self.subscription);
        let contributor = format!(
            "{subscription}/providers/Microsoft.Authorization/roleDefinitions/{CONTRIBUTOR}"
        );
        let scope = non_empty(&role.scope).map_or(subscription, Id::scope);
        let mark = format!("Made by Plimsoll for {}", self.vm.key());

        let (description, holder) = (mark.clone(), principal.clone());
        let body = move || {
            let message = format!("{} has no system-assigned identity", self.vm.label());
            Ok(json!({"properties": {
                "principalId": holder().ok_or_else(|| Failure::transient("IdentityMissing", message))?,
                // Without this, Azure refuses an identity that is only seconds old.
                "principalType": "ServicePrincipal",
                "roleDefinitionId": non_empty(&role.definition_id).unwrap_or(&contributor),
                "description": description,
            }}))
        };
        let is_ours = move |found: &Found| {
            found.text("/properties/description") == mark
                || principal().is_some_and(|it| {
                    it.eq_ignore_ascii_case(found.text("/properties/principalId"))
                })
        };
        Some(Node::wanted(scope.child(&kind::ROLE_ASSIGNMENT, &role.name), body).ours_if(is_ours))
    }
}

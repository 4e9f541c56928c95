//! Managed identities and role assignments. An assignment grants nothing here.

use serde_json::{Value, json};

use super::TENANT;
use super::cloud::Cloud;
use super::id::{Id, is_within};
use super::json::{Json, guid, now};
use super::kinds::{IDENTITY, ROLE_ASSIGNMENT};
use super::listing::quoted;
use super::store::Resource;
use super::wire::{Result, refuse};
use crate::serving::Simulated;

const PRINCIPAL: &str = "properties.principalId";
const ROLE: &str = "properties.roleDefinitionId";

/// The principal that the old version has at `path`, else a new one.
fn principal(cloud: &mut Cloud, old: Option<&Resource>, path: &str) -> String {
    let id = old.and_then(|old| old.body.at(path).as_str()).map_or_else(guid, String::from);
    cloud.directory.principals.entry(id.clone()).or_default();
    let key = id.clone();
    cloud.after(cloud.options.principal_delay, move |cloud| {
        cloud.directory.principals.entry(key).and_modify(|is_known| *is_known = true);
    });
    id
}

pub(super) fn forget_principal(cloud: &mut Cloud, gone: &Resource) {
    for path in [PRINCIPAL, "identity.principalId"] {
        cloud.directory.principals.remove(gone.body.text(path));
    }
}

/// A user-assigned identity, which can then log in.
pub(super) fn identity(
    cloud: &mut Cloud,
    new: &mut Resource,
    old: Option<&Resource>,
) -> Result<()> {
    let client = old.map_or_else(guid, |old| old.body.text("properties.clientId").into());
    cloud.directory.application(&client);
    let principal = principal(cloud, old, PRINCIPAL);
    new.body.set(
        "properties",
        json!({"tenantId": TENANT, "principalId": principal, "clientId": client}),
    );
    Ok(())
}

/// Fills in the `identity` of a resource that has one.
pub(super) fn attach(cloud: &mut Cloud, new: &mut Resource, old: Option<&Resource>) -> Result<()> {
    let sent = new.body.unset("identity");
    let kind = sent.text("type");
    let named = sent["userAssignedIdentities"].as_object().cloned().unwrap_or_default();
    if kind.contains("UserAssigned") == named.is_empty() {
        refuse!(
            400,
            InvalidParameter,
            "Identity ids go with the type UserAssigned, and only with it."
        );
    }
    if matches!(kind, "" | "None") {
        return Ok(());
    }
    let mut identity = json!({"type": kind});
    if kind.contains("SystemAssigned") {
        identity.set("principalId", principal(cloud, old, "identity.principalId"));
        identity.set("tenantId", TENANT);
    }
    let mut attached = serde_json::Map::new();
    for id in named.keys() {
        let found = cloud.store.get(&id.to_lowercase()).filter(|it| it.id.is(IDENTITY));
        let Some(Resource { body, .. }) = found else {
            refuse!(
                404,
                FailedIdentityOperation,
                "The user-assigned identity '{id}' was not found."
            );
        };
        // Azure answers in a case of its own.
        let client = body.at("properties.clientId");
        attached.insert(
            id.replace("/resourceGroups/", "/resourcegroups/"),
            json!({"principalId": body.at(PRINCIPAL), "clientId": client}),
        );
    }
    identity.offer("userAssignedIdentities", (!attached.is_empty()).then_some(attached));
    new.body.set("identity", identity);
    Ok(())
}

pub(super) fn assignment(
    cloud: &mut Cloud,
    new: &mut Resource,
    old: Option<&Resource>,
) -> Result<()> {
    let (name, principal) = (new.id.name(), new.body.text(PRINCIPAL).to_lowercase());
    if uuid::Uuid::try_parse(name).is_err() {
        refuse!(400, InvalidRoleAssignmentId, "The role assignment ID '{name}' must be a GUID.");
    }
    let role = |body: &Value| {
        let id = body.text(ROLE).to_lowercase();
        id.split_once("/roledefinitions/").map(|(_, role)| role.to_owned())
    };
    let Some(role_name) = role(&new.body) else {
        refuse!(400, InvalidRoleDefinitionId, "The role definition ID is not valid.");
    };
    let is_changed = |old: &Resource| {
        old.body.text(PRINCIPAL).to_lowercase() != principal || role(&old.body) != role(&new.body)
    };
    if old.is_some_and(is_changed) {
        refuse!(
            400,
            RoleAssignmentUpdateNotPermitted,
            "Principal, role and scope cannot be updated."
        );
    }
    let is_typed = !new.body.text("properties.principalType").is_empty();
    if cloud.directory.principals.get(&principal).is_none_or(|is_known| !is_known && !is_typed) {
        refuse!(400, PrincipalNotFound, "Principal {principal} does not exist in the directory.");
    }
    let scope = new.id.parent.as_ref().map(|scope| scope.text.clone()).unwrap_or_default();
    if cloud.store.claim(new, format!("role {scope} {principal} {role_name}")).is_err() {
        refuse!(409, RoleAssignmentExists, "The role assignment already exists.");
    }
    let created = old.map_or_else(now, |old| old.body.text("properties.createdOn").into());
    new.body.fill(&json!({"properties": {
        "principalType": "ServicePrincipal", "scope": scope, "createdOn": created, "updatedOn": now(),
    }}));
    Ok(())
}

/// The assignments at a scope, above it and below it, as far as the filter allows.
pub(super) fn around<'a>(cloud: &'a Cloud, scope: &Id, filter: &str) -> Vec<&'a Resource> {
    let mut found = cloud.store.of_type(ROLE_ASSIGNMENT, &scope.subscription().key);
    let principal = quoted(filter);
    found.retain(|assignment| {
        let own = assignment.id.parent.as_ref().map_or("", |own| &own.key);
        let is_below = is_within(own, &scope.key) && !filter.contains("atScope()");
        (is_within(&scope.key, own) || is_below)
            && (principal.is_empty()
                || assignment.body.text(PRINCIPAL).eq_ignore_ascii_case(principal))
    });
    found
}

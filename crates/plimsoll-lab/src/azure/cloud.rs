//! The whole state of a cloud, and which part of it answers a request.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::json;

use super::access::Access;
use super::entra::{self, Directory};
use super::id::{Id, SUBSCRIPTIONS, Target, last_segment};
use super::json::Json;
use super::kinds::{GROUP, INSTANCE, Place, ROLE_ASSIGNMENT, SCALE_SET, VM};
use super::operations::{self, Operation};
use super::skus::Catalog;
use super::store::{Resource, Store};
use super::wire::{Door, Refusal, Reply, Request, Result, refuse};
use super::{Options, TENANT, compute, images, listing, removal, tags, view, writing};
use crate::serving::{Agenda, Simulated};

pub(super) struct Cloud {
    pub options: Options,
    pub directory: Directory,
    pub access: Access,
    pub catalog: Catalog,
    /// Offers, SKUs, gallery images and versions, in lower case.
    pub withdrawn_images: HashSet<String>,
    pub store: Store,
    pub operations: HashMap<String, Operation>,
    /// The keys of NICs that a refused VM still holds.
    pub reserved: HashSet<String>,
    /// How many instances each scale set has ever had, by its `order`.
    pub instances_made: HashMap<u64, u64>,
    /// Tags that a policy puts on whatever is written.
    pub policy_tags: BTreeMap<String, String>,
    agenda: Agenda<Self>,
}

impl Simulated for Cloud {
    fn agenda(&mut self) -> &mut Agenda<Self> {
        &mut self.agenda
    }
}

impl Cloud {
    pub(super) fn new(options: Options) -> Self {
        Self {
            options,
            directory: Directory::seeded(),
            access: Access::seeded(),
            catalog: Catalog::seeded(),
            withdrawn_images: HashSet::new(),
            store: Store::default(),
            operations: HashMap::new(),
            reserved: HashSet::new(),
            instances_made: HashMap::new(),
            policy_tags: BTreeMap::new(),
            agenda: Agenda::new(),
        }
    }

    pub(super) fn answer(&mut self, request: &Request) -> Reply {
        if is_login(request) {
            return entra::answer(self, request).unwrap_or_else(Refusal::into_oauth_reply);
        }
        let mut remaining = Vec::new();
        let admitted = self.admit(request, &mut remaining);
        let reply = admitted.and_then(|()| self.manage(request));
        let mut reply = reply.unwrap_or_else(Refusal::into_reply);
        reply.headers.extend(remaining);
        reply
    }

    /// Answers a call to Resource Manager that has been let in.
    pub(super) fn manage(&mut self, request: &Request) -> Result {
        let method = request.method.as_str();
        if let Some(reply) = operations::poll(self, request).or_else(|| images::read(self, request))
        {
            return reply;
        }
        match Target::parse(&request.route()) {
            Some(Target::Item(id)) => self.manage_item(request, &self.store.spelled(&id)),
            Some(Target::List(scope, type_name)) => {
                let action = last_segment(&type_name).to_lowercase();
                match (method, action.as_str()) {
                    ("POST", _) if scope.is(VM) => compute::act(self, request, &scope, &action),
                    ("GET", "instanceview") if scope.is_machine() => {
                        Ok(Reply::new(200, compute::instance_view(self, self.find(&scope)?)))
                    }
                    ("GET", _) => listing::list(self, request, &scope, &type_name),
                    _ => Err(unsupported(method)),
                }
            }
            None => refuse!(404, NotFound, "No HTTP resource was found that matches the request."),
        }
    }

    fn manage_item(&mut self, request: &Request, id: &Id) -> Result {
        if let (true, Some(owner)) = (id.type_name.eq_ignore_ascii_case(tags::TYPE), &id.parent) {
            return tags::answer(self, request, owner, id);
        }
        let is_read_only = id.is(SUBSCRIPTIONS) || id.kind.place == Place::ListedOnly;
        match request.method.as_str() {
            "GET" if id.is(SUBSCRIPTIONS) => {
                let (subscription, state) = (id.name(), "Enabled");
                let body = json!({
                    "id": id.text, "subscriptionId": subscription, "tenantId": TENANT, "state": state,
                });
                Ok(Reply::new(200, body))
            }
            "GET" => view::get(self, request, id),
            "HEAD" => self.find(id).map(|_| Reply::new(204, json!(null))),
            "PUT" if !is_read_only => writing::put(self, request, id, request.body.clone()),
            "PATCH" if !is_read_only => writing::patch(self, request, id),
            "DELETE" if !is_read_only => removal::delete(self, request, id),
            method => Err(unsupported(method)),
        }
    }

    /// The resource, or the 404 for the outermost thing that is missing.
    pub(super) fn find(&self, id: &Id) -> Result<&Resource> {
        if let Some(found) = self.store.get(&id.key) {
            return Ok(found);
        }
        self.find_parent(id)?;
        let (name, group) = (id.name(), id.group().map(Id::name).unwrap_or_default());
        match id.kind.name {
            GROUP => {
                refuse!(404, ResourceGroupNotFound, "Resource group '{name}' could not be found.")
            }
            ROLE_ASSIGNMENT => {
                refuse!(404, RoleAssignmentNotFound, "The role assignment '{name}' is not found.")
            }
            INSTANCE if name.parse::<u64>().is_err() => {
                refuse!(400, InvalidParameter, "A scale set's instanceId must be a number.")
            }
            _ if id.kind.place != Place::Apart || (id.root().is(SCALE_SET) && !id.is_root()) => {
                refuse!(404, NotFound, "Resource {} not found.", id.text)
            }
            _ => refuse!(
                404,
                ResourceNotFound,
                "The Resource '{}/{name}' under resource group '{group}' was not found.",
                id.type_name
            ),
        }
    }

    pub(super) fn find_parent(&self, id: &Id) -> Result<()> {
        id.parent.as_deref().map_or(Ok(()), |parent| self.find_scope(parent))
    }

    pub(super) fn find_scope(&self, scope: &Id) -> Result<()> {
        if scope.is(SUBSCRIPTIONS) { Ok(()) } else { self.find(scope).map(drop) }
    }

    /// That of the resource, or of the one that it is a child of.
    pub(super) fn location(&self, id: &Id) -> &str {
        self.store.get(&id.root().key).map_or("", |root| root.body.text("location"))
    }
}

pub(super) fn is_login(request: &Request) -> bool {
    request.door == Door::Metadata
        || matches!(request.route()[..], [_, "oauth2", ..] | [_, "v2.0", ".well-known", ..])
}

pub(super) fn unsupported(method: &str) -> Refusal {
    let message = format!("The requested resource does not support http method '{method}'.");
    Refusal::new(405, "MethodNotAllowed", message)
}

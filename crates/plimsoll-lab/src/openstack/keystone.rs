//! Keystone v3: who may log in, their tokens and the catalog.

use std::collections::HashMap;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Service;
use super::cloud::Cloud;
use super::store::{Doc, hex_id};
use super::wire::{Refusal, Reply, Request, Result, refuse};

const REGION: &str = "RegionOne";
const CREDENTIAL_NAME: &str = "lab";

/// Whom a valid token stands for.
#[derive(Clone)]
pub(super) struct Caller {
    pub user: String,
    pub project: String,
    pub admin: bool,
}

impl Caller {
    /// OpenStack itself, at work in a project.
    pub(super) fn service(project: &str) -> Self {
        Self { user: String::new(), project: project.into(), admin: true }
    }

    pub(super) fn may_use(&self, project: &str) -> bool {
        self.admin || self.project == project
    }
}

/// A user, and the project of the same name in which alone the user has a role.
#[derive(Clone)]
struct Account {
    name: String,
    password: String,
    ids: Caller,
}

impl Account {
    fn new(name: &str, admin: bool) -> Self {
        let ids = Caller { user: hex_id(), project: hex_id(), admin };
        Self { name: name.into(), password: hex_id(), ids }
    }

    fn cloud_name(&self) -> &str {
        if self.ids.admin { "lab-admin" } else { &self.name }
    }
}

struct Token {
    /// Has no project if the token is unscoped.
    caller: Caller,
    expires: Timestamp,
    body: Value,
}

pub(super) struct Identity {
    accounts: Vec<Account>,
    /// The application credential of the user `lab`.
    credential_id: String,
    credential_secret: String,
    tokens: HashMap<String, Token>,
}

impl Identity {
    pub(super) fn seeded() -> Self {
        Self {
            accounts: vec![Account::new("lab", false), Account::new("admin", true)],
            credential_id: hex_id(),
            credential_secret: hex_id(),
            tokens: HashMap::new(),
        }
    }

    /// That of the user `lab`.
    pub(super) fn first_project(&self) -> &str {
        self.accounts.first().map_or("", |account| &account.ids.project)
    }

    pub(super) fn admin_project(&self) -> &str {
        self.accounts.iter().find(|account| account.ids.admin).map_or("", |it| &it.ids.project)
    }

    pub(super) fn add_project(&mut self, name: &str) -> anyhow::Result<String> {
        let taken = self.accounts.iter().any(|it| it.name == name || it.cloud_name() == name);
        ensure!(!taken && name != "lab-appcred", "the name {name:?} is taken");
        let account = Account::new(name, false);
        let project = account.ids.project.clone();
        self.accounts.push(account);
        Ok(project)
    }

    pub(super) fn set_password(&mut self, user: &str, password: &str) -> anyhow::Result<()> {
        let account = self.accounts.iter_mut().find(|account| account.name == user);
        let account = account.with_context(|| format!("there is no user {user:?}"))?;
        account.password = password.into();
        self.tokens.retain(|_, token| token.caller.user != account.ids.user);
        Ok(())
    }

    /// The holder of the request's token, which must be current and have a project.
    pub(super) fn caller(&self, request: &Request) -> Result<Caller> {
        let token = self.token(request.header("x-auth-token"))?;
        Some(token.caller.clone())
            .filter(|caller| !caller.project.is_empty())
            .ok_or_else(Refusal::unauthorized)
    }

    fn token(&self, id: Option<&str>) -> Result<&Token> {
        id.and_then(|id| self.tokens.get(id))
            .filter(|token| token.expires > Timestamp::now())
            .ok_or_else(Refusal::unauthorized)
    }

    fn user(&self, reference: &Value) -> Result<&Account> {
        for account in &self.accounts {
            if refers_to(reference, "user", &account.ids.user, &account.name)? {
                return Ok(account);
            }
        }
        Err(Refusal::unauthorized())
    }

    fn authenticate(&self, method: &str, proof: &Value) -> Result<&Account> {
        let (account, proven) = match method {
            "password" => {
                let account = self.user(&proof["user"])?;
                (account, proof["user"]["password"] == account.password)
            }
            "application_credential" => {
                let known = match proof.given("id") {
                    Some(id) if id == self.credential_id => true,
                    Some(id) => refuse!(404, "Could not find Application Credential: {id}."),
                    None => {
                        self.user(&proof["user"])?.name == "lab" && proof["name"] == CREDENTIAL_NAME
                    }
                };
                let owner = self.user(&json!({"name": "lab", "domain": {"id": "default"}}))?;
                (owner, known && proof["secret"] == self.credential_secret)
            }
            "token" => {
                let token = self.token(proof.given("id"));
                let token = token.map_err(|_| Refusal::new(404, "Failed to validate token"))?;
                (self.user(&json!({"id": token.caller.user}))?, true)
            }
            _ => refuse!(401, "Attempted to authenticate with an unsupported method."),
        };
        if proven { Ok(account) } else { Err(Refusal::unauthorized()) }
    }
}

/// Whether a reference, by id or by name and domain, means this user or project.
fn refers_to(reference: &Value, what: &str, id: &str, name: &str) -> Result<bool> {
    if let Some(given) = reference.given("id") {
        return Ok(given == id);
    }
    let Some(domain) = reference.get("domain") else { return Err(expected("domain", what)) };
    let in_default =
        domain.id() == "default" || domain.text("name").eq_ignore_ascii_case("default");
    Ok(in_default && reference["name"] == name)
}

fn expected(key: &str, place: &str) -> Refusal {
    let message = format!(
        "Expecting to find {key} in {place}. The server could not comply with the request since \
         it is either malformed or otherwise incorrect. The client is assumed to be in error."
    );
    Refusal::new(400, message)
}

pub(super) fn handle(cloud: &mut Cloud, request: &Request) -> Result {
    let version = json!({
        "id": "v3.14",
        "status": "stable",
        "updated": "2020-04-07T00:00:00Z",
        "links": [{"rel": "self", "href": cloud.service_url(Service::Identity) + "/v3/"}],
        "media-types": [
            {"base": "application/json", "type": "application/vnd.openstack.identity-v3+json"},
        ],
    });
    match (request.method.as_str(), &request.route()[..]) {
        ("GET", []) => Ok(Reply::new(300, json!({"versions": {"values": [version]}}))),
        ("GET", ["v3"]) => Ok(Reply::ok(json!({"version": version}))),
        ("POST", ["v3", "auth", "tokens"]) => log_in(cloud, &request.body),
        ("GET", ["v3", "auth", "tokens"]) => {
            cloud.identity.token(request.header("x-auth-token"))?;
            let subject = request.header("x-subject-token");
            let Ok(token) = cloud.identity.token(subject) else {
                refuse!(404, "Failed to validate token");
            };
            Ok(Reply::ok(token.body.clone()).header("x-subject-token", subject.unwrap_or_default()))
        }
        ("GET", ["v3", "auth", "catalog"]) => {
            let caller = cloud.identity.caller(request)?;
            Ok(Reply::ok(json!({"catalog": catalog(cloud, &caller.project)})))
        }
        _ => Err(Refusal::no_route()),
    }
}

fn log_in(cloud: &mut Cloud, body: &Value) -> Result {
    let auth = body.get("auth").ok_or_else(|| expected("auth", "request body"))?;
    let identity = &auth["identity"];
    let method = identity.texts("methods").next().ok_or_else(|| expected("methods", "identity"))?;
    let proof = identity.get(method).ok_or_else(|| expected(method, "identity"))?;
    let by_credential = method == "application_credential";
    let Account { name, ids: mut caller, .. } = cloud.identity.authenticate(method, proof)?.clone();
    match auth.get("scope") {
        Some(_) if by_credential => refuse!(
            401,
            "Error authenticating with application credential: \
             Application credentials cannot request a scope."
        ),
        Some(scope) => match scope.get("project") {
            Some(project) if refers_to(project, "project", &caller.project, &name)? => {}
            _ => return Err(Refusal::unauthorized()),
        },
        None if by_credential => {}
        None => caller.project.clear(),
    }

    let issued = Timestamp::now();
    let expires = issued.checked_add(cloud.options.token_lifetime).unwrap_or(Timestamp::MAX);
    let domain = json!({"id": "default", "name": "Default"});
    let mut token = json!({
        "methods": [method],
        "user": {"domain": domain, "id": caller.user, "name": name, "password_expires_at": null},
        "audit_ids": [hex_id()],
        "issued_at": format!("{issued:.6}"),
        "expires_at": format!("{expires:.6}"),
    });
    if !caller.project.is_empty() {
        let roles = ["admin", "member", "reader"].into_iter().skip(usize::from(!caller.admin));
        token.merge(json!({
            "project": {"domain": domain, "id": caller.project, "name": name},
            "is_domain": false,
            "roles": roles.map(|role| json!({"id": role, "name": role})).collect::<Value>(),
            "catalog": catalog(cloud, &caller.project),
        }));
    }
    if by_credential {
        token["application_credential"] = json!({
            "id": cloud.identity.credential_id, "name": CREDENTIAL_NAME, "restricted": true,
        });
    }
    let (id, body) = (format!("gAAAAA{}{}", hex_id(), hex_id()), json!({"token": token}));
    cloud.identity.tokens.retain(|_, token| token.expires > issued);
    cloud.identity.tokens.insert(id.clone(), Token { caller, expires, body: body.clone() });
    Ok(Reply::new(201, body).header("x-subject-token", id))
}

fn catalog(cloud: &Cloud, project: &str) -> Value {
    let entry = |service: Service| {
        let name = service.code_name();
        let url = cloud.service_url(service) + &service.catalog_path(project);
        let endpoints = ["public", "internal"].map(|interface| {
            json!({
                "id": format!("{name}-{interface}"),
                "interface": interface,
                "region": REGION,
                "region_id": REGION,
                "url": url,
            })
        });
        json!({"id": name, "name": name, "type": service.catalog_type(), "endpoints": endpoints})
    };
    let left_out = &cloud.options.without_services;
    Service::ALL.into_iter().filter(|service| !left_out.contains(service)).map(entry).collect()
}

pub(super) fn clouds_yaml(cloud: &Cloud) -> String {
    let identity = &cloud.identity;
    let auth_url = cloud.service_url(Service::Identity) + "/v3";
    // A JSON string is a YAML string too, whatever it holds.
    let entry = |name: &str, auth_type: &str, auth: &[(&str, &str)]| {
        let mut text = format!(
            "  {}:\n    auth_type: {auth_type}\n    region_name: {REGION}\n    interface: public\n    \
             identity_api_version: 3\n    auth:\n      auth_url: {}\n",
            json!(name),
            json!(auth_url),
        );
        text.extend(auth.iter().map(|(key, value)| format!("      {key}: {}\n", json!(value))));
        text
    };
    let mut yaml = String::from("clouds:\n");
    for account in &identity.accounts {
        let auth = [
            ("username", account.name.as_str()),
            ("password", &account.password),
            ("project_name", &account.name),
            ("user_domain_name", "Default"),
            ("project_domain_name", "Default"),
        ];
        yaml += &entry(account.cloud_name(), "password", &auth);
    }
    let auth = [
        ("application_credential_id", identity.credential_id.as_str()),
        ("application_credential_secret", &identity.credential_secret),
    ];
    yaml + &entry("lab-appcred", "v3applicationcredential", &auth)
}

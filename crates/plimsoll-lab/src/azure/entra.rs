//! Entra ID: applications, their credentials, and the tokens that they get.

use std::collections::HashMap;

use serde_json::json;

use super::assertion::{self, Trusted};
use super::cloud::Cloud;
use super::json::{Json, guid};
use super::wire::{Door, Reply, Request, Result, refuse};
use super::{CLIENT, SECRET_PREFIX, TENANT};
use crate::serving::Simulated;

pub(super) const PROBE_CLIENT: &str = "c11e4701-0000-4000-8000-000000000000";
const JWT_BEARER: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const AUDIENCES: [&str; 6] = [
    "https://management.azure.com",
    "https://management.core.windows.net",
    "https://management.chinacloudapi.cn",
    "https://management.core.chinacloudapi.cn",
    "https://management.usgovcloudapi.net",
    "https://management.core.usgovcloudapi.net",
];

pub(super) struct Application {
    pub secret: String,
    pub federated_token: String,
    pub certificates: Vec<Trusted>,
}

#[derive(Default)]
pub(super) struct Directory {
    applications: HashMap<String, Application>,
    /// Each token's client, and whether it has expired.
    pub tokens: HashMap<String, (String, bool)>,
    /// Each principal, and whether the whole directory has heard of it yet.
    pub principals: HashMap<String, bool>,
}

impl Directory {
    pub(super) fn seeded() -> Self {
        let mut directory = Self::default();
        directory.application(CLIENT);
        directory.application(PROBE_CLIENT);
        directory
    }

    /// Makes it if need be.
    pub(super) fn application(&mut self, client: &str) -> &mut Application {
        self.applications.entry(client.to_lowercase()).or_insert_with(|| Application {
            secret: new_secret(),
            federated_token: new_secret(),
            certificates: Vec::new(),
        })
    }

    /// The client whose token a request bears.
    pub(super) fn bearer(&self, request: &Request) -> Result<&str> {
        let header = request.header("authorization").and_then(|it| it.strip_prefix("Bearer "));
        let Some(token) = header else {
            refuse!(
                401,
                AuthenticationFailed,
                "The 'Authorization' header is missing or malformed."
            );
        };
        match self.tokens.get(token) {
            Some((client, false)) => Ok(client),
            Some(_) => refuse!(401, ExpiredAuthenticationToken, "The access token has expired."),
            None => refuse!(401, InvalidAuthenticationToken, "The access token is invalid."),
        }
    }
}

fn new_secret() -> String {
    format!("{SECRET_PREFIX}{}", guid())
}

pub(super) fn answer(cloud: &mut Cloud, request: &Request) -> Result {
    match (request.door, request.method.as_str(), &request.route()[..]) {
        (Door::Metadata, "GET", ["metadata", "identity", "oauth2", "token"]) => {
            managed_identity(cloud, request)
        }
        (Door::Public, _, [tenant, ..]) if !tenant.eq_ignore_ascii_case(TENANT) => {
            refuse!(400, invalid_request, "AADSTS90002: Tenant '{tenant}' not found.")
        }
        (Door::Public, "GET", [_, "v2.0", ".well-known", "openid-configuration"]) => {
            let base = format!("{}/{TENANT}", request.origin);
            let configuration = json!({
                "issuer": format!("{base}/v2.0"),
                "authorization_endpoint": format!("{base}/oauth2/v2.0/authorize"),
                "token_endpoint": format!("{base}/oauth2/v2.0/token"),
            });
            Ok(Reply::new(200, configuration))
        }
        (Door::Public, "POST", [_, "oauth2", "v2.0", "token"]) => log_in(cloud, request),
        _ => refuse!(404, not_found, "There is no such endpoint."),
    }
}

fn log_in(cloud: &mut Cloud, request: &Request) -> Result {
    let form = &request.body;
    let (client, scope) = (form.text("client_id").to_lowercase(), form.text("scope"));
    if form.text("grant_type") != "client_credentials" {
        refuse!(400, unsupported_grant_type, "AADSTS70003: The grant type is not supported.");
    }
    let Some(application) = cloud.directory.applications.get(&client) else {
        refuse!(
            400,
            unauthorized_client,
            "AADSTS700016: Application with identifier '{client}' was not found in the directory."
        );
    };
    match (form.text("client_secret"), form.text("client_assertion")) {
        ("", "") => refuse!(
            401,
            invalid_client,
            "AADSTS7000216: 'client_assertion' or 'client_secret' is required."
        ),
        (secret, "") if secret == application.secret => {}
        (_, "") => refuse!(401, invalid_client, "AADSTS7000215: Invalid client secret provided."),
        _ if form.text("client_assertion_type") != JWT_BEARER => {
            refuse!(
                400,
                invalid_request,
                "AADSTS900144: 'client_assertion_type' is missing or wrong."
            )
        }
        (_, token) if token.trim() == application.federated_token => {}
        (_, token) => {
            let endpoint = format!("{}{}", request.origin, request.path);
            assertion::verify(token, &application.certificates, &client, &endpoint)?;
        }
    }
    let Some(audience) = scope.strip_suffix("/.default") else {
        refuse!(400, invalid_scope, "AADSTS1002012: The scope {scope} must end in /.default.");
    };
    let token = issue(cloud, request, client, audience)?;
    let seconds = cloud.options.token_lifetime.as_secs();
    let body = json!({
        "token_type": "Bearer", "access_token": token,
        "expires_in": seconds, "ext_expires_in": seconds,
    });
    Ok(Reply::new(200, body))
}

fn managed_identity(cloud: &mut Cloud, request: &Request) -> Result {
    let (client, resource) = (request.param("client_id").to_lowercase(), request.param("resource"));
    // The second header is App Service's form of the same protocol.
    if request.header("metadata") != Some("true") && request.header("x-identity-header").is_none() {
        refuse!(400, invalid_request, "Required metadata header not specified");
    }
    if !cloud.directory.applications.contains_key(&client) {
        refuse!(400, invalid_request, "Identity not found");
    }
    let token = issue(cloud, request, client.clone(), resource)?;
    let seconds = cloud.options.token_lifetime.as_secs();
    let expiry = jiff::Timestamp::now().as_second().saturating_add_unsigned(seconds);
    let body = json!({
        "token_type": "Bearer", "access_token": token, "client_id": client, "resource": resource,
        "expires_in": seconds.to_string(), "expires_on": expiry.to_string(),
    });
    Ok(Reply::new(200, body))
}

fn issue(cloud: &mut Cloud, request: &Request, client: String, audience: &str) -> Result<String> {
    let audience = audience.trim_end_matches('/');
    if !AUDIENCES.contains(&audience) && audience != request.origin {
        refuse!(
            400,
            invalid_resource,
            "AADSTS500011: The resource principal named {audience} was not found in the tenant."
        );
    }
    let (token, lifetime) = (new_secret(), cloud.options.token_lifetime);
    cloud.directory.tokens.insert(token.clone(), (client, false));
    let key = token.clone();
    cloud.after(lifetime, move |cloud| {
        cloud.directory.tokens.entry(key.clone()).and_modify(|(_, expired)| *expired = true);
        cloud.after(lifetime, move |cloud| drop(cloud.directory.tokens.remove(&key)));
    });
    Ok(token)
}

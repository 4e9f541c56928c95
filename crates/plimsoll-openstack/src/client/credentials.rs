//! What a clouds.yaml entry means: where to log in, as whom, and which endpoints to use.

use std::collections::BTreeMap;
use std::fmt;

use plimsoll_client::Trust;
use plimsoll_core::Failure;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::clouds_yaml::Entry;
use super::service::{Root, Service};
use super::{Fingerprint, invalid};

#[derive(Clone)]
pub(crate) struct Credentials {
    pub(super) keystone: Root,
    pub(super) login: Login,
    pub(super) region: Option<String>,
    pub(super) endpoints: BTreeMap<Service, Endpoint>,
    pub(super) trust: Trust,
    /// Whether the entry names a CA or certificate file, which we never open.
    pub(super) names_files: bool,
}

#[derive(Clone)]
pub(super) struct Login {
    /// The password, the application credential's secret, or the token.
    pub(super) secret: SecretString,
    /// The request for a token. `None` if `secret` is a token to use as it is.
    pub(super) request: Option<SecretString>,
}

/// How a service's URL is found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Endpoint {
    Interface(&'static str),
    Override(String),
}

impl Credentials {
    /// Reads the entry `cloud`. `region`, if given, replaces the entry's own.
    pub(crate) fn parse(
        clouds_yaml: &[u8],
        cacert: Option<&[u8]>,
        cloud: &str,
        region: Option<&str>,
    ) -> Result<Self, Failure> {
        let mut entry = Entry::read(clouds_yaml, cloud)?;
        let region = entry.choose_region(region);
        let trust = Trust::from_pem(cacert.unwrap_or_default(), "the Secret's cacert")?;
        Self::from_entry(&entry, region, trust)
            .map_err(|problem| invalid(format!("cloud {cloud:?} in clouds.yaml {problem}")))
    }

    fn from_entry(entry: &Entry, region: Option<String>, trust: Trust) -> Result<Self, Problem> {
        let auth_url = entry.get(&["auth_url"]).ok_or_else(|| match entry.get(&["profile"]) {
            Some(_) => "has no auth.auth_url (vendor profiles are not read)",
            None => "has no auth.auth_url",
        })?;
        let auth_url = auth_url.replace("{region_name}", region.as_deref().unwrap_or_default());
        let insecure =
            flag(entry, "verify")? == Some(false) || flag(entry, "insecure")? == Some(true);
        Ok(Self {
            keystone: Root::identity(&auth_url).ok_or_else(|| bad_url("auth_url"))?,
            login: Login::from_entry(entry)?,
            region,
            endpoints: Service::ALL
                .into_iter()
                .map(|service| Ok((service, Endpoint::from_entry(entry, service)?)))
                .collect::<Result<_, Problem>>()?,
            trust: if insecure { Trust::Anything } else { trust },
            names_files: entry.get(&["cacert", "cert"]).is_some(),
        })
    }

    /// Equal for credentials that mean the same, however they were written.
    pub(super) fn fingerprint(&self) -> Fingerprint {
        let Self { keystone, login, region, endpoints, trust, names_files } = self;
        Fingerprint::of([
            keystone.as_str().as_bytes(),
            login.request.as_ref().unwrap_or(&login.secret).expose_secret().as_bytes(),
            format!("{region:?} {endpoints:?} {names_files}").as_bytes(),
            trust.fingerprint().as_ref(),
        ])
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials")
            .field("auth_url", &self.keystone.as_str())
            .field("region", &self.region)
            .finish_non_exhaustive()
    }
}

/// The end of a sentence that begins with the entry's name.
type Problem = String;

fn bad_url(key: &str) -> Problem {
    format!("needs {key} to be an http:// or https:// URL with no user, query or fragment")
}

fn flag(entry: &Entry, key: &str) -> Result<Option<bool>, Problem> {
    match entry.get(&[key]).map(|value| value.trim().to_ascii_lowercase()).as_deref() {
        None => Ok(None),
        Some("true" | "yes" | "y" | "on" | "1") => Ok(Some(true)),
        Some("false" | "no" | "n" | "off" | "0") => Ok(Some(false)),
        Some(_) => {
            Err(format!("needs {key} to be true or false (a CA goes in the Secret's cacert key)"))
        }
    }
}

impl Endpoint {
    fn from_entry(entry: &Entry, service: Service) -> Result<Self, Problem> {
        let own = |setting: &str| {
            service.types().iter().find_map(|kind| {
                let key = format!("{}_{setting}", kind.replace('-', "_"));
                entry.get(&[&key]).map(|value| (key, value))
            })
        };
        if let Some((key, url)) = own("endpoint_override") {
            Root::of(service, url, "project").ok_or_else(|| bad_url(&key))?;
            return Ok(Self::Override(url.to_owned()));
        }
        // Where both are set, `endpoint_type` is the one that the predecessor obeyed.
        let keys = ["endpoint_type", "interface"];
        let interface = keys.into_iter().find_map(own).map(|(_, value)| value);
        let interface = interface.or_else(|| entry.get(&keys)).unwrap_or("public");
        let interface = interface.trim().to_ascii_lowercase();
        ["public", "internal", "admin"]
            .into_iter()
            .find(|known| *known == interface.trim_end_matches("url"))
            .map(Self::Interface)
            .ok_or_else(|| "needs its interface to be public, internal or admin".into())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum AuthType {
    Password,
    ApplicationCredential,
    Token,
}

impl AuthType {
    fn secret_keys(self) -> &'static [&'static str] {
        match self {
            Self::Password => &["password"],
            Self::ApplicationCredential => &["application_credential_secret"],
            Self::Token => &["token", "auth_token"],
        }
    }

    /// The type to use and its secret. `password` is every tool's default, so it gives way when
    /// the entry holds only another kind of secret.
    fn choose(entry: &Entry) -> Result<(Self, &str), Problem> {
        let named = entry.get(&["auth_type", "auth_plugin"]).unwrap_or("password");
        let named = named.trim().to_ascii_lowercase();
        let candidates: &[Self] = match named.strip_prefix("v3").unwrap_or(&named) {
            "password" => &[Self::Password, Self::ApplicationCredential, Self::Token],
            "applicationcredential" => &[Self::ApplicationCredential],
            "token" => &[Self::Token],
            _ => {
                let is_word = named.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                let shown = if is_word { format!(" {named}") } else { String::new() };
                return Err(format!(
                    "has the unsupported auth_type{shown}; use password, token or \
                     v3applicationcredential"
                ));
            }
        };
        let found = candidates.iter().find_map(|&c| Some((c, entry.get(c.secret_keys())?)));
        found.ok_or_else(|| {
            let keys: Vec<_> = candidates.iter().map(|c| c.secret_keys()[0]).collect();
            format!("has no {} (quote a value that starts with punctuation)", keys.join(" or "))
        })
    }
}

impl Login {
    fn from_entry(entry: &Entry) -> Result<Self, Problem> {
        let (auth_type, secret) = AuthType::choose(entry)?;
        let (method, proof) = match auth_type {
            AuthType::Password => {
                let mut user = user(entry)?;
                user["password"] = secret.into();
                ("password", json!({ "user": user }))
            }
            AuthType::ApplicationCredential => {
                ("application_credential", application_credential(entry, secret)?)
            }
            AuthType::Token if secret.trim().bytes().all(|b| b.is_ascii_graphic()) => {
                ("token", json!({ "id": secret.trim() }))
            }
            AuthType::Token => return Err("has a token with characters that no token has".into()),
        };
        let mut auth = json!({ "identity": { "methods": [method], method: proof } });
        // An application credential is bound to its project, and Keystone refuses any scope.
        if auth_type != AuthType::ApplicationCredential {
            match scope(entry)? {
                Some(scope) => auth["scope"] = scope,
                // Exchanging the token would lose the project that it has.
                None if auth_type == AuthType::Token => {
                    return Ok(Self { secret: secret.trim().into(), request: None });
                }
                None => {}
            }
        }
        let request = json!({ "auth": auth }).to_string();
        Ok(Self { secret: secret.into(), request: Some(request.into()) })
    }
}

fn application_credential(entry: &Entry, secret: &str) -> Result<Value, Problem> {
    if let Some(id) = entry.get(&["application_credential_id"]) {
        return Ok(json!({ "id": id, "secret": secret }));
    }
    let name = entry
        .get(&["application_credential_name"])
        .ok_or("has no application_credential_id or application_credential_name")?;
    Ok(json!({ "name": name, "secret": secret, "user": user(entry)? }))
}

fn user(entry: &Entry) -> Result<Value, Problem> {
    if let Some(id) = entry.get(&["user_id"]) {
        return Ok(json!({ "id": id }));
    }
    let name = entry.get(&["username", "user_name"]).ok_or("has no username or user_id")?;
    Ok(json!({ "name": name, "domain": domain(entry, "user", "project")? }))
}

fn scope(entry: &Entry) -> Result<Option<Value>, Problem> {
    if let Some(id) = entry.get(&["trust_id"]) {
        return Ok(Some(json!({ "OS-TRUST:trust": { "id": id } })));
    }
    if let Some(id) = entry.get(&["project_id", "tenant_id"]) {
        return Ok(Some(json!({ "project": { "id": id } })));
    }
    let Some(name) = entry.get(&["project_name", "tenant_name"]) else { return Ok(None) };
    Ok(Some(json!({ "project": { "name": name, "domain": domain(entry, "project", "user")? } })))
}

/// The domain of the user or the project: its own, else the common one, else the other's.
fn domain(entry: &Entry, owner: &str, other: &str) -> Result<Value, Problem> {
    [&format!("{owner}_domain"), "domain", "default_domain", &format!("{other}_domain")]
        .into_iter()
        .find_map(|stem| {
            let (id, name) = (format!("{stem}_id"), format!("{stem}_name"));
            // Of the bare stems only `default_domain` is a setting, and it is an id.
            let by_id = entry.get(&[&id, stem]).map(|id| json!({ "id": id }));
            by_id.or_else(|| entry.get(&[&name]).map(|name| json!({ "name": name })))
        })
        .ok_or_else(|| {
            format!("names its {owner} but has no {owner}_domain_name or {owner}_domain_id")
        })
}

//! Which registry is ours, how each one is reached, and who is told the password.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use plimsoll_core::{Failure, Impact};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::{Host, Url};

/// A registry and a path in it, such as `registry.example:5000/team/modules`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub host: String,
    pub path: String,
    /// Whether it has no TLS, if the text said.
    plain: Option<bool>,
    loopback: bool,
}

impl Place {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (plain, rest) = match text.trim().split_once("://") {
            Some(("http", rest)) => (Some(true), rest),
            Some(("https", rest)) => (Some(false), rest),
            Some(_) => return None,
            None => (None, text.trim()),
        };
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let fits = host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c));
        let loopback = match Url::parse(&format!("https://{host}")).ok().filter(|_| fits)?.host()? {
            Host::Domain(name) => name == "localhost" || name.ends_with(".localhost"),
            Host::Ipv4(ip) => ip.is_loopback(),
            Host::Ipv6(ip) => ip.is_loopback(),
        };
        Some(Self { host: host.to_lowercase(), path: join(path, ""), plain, loopback })
    }

    fn is_plain(&self) -> bool {
        self.plain.unwrap_or(self.loopback)
    }
}

pub(super) fn join(first: &str, second: &str) -> String {
    let parts = first.split('/').chain(second.split('/')).filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join("/")
}

/// The configured registry and its credentials. It has no `Debug`, so that it cannot be logged.
#[derive(Default)]
pub(super) struct Access {
    home: Option<Place>,
    login: Option<(String, SecretString)>,
}

#[derive(Deserialize)]
struct DockerConfig {
    auths: BTreeMap<String, Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    username: String,
    password: String,
    auth: String,
}

impl Access {
    pub(super) fn anonymous(registry: Option<&str>, subpath: &str) -> Result<Self, Failure> {
        let Some(registry) = registry else { return Ok(Self::default()) };
        let place = Place::parse(registry)
            .ok_or_else(|| invalid("the registry is not given as HOST[:PORT][/PATH]"))?;
        Ok(Self { home: Some(Place { path: join(&place.path, subpath), ..place }), login: None })
    }

    pub(super) fn from_docker_config(config: &[u8], subpath: &str) -> Result<Self, Failure> {
        let config: DockerConfig = serde_json::from_str(&encoding_rs::UTF_8.decode(config).0)
            .map_err(|error| unreadable(&error))?;
        let entries: Vec<_> = config.auths.into_iter().collect();
        let [(registry, entry)] = entries.as_slice() else {
            return Err(invalid(format!("it names {} registries instead of one", entries.len())));
        };
        let login = if entry.auth.is_empty() {
            (entry.username.clone(), entry.password.as_str().into())
        } else {
            let decoded = BASE64_STANDARD.decode(entry.auth.trim()).unwrap_or_default();
            let pair = String::from_utf8_lossy(&decoded);
            // `echo user:password | base64` leaves a line break.
            let (user, password) = (pair.trim_end_matches(['\r', '\n']).split_once(':'))
                .ok_or_else(|| invalid("its `auth` is not USER:PASSWORD in base64"))?;
            (user.to_owned(), password.into())
        };
        let login = Some(login).filter(|(user, _)| !user.is_empty());
        Ok(Self { login, ..Self::anonymous(Some(registry), subpath)? })
    }

    /// The configured registry, without a scheme.
    pub(super) fn repo(&self) -> Result<String, Failure> {
        let home = self.home.as_ref().ok_or_else(|| {
            invalid("no registry is set: give --oci-registry-host or --oci-registry-cred-secret")
        })?;
        Ok(join(&home.host, &home.path))
    }

    /// Whether to go without TLS to `place`, and what to log in with. The credentials go to
    /// their own registry alone, and never in the clear unless their Secret says so.
    pub(super) fn to(&self, place: &Place) -> (bool, Option<HeaderValue>) {
        let Some(home) = self.home.as_ref().filter(|home| home.host == place.host) else {
            return (place.is_plain(), None);
        };
        let plain = place.plain.unwrap_or(home.is_plain());
        let login = self.login.as_ref().filter(|_| !plain || home.is_plain());
        let basic = |(user, password): &(String, SecretString)| {
            let pair = BASE64_STANDARD.encode(format!("{user}:{}", password.expose_secret()));
            HeaderValue::try_from(format!("Basic {pair}")).ok()
        };
        (plain, login.and_then(basic))
    }

    /// Changes whenever a failure might no longer recur.
    pub(super) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        let login = self.login.as_ref().map(|(user, password)| (user, password.expose_secret()));
        (&self.home, login).hash(&mut hasher);
        hasher.finish()
    }
}

fn unreadable(error: &serde_json::Error) -> Failure {
    // The parser's words about syntax quote nothing; its others may quote a password.
    let words = error.to_string();
    let problem = match words.split_once(" at line ") {
        Some((words, _)) if !error.is_data() => format!("it is not JSON ({words})"),
        _ => "`auths` must map a registry to a `username` and `password`, or an `auth`".into(),
    };
    invalid(format!(".dockerconfigjson is invalid at line {}: {problem}", error.line()))
}

pub(super) fn invalid(problem: impl AsRef<str>) -> Failure {
    Failure::permanent("InvalidRegistryConfig", problem).with_impact(Impact::Unseen)
}

//! A raw JSON client with which tests look at a cloud, simulated or real.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::{HeaderMap, HeaderName, Method};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::Service;
use super::store::Doc;

pub(super) const USER_AGENT: &str = "plimsoll-probe";
const DEADLINE: Duration = Duration::from_secs(60);
const MAX_PAGES: usize = 10_000;

/// Every kind of thing that a project can hold, but for pool members, which are listed by pool.
const HOLDINGS: [(&str, Service, &str); 15] = [
    ("network", Service::Network, "/v2.0/networks"),
    ("subnet", Service::Network, "/v2.0/subnets"),
    ("router", Service::Network, "/v2.0/routers"),
    ("port", Service::Network, "/v2.0/ports"),
    ("trunk", Service::Network, "/v2.0/trunks"),
    ("floating-ip", Service::Network, "/v2.0/floatingips"),
    ("security-group", Service::Network, "/v2.0/security-groups"),
    ("security-group-rule", Service::Network, "/v2.0/security-group-rules"),
    ("server", Service::Compute, "/servers/detail"),
    ("server-group", Service::Compute, "/os-server-groups"),
    ("volume", Service::Volume, "/volumes"),
    ("load-balancer", Service::LoadBalancer, "/v2.0/lbaas/loadbalancers"),
    ("listener", Service::LoadBalancer, "/v2.0/lbaas/listeners"),
    ("pool", Service::LoadBalancer, "/v2.0/lbaas/pools"),
    ("health-monitor", Service::LoadBalancer, "/v2.0/lbaas/healthmonitors"),
];

/// A cloud's reply, whatever its status.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Answer {
    /// The HTTP status.
    pub status: u16,
    /// The HTTP headers.
    pub headers: HeaderMap,
    /// Null if empty, and a string if it is not JSON.
    pub body: Value,
}

impl Answer {
    /// The body of a success, else an error that quotes it.
    pub fn ok(self) -> Result<Value> {
        ensure!((200..300).contains(&self.status), "status {}: {}", self.status, self.body);
        Ok(self.body)
    }
}

/// One resource in a [`Probe::inventory`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Item {
    /// One of `network`, `subnet`, `router`, `port`, `trunk`, `floating-ip`, `security-group`,
    /// `security-group-rule`, `server`, `server-group`, `volume`, `load-balancer`, `listener`,
    /// `pool`, `member` and `health-monitor`.
    pub kind: &'static str,
    /// For a floating IP, its address.
    pub name: String,
    /// The cloud's id.
    pub id: String,
}

#[derive(Clone)]
struct Session {
    token: String,
    details: Value,
}

/// Logs in when first used, and again when its token is refused. Asks Nova for its latest
/// microversion. Paths are relative to the catalog URL, and may have a query.
pub struct Probe {
    http: reqwest::Client,
    /// The cloud's entry in clouds.yaml.
    entry: Value,
    headers: HeaderMap,
    session: Mutex<Option<Session>>,
}

impl Probe {
    /// A client for one cloud of a clouds.yaml, with a password or an application credential.
    /// `ca_pem` replaces the system's roots.
    pub fn new(clouds_yaml: &str, cloud: &str, ca_pem: Option<&str>) -> Result<Self> {
        // The parser's message would quote the file, secrets included.
        let file: Value = serde_saphyr::from_str(clouds_yaml.trim_start_matches('\u{feff}'))
            .ok()
            .context("clouds.yaml is not valid YAML")?;
        let entry = file["clouds"].get(cloud);
        let entry = entry.with_context(|| format!("clouds.yaml has no cloud {cloud:?}"))?.clone();
        let url = url::Url::parse(entry["auth"].text("auth_url"))
            .with_context(|| format!("the cloud {cloud:?} has no valid auth_url"))?;
        let mut http = reqwest::Client::builder()
            .user_agent(USER_AGENT)
            .timeout(DEADLINE)
            // Real services close idle connections just as they are reused.
            .pool_max_idle_per_host(0);
        if matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")) {
            http = http.no_proxy();
        }
        if let Some(pem) = ca_pem {
            http = http.tls_certs_only(reqwest::Certificate::from_pem_bundle(pem.as_bytes())?);
        }
        let headers = HeaderMap::new();
        Self { http: http.build()?, entry, headers, session: Mutex::default() }
            .with_header("x-openstack-nova-api-version", "latest")
    }

    /// Sends this header with every call, in place of the probe's own.
    pub fn with_header(mut self, name: &str, value: &str) -> Result<Self> {
        self.headers.insert(HeaderName::try_from(name)?, value.try_into()?);
        Ok(self)
    }

    /// The id of the project that the credentials lead to.
    pub async fn project_id(&self) -> Result<String> {
        Ok(self.session().await?.details["project"].id().into())
    }

    /// Sends a GET.
    pub async fn get(&self, service: Service, path: &str) -> Result<Answer> {
        self.call(Method::GET, service, path, None).await
    }

    /// Sends a POST.
    pub async fn post(&self, service: Service, path: &str, body: Value) -> Result<Answer> {
        self.call(Method::POST, service, path, Some(&body)).await
    }

    /// Sends a PUT.
    pub async fn put(&self, service: Service, path: &str, body: Value) -> Result<Answer> {
        self.call(Method::PUT, service, path, Some(&body)).await
    }

    /// Sends a DELETE.
    pub async fn delete(&self, service: Service, path: &str) -> Result<Answer> {
        self.call(Method::DELETE, service, path, None).await
    }

    /// The entries of all pages of a list.
    pub async fn list(&self, service: Service, path: &str) -> Result<Vec<Value>> {
        let collection = path.split_once('?').map_or(path, |(collection, _)| collection);
        let (mut entries, mut page) = (Vec::new(), path.to_owned());
        for _ in 0..MAX_PAGES {
            let body =
                self.get(service, &page).await?.ok().with_context(|| format!("GET {page}"))?;
            let key = body.keys().find(|key| body[key].is_array() && !key.ends_with("links"));
            let key = key.with_context(|| format!("GET {page} gave no list"))?;
            entries.extend_from_slice(body.items(key));
            let link = body.items(&format!("{key}_links")).iter().find(|it| it["rel"] == "next");
            let next = link.map(|link| link.text("href")).or(body.given("next"));
            // Only the link's query is taken, so the token stays with the catalog's host.
            match next.and_then(|next| next.split_once('?')) {
                Some((_, query)) => page = format!("{collection}?{query}"),
                None => return Ok(entries),
            }
        }
        bail!("{path} has more than {MAX_PAGES} pages")
    }

    /// Everything that the project holds, except the `default` security group and its rules,
    /// which Neutron makes unasked.
    pub async fn inventory(&self) -> Result<BTreeSet<Item>> {
        let project = self.project_id().await?;
        let mut inventory = BTreeSet::new();
        let mut default_group = None;
        for (kind, service, path) in HOLDINGS {
            if !self.offers(service, path).await? {
                continue;
            }
            for doc in self.list(service, path).await?.iter().filter(|doc| owned(doc, &project)) {
                match kind {
                    "security-group" if doc["name"] == "default" => {
                        default_group = Some(doc.id().to_owned());
                        continue;
                    }
                    "security-group-rule"
                        if doc.given("security_group_id") == default_group.as_deref() =>
                    {
                        continue;
                    }
                    // A real Nova goes on listing a deleted server for a few seconds.
                    "server" if doc["status"] == "DELETED" => continue,
                    "pool" => {
                        let members =
                            self.list(service, &format!("{path}/{}/members", doc.id())).await?;
                        inventory.extend(members.iter().map(|member| item("member", member)));
                    }
                    _ => {}
                }
                inventory.insert(item(kind, doc));
            }
        }
        Ok(inventory)
    }

    /// A service's URL in the catalog.
    pub async fn url(&self, service: Service) -> Result<String> {
        let endpoint = self.endpoint(&self.session().await?, service);
        endpoint.with_context(|| format!("the catalog has no {service:?}"))
    }

    /// A cloud need not have every service, nor Neutron every extension.
    async fn offers(&self, service: Service, path: &str) -> Result<bool> {
        if self.endpoint(&self.session().await?, service).is_none() {
            return Ok(false);
        }
        Ok(service != Service::Network
            || self.get(service, &format!("{path}?limit=1")).await?.status != 404)
    }

    async fn call(
        &self,
        method: Method,
        service: Service,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Answer> {
        let attempt = async || {
            let session = self.session().await?;
            let endpoint = self.endpoint(&session, service);
            let endpoint = endpoint.with_context(|| format!("the catalog has no {service:?}"))?;
            let request = self.http.request(method.clone(), endpoint + path);
            let request =
                request.header("x-auth-token", session.token).headers(self.headers.clone());
            send(request, body).await.with_context(|| format!("{method} {path}"))
        };
        let answer = attempt().await?;
        if answer.status != 401 {
            return Ok(answer);
        }
        *self.session.lock().await = None;
        attempt().await
    }

    fn endpoint(&self, session: &Session, service: Service) -> Option<String> {
        let region = self.entry.given("region_name");
        let interface = self.entry.given("interface").unwrap_or("public");
        let offers = |entry: &&Value| {
            entry["type"] == service.catalog_type()
                || (service == Service::Volume && entry["type"] == "block-storage")
        };
        let entries = session.details.items("catalog").iter().filter(offers);
        entries
            .flat_map(|entry| entry.items("endpoints"))
            .find(|it| it["interface"] == interface && region.is_none_or(|r| it["region_id"] == r))
            .map(|endpoint| endpoint.text("url").trim_end_matches('/').into())
    }

    async fn session(&self) -> Result<Session> {
        let mut cached = self.session.lock().await;
        if let Some(session) = &*cached {
            return Ok(session.clone());
        }
        let auth = &self.entry["auth"];
        let root = auth.text("auth_url").trim_end_matches('/').trim_end_matches("/v3");
        let request = self.http.post(format!("{root}/v3/auth/tokens"));
        let answer = send(request, Some(&login(auth))).await.context("cannot reach Keystone")?;
        let token = answer.headers.get("x-subject-token").cloned();
        let details = answer.ok().context("cannot log in")?["token"].clone();
        let token = token.context("Keystone gave no token")?.to_str()?.to_owned();
        Ok(cached.insert(Session { token, details }).clone())
    }
}

/// A list entry that names no project is in a list of the caller's own things.
fn owned(doc: &Value, project: &str) -> bool {
    doc["project_id"].as_str().is_none_or(|owner| owner == project)
}

fn item(kind: &'static str, doc: &Value) -> Item {
    let name = doc.given("floating_ip_address").unwrap_or(doc.text("name"));
    Item { kind, name: name.into(), id: doc.id().into() }
}

fn login(auth: &Value) -> Value {
    let reference = |id: &str, name: &str, domain: &str| match auth.given(id) {
        Some(id) => json!({"id": id}),
        None => {
            let domain = match auth.given(&format!("{domain}_id")).or(auth.given("domain_id")) {
                Some(id) => json!({"id": id}),
                None => {
                    let name = auth.given(&format!("{domain}_name")).or(auth.given("domain_name"));
                    json!({"name": name.unwrap_or("Default")})
                }
            };
            json!({"name": auth[name], "domain": domain})
        }
    };
    let mut user = reference("user_id", "username", "user_domain");
    if let Some(secret) = auth.given("application_credential_secret") {
        let proof = match auth.given("application_credential_id") {
            Some(id) => json!({"id": id, "secret": secret}),
            None => {
                json!({"name": auth["application_credential_name"], "user": user, "secret": secret})
            }
        };
        let methods = ["application_credential"];
        return json!({"auth": {"identity": {"methods": methods, "application_credential": proof}}});
    }
    user["password"] = auth["password"].clone();
    json!({"auth": {
        "identity": {"methods": ["password"], "password": {"user": user}},
        "scope": {"project": reference("project_id", "project_name", "project_domain")},
    }})
}

async fn send(request: reqwest::RequestBuilder, body: Option<&Value>) -> Result<Answer> {
    let request = request.header("accept", "application/json");
    let response = match body {
        Some(body) => request.json(body).send().await?,
        None => request.send().await?,
    };
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    let text = response.text().await?;
    let body = match text.as_str() {
        "" => Value::Null,
        text => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
    };
    Ok(Answer { status, headers, body })
}

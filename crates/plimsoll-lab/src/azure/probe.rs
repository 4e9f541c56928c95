//! A small Resource Manager client for tests, which works on the simulator and on real Azure.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use reqwest::{Method, Response, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::Json;

const CALL_DEADLINE: Duration = Duration::from_secs(60);
/// Real Azure takes a quarter of an hour over some operations.
const OPERATION_DEADLINE: Duration = Duration::from_secs(1800);
const GROUPS_VERSION: &str = "2021-04-01";

/// The api-version for an id that holds this text, in lower case. The first match counts.
const VERSIONS: [(&str, &str); 7] = [
    ("/microsoft.authorization/", "2022-04-01"),
    ("/microsoft.managedidentity/", "2024-11-30"),
    ("/microsoft.storage/", "2023-05-01"),
    ("/privatednszones", "2024-06-01"),
    ("/microsoft.network/", "2023-11-01"),
    ("/microsoft.compute/disks", "2023-10-02"),
    ("/microsoft.compute/", "2024-03-01"),
];

/// The contents of an `azure.json`: where a cloud is, and how to log in to it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Credentials {
    /// The URL of Resource Manager.
    pub endpoint: String,
    /// The URL of the authority.
    pub authority_host: String,
    /// The application's tenant.
    #[serde(rename = "tenantID")]
    pub tenant_id: String,
    /// The application.
    #[serde(rename = "clientID")]
    pub client_id: String,
    /// Its secret.
    pub client_secret: String,
    /// The subscription to work in.
    #[serde(rename = "subscriptionID")]
    pub subscription_id: String,
    /// The location to work in.
    pub location: String,
}

/// Makes, reads and deletes resources by id, and waits for each operation to end.
pub struct Probe {
    http: reqwest::Client,
    credentials: Credentials,
    token: Mutex<String>,
}

impl Probe {
    /// With `ca_pem`, only that is trusted and no proxy is used.
    pub fn new(mut credentials: Credentials, ca_pem: Option<&str>) -> Result<Self> {
        credentials.endpoint = credentials.endpoint.trim_end_matches('/').into();
        let mut http = reqwest::Client::builder()
            .timeout(CALL_DEADLINE)
            .redirect(reqwest::redirect::Policy::none());
        if let Some(pem) = ca_pem {
            let roots = reqwest::Certificate::from_pem_bundle(pem.as_bytes())?;
            http = http.no_proxy().tls_certs_only(roots);
        }
        Ok(Self { http: http.build()?, credentials, token: Mutex::default() })
    }

    /// Nothing if the answer is 404.
    pub async fn get(&self, id: &str) -> Result<Option<Value>> {
        let reply = self.send(Method::GET, &self.url(id), None).await?;
        if reply.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        Ok(Some(accepted(reply).await?.json().await?))
    }

    /// Every page of a list such as `<group>/providers/Microsoft.Compute/disks`.
    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        let (mut entries, mut url) = (Vec::new(), self.url(path));
        while !url.is_empty() {
            let page: Value =
                accepted(self.send(Method::GET, &url, None).await?).await?.json().await?;
            entries.extend_from_slice(page.items("value"));
            url = page.text("nextLink").into();
        }
        Ok(entries)
    }

    /// Gives the resource as it then is.
    pub async fn put(&self, id: &str, body: &Value) -> Result<Value> {
        self.change(Method::PUT, id, Some(body)).await?;
        self.get(id).await?.with_context(|| format!("{id} is gone again"))
    }

    /// Deletes a resource or a whole group.
    pub async fn delete(&self, id: &str) -> Result<()> {
        self.change(Method::DELETE, id, None).await
    }

    /// The ids, in lower case, of the subscription's groups, resources and role assignments.
    pub async fn inventory(&self) -> Result<BTreeSet<String>> {
        let mut ids = BTreeSet::new();
        for list in
            ["resourcegroups", "resources", "providers/Microsoft.Authorization/roleAssignments"]
        {
            let path = format!("/subscriptions/{}/{list}", self.credentials.subscription_id);
            ids.extend(self.list(&path).await?.iter().map(|entry| entry.text("id").to_lowercase()));
        }
        Ok(ids)
    }

    fn url(&self, id: &str) -> String {
        let key = id.to_lowercase();
        let version = VERSIONS.iter().find(|(text, _)| key.contains(text));
        let version = version.map_or(GROUPS_VERSION, |(_, version)| version);
        format!("{}{id}?api-version={version}", self.credentials.endpoint)
    }

    async fn change(&self, method: Method, id: &str, body: Option<&Value>) -> Result<()> {
        let failed = format!("cannot {method} {id}");
        let work = async {
            let reply = accepted(self.send(method, &self.url(id), body).await?).await?;
            let header = |name| Some(reply.headers().get(name)?.to_str().ok()?.to_owned());
            let location = header("location").filter(|_| reply.status() == StatusCode::ACCEPTED);
            match header("azure-asyncoperation").or(location) {
                Some(url) => self.follow(&url).await,
                None => Ok(()),
            }
        };
        tokio::time::timeout(OPERATION_DEADLINE, work)
            .await
            .context(failed.clone())?
            .context(failed)
    }

    async fn follow(&self, url: &str) -> Result<()> {
        let mut pause = Duration::from_millis(50);
        loop {
            let reply = accepted(self.send(Method::GET, url, None).await?).await?;
            let is_running = reply.status() == StatusCode::ACCEPTED;
            let body: Value = reply.json().await.unwrap_or_default();
            match body.text("status") {
                "Failed" | "Canceled" => bail!("the operation failed: {}", body["error"]),
                "Succeeded" | "" if !is_running => return Ok(()),
                _ => tokio::time::sleep(pause).await,
            }
            pause = (pause * 2).min(Duration::from_secs(10));
        }
    }

    async fn send(&self, method: Method, url: &str, body: Option<&Value>) -> Result<Response> {
        let home = format!("{}/", self.credentials.endpoint);
        ensure!(url.starts_with(&home), "{url} is not below {home}");
        let attempt = |token: String| {
            let request = self.http.request(method.clone(), url).bearer_auth(token);
            if let Some(body) = body { request.json(body) } else { request }.send()
        };
        let token = self.token.lock().clone();
        if !token.is_empty() {
            let reply = attempt(token).await?;
            if reply.status() != StatusCode::UNAUTHORIZED {
                return Ok(reply);
            }
        }
        Ok(attempt(self.log_in().await?).await?)
    }

    async fn log_in(&self) -> Result<String> {
        let Credentials { endpoint, authority_host, tenant_id, .. } = &self.credentials;
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .append_pair("client_id", &self.credentials.client_id)
            .append_pair("client_secret", &self.credentials.client_secret)
            .append_pair("scope", &format!("{endpoint}/.default"))
            .finish();
        let url = format!("{}/{tenant_id}/oauth2/v2.0/token", authority_host.trim_end_matches('/'));
        let request =
            self.http.post(url).header("content-type", "application/x-www-form-urlencoded");
        let answer: Value = accepted(request.body(form).send().await?).await?.json().await?;
        let token = answer.text("access_token").to_owned();
        self.token.lock().clone_from(&token);
        Ok(token)
    }
}

async fn accepted(reply: Response) -> Result<Response> {
    let status = reply.status();
    if !status.is_success() {
        bail!("{status}: {}", reply.text().await?);
    }
    Ok(reply)
}

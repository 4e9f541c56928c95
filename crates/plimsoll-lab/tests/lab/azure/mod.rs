//! The simulated Azure, over HTTPS.

mod faults;
mod logins;
mod recordings;
mod resources;
mod scale_sets;

use std::time::Duration;

use plimsoll_lab::azure::{CLIENT, LOCATION, Options, Simulator, TENANT, group_id, resource_id};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

/// A cloud whose operations end only when a test says so, and a client that is logged in.
struct Azure {
    cloud: Simulator,
    http: reqwest::Client,
    token: String,
}

#[derive(Debug)]
struct Answer {
    status: u16,
    headers: HeaderMap,
    body: Value,
}

impl Answer {
    async fn of(request: reqwest::RequestBuilder) -> reqwest::Result<Self> {
        let reply = request.send().await?;
        let (status, headers) = (reply.status().as_u16(), reply.headers().clone());
        Ok(Self {
            status,
            headers,
            body: serde_json::from_slice(&reply.bytes().await?).unwrap_or_default(),
        })
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// The status, and the error code if there is one.
    fn outcome(&self) -> (u16, &str) {
        (self.status, self.body["error"]["code"].as_str().unwrap_or_default())
    }
}

impl Azure {
    async fn empty(change: impl FnOnce(&mut Options)) -> Self {
        let (mut options, hour) = (Options::default(), Duration::from_secs(3600));
        (options.boot_time, options.settle_time) = (hour, hour);
        (options.principal_delay, options.nic_reservation) = (hour, hour);
        change(&mut options);
        let cloud = Simulator::start(options).unwrap();
        let root = reqwest::Certificate::from_pem(cloud.ca_pem().as_bytes()).unwrap();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([root]).build().unwrap();
        let mut azure = Self { cloud, http, token: String::new() };
        let secret = azure.cloud.credentials().client_secret;
        let answer = azure.log_in(&[("client_secret", &secret)]).await;
        azure.token = answer.body["access_token"].as_str().unwrap().into();
        azure
    }

    /// With the group `Lab`, which has the VNet `vnet` with the subnet `a`.
    async fn start(change: impl FnOnce(&mut Options)) -> Self {
        let azure = Self::empty(change).await;
        azure.cloud.put(&group_id("Lab"), located(json!({}))).unwrap();
        azure.cloud.put(&network("virtualNetworks/vnet"), vnet("10.0", &["a"])).unwrap();
        azure
    }

    fn token_url(&self) -> String {
        format!("{}/{TENANT}/oauth2/v2.0/token", self.cloud.url())
    }

    async fn log_in(&self, fields: &[(&str, &str)]) -> Answer {
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .append_pair("client_id", CLIENT)
            .append_pair("scope", "https://management.core.windows.net//.default")
            .extend_pairs(fields)
            .finish();
        let request = self.http.post(self.token_url()).body(form);
        Answer::of(request.header("content-type", "application/x-www-form-urlencoded"))
            .await
            .unwrap()
    }

    /// `target` is an id, perhaps with a query, or a URL that the simulator gave out.
    fn request(&self, method: &str, target: &str, body: &Value) -> reqwest::RequestBuilder {
        let path = target.strip_prefix(self.cloud.url()).unwrap_or(target);
        assert!(path.starts_with('/'), "{target} is not on the simulator");
        let url = format!("{}{path}", self.cloud.url());
        let mut request = self.http.request(method.parse().unwrap(), url).bearer_auth(&self.token);
        if !path.contains("api-version=") {
            request = request.query(&[("api-version", "2023-05-01")]);
        }
        if body.is_null() { request } else { request.json(body) }
    }

    async fn call(&self, method: &str, target: &str, body: Value) -> Answer {
        Answer::of(self.request(method, target, &body)).await.unwrap()
    }

    async fn get(&self, target: &str) -> Answer {
        self.call("GET", target, Value::Null).await
    }

    async fn delete(&self, target: &str) -> Answer {
        self.call("DELETE", target, Value::Null).await
    }

    /// Makes the NIC `<name>` in the subnet `a`, and gives the body of a VM that uses it.
    fn machine(&self, name: &str) -> Value {
        let nic = network(&format!("networkInterfaces/{name}"));
        self.cloud.put(&nic, interface(&network("virtualNetworks/vnet/subnets/a"))).unwrap();
        located(json!({
            "hardwareProfile": {"vmSize": "Standard_D2s_v3"},
            "networkProfile": {"networkInterfaces": [{"id": nic}]},
            "osProfile": {"computerName": name, "adminUsername": "capi", "adminPassword": "unused"},
            "storageProfile": {"imageReference": {"id": "/image"}, "osDisk": {"name": name}},
        }))
    }
}

fn network(path: &str) -> String {
    resource_id("Lab", &format!("Microsoft.Network/{path}"))
}

fn compute(path: &str) -> String {
    resource_id("Lab", &format!("Microsoft.Compute/{path}"))
}

fn located(properties: Value) -> Value {
    json!({"location": LOCATION, "properties": properties})
}

/// `<start>.0.0/16`, whose n-th subnet is `<start>.n.0/24`.
fn vnet(start: &str, subnets: &[&str]) -> Value {
    let subnet = |(n, name)| json!({"name": name, "properties": {"addressPrefix": format!("{start}.{n}.0/24")}});
    let subnets: Vec<_> = subnets.iter().enumerate().map(subnet).collect();
    located(
        json!({"addressSpace": {"addressPrefixes": [format!("{start}.0.0/16")]}, "subnets": subnets}),
    )
}

fn interface(subnet: &str) -> Value {
    located(
        json!({"ipConfigurations": [{"name": "first", "properties": {"subnet": {"id": subnet}}}]}),
    )
}

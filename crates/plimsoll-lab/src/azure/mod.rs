//! A simulated Azure: Resource Manager and the Entra ID token endpoint behind one HTTPS port, and a
//! managed identity endpoint on a second.
//!
//! It follows recordings of real traffic in statuses, polling headers and bodies, and Microsoft's
//! documentation where there is no recording. Nothing boots and no packet moves. A type that it
//! does not know, such as a storage account, is stored as it is sent.
//!
//! A scale set's PUT makes the instances that its capacity lacks, which share the operation's fate.
//! Those that got no host are tried again by the next PUT.
//!
//! It starts with an empty [`SUBSCRIPTION`] and the application [`CLIENT`], which may do anything
//! and has every kind of credential but a certificate. [`LOCATION`] has the zones 1 to 3, and
//! [`ZONELESS_LOCATION`] has none.
//!
//! | VM size | vCPUs | GiB | Notable for |
//! |---|---|---|---|
//! | `Standard_D2s_v3`, `Standard_D4s_v3` | 2, 4 | 8, 16 | ephemeral and ultra disks, encryption at host, accelerated networking |
//! | `Standard_B2s`, `Standard_B2s_v2` | 2 | 4, 8 | only encryption at host |
//! | `Standard_B1s` | 1 | 1 | too small for a node |
//! | `Standard_D2_v2` | 2 | 7 | no trusted launch, premium disk or encryption at host |
//! | `Standard_D2ps_v5` | 2 | 8 | Arm64 |
//! | `Standard_DC2as_v5` | 2 | 8 | confidential |
//!
//! ```
//! use plimsoll_lab::azure::{Effect, Fault, LOCATION, Options, Simulator, group_id};
//!
//! let cloud = Simulator::start(Options::default())?;
//! cloud.put(&group_id("mine"), serde_json::json!({"location": LOCATION}))?;
//! cloud.inject(Fault::new("PUT", "*/virtualMachines/*", Effect::Status(503)).times(1));
//! assert_eq!(cloud.inventory().len(), 1);
//! # anyhow::Ok(())
//! ```

mod access;
mod addresses;
mod assertion;
mod cloud;
mod compute;
mod entra;
mod faults;
mod id;
mod images;
mod json;
mod kinds;
mod levers;
mod links;
mod listing;
mod network;
mod operations;
mod private;
mod probe;
mod removal;
mod roles;
mod server;
mod skus;
mod store;
mod tags;
mod view;
mod wire;
mod writing;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

pub use assertion::ClientCertificate;
pub use faults::{Effect, Fault};
pub use probe::{Credentials, Probe};
pub use server::Call;

use crate::serving;
pub use crate::serving::Injected;

/// The only tenant.
pub const TENANT: &str = "7e4a4701-0000-4000-8000-000000000001";
/// The subscription that exists from the start.
pub const SUBSCRIPTION: &str = "00000000-0000-0000-0000-000000000000";
/// The client id of the application that exists from the start.
pub const CLIENT: &str = "c11e4701-0000-4000-8000-000000000001";
/// A location with availability zones.
pub const LOCATION: &str = "eastus";
/// A location without availability zones.
pub const ZONELESS_LOCATION: &str = "westcentralus";
/// How every access token, client secret and federated token that the simulator makes up begins,
/// so that a test can search for them all.
pub const SECRET_PREFIX: &str = "simulated-secret-";

/// The id of a resource group in [`SUBSCRIPTION`].
pub fn group_id(group: &str) -> String {
    format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/{group}")
}

/// The id of a resource in [`SUBSCRIPTION`]. `path` is such as `Microsoft.Compute/disks/a`.
pub fn resource_id(group: &str, path: &str) -> String {
    format!("{}/providers/{path}", group_id(group))
}

/// How a [`Simulator`] differs from the usual cloud. Start from `Options::default()`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Where to listen. The default is a free loopback port.
    pub listen: SocketAddr,
    /// Added to every call.
    pub latency: Duration,
    /// How long a VM stays in `Creating`.
    pub boot_time: Duration,
    /// How long any other operation takes.
    pub settle_time: Duration,
    /// The seconds in the `Retry-After` of a running operation.
    pub retry_after: u32,
    /// The most entries that a list returns at once.
    pub page_size: usize,
    /// How long an access token is good for.
    pub token_lifetime: Duration,
    /// Refuse calls beyond Resource Manager's documented rates. They are counted either way.
    pub throttling: bool,
    /// How long a new principal is unknown to a role assignment without a `principalType`.
    pub principal_delay: Duration,
    /// How long a refused VM keeps its NICs from being deleted. Azure takes 180 s.
    pub nic_reservation: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            latency: Duration::ZERO,
            boot_time: Duration::from_millis(300),
            settle_time: Duration::from_millis(200),
            retry_after: 1,
            page_size: 1000,
            token_lifetime: Duration::from_secs(3600),
            throttling: false,
            principal_delay: Duration::from_secs(1),
            nic_reservation: Duration::from_secs(1),
        }
    }
}

/// A running cloud. Dropping it closes its ports and all its connections.
///
/// It has threads of its own, so it keeps answering while the caller's runtime is busy or paused.
pub struct Simulator {
    shared: Arc<server::Shared>,
    url: String,
    identity_url: String,
    ca_pem: String,
    _serving: [serving::Serving; 2],
}

impl Simulator {
    /// Starts a cloud, which accepts connections as soon as this returns.
    pub fn start(options: Options) -> anyhow::Result<Self> {
        let (socket, address) = serving::bind(options.listen)?;
        let (identity_socket, identity_address) = serving::bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let (ca_pem, tls) = serving::tls(address.ip())?;
        let shared = Arc::new(server::Shared::new(cloud::Cloud::new(options)));
        let router = |door| server::router(Arc::clone(&shared), door);
        let _serving = [
            serving::serve(socket, Some(tls), router(wire::Door::Public))?,
            serving::serve(identity_socket, None, router(wire::Door::Metadata))?,
        ];
        let identity_url = format!("http://{identity_address}");
        Ok(Self { shared, url: format!("https://{address}"), identity_url, ca_pem, _serving })
    }

    /// The URL of Resource Manager, and of the authority. It ends without a slash.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// What stands in for the instance metadata service: plain HTTP on loopback, with the path
    /// `/metadata/identity/oauth2/token` below it.
    pub fn managed_identity_url(&self) -> &str {
        &self.identity_url
    }

    /// The certificate to trust.
    pub fn ca_pem(&self) -> &str {
        &self.ca_pem
    }

    /// How to log in as [`CLIENT`] today.
    pub fn credentials(&self) -> Credentials {
        self.credentials_of(CLIENT)
    }

    /// A client that no fault, ban or throttle affects, and whose calls are not logged.
    pub fn probe(&self) -> anyhow::Result<Probe> {
        Probe::new(self.credentials_of(entra::PROBE_CLIENT), Some(&self.ca_pem))
    }

    /// The calls so far, oldest first. The last 100,000 are kept.
    pub fn calls(&self) -> Vec<Call> {
        self.shared.calls.all()
    }

    /// Forgets the calls so far.
    pub fn clear_calls(&self) {
        self.shared.calls.clear();
    }

    /// Shows each call from now on to `observer`, which must not use the simulator.
    pub fn observe(&self, observer: impl Fn(&Call) + Send + 'static) {
        self.shared.observers.lock().push(Box::new(observer));
    }

    /// Makes matching calls go wrong. Of several faults that match, the oldest applies.
    pub fn inject(&self, fault: Fault) -> Injected {
        self.shared.faults.add(fault.turns, fault)
    }

    fn credentials_of(&self, client: &str) -> Credentials {
        Credentials {
            endpoint: self.url.clone(),
            authority_host: self.url.clone(),
            tenant_id: TENANT.into(),
            client_id: client.into(),
            client_secret: self.shared.cloud().directory.application(client).secret.clone(),
            subscription_id: SUBSCRIPTION.into(),
            location: LOCATION.into(),
        }
    }
}

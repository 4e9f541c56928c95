//! A simulated OpenStack: Keystone, Neutron, Nova, Glance, Cinder and Octavia behind one port.
//!
//! It follows OpenStack 2025.1 in paths, status codes, error bodies, validation, in-use checks and
//! asynchronous states; one conformance suite runs against both. Nothing boots and no packet moves.
//!
//! It starts with the project and user `lab`, an application credential, the external network
//! `public` (198.18.0.0/16), the flavors `m1.small` and `m1.medium` (which has 10 GiB for further
//! local disks), the image `ubuntu-2404`, the key pair `lab`, the zone `nova` and the load balancer
//! flavor `small`.
//!
//! Every path in this module is relative to its service's catalog URL: `/auth/tokens`,
//! `/v2.0/ports`, `/servers`, `/v2/images`, `/volumes`, `/v2.0/lbaas/pools`.
//!
//! ```
//! use plimsoll_lab::openstack::{Effect, Fault, Options, Service, Simulator};
//!
//! let cloud = Simulator::start(Options::default())?;
//! cloud.inject(Fault::new(Service::Compute, "POST", "/servers", Effect::Status(503)).times(1));
//! assert!(cloud.clouds_yaml().contains("lab-appcred"));
//! # anyhow::Ok(())
//! ```

mod cinder;
mod cloud;
mod faults;
mod glance;
mod keystone;
mod levers;
mod listing;
mod neutron;
mod nova;
mod octavia;
mod probe;
mod recording;
mod server;
mod service;
mod store;
mod wire;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use crate::serving;
pub use crate::serving::Injected;
pub use faults::{Effect, Fault};
pub use probe::{Answer, Item, Probe};
pub use server::Call;
pub use service::Service;

/// How a [`Simulator`] differs from the usual cloud. Start from `Options::default()`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Where to listen. The default is a free loopback port.
    pub listen: SocketAddr,
    /// Serve HTTPS, under a new CA: see [`Simulator::ca_pem`].
    pub tls: bool,
    /// Added to every call.
    pub latency: Duration,
    /// How long a server stays in `BUILD`.
    pub boot_time: Duration,
    /// How long any other asynchronous change takes.
    pub settle_time: Duration,
    /// How many hypervisors there are, which matters to server groups.
    pub hosts: usize,
    /// The most entries that a list returns at once.
    pub page_size: usize,
    /// Services to leave out of the catalog.
    pub without_services: Vec<Service>,
    /// Neutron extensions to leave out, by alias. Their paths and attributes go with them.
    pub without_extensions: Vec<String>,
    /// The `N` of Nova's highest microversion, `2.N`.
    pub nova_max_microversion: u32,
    /// How long a token is good for.
    pub token_lifetime: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            tls: false,
            latency: Duration::ZERO,
            boot_time: Duration::from_millis(300),
            settle_time: Duration::from_millis(200),
            hosts: 1,
            page_size: 1000,
            without_services: Vec::new(),
            without_extensions: Vec::new(),
            nova_max_microversion: 100,
            token_lifetime: Duration::from_secs(3600),
        }
    }
}

/// A running cloud. Dropping it closes its port and all its connections.
///
/// It has a thread of its own, so it keeps answering while the caller's runtime is busy or paused.
pub struct Simulator {
    shared: Arc<server::Shared>,
    ca_pem: Option<String>,
    _serving: serving::Serving,
}

impl Simulator {
    /// Starts a cloud, which accepts connections as soon as this returns.
    pub fn start(options: Options) -> anyhow::Result<Self> {
        let (socket, address) = serving::bind(options.listen)?;
        let (ca_pem, tls) = options.tls.then(|| serving::tls(address.ip())).transpose()?.unzip();
        let url = format!("{}://{address}", if options.tls { "https" } else { "http" });
        let shared = Arc::new(server::Shared::new(cloud::Cloud::seeded(options, url)?));
        let serving = serving::serve(socket, tls, server::router(Arc::clone(&shared)))?;
        Ok(Self { shared, ca_pem, _serving: serving })
    }

    /// The URL under which each service has its prefix.
    pub fn url(&self) -> String {
        self.shared.cloud().url.clone()
    }

    /// Today's credentials, as the clouds `lab`, `lab-appcred`, `lab-admin` and one for each
    /// added project.
    pub fn clouds_yaml(&self) -> String {
        keystone::clouds_yaml(&self.shared.cloud())
    }

    /// The certificate to trust, when serving HTTPS.
    pub fn ca_pem(&self) -> Option<&str> {
        self.ca_pem.as_deref()
    }

    /// A client for the project `lab`. It outlasts a change of password.
    pub fn probe(&self) -> anyhow::Result<Probe> {
        Probe::new(&self.clouds_yaml(), "lab-appcred", self.ca_pem())
    }

    /// The calls so far, oldest first, without those of any [`Probe`]. The last 100,000 are kept.
    pub fn calls(&self) -> Vec<Call> {
        self.shared.calls.all()
    }

    /// Forgets the calls so far.
    pub fn clear_calls(&self) {
        self.shared.calls.clear();
    }

    /// Makes matching calls go wrong. Of several faults that match, the oldest applies.
    /// A [`Probe`] is never affected, so a test can always see the truth.
    pub fn inject(&self, fault: Fault) -> Injected {
        self.shared.faults.add(fault.turns, fault)
    }
}

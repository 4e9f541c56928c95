//! Octavia's kinds.

use serde::Deserialize;

use super::{described, id_and_name, model, tagged};
use crate::client::Service;
use crate::cloud::item::{Collection, Item};

const fn octavia(path: &'static [&str], key: &'static str, noun: &'static str) -> Collection {
    Collection { service: Service::LoadBalancer, path, key, noun }
}

/// Everything in Octavia is made, changed and deleted in the background.
pub(crate) trait Provisioned: Item {
    fn state(&self) -> &str;
}

macro_rules! asynchronous {
    () => {
        fn is_changing(&self) -> bool {
            self.provisioning_status.starts_with("PENDING_")
        }

        fn busy(&self) -> Option<&str> {
            self.is_changing().then_some(&self.provisioning_status)
        }

        fn is_tombstone(&self) -> bool {
            self.provisioning_status == "DELETED"
        }

        fn being_deleted(&self) -> Option<Self> {
            Some(Self { provisioning_status: "PENDING_DELETE".into(), ..self.clone() })
        }
    };
}

model!(LoadBalancer {
    name: String,
    description: String,
    created_at: String,
    tags: Vec<String>,
    provisioning_status: String,
    operating_status: String,
    provider: String,
    flavor_id: String,
    vip_address: String,
    vip_port_id: String,
    vip_network_id: String,
});

impl Item for LoadBalancer {
    const COLLECTION: Collection =
        octavia(&["lbaas", "loadbalancers"], "loadbalancer", "load balancer");
    const DELETE_QUERY: &'static [(&'static str, &'static str)] = &[("cascade", "true")];
    id_and_name!(name);
    described!();
    asynchronous!();
}

model!(BalancerFlavor { name: String, enabled: bool });

impl Item for BalancerFlavor {
    const COLLECTION: Collection = octavia(&["lbaas", "flavors"], "flavor", "load balancer flavor");
    id_and_name!(name);
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Link {
    pub id: String,
}

fn first(links: &[Link]) -> Option<&str> {
    links.first().map(|link| link.id.as_str())
}

model!(Listener { name: String, protocol: String, protocol_port: u16,
    allowed_cidrs: Vec<String>,
    tags: Vec<String>,
    provisioning_status: String,
    loadbalancers: Vec<Link>,
});

impl Item for Listener {
    const COLLECTION: Collection = octavia(&["lbaas", "listeners"], "listener", "listener");
    id_and_name!(name);
    asynchronous!();

    fn parent(&self) -> Option<&str> {
        first(&self.loadbalancers)
    }
}

model!(Pool { name: String, listeners: Vec<Link>,
    tags: Vec<String>,
    provisioning_status: String,
    loadbalancers: Vec<Link>,
});

impl Item for Pool {
    const COLLECTION: Collection = octavia(&["lbaas", "pools"], "pool", "pool");
    id_and_name!(name);
    asynchronous!();

    fn parent(&self) -> Option<&str> {
        first(&self.loadbalancers)
    }
}

model!(Monitor {
    name: String,
    delay: i32,
    timeout: i32,
    max_retries: i32,
    max_retries_down: i32,
    provisioning_status: String,
    pools: Vec<Link>,
});

impl Item for Monitor {
    const COLLECTION: Collection =
        octavia(&["lbaas", "healthmonitors"], "healthmonitor", "health monitor");
    id_and_name!(name);
    asynchronous!();

    fn parent(&self) -> Option<&str> {
        first(&self.pools)
    }
}

model!(Member {
    name: String,
    tags: Vec<String>,
    provisioning_status: String,
    address: String,
    subnet_id: String,
});

impl Item for Member {
    /// Members live below their pool; see [`Scope::Pool`](crate::cloud::Scope::Pool).
    const COLLECTION: Collection = octavia(&[], "member", "pool member");
    id_and_name!(name);
    asynchronous!();
}

macro_rules! provisioned {
    ($($name:ident),*) => {$(
        impl Provisioned for $name {
            fn state(&self) -> &str {
                &self.provisioning_status
            }
        }
    )*};
}

provisioned!(LoadBalancer, Listener, Pool, Monitor, Member);
tagged!(LoadBalancer, Listener, Pool, Member);

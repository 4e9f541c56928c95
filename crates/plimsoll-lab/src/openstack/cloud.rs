//! The whole state of a cloud, and the work that it has yet to finish.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::json;

use super::keystone::{self, Identity};
use super::store::{Kind, Store};
use super::wire::{Refusal, Reply, Request, Result};
use super::{Options, Service, cinder, glance, neutron, nova, octavia};

type Job = Box<dyn FnOnce(&mut Cloud) + Send>;

pub(super) struct Cloud {
    pub options: Options,
    pub url: String,
    pub identity: Identity,
    pub store: Store,
    pub zones: Vec<String>,
    pub troubles: Troubles,
    /// By due time, then by order of arrival.
    jobs: BTreeMap<(Instant, u64), Job>,
    jobs_added: u64,
    /// The moment being simulated, which lags while jobs catch up.
    clock: Instant,
}

/// Standing misbehaviour that a test has asked for.
#[derive(Default)]
pub(super) struct Troubles {
    pub no_valid_host: bool,
    pub members_held: bool,
    pub load_balancers_failed: bool,
}

impl Cloud {
    pub(super) fn seeded(options: Options, url: String) -> anyhow::Result<Self> {
        let mut cloud = Self {
            options,
            url,
            identity: Identity::seeded(),
            store: Store::default(),
            zones: vec!["nova".into()],
            troubles: Troubles::default(),
            jobs: BTreeMap::new(),
            jobs_added: 0,
            clock: Instant::now(),
        };
        neutron::seed(&mut cloud).map_err(|refusal| anyhow::anyhow!(refusal.message))?;
        nova::add_flavor(&mut cloud, "2", "m1.small", 1, 2048, 20);
        nova::add_flavor(&mut cloud, "3", "m1.medium", 2, 4096, 40);
        cloud.store.patch(Kind::Flavor, "3", json!({"OS-FLV-EXT-DATA:ephemeral": 10}));
        glance::add_image(&mut cloud, "ubuntu-2404", &[]);
        Ok(cloud)
    }

    pub(super) fn service_url(&self, service: Service) -> String {
        format!("{}/{}", self.url, service.prefix())
    }

    pub(super) fn after(&mut self, delay: Duration, job: impl FnOnce(&mut Self) + Send + 'static) {
        self.jobs_added += 1;
        // A delay beyond the clock's range means never.
        if let Some(due) = self.clock.checked_add(delay) {
            self.jobs.insert((due, self.jobs_added), Box::new(job));
        }
    }

    pub(super) fn once_settled(&mut self, job: impl FnOnce(&mut Self) + Send + 'static) {
        self.after(self.options.settle_time, job);
    }

    /// Does the work that has fallen due. Nobody can tell that it waited for the next look.
    pub(super) fn catch_up(&mut self) {
        let now = Instant::now();
        while let Some(entry) = self.jobs.first_entry().filter(|entry| entry.key().0 <= now) {
            self.clock = entry.key().0;
            entry.remove()(self);
        }
        self.clock = now;
    }

    pub(super) fn answer(&mut self, request: &Request) -> Reply {
        self.dispatch(request).unwrap_or_else(|refusal| refusal.into_reply(request.service))
    }

    fn dispatch(&mut self, request: &Request) -> Result {
        if self.options.without_services.contains(&request.service) {
            return Err(Refusal::no_route());
        }
        match request.service {
            Service::Identity => keystone::handle(self, request),
            Service::Network => neutron::handle(self, request),
            Service::Compute => nova::handle(self, request),
            Service::Image => glance::handle(self, request),
            Service::Volume => cinder::handle(self, request),
            Service::LoadBalancer => octavia::handle(self, request),
        }
    }
}

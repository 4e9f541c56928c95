//! The whole state of a cloud, and the work that it has yet to finish.

use std::time::Duration;

use serde_json::json;

use super::keystone::{self, Identity};
use super::store::{Kind, Store};
use super::wire::{Refusal, Reply, Request, Result};
use super::{Options, Service, cinder, glance, neutron, nova, octavia};
use crate::serving::{Agenda, Simulated};

pub(super) struct Cloud {
    pub options: Options,
    pub url: String,
    pub identity: Identity,
    pub store: Store,
    pub zones: Vec<String>,
    pub troubles: Troubles,
    agenda: Agenda<Self>,
}

/// Standing misbehaviour that a test has asked for.
#[derive(Default)]
pub(super) struct Troubles {
    pub no_valid_host: bool,
    pub members_held: bool,
    pub load_balancers_failed: bool,
}

impl Simulated for Cloud {
    fn agenda(&mut self) -> &mut Agenda<Self> {
        &mut self.agenda
    }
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
            agenda: Agenda::new(),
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
        Simulated::after(self, delay, job);
    }

    pub(super) fn once_settled(&mut self, job: impl FnOnce(&mut Self) + Send + 'static) {
        self.after(self.options.settle_time, job);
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

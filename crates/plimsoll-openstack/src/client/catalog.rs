//! Chooses each service's endpoint from a token's catalog.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_core::Failure;
use serde::Deserialize;

use super::credentials::{Credentials, Endpoint};
use super::service::{Root, Service};
use super::{listed, reason, refused};

#[derive(Default, Deserialize)]
pub(super) struct Catalog(Vec<Listing>);

#[derive(Deserialize)]
struct Listing {
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(default)]
    endpoints: Vec<Address>,
}

#[derive(Deserialize)]
struct Address {
    interface: String,
    url: String,
    region_id: Option<String>,
    region: Option<String>,
}

impl Address {
    /// `None` for an endpoint that serves every region.
    fn region(&self) -> Option<&str> {
        self.region_id.as_deref().or(self.region.as_deref()).filter(|name| !name.is_empty())
    }

    fn serves(&self, region: &str) -> bool {
        self.region().is_none_or(|own| own == region) || self.region.as_deref() == Some(region)
    }
}

impl Catalog {
    /// The region in effect, and the roots of the services that it offers.
    pub(super) fn resolve(
        &self,
        credentials: &Credentials,
        project_id: &str,
    ) -> Result<(String, BTreeMap<Service, Root>), Failure> {
        let region = match &credentials.region {
            Some(region) => region.as_str(),
            None => self.only_region()?,
        };
        let mut roots = BTreeMap::new();
        let mut in_region = false;
        for (&service, endpoint) in &credentials.endpoints {
            let root = match endpoint {
                Endpoint::Override(url) => Root::of(service, url, project_id),
                Endpoint::Interface(interface) => self
                    .addresses(service)
                    .filter(|address| address.serves(region))
                    .inspect(|_| in_region = true)
                    .filter(|address| address.interface == *interface)
                    .filter_map(|a| Some((a.region(), Root::of(service, &a.url, project_id)?)))
                    // The region's own endpoint comes before one that serves every region.
                    .min_by_key(|(region, _)| region.is_none())
                    .map(|(_, root)| root),
            };
            roots.extend(root.map(|root| (service, root)));
        }
        // Overrides alone do not excuse a region that the cloud does not have.
        let overridden = |service| matches!(credentials.endpoints[service], Endpoint::Override(_));
        let all_overridden = Service::ALL
            .iter()
            .all(|service| overridden(service) || self.addresses(*service).next().is_none());
        if !roots.is_empty() && (in_region || all_overridden) {
            return Ok((region.to_owned(), roots));
        }
        let message = if in_region {
            let interfaces: BTreeSet<_> = (Service::ALL.into_iter())
                .flat_map(|service| self.addresses(service))
                .filter(|address| address.serves(region))
                .map(|address| address.interface.as_str())
                .collect();
            format!(
                "the cloud's catalog has no endpoint in region {region:?} for the interface that \
                 clouds.yaml asks for; it has {}",
                listed(interfaces)
            )
        } else {
            let regions = listed(self.regions());
            format!("the cloud's catalog has no region {region:?}; it has {regions}")
        };
        Err(refused(reason::ENDPOINT_NOT_FOUND, message))
    }

    /// A catalog's order can change between logins, so "the first" would be no choice at all.
    fn only_region(&self) -> Result<&str, Failure> {
        let regions = self.regions();
        if regions.len() > 1 {
            let regions = listed(regions);
            let message = format!("the cloud has the regions {regions}; set region_name to one");
            return Err(refused(reason::ENDPOINT_NOT_FOUND, message));
        }
        Ok(regions.first().copied().unwrap_or_default())
    }

    fn regions(&self) -> BTreeSet<&str> {
        let addresses = Service::ALL.into_iter().flat_map(|service| self.addresses(service));
        addresses.filter_map(Address::region).collect()
    }

    /// A service's endpoints, those of its best type first.
    fn addresses(&self, service: Service) -> impl Iterator<Item = &Address> {
        let of_type = |kind| self.0.iter().filter(move |l| l.kind.as_deref() == Some(kind));
        service.types().iter().copied().flat_map(of_type).flat_map(|listing| &listing.endpoints)
    }
}

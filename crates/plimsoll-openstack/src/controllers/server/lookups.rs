//! What a server's spec refers to.

use std::sync::Arc;

use plimsoll_core::graph::{Handle, NodeId};
use plimsoll_core::{Failure, Part};
use plimsoll_kube::{Inputs, Key, Secrets};

use crate::api::{OpenStackServerSpec, non_empty};
use crate::cloud::{Flavor, Image, Reader};
use crate::resources::Graph;
use crate::resources::lookup::{BootImage, FlavorChoice, Lookup, SshKey};
use crate::resources::port::{Wired, Wiring};

/// The nodes that resolve a spec. They are independent, so every mistake shows at once.
#[derive(Default)]
pub(in crate::controllers) struct Lookups {
    pub flavor: Handle<Arc<Flavor>>,
    pub image: Handle<Arc<Image>>,
    pub wirings: Vec<Handle<Wired>>,
    pub all: Vec<NodeId>,
}

impl Lookups {
    /// `field` is where the user wrote the spec.
    pub(in crate::controllers) fn add_to<'a>(
        graph: &mut Graph<'a>,
        part: Part,
        field: &'a str,
        spec: &'a OpenStackServerSpec,
    ) -> Self {
        let flavor = flavor_of(field, spec).add_to(graph, part, &[]);
        let image = BootImage { field: format!("{field}.image"), param: &spec.image }.add_to(
            graph,
            part,
            &[],
        );
        let wirings: Vec<_> =
            wirings(field, spec).map(|port| port.add_to(graph, part, &[])).collect();
        let mut all: Vec<_> =
            wirings.iter().map(Handle::id).chain([flavor.id(), image.id()]).collect();
        if !spec.ssh_key_name.is_empty() {
            let key = SshKey { field: format!("{field}.sshKeyName"), name: &spec.ssh_key_name };
            all.push(key.add_to(graph, part, &[]).id());
        }
        Self { flavor, image, wirings, all }
    }
}

pub(in crate::controllers) fn flavor_of<'a>(
    field: &str,
    spec: &'a OpenStackServerSpec,
) -> FlavorChoice<'a> {
    FlavorChoice {
        field: format!("{field}.flavor"),
        id: non_empty(&spec.flavor_id),
        name: non_empty(&spec.flavor),
    }
}

pub(super) fn wirings<'a>(
    field: &'a str,
    spec: &'a OpenStackServerSpec,
) -> impl Iterator<Item = Wiring<'a>> {
    spec.ports.iter().enumerate().map(move |(index, port)| Wiring {
        field: format!("{field}.ports[{index}]"),
        spec: port,
        default_groups: &spec.security_groups,
    })
}

pub(super) struct UserData<'a> {
    pub secrets: &'a Secrets,
    pub inputs: Inputs,
    pub key: Key,
}

impl Lookup for UserData<'_> {
    type Found = Arc<[u8]>;

    async fn find(&self, _: &Reader) -> Result<Arc<[u8]>, Failure> {
        let invalid = |problem| {
            Failure::permanent(
                "InvalidBootstrapData",
                format!("bootstrap data Secret {} {problem}", self.key),
            )
        };
        let secret = self.secrets.get_once(&self.inputs, &self.key).await?;
        let secret = secret.ok_or_else(|| invalid("does not exist"))?;
        Ok(secret.get("value").ok_or_else(|| invalid("has no key value"))?.into())
    }
}

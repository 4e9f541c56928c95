//! A Nova server.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use plimsoll_core::graph::{Handle, Resource};
use plimsoll_core::{Failure, Impact, Wait};
use serde_json::{Map, Value, json};

use super::port::PortClaim;
use super::{Claim, Move, Owned, Tags};
use crate::api::{OpenStackServerSpec, non_empty};
use crate::cloud::{
    Call, Flavor, Image, Item, MARK_KEY, Metadata, OpenStack, Port, RECHECK, Reader, Scope, Server,
    Verb, Volume, without_nulls,
};

/// The first microversion that takes tags in a create request.
const TAGS_AT_CREATION: u32 = 52;
/// Nova's limit on user data, once encoded.
const USER_DATA_LIMIT: usize = 65_535;

/// What finds a server.
pub(crate) struct ServerClaim<'a> {
    pub claim: Claim,
    pub ports: &'a [PortClaim<'a>],
}

impl ServerClaim<'_> {
    /// An unmarked server's name has no namespace, so it must also hold a port of ours.
    pub(crate) async fn find(&self, cloud: &Reader) -> Result<Option<Owned<Server>>, Failure> {
        let proven = self.claim.find_proven(cloud).await?;
        if proven.is_some() || self.claim.recorded.is_some() {
            return Ok(proven);
        }
        let mut namesakes = self.claim.namesakes::<Server>(cloud).await?;
        let mut holders = Vec::new();
        for port in self.ports.iter().filter(|_| !namesakes.is_empty()) {
            holders.extend(port.find(cloud).await?.map(|port| port.device_id.clone()));
        }
        namesakes.retain(|server| holders.contains(&server.id));
        self.claim.adopt(namesakes)
    }
}

/// All that only creation needs.
pub(crate) struct Ingredients {
    pub flavor: Handle<Arc<Flavor>>,
    pub image: Handle<Arc<Image>>,
    pub ports: Vec<Handle<Owned<Port>>>,
    pub volume: Option<Handle<Owned<Volume>>>,
    pub user_data: Handle<Arc<[u8]>>,
    pub microversion: u32,
}

pub(crate) struct Instance<'a> {
    pub claim: &'a ServerClaim<'a>,
    pub spec: &'a OpenStackServerSpec,
    /// Absent once a server has existed: a second would boot from stale bootstrap data.
    pub ingredients: Option<Ingredients>,
    pub tags: Tags,
}

impl Resource<OpenStack> for Instance<'_> {
    type Found = Owned<Server>;

    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        self.claim.find(cloud).await
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        let Claim { name, recorded, .. } = &self.claim.claim;
        let server = match (found, recorded, &self.ingredients) {
            (Some(server), ..) => server,
            (None, Some(id), _) => {
                let message = format!("server {name} ({id}) no longer exists");
                return Err(Failure::lost("InstanceDeleted", message));
            }
            (None, None, Some(ingredients)) => return self.create(ingredients).map(Move::Send),
            (None, None, None) => {
                return Err(Failure::transient("CloudBusy", "the server has just gone"));
            }
        };
        if let Some(call) = server.delete_duplicate() {
            return Ok(Move::Send(call));
        }
        let state = format!("server {name} is {}", server.busy().unwrap_or(&server.status));
        match server.status.as_str() {
            _ if server.is_changing() => Ok(Move::Wait(Wait::polled("InstanceNotReady", state))),
            "ACTIVE" => Ok(server.tidy(&self.tags)),
            // The guest runs on through these, but Nova may take no new tags.
            "MIGRATING" | "PASSWORD" | "VERIFY_RESIZE" => {
                Ok(match self.tags.correct(&server.tags) {
                    None => Move::Settled,
                    Some(_) => {
                        let wait = Wait::watched(
                            "InstanceNotReady",
                            format!("{state}, so its tags must wait"),
                        );
                        Move::Wait(wait.with_impact(Impact::Serving))
                    }
                })
            }
            // Nova has lost touch with the host.
            "UNKNOWN" => Err(Failure::transient("InstanceNotReady", state)),
            "ERROR" => {
                let fault = non_empty(&server.fault.message)
                    .map(|it| format!(": {it}"))
                    .unwrap_or_default();
                Err(Failure::permanent("InstanceStateError", format!("{state}{fault}"))
                    .again_in(RECHECK))
            }
            _ => Err(Failure::permanent("InstanceNotReady", state).again_in(RECHECK)),
        }
    }

    fn remove(&self, server: &Self::Found) -> Move {
        server.delete()
    }
}

impl Instance<'_> {
    fn create(&self, with: &Ingredients) -> Result<Call, Failure> {
        let Claim { name, mark, .. } = &self.claim.claim;
        let user_data = with.user_data.found().map(|data| STANDARD.encode(data));
        if let Some(size) =
            user_data.as_ref().map(String::len).filter(|size| *size > USER_DATA_LIMIT)
        {
            let message = format!(
                "the user data is {size} bytes once encoded, and Nova takes {USER_DATA_LIMIT}"
            );
            return Err(Failure::permanent("InvalidBootstrapData", message));
        }
        let mut networks = Vec::new();
        for port in &with.ports {
            networks.push(json!({ "port": port.require()?.id }));
        }
        if self.spec.server_metadata.iter().any(|pair| pair.key == MARK_KEY) {
            let message =
                format!("spec.serverMetadata: the key {MARK_KEY} is taken by our own mark");
            return Err(Failure::permanent("InvalidSpec", message));
        }
        let pairs = self.spec.server_metadata.iter().map(|it| (it.key.clone(), json!(it.value)));
        let metadata: Map<_, _> = pairs.chain([(MARK_KEY.into(), json!(mark))]).collect();
        let tags = self.tags.if_any().filter(|_| with.microversion >= TAGS_AT_CREATION);
        let mut fields = json!({
            "name": name,
            "flavorRef": with.flavor.require()?.id,
            "networks": if networks.is_empty() { json!("none") } else { Value::Array(networks) },
            "availability_zone": non_empty(&self.spec.availability_zone),
            "key_name": Some(&self.spec.ssh_key_name).filter(|key| !key.is_empty()),
            "config_drive": self.spec.config_drive,
            "metadata": metadata,
            "tags": tags,
            "user_data": user_data,
        });
        match &with.volume {
            None => fields["imageRef"] = json!(with.image.require()?.id),
            Some(volume) => {
                fields["block_device_mapping_v2"] = json!([{
                    "boot_index": 0,
                    "uuid": volume.require()?.id,
                    "source_type": "volume",
                    "destination_type": "volume",
                    "delete_on_termination": true,
                }]);
            }
        }

        // The reply gives little but the id. The rest is what we asked for.
        let building = Server {
            name: name.clone(),
            status: "BUILD".into(),
            metadata: Metadata { plimsoll: Some(mark.clone()), ..Metadata::default() },
            ..Server::default()
        };
        let call = Call::to::<Server>(Verb::Create, name, &Scope::Project, &[]);
        let call = call.with_body(json!({ "server": without_nulls(fields) })).shows(
            &Scope::Project,
            move |reply| {
                Some(Server { id: reply["server"]["id"].as_str()?.into(), ..building.clone() })
            },
            |servers, server| servers.put(server.clone()),
        );
        Ok(if with.volume.is_some() { call.disturbs::<Volume>() } else { call })
    }
}

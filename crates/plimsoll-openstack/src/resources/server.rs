//! A Nova server.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use plimsoll_core::graph::{Handle, Resource};
use plimsoll_core::{Failure, Impact, Wait};
use serde_json::{Map, Value, json};

use super::port::PortClaim;
use super::{Claim, Move, Owned, Tags};
use crate::api::{HintType, OpenStackServerSpec, non_empty};
use crate::cloud::{
    Call, Flavor, Image, Item, MARK_KEY, Metadata, OpenStack, Port, RECHECK, Reader, Scope, Server,
    ServerGroup, Verb, Volume, without_nulls,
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
    /// By their place among the additional block devices, where the root volume has none.
    pub volumes: BTreeMap<Option<usize>, Handle<Owned<Volume>>>,
    pub group: Handle<Arc<ServerGroup>>,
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
        let mut found = self.claim.find(cloud).await?;
        // Nova's list omits the fault of a server that never reached a host.
        if let Some(server) = &mut found
            && server.status == "ERROR"
            && server.fault.message.is_none()
            && let Ok(Some(shown)) = cloud.reread(&server.id).await
        {
            server.item = shown;
        }
        if found.as_ref().is_some_and(|server| server.is_changing()) {
            cloud.join_next_poll::<Server>();
        }
        Ok(found)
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
            _ if server.is_changing() => Ok(Move::Wait(Wait::watched("InstanceNotReady", state))),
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
        let devices = self.block_devices(with)?;
        let image =
            (!with.volumes.contains_key(&None)).then(|| with.image.require()).transpose()?;
        let fields = json!({
            "name": name,
            "flavorRef": with.flavor.require()?.id,
            "networks": if networks.is_empty() { json!("none") } else { Value::Array(networks) },
            "availability_zone": non_empty(&self.spec.availability_zone),
            "key_name": Some(&self.spec.ssh_key_name).filter(|key| !key.is_empty()),
            "config_drive": self.spec.config_drive,
            "metadata": metadata,
            "tags": tags,
            "user_data": user_data,
            "imageRef": image.as_ref().map(|image| &image.id),
            "block_device_mapping_v2": Some(devices).filter(|it| !it.is_empty()),
        });
        let hints = Some(self.scheduler_hints(with)).filter(|it| !it.is_empty());
        let body = without_nulls(json!({"server": fields, "os:scheduler_hints": hints}));

        // The reply gives little but the id. The rest is what we asked for.
        let building = Server {
            name: name.clone(),
            status: "BUILD".into(),
            metadata: Metadata { plimsoll: Some(mark.clone()), ..Metadata::default() },
            ..Server::default()
        };
        let call = Call::to::<Server>(Verb::Create, name, &Scope::Project, &[]);
        let call = call.with_body(body).shows(
            &Scope::Project,
            move |reply| {
                Some(Server { id: reply["server"]["id"].as_str()?.into(), ..building.clone() })
            },
            |servers, server| servers.put(server.clone()),
        );
        Ok(if with.volumes.is_empty() { call } else { call.disturbs::<Volume>() })
    }

    /// Empty for a server that has only its flavor's disk.
    fn block_devices(&self, with: &Ingredients) -> Result<Vec<Value>, Failure> {
        let extras = &self.spec.additional_block_devices;
        if with.volumes.is_empty() && extras.is_empty() {
            return Ok(Vec::new());
        }
        let device = |index: Option<usize>| -> Result<Value, Failure> {
            let extra = index.and_then(|index| extras.get(index));
            let (source, destination, id) = match (with.volumes.get(&index), extra) {
                (Some(volume), _) => ("volume", "volume", Some(volume.require()?.id.clone())),
                (None, None) => ("image", "local", Some(with.image.require()?.id.clone())),
                (None, Some(_)) => ("blank", "local", None),
            };
            Ok(json!({
                "boot_index": if extra.is_some() { -1 } else { 0 },
                "source_type": source,
                "destination_type": destination,
                "volume_size": extra.filter(|_| id.is_none()).map(|it| it.size_gib),
                "uuid": id,
                "tag": extra.map(|it| &it.name),
                "delete_on_termination": true,
            }))
        };
        [None].into_iter().chain((0..extras.len()).map(Some)).map(device).collect()
    }

    fn scheduler_hints(&self, with: &Ingredients) -> Map<String, Value> {
        let group = with.group.found().map(|group| ("group".to_owned(), json!(group.id)));
        let further = self.spec.scheduler_hint_additional_properties.iter().map(|hint| {
            let value = match hint.value.type_ {
                HintType::Bool => json!(hint.value.bool),
                HintType::Number => json!(hint.value.number),
                HintType::String => json!(hint.value.string),
            };
            (hint.name.clone(), value)
        });
        group.into_iter().chain(further).collect()
    }
}

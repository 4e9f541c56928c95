//! Nova's, Glance's and Cinder's kinds.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use super::{id_and_name, model, tagged};
use crate::client::Service;
use crate::cloud::item::{Collection, Item};

const fn nova(path: &'static [&str], key: &'static str, noun: &'static str) -> Collection {
    Collection { service: Service::Compute, path, key, noun }
}

/// The keys that are read.
#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Metadata {
    /// [`MARK_KEY`](super::MARK_KEY).
    pub plimsoll: Option<String>,
    /// Cinder sets it on a volume that was restored from a backup.
    pub src_backup_id: Option<String>,
    /// The cluster name of the Cinder CSI driver that made a volume.
    #[serde(rename = "cinder.csi.openstack.org/cluster")]
    pub csi_cluster: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct ServerAddress {
    pub addr: String,
    #[serde(rename = "OS-EXT-IPS:type")]
    pub kind: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Fault {
    pub message: Option<String>,
}

model!(Server {
    name: String,
    status: String,
    created: String,
    tags: Vec<String>,
    metadata: Metadata,
    /// By the name of the network.
    addresses: BTreeMap<String, Vec<ServerAddress>>,
    fault: Fault,
    #[serde(rename = "OS-EXT-STS:task_state")]
    task: String,
});

impl Server {
    /// States that end by themselves, in which the guest is not running.
    pub(crate) fn is_starting(&self) -> bool {
        matches!(
            &*self.status,
            "BUILD" | "REBUILD" | "REBOOT" | "HARD_REBOOT" | "RESIZE" | "REVERT_RESIZE"
        )
    }
}

impl Item for Server {
    const COLLECTION: Collection = nova(&["servers"], "server", "server");
    /// With the call that confirms it, a lost server shows within a minute.
    const TRUSTED_FOR: Duration = Duration::from_secs(50);
    id_and_name!(name);

    fn mark(&self) -> Option<&str> {
        self.metadata.plimsoll.as_deref()
    }

    fn seniority(&self) -> (bool, &str) {
        (self.status == "ERROR", &self.created)
    }

    fn is_changing(&self) -> bool {
        self.is_starting() || self.busy().is_some()
    }

    fn busy(&self) -> Option<&str> {
        matches!(&*self.task, "deleting" | "soft-deleting").then_some("being deleted")
    }

    fn is_tombstone(&self) -> bool {
        matches!(&*self.status, "DELETED" | "SOFT_DELETED")
    }

    fn being_deleted(&self) -> Option<Self> {
        Some(Self { task: "deleting".into(), ..self.clone() })
    }
}

tagged!(Server);

model!(ServerGroup { name: String, members: Vec<String> });

impl Item for ServerGroup {
    const COLLECTION: Collection = nova(&["os-server-groups"], "server_group", "server group");
    const HAS_DETAIL_LIST: bool = false;
    id_and_name!(name);

    /// It has no description or metadata, so its name is the mark.
    fn mark(&self) -> Option<&str> {
        super::mark_in(&self.name)
    }

    fn seniority(&self) -> (bool, &str) {
        (self.members.is_empty(), &self.id)
    }
}

model!(
    /// A list leaves the sizes at zero. Memory is in MiB, and disks are in GiB.
    Flavor {
        name: String,
        vcpus: i64,
        ram: i64,
        disk: i64,
        #[serde(rename = "OS-FLV-EXT-DATA:ephemeral")]
        ephemeral: i64,
    }
);

impl Item for Flavor {
    const COLLECTION: Collection = nova(&["flavors"], "flavor", "flavor");
    id_and_name!(name);
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct KeyPair {
    keypair: KeyPairName,
}

#[derive(Clone, Debug, Deserialize)]
struct KeyPairName {
    name: String,
}

impl Item for KeyPair {
    const COLLECTION: Collection = nova(&["os-keypairs"], "keypair", "key pair");

    fn id(&self) -> &str {
        &self.keypair.name
    }

    fn name(&self) -> &str {
        self.id()
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Zone {
    #[serde(rename = "zoneName")]
    name: String,
    #[serde(rename = "zoneState")]
    pub state: ZoneState,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct ZoneState {
    pub available: bool,
}

impl Item for Zone {
    const COLLECTION: Collection =
        nova(&["os-availability-zone"], "availabilityZoneInfo", "availability zone");

    fn id(&self) -> &str {
        &self.name
    }

    fn name(&self) -> &str {
        self.id()
    }
}

model!(Image { name: String, status: String, os_type: String, architecture: String });

impl Item for Image {
    const COLLECTION: Collection =
        Collection { service: Service::Image, path: &["images"], key: "image", noun: "image" };
    /// A name can come to mean a newer image, and new machines should get that one.
    const TRUSTED_FOR: Duration = Duration::from_mins(1);
    id_and_name!(name);
}

model!(VolumeType { name: String });

impl Item for VolumeType {
    const COLLECTION: Collection = Collection {
        service: Service::Volume,
        path: &["types"],
        key: "volume_type",
        noun: "volume type",
    };
    id_and_name!(name);
}

model!(Volume {
    name: String,
    description: String,
    status: String,
    size: i32,
    created_at: String,
    metadata: Metadata,
});

impl Item for Volume {
    const COLLECTION: Collection =
        Collection { service: Service::Volume, path: &["volumes"], key: "volume", noun: "volume" };
    id_and_name!(name);

    /// A backup of our volume brings the mark along, but what is restored from it is the user's.
    fn mark(&self) -> Option<&str> {
        self.metadata.plimsoll.as_deref().filter(|_| self.metadata.src_backup_id.is_none())
    }

    fn seniority(&self) -> (bool, &str) {
        (self.status != "in-use", &self.created_at)
    }

    /// A volume is looked at only before and after its server, when being in use soon ends.
    fn is_changing(&self) -> bool {
        self.status != "available" && !self.status.starts_with("error")
    }

    fn busy(&self) -> Option<&str> {
        self.is_changing().then_some(&self.status)
    }

    fn being_deleted(&self) -> Option<Self> {
        Some(Self { status: "deleting".into(), ..self.clone() })
    }
}

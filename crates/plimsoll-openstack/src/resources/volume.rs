//! A server's volumes, until Nova takes them over.

use std::sync::Arc;
use std::time::Duration;

use jiff::civil::DateTime;
use plimsoll_core::graph::{Handle, Resource};
use plimsoll_core::{Failure, Wait};
use serde_json::json;

use super::ownership::DUPLICATE;
use super::{Claim, Move, Owned, Owner};
use crate::api::{BlockStorageType, OpenStackServerSpec, VolumeZone, VolumeZoneSource, non_empty};
use crate::client::Service;
use crate::cloud::{Call, Image, Item, MARK_KEY, OpenStack, RECHECK, Reader, Volume};

/// How long after its retry a create that got no answer may still be carried out.
pub(crate) const LATEST_ARRIVAL: Duration = Duration::from_mins(10);

/// A volume that a server's spec asks for.
pub(crate) struct Disk<'a> {
    /// Where the spec asks for it, below the server's own place.
    pub field: String,
    /// Its place among the additional block devices; `None` for the root volume.
    pub index: Option<usize>,
    pub name: &'a str,
    pub type_: Option<&'a str>,
    size_gib: i32,
    zone: Option<&'a VolumeZone>,
}

impl<'a> Disk<'a> {
    pub(crate) fn all(spec: &'a OpenStackServerSpec) -> impl Iterator<Item = Self> {
        let root = spec.root_volume.iter().map(|root| Self {
            field: "rootVolume".into(),
            index: None,
            name: "root",
            type_: non_empty(&root.type_),
            size_gib: root.size_gib,
            zone: root.availability_zone.as_ref(),
        });
        let devices = spec.additional_block_devices.iter().enumerate();
        let volumes = devices.filter(|(_, it)| it.storage.type_ == BlockStorageType::Volume);
        root.chain(volumes.map(|(index, device)| {
            let volume = device.storage.volume.as_ref();
            Self {
                field: format!("additionalBlockDevices[{index}].storage.volume"),
                index: Some(index),
                name: &device.name,
                type_: volume.and_then(|it| non_empty(&it.type_)),
                size_gib: device.size_gib,
                zone: volume.and_then(|it| it.availability_zone.as_ref()),
            }
        }))
    }

    pub(crate) fn claim(&self, owner: &Owner, server: &str) -> Claim {
        let role = self.index.map_or("root".into(), |index| format!("disk-{index}"));
        owner.claim(&role, format!("{server}-{}", self.name), None)
    }
}

pub(crate) struct ServerVolume<'a> {
    pub claim: Claim,
    pub disk: Disk<'a>,
    pub server: &'a str,
    pub server_zone: Option<&'a str>,
    pub image: Handle<Arc<Image>>,
    /// Whether our predecessor may have made it, and got no further.
    pub inherited: bool,
    /// How long it may take to become available.
    pub patience: Duration,
    pub deleting: bool,
}

impl ServerVolume<'_> {
    fn description(&self) -> String {
        let what = self.disk.index.map_or("Root volume", |_| "Additional block device");
        format!("{what} for {}", self.server)
    }

    fn zone(&self) -> Result<Option<&str>, Failure> {
        let Some(zone) = self.disk.zone else { return Ok(None) };
        match (zone.from, self.server_zone) {
            (VolumeZoneSource::Name, _) => Ok(non_empty(&zone.name)),
            (VolumeZoneSource::Machine, Some(zone)) => Ok(Some(zone)),
            (VolumeZoneSource::Machine, None) => {
                let message = format!(
                    "spec.{}.availabilityZone is from the Machine, which has no failure domain",
                    self.disk.field
                );
                Err(Failure::permanent("InvalidSpec", message))
            }
        }
    }
}

impl Resource<OpenStack> for ServerVolume<'_> {
    type Found = Owned<Volume>;

    /// A volume's name has no namespace, and it has no parent to tell by, so an unmarked one is
    /// adopted only if it is inherited. Once attached it goes with its server, whoever made it.
    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        if self.deleting && !cloud.offers(Service::Volume).await? {
            return Ok(None);
        }
        let proven = self.claim.find_proven(cloud).await?;
        if proven.is_some() || !self.inherited {
            return Ok(proven);
        }
        let mut namesakes = self.claim.namesakes::<Volume>(cloud).await?;
        namesakes.retain(|volume| {
            (volume.size, &volume.description) == (self.disk.size_gib, &self.description())
                && volume.metadata.src_backup_id.is_none()
                && !["in-use", "reserved", "attaching"].contains(&volume.status.as_str())
        });
        self.claim.adopt(namesakes)
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        let Some(volume) = found else {
            let image = self.disk.index.is_none().then(|| self.image.require()).transpose()?;
            let fields = json!({
                "name": self.claim.name,
                "description": self.description(),
                "metadata": { MARK_KEY: self.claim.mark },
                "size": self.disk.size_gib,
                "imageRef": image.as_ref().map(|image| &image.id),
                "volume_type": self.disk.type_,
                "availability_zone": self.zone()?,
            });
            return Ok(Move::Send(Call::create::<Volume>(&self.claim.name, fields)));
        };
        if let Some(call) = volume.delete_duplicate() {
            return Ok(Move::Send(call));
        }
        let message = format!("volume {} is {}", volume.name, volume.status);
        match volume.status.as_str() {
            "available" => Ok(Move::Settled),
            _ if volume.is_changing() => {
                Ok(Move::Wait(Wait::polled("VolumeNotReady", message).within(self.patience)))
            }
            _ => Err(Failure::permanent("VolumeError", message).again_in(RECHECK)),
        }
    }

    /// Its server is gone. If it is still attached, the cloud keeps deleted servers for a while,
    /// perhaps for days, and Nova deletes the volume when it purges this one.
    fn remove(&self, volume: &Self::Found) -> Move {
        if volume.status == "in-use" {
            return volume.delete_duplicate().map_or(Move::Settled, Move::Send);
        }
        volume.delete()
    }
}

/// A second volume, from a create that was carried out after the server had got the first.
pub(crate) struct Latecomer(pub Claim);

impl Resource<OpenStack> for Latecomer {
    type Found = Arc<Volume>;

    /// Someone may have copied the metadata, so the two must also be of an age.
    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        let mut marked = cloud.matching::<Volume>(&[&self.0.mark]).await?;
        marked.retain(|volume| volume.mark() == Some(&self.0.mark));
        let made = |volume: &Volume| volume.created_at.parse::<DateTime>().ok();
        let first = marked.iter().find(|it| it.status == "in-use").and_then(|it| made(it));
        Ok(marked.into_iter().find(|volume| {
            let gap = first.zip(made(volume)).map(|(a, b)| a.duration_since(b).unsigned_abs());
            volume.status == "available" && gap.is_some_and(|gap| gap < LATEST_ARRIVAL)
        }))
    }

    fn converge(&self, _: Option<&Self::Found>) -> Result<Move, Failure> {
        Ok(Move::Settled)
    }

    fn remove(&self, volume: &Self::Found) -> Move {
        Move::Send(Call::delete(&**volume).because(DUPLICATE))
    }
}

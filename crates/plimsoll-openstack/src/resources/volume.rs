//! A server's root volume, until Nova takes it over.

use std::sync::Arc;
use std::time::Duration;

use jiff::civil::DateTime;
use plimsoll_core::graph::{Handle, Resource};
use plimsoll_core::{Failure, Wait};
use serde_json::json;

use super::{Claim, Move, Owned};
use crate::api::{self, VolumeZoneSource, non_empty};
use crate::client::Service;
use crate::cloud::{Call, Image, Item, MARK_KEY, OpenStack, RECHECK, Reader, Volume};

/// How long after its retry a create that got no answer may still be carried out.
pub(crate) const LATEST_ARRIVAL: Duration = Duration::from_mins(10);

pub(crate) struct RootVolume<'a> {
    pub claim: Claim,
    pub spec: &'a api::RootVolume,
    pub server: &'a str,
    pub server_zone: Option<&'a str>,
    pub image: Handle<Arc<Image>>,
    pub deleting: bool,
}

impl Resource<OpenStack> for RootVolume<'_> {
    type Found = Owned<Volume>;

    /// An unmarked volume is never adopted: its name has no namespace, and it has no parent to
    /// tell by. Once attached it is deleted with its server, whoever made it.
    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        if self.deleting && !cloud.offers(Service::Volume).await? {
            return Ok(None);
        }
        self.claim.find_proven(cloud).await
    }

    fn converge(&self, found: Option<&Self::Found>) -> Result<Move, Failure> {
        let Some(volume) = found else {
            let zone = self.spec.availability_zone.as_ref().and_then(|zone| match zone.from {
                VolumeZoneSource::Name => non_empty(&zone.name),
                VolumeZoneSource::Machine => self.server_zone,
            });
            let from_machine = self
                .spec
                .availability_zone
                .as_ref()
                .is_some_and(|it| it.from == VolumeZoneSource::Machine);
            if from_machine && zone.is_none() {
                let message = "spec.rootVolume.availabilityZone is from the Machine, which has no failure domain";
                return Err(Failure::permanent("InvalidSpec", message));
            }
            let fields = json!({
                "name": self.claim.name,
                "description": format!("Root volume for {}", self.server),
                "metadata": { MARK_KEY: self.claim.mark },
                "size": self.spec.size_gib,
                "imageRef": self.image.require()?.id,
                "volume_type": non_empty(&self.spec.type_),
                "availability_zone": zone,
            });
            return Ok(Move::Send(Call::create::<Volume>(&self.claim.name, fields)));
        };
        if let Some(call) = volume.delete_duplicate() {
            return Ok(Move::Send(call));
        }
        let message = format!("volume {} is {}", volume.name, volume.status);
        match volume.status.as_str() {
            "available" => Ok(Move::Settled),
            _ if volume.is_changing() => Ok(Move::Wait(Wait::polled("VolumeNotReady", message))),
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

/// A second root volume, from a create that was carried out after the server had got the first.
pub(crate) struct Latecomer(pub Claim);

impl Resource<OpenStack> for Latecomer {
    type Found = Arc<Volume>;

    /// Someone may have copied the metadata, so the two must also be of an age.
    async fn observe(&self, cloud: &Reader) -> Result<Option<Self::Found>, Failure> {
        let mut marked = cloud.matching::<Volume>(&[&self.0.mark]).await?;
        marked.retain(|volume| volume.mark() == Some(&self.0.mark));
        let made = |volume: &Volume| volume.created_at.parse::<DateTime>().ok();
        let root = marked.iter().find(|it| it.status == "in-use").and_then(|it| made(it));
        Ok(marked.into_iter().find(|volume| {
            let gap = root.zip(made(volume)).map(|(a, b)| a.duration_since(b).unsigned_abs());
            volume.status == "available" && gap.is_some_and(|gap| gap < LATEST_ARRIVAL)
        }))
    }

    fn converge(&self, _: Option<&Self::Found>) -> Result<Move, Failure> {
        Ok(Move::Settled)
    }

    fn remove(&self, volume: &Self::Found) -> Move {
        Move::Send(Call::delete(&**volume))
    }
}

//! `image.imageRef`: an Image of the OpenStack Resource Controller, which uploads it to Glance.

use std::borrow::Cow;

use kube::Resource;
use kube::api::ObjectMeta;
use plimsoll_core::{Failure, Outcome, Wait};
use plimsoll_kube::{Inputs, Key};
use serde::Deserialize;

use super::Shared;
use crate::api::{ImageParam, OpenStackServerSpec, non_empty};

/// The little of an Image that is read.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Image {
    metadata: ObjectMeta,
    status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Status {
    id: Option<String>,
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    reason: String,
    message: String,
    observed_generation: Option<i64>,
}

plimsoll_kube::foreign_kind!(Image, "openstack.k-orc.cloud", "v1alpha1", "Image", "images");

impl Image {
    /// Its id in Glance, or why it has none that can be used. `title` leads the message.
    fn id(&self, title: &str) -> Result<&str, Outcome> {
        let condition = |kind| self.status.conditions.iter().find(|it| it.kind == kind);
        let is_available = condition("Available").is_some_and(|it| it.status == "True");
        if let Some(id) = non_empty(&self.status.id).filter(|_| is_available) {
            return Ok(id);
        }
        let is_current = |it: &&Condition| it.observed_generation == self.meta().generation;
        match condition("Progressing").filter(is_current) {
            Some(it) if ["InvalidConfiguration", "UnrecoverableError"].contains(&&*it.reason) => {
                let message = format!("{title} has failed: {}", it.message);
                Err(Failure::permanent("DependencyFailed", message).into())
            }
            _ => Err(waiting(&format!("{title} is not available yet"))),
        }
    }
}

fn waiting(message: &str) -> Outcome {
    Wait::watched("WaitingForImage", message).into()
}

impl Shared {
    /// `image`, with a reference replaced by the id that it stands for. `user` has it at `field`.
    pub(super) async fn image<'a>(
        &self,
        inputs: &Inputs,
        user: &ObjectMeta,
        field: &str,
        image: &'a ImageParam,
    ) -> Result<Cow<'a, ImageParam>, Outcome> {
        let Some(reference) = &image.image_ref else { return Ok(Cow::Borrowed(image)) };
        let field = format!("{field}.image.imageRef");
        let images = self.images.installed(inputs).await.map_err(|it| it.context(&field))?;
        let title = format!("{field}: Image {}", reference.name);
        let found = images.get(inputs, &Key::beside(user, &reference.name))?;
        let found = found.ok_or_else(|| waiting(&format!("{title} does not exist yet")))?;
        Ok(Cow::Owned(ImageParam { id: Some(found.id(&title)?.into()), ..ImageParam::default() }))
    }

    /// The same for a server's whole spec.
    pub(super) async fn with_image_id(
        &self,
        inputs: &Inputs,
        user: &ObjectMeta,
        field: &str,
        spec: &OpenStackServerSpec,
    ) -> Result<OpenStackServerSpec, Outcome> {
        let image = self.image(inputs, user, field, &spec.image).await?.into_owned();
        Ok(OpenStackServerSpec { image, ..spec.clone() })
    }
}

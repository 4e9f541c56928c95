//! The operands' images, under the keys of OpenShift's `images.json`.

use plimsoll_core::Failure;
use serde_json::{Map, Value};

use super::platforms;
use crate::facts::{Distribution, Platform};

/// The key of the operator's own image, which holds the Azure credentials injector.
pub(super) const OPERATOR: &str = "cloudControllerManagerOperator";

/// A key is checked only when the cluster's platform needs it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Images(Map<String, Value>);

impl Images {
    /// The largest `images.json` that is read.
    pub(crate) const MAX_BYTES: usize = 64 * 1024;

    pub(crate) fn parse(json: &[u8]) -> Result<Self, Failure> {
        if json.len() > Self::MAX_BYTES {
            return Err(invalid(format!("images.json is over {} KiB", Self::MAX_BYTES / 1024)));
        }
        serde_json::from_slice(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json))
            .map(Self)
            .map_err(|error| invalid(format!("images.json is not a JSON object: {error}")))
    }

    /// The images of one platform. Only Azure has a node manager.
    pub(crate) fn from_flags(
        platform: Platform,
        manager: &str,
        node_manager: Option<&str>,
    ) -> Self {
        let mut images = Map::new();
        if let Some(variant) = platforms::variant(platform, Distribution::OpenShift) {
            images.insert(variant.manager.image.into(), manager.into());
            if let Some((program, image)) = variant.node_manager.as_ref().zip(node_manager) {
                images.insert(program.image.into(), image.into());
            }
        }
        Self(images)
    }

    /// With another image, if one is given, for the Azure credentials injector.
    pub(crate) fn with_injector(mut self, image: Option<&str>) -> Self {
        self.0.extend(image.map(|image| (OPERATOR.into(), image.into())));
        self
    }

    pub(super) fn get(&self, key: &str) -> Result<&str, Failure> {
        let value = self.0.get(key).unwrap_or(&Value::Null);
        match value.as_str() {
            Some(image) if is_reference(image) => Ok(image),
            _ if value.is_null() || value == "" => {
                Err(Failure::permanent("InvalidImages", format!("no image is given for {key}")))
            }
            _ => Err(invalid(format!("{key} is {value}, which is not the name of an image"))),
        }
    }
}

/// The apiserver takes any text as an image, and the running pods are gone by the time that a
/// kubelet refuses it.
fn is_reference(image: &str) -> bool {
    !image.is_empty() && image.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@+[]".contains(c))
}

fn invalid(message: String) -> Failure {
    Failure::permanent("InvalidImages", message)
}

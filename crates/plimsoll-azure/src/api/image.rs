//! Where a machine's operating system comes from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_unset;

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Image {
    /// The id of a managed image or a gallery image.
    pub id: String,
    /// An image from the Azure Marketplace.
    pub marketplace: Option<MarketplaceImage>,
    /// An image from a compute gallery, private or community.
    pub compute_gallery: Option<ComputeGalleryImage>,
    /// The older spelling of a private gallery's image.
    pub shared_gallery: Option<SharedGalleryImage>,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["offer", "publisher", "sku", "version"]))]
pub(crate) struct MarketplaceImage {
    /// Who publishes it.
    #[schemars(length(min = 1))]
    pub publisher: String,
    /// The product.
    #[schemars(length(min = 1))]
    pub offer: String,
    /// The edition.
    #[schemars(length(min = 1))]
    pub sku: String,
    /// A version, or `latest`.
    #[schemars(length(min = 1))]
    pub version: String,
    /// Whether it needs a purchase plan.
    #[schemars(extend("default" = false))]
    pub third_party_image: bool,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["gallery", "name", "version"]))]
pub(crate) struct ComputeGalleryImage {
    /// The gallery's name.
    #[schemars(length(min = 1))]
    pub gallery: String,
    /// The image's name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// A version, or `latest`.
    #[schemars(length(min = 1))]
    pub version: String,
    /// A private gallery's subscription.
    #[serde(rename = "subscriptionID")]
    pub subscription_id: String,
    /// A private gallery's resource group.
    pub resource_group: String,
    /// The purchase plan of the image that it was built from.
    pub plan: Option<ImagePlan>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ImagePlan {
    /// Who publishes it.
    #[schemars(length(min = 1))]
    pub publisher: String,
    /// The product.
    #[schemars(length(min = 1))]
    pub offer: String,
    /// The edition.
    #[schemars(length(min = 1))]
    pub sku: String,
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_unset")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["gallery", "name", "resourceGroup", "subscriptionID", "version"]))]
pub(crate) struct SharedGalleryImage {
    /// The gallery's subscription.
    #[serde(rename = "subscriptionID")]
    #[schemars(length(min = 1))]
    pub subscription_id: String,
    /// The gallery's resource group.
    #[schemars(length(min = 1))]
    pub resource_group: String,
    /// The gallery's name.
    #[schemars(length(min = 1))]
    pub gallery: String,
    /// The image's name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// A version, or `latest`.
    #[schemars(length(min = 1))]
    pub version: String,
    /// The publisher of its purchase plan.
    pub publisher: String,
    /// The product of its purchase plan.
    pub offer: String,
    /// The edition of its purchase plan.
    pub sku: String,
}

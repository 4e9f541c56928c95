//! What a VM boots from.

use plimsoll_core::Failure;
use serde_json::{Value, json};

use super::invalid;
use crate::api::{AzureMachineSpec, ComputeGalleryImage, Image, MarketplaceImage};

const COMMUNITY_GALLERY: &str = "ClusterAPI-f72ceb4f-5159-4c26-a0fe-2ea738f0d019";

/// The releases from before the community gallery, which exist only in the marketplace: the minor
/// and patch version, and the dates of the Linux and the Windows image. Zero means that there is none.
#[rustfmt::skip]
const MARKETPLACE: [(u32, u32, u32, u32); 26] = [
    (27, 14, 20240517, 20240515), (27, 15, 20240612, 0), (27, 16, 20240717, 0),
    (28, 1, 20230829, 20230830), (28, 2, 20230918, 20230918), (28, 3, 20231023, 20231023),
    (28, 4, 20231130, 20231122), (28, 5, 20240102, 20240102), (28, 6, 20240201, 20240201),
    (28, 7, 20240223, 20240223), (28, 8, 20240327, 20240327), (28, 9, 20240418, 20240418),
    (28, 10, 20240517, 20240515), (28, 11, 20240612, 20240612), (28, 12, 20240717, 20240717),
    (29, 1, 20240206, 20240201), (29, 2, 20240223, 20240223), (29, 3, 20240327, 20240327),
    (29, 4, 20240418, 20240418), (29, 5, 20240517, 20240515), (29, 6, 20240612, 20240612),
    (29, 7, 20240717, 20240717), (30, 0, 20240506, 20240418), (30, 1, 20240517, 20240515),
    (30, 2, 20240612, 20240612), (30, 3, 20240717, 20240717),
];

/// What chooses the image of a machine whose spec names none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Boot<'a> {
    /// The Machine's Kubernetes version.
    pub version: Option<&'a str>,
    /// The annotation `windowsServerVersion`.
    pub windows_server: Option<&'a str>,
    /// The annotation `runtime`.
    pub runtime: Option<&'a str>,
}

impl Boot<'_> {
    /// The image in the spec, or else the default.
    pub(crate) fn image_of(self, spec: &AzureMachineSpec) -> Result<Image, Failure> {
        spec.image.clone().map_or_else(|| self.default_image(spec.os_disk.is_windows()), Ok)
    }

    pub(super) fn default_image(self, is_windows: bool) -> Result<Image, Failure> {
        let version = self.version.ok_or_else(|| {
            invalid("spec.image is not set, and the Machine has no version to choose one by")
        })?;
        let version = version.trim().trim_start_matches('v');
        let name = if is_windows {
            format!("capi-win-{}-containerd", self.windows_year()?)
        } else {
            "capi-ubun2-2404".into()
        };
        let old =
            MARKETPLACE.iter().find(|(minor, patch, ..)| format!("1.{minor}.{patch}") == version);
        let old = old.map(|&(minor, patch, linux, windows)| {
            (minor, patch, if is_windows { windows } else { linux })
        });
        let Some((minor, patch, date)) = old.filter(|(.., date)| *date != 0) else {
            let (gallery, version) = (COMMUNITY_GALLERY.into(), version.into());
            let image = ComputeGalleryImage { gallery, name, version, ..Default::default() };
            return Ok(Image { compute_gallery: Some(image), ..Image::default() });
        };
        let (offer, sku) = if is_windows {
            ("capi-windows", "windows-2019-containerd-gen1")
        } else {
            ("capi", "ubuntu-2204-gen1")
        };
        let image = MarketplaceImage {
            publisher: "cncf-upstream".into(),
            offer: offer.into(),
            sku: sku.into(),
            version: format!("1{minor}.{patch}.{date}"),
            third_party_image: false,
        };
        Ok(Image { marketplace: Some(image), ..Image::default() })
    }

    fn windows_year(&self) -> Result<&str, Failure> {
        if self.runtime.is_some_and(|it| !["", "containerd"].contains(&it)) {
            return Err(invalid("the annotation runtime must be containerd"));
        }
        let Some(server) = self.windows_server.filter(|it| !it.is_empty()) else {
            return Ok("2022");
        };
        let year = server
            .strip_prefix("windows-")
            .filter(|it| it.len() == 4 && it.bytes().all(|b| b.is_ascii_digit()));
        year.ok_or_else(|| {
            invalid("the annotation windowsServerVersion must look like windows-2022")
        })
    }
}

/// The VM's `imageReference`, and its `plan`, which is null for an image that is not sold.
pub(in crate::resources) fn reference(image: &Image) -> Result<(Value, Value), Failure> {
    let plan = |publisher: &str, offer: &str, sku: &str| match [publisher, offer, sku].contains(&"")
    {
        true => Value::Null,
        false => json!({"publisher": publisher, "product": offer, "name": sku}),
    };
    let in_gallery = |[subscription, group, gallery, name, version]: [&str; 5]| {
        let galleries = format!(
            "/subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.Compute/galleries"
        );
        json!({"id": format!("{galleries}/{gallery}/images/{name}/versions/{version}")})
    };
    if !image.id.is_empty() {
        Ok((json!({"id": image.id}), Value::Null))
    } else if let Some(MarketplaceImage { publisher, offer, sku, version, third_party_image }) =
        &image.marketplace
    {
        let reference =
            json!({"publisher": publisher, "offer": offer, "sku": sku, "version": version});
        Ok((reference, if *third_party_image { plan(publisher, offer, sku) } else { Value::Null }))
    } else if let Some(it) = &image.shared_gallery {
        let reference = in_gallery([
            &it.subscription_id,
            &it.resource_group,
            &it.gallery,
            &it.name,
            &it.version,
        ]);
        Ok((reference, plan(&it.publisher, &it.offer, &it.sku)))
    } else if let Some(it) = &image.compute_gallery {
        let reference = if it.subscription_id.is_empty() {
            let id = format!(
                "/CommunityGalleries/{}/Images/{}/Versions/{}",
                it.gallery, it.name, it.version
            );
            json!({"communityGalleryImageId": id})
        } else {
            in_gallery([
                &it.subscription_id,
                &it.resource_group,
                &it.gallery,
                &it.name,
                &it.version,
            ])
        };
        Ok((
            reference,
            it.plan.as_ref().map_or(Value::Null, |it| plan(&it.publisher, &it.offer, &it.sku)),
        ))
    } else {
        Err(invalid("spec.image names no source"))
    }
}

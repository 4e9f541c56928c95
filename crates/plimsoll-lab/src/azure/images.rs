//! Images. Every name exists in the marketplace and the community galleries, until it is withdrawn.

use serde_json::{Value, json};

use super::cloud::Cloud;
use super::json::Json;
use super::wire::{Reply, Request, Result, refuse};

fn is_withdrawn<'a>(cloud: &Cloud, mut names: impl Iterator<Item = &'a str>) -> bool {
    names.any(|name| cloud.withdrawn_images.contains(&name.to_lowercase()))
}

/// Answers a read of a location's images, and nothing else.
pub(super) fn read(cloud: &Cloud, request: &Request) -> Option<Result> {
    let route = request.route();
    let [_, _, "providers", _, "locations", _, "publishers" | "communityGalleries", .., last] =
        route[..]
    else {
        return None;
    };
    (request.method == "GET").then(|| {
        if is_withdrawn(cloud, route.iter().copied()) {
            refuse!(404, NotFound, "Artifact: VMImage was not found.");
        }
        let body =
            if last == "versions" { json!([{"name": "1.0.0"}]) } else { json!({"name": last}) };
        Ok(Reply::new(200, body))
    })
}

pub(super) fn check(cloud: &Cloud, machine: &Value) -> Result<()> {
    let reference = machine.at("properties.storageProfile.imageReference").as_object();
    let values = reference.into_iter().flat_map(|it| it.values()).filter_map(Value::as_str);
    if is_withdrawn(cloud, values.flat_map(|it| it.split('/'))) {
        refuse!(404, PlatformImageNotFound, "The platform image is not available.");
    }
    Ok(())
}

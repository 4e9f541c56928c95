//! A write, recorded for a plan in place of being made.

use plimsoll_core::Failure;
use plimsoll_kube::rehearsal::{Action, Change, Field, Recorder, Target};
use serde_json::{Map, Value, json};

use super::{Found, Reader, Request};
use crate::client::{Id, Kind, Method, RECHECK, Write, Written, dependants, kind, reason};

/// What is secret, the user's own data, or of no interest.
const UNSHOWN: [&str; 10] = [
    "osProfile",
    "customData",
    "adminPassword",
    "userData",
    "settings",
    "protectedSettings",
    "etag",
    "provisioningState",
    "instanceView",
    "resources",
];

/// The values that people check in something new.
const CHOSEN: [(&str, &str); 9] = [
    ("zones", "/zones"),
    ("vmSize", "/properties/hardwareProfile/vmSize"),
    ("image", "/properties/storageProfile/imageReference"),
    ("image", "/properties/virtualMachineProfile/storageProfile/imageReference"),
    ("sku", "/sku/name"),
    ("capacity", "/sku/capacity"),
    ("addressPrefixes", "/properties/addressSpace/addressPrefixes"),
    ("addressPrefixes", "/properties/addressPrefixes"),
    ("addressPrefix", "/properties/addressPrefix"),
];

/// What a group of ours may hold.
const MEMBERS: [Kind; 14] = [
    kind::VNET,
    kind::SECURITY_GROUP,
    kind::ROUTE_TABLE,
    kind::PUBLIC_IP,
    kind::NAT_GATEWAY,
    kind::LOAD_BALANCER,
    kind::PRIVATE_ENDPOINT,
    kind::BASTION,
    kind::INTERFACE,
    kind::DNS_ZONE,
    kind::VM,
    kind::SCALE_SET,
    kind::AVAILABILITY_SET,
    kind::DISK,
];

const GALLERY: Kind = Kind { version: "2023-07-03", ..kind::VM };

fn target(id: &Id) -> Target {
    Target { noun: id.kind().noun.into(), name: id.name().into(), id: Some(id.to_string()) }
}

/// A resource as a plan compares it: without its secrets, and with `properties` folded in.
fn shown(value: &Value) -> Value {
    let Value::Object(fields) = value else {
        return value
            .as_array()
            .map_or_else(|| value.clone(), |all| all.iter().map(shown).collect());
    };
    let mut kept = Map::new();
    for (key, field) in fields.iter().filter(|(key, _)| !UNSHOWN.contains(&key.as_str())) {
        match (key.as_str(), shown(field)) {
            ("properties", Value::Object(properties)) => kept.extend(properties),
            // Azure derives these from the name.
            ("id" | "type", _) if fields.contains_key("name") => {}
            ("tags", _) => drop(kept.insert(key.clone(), field.clone())),
            (_, field) => drop(kept.insert(key.clone(), field)),
        }
    }
    kept.into()
}

fn chosen(id: &Id, body: &Value) -> Value {
    let location = (*id.kind() == kind::GROUP).then_some(("location", "/location"));
    let all = CHOSEN.into_iter().chain(location);
    all.filter_map(|(name, pointer)| Some((name, body.pointer(pointer)?.clone()))).collect()
}

/// Where Azure says whether an image exists, and in which version of its API.
fn whereabouts(subscription: &Id, location: &str, image: &Value) -> Option<(Id, &'static Kind)> {
    let location: String = location.chars().filter(char::is_ascii_alphanumeric).collect();
    let regional = format!("{subscription}/providers/Microsoft.Compute/locations/{location}");
    let text = |key: &str| image[key].as_str();
    let (path, api) = if let Some(id) = text("communityGalleryImageId") {
        let [_, _, gallery, _, name, _, version] = id.split('/').collect::<Vec<_>>()[..] else {
            return None;
        };
        (
            format!("{regional}/communityGalleries/{gallery}/images/{name}/versions/{version}"),
            &GALLERY,
        )
    } else if let Some(id) = text("id") {
        let lower = Some(id.to_lowercase()).filter(|it| it.starts_with("/subscriptions/"))?;
        (id.into(), if lower.contains("/galleries/") { &GALLERY } else { &kind::VM })
    } else {
        let [publisher, offer, sku, version] = ["publisher", "offer", "sku", "version"].map(text);
        let offers = format!("{regional}/publishers/{}/artifacttypes/vmimage/offers", publisher?);
        let version = version.filter(|it| *it != "latest").unwrap_or_default();
        (format!("{offers}/{}/skus/{}/versions/{version}", offer?, sku?), &kind::VM)
    };
    Some((Id::scope(path.strip_suffix("/versions/latest").unwrap_or(&path)), api))
}

impl Reader {
    /// In the rehearsal of a deletion, says that a resource stays.
    pub(crate) fn keep(&self, id: &Id, why: &str) {
        if let Some(recorder) = self.occasion.recorder.as_ref().filter(|_| self.occasion.deleting) {
            recorder.keep(target(id), why);
        }
    }

    pub(super) async fn rehearse(
        &self,
        recorder: &Recorder,
        request: &Request,
        write: Write<'_>,
    ) -> Result<Written, Failure> {
        let (id, deletes) = (&request.id, write.method == Method::DELETE);
        if let Some(body) = write.body.filter(|_| write.method == Method::PUT) {
            self.check_image(request, body).await?;
        }
        let members = match deletes && *id.kind() == kind::GROUP {
            true => self.contents(id).await?,
            false => Vec::new(),
        };
        let [before, after] = self.session.imagine(&write).await?;
        let (action, fields) = match (deletes, request.creates()) {
            (true, _) => (Action::Delete, Vec::new()),
            (_, true) => (Action::Create, Field::between(&Value::Null, &chosen(id, &after))),
            _ => (Action::Update, Field::between(&shown(&before), &shown(&after))),
        };
        let has_failed =
            write.method == Method::PUT && before["properties"]["provisioningState"] == "Failed";
        let why = has_failed.then(|| "it has failed, and is sent again".into());
        // Machines that share a resource may each set out to make or delete it.
        let is_done = if before.is_null() { deletes } else { request.creates() };
        if !is_done {
            let call = format!("{} {}", write.method, write.id);
            recorder.change(Change { action, target: target(id), call, fields, why });
        }
        let dependants = if deletes { dependants(id, &before) } else { Vec::new() };
        for target in members.iter().map(member).chain(dependants.iter().map(target)) {
            let why = Some(format!("it goes with {}", id.label()));
            let (call, fields) = (String::new(), Vec::new());
            recorder.change(Change { action: Action::Delete, target, call, fields, why });
        }
        let answer = if write.method == Method::PUT { after } else { json!(null) };
        Ok(Written::Accepted { answer, operation: None })
    }

    /// Azure would refuse a VM whose image does not exist, so `run` has no need to look.
    async fn check_image(&self, request: &Request, body: &Value) -> Result<(), Failure> {
        let (id, chosen) = (&request.id, chosen(&request.id, body));
        let location = body["location"].as_str().unwrap_or_default();
        let Some((path, api)) = whereabouts(id.parent().parent(), location, &chosen["image"])
        else {
            return Ok(());
        };
        let is_new = request.creates() || *id.kind() != kind::VM;
        if !is_new
            || !self
                .session
                .lacks(&path, api)
                .await
                .map_err(|it| it.context("cannot look its image up"))?
        {
            return Ok(());
        }
        let parts = ["communityGalleryImageId", "id", "publisher", "offer", "sku", "version"];
        let parts: Vec<_> = parts.iter().filter_map(|key| chosen["image"][*key].as_str()).collect();
        let message = format!("the image {} does not exist in {location}", parts.join(":"));
        Err(Failure::permanent(reason::INVALID_SPEC, message).again_in(RECHECK))
    }
}

/// An item of a group's contents.
fn member(member: &Found) -> Target {
    let known = MEMBERS.iter().find_map(|kind| {
        let full_name = format!("{}/{}", kind.namespace, kind.collection);
        full_name.eq_ignore_ascii_case(member.text("/type")).then_some(kind.noun)
    });
    Target { noun: known.unwrap_or(member.text("/type")).into(), ..target(&member.id) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_secret_is_shown() {
        let rule = json!({"name": "a", "id": "/a", "etag": "1", "properties": {"port": 1, "subnet": {"id": "/s"}}});
        let properties = json!({
            "osProfile": {"customData": "x"}, "settings": {"a": "x"}, "rules": [rule],
            "extensions": [{"properties": {"protectedSettings": {"a": "x"}}}],
        });
        let expected = json!({
            "tags": {"settings": "1"}, "extensions": [{}],
            "rules": [{"name": "a", "port": 1, "subnet": {"id": "/s"}}],
        });
        assert_eq!(shown(&json!({"tags": {"settings": "1"}, "properties": properties})), expected);
    }

    #[test]
    fn each_form_of_image_has_its_path() {
        let region = "/subscriptions/s/providers/Microsoft.Compute/locations/EastUS";
        let sold =
            |version| json!({"publisher": "p", "offer": "o", "sku": "k", "version": version});
        let shared = |version| json!({"communityGalleryImageId": format!("/CommunityGalleries/g/Images/i/Versions/{version}")});
        for (image, path) in [
            (
                sold("1.0"),
                format!("{region}/publishers/p/artifacttypes/vmimage/offers/o/skus/k/versions/1.0"),
            ),
            (
                sold("latest"),
                format!("{region}/publishers/p/artifacttypes/vmimage/offers/o/skus/k/versions"),
            ),
            (shared("1.0"), format!("{region}/communityGalleries/g/images/i/versions/1.0")),
            (shared("latest"), format!("{region}/communityGalleries/g/images/i")),
            (
                json!({"id": "/subscriptions/t/galleries/g/images/i/versions/latest"}),
                "/subscriptions/t/galleries/g/images/i".into(),
            ),
        ] {
            let (found, _) = whereabouts(&Id::subscription("s"), "East US", &image).unwrap();
            assert_eq!(found.to_string(), path);
        }
    }
}

//! Tags, and `providers/Microsoft.Resources/tags/default` below any resource.

use serde_json::{Map, Value, json};

use super::cloud::{Cloud, unsupported};
use super::id::Id;
use super::json::Json;
use super::wire::{Reply, Request, Result, refuse};

pub(super) const TYPE: &str = "Microsoft.Resources/tags";
const MAX_TAGS: usize = 50;

pub(super) fn answer(cloud: &mut Cloud, request: &Request, owner: &Id, id: &Id) -> Result {
    let fields = |tags: &Value| tags.as_object().cloned().unwrap_or_default();
    let mut tags = fields(&cloud.find(owner)?.body["tags"]);
    let sent = fields(request.body.at("properties.tags"));
    match (request.method.as_str(), request.body.text("operation")) {
        ("GET", _) => return Ok(reply(id, tags)),
        ("DELETE", _) => tags.clear(),
        ("PUT", _) | ("PATCH", "Replace") => tags = sent,
        ("PATCH", "Merge") => {
            tags.retain(|name, _| !sent.keys().any(|new| new.eq_ignore_ascii_case(name)));
            tags.extend(sent);
        }
        ("PATCH", "Delete") => tags.retain(|name, value| {
            !sent.iter().any(|(gone, if_it_is)| {
                gone.eq_ignore_ascii_case(name) && (if_it_is == "" || if_it_is == value)
            })
        }),
        ("PATCH", other) => refuse!(400, InvalidRequestContent, "Unknown operation '{other}'."),
        (method, _) => return Err(unsupported(method)),
    }
    let mut body = json!({"tags": tags});
    check(cloud, &mut body)?;
    let tags = fields(&body["tags"]);
    cloud.store.update(&owner.key, |resource| {
        resource.body.set("tags", body.unset("tags"));
        resource.touch();
    });
    Ok(reply(id, tags))
}

fn reply(id: &Id, tags: Map<String, Value>) -> Reply {
    let body =
        json!({"id": id.text, "name": "default", "type": TYPE, "properties": {"tags": tags}});
    Reply::new(200, body)
}

/// Holds the tags of a body to Azure's limits, and adds those of the policy.
pub(super) fn check(cloud: &Cloud, body: &mut Value) -> Result<()> {
    for (name, value) in &cloud.policy_tags {
        let mut tags = body.unset("tags").as_object().cloned().unwrap_or_default();
        tags.insert(name.clone(), value.as_str().into());
        body.set("tags", tags);
    }
    let tags = match &body["tags"] {
        Value::Null => return Ok(()),
        Value::Object(tags) => tags,
        _ => refuse!(400, InvalidRequestContent, "The tags must be an object."),
    };
    if tags.len() > MAX_TAGS {
        refuse!(400, InvalidTagCount, "A resource can have at most {MAX_TAGS} tags.");
    }
    for (name, value) in tags {
        if name.is_empty()
            || name.len() > 512
            || name.contains(['<', '>', '%', '&', '\\', '?', '/'])
        {
            refuse!(400, InvalidTagNameCharacters, "The tag name '{name}' is not valid.");
        }
        if value.as_str().is_none_or(|value| value.chars().count() > 256) {
            refuse!(400, InvalidTagValueLength, "The tag '{name}' needs at most 256 characters.");
        }
    }
    Ok(())
}

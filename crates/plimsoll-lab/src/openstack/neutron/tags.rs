//! The tags of any Neutron resource.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::schema::bad_input;
use super::{find, find_own, has_extension, revise};
use crate::openstack::cloud::Cloud;
use crate::openstack::keystone::Caller;
use crate::openstack::store::{Doc, Kind};
use crate::openstack::wire::{Refusal, Reply, Request, Result, refuse};

const MAX_TAGS: usize = 50;

pub(super) fn handle(
    cloud: &mut Cloud,
    caller: &Caller,
    request: &Request,
    kind: Kind,
    id: &str,
    route: &[&str],
) -> Result {
    if !has_extension(cloud, "standard-attr-tag") {
        return Err(Refusal::no_route());
    }
    let doc = find(cloud, caller, kind, id)?;
    let mut tags: BTreeSet<String> = doc.texts("tags").map(str::to_owned).collect();
    let reply = match (request.method.as_str(), route) {
        ("GET", []) => return Ok(Reply::ok(json!({"tags": tags}))),
        ("GET" | "DELETE", [tag]) if !tags.contains(*tag) => {
            refuse!(404, TagNotFound, "Tag {tag} could not be found.")
        }
        ("GET", [_]) => return Ok(Reply::empty(204)),
        ("PUT", []) => {
            tags = parse(&request.body)?;
            Reply::ok(request.body.clone())
        }
        ("POST", []) if has_extension(cloud, "tag-creation") => {
            tags.extend(parse(&request.body)?);
            Reply::new(201, request.body.clone())
        }
        ("PUT", [tag]) => {
            tags.extend(parse(&json!({"tags": [tag]}))?);
            Reply::empty(201)
        }
        ("DELETE", []) => {
            tags.clear();
            Reply::empty(204)
        }
        ("DELETE", [tag]) => {
            tags.remove(*tag);
            Reply::empty(204)
        }
        _ => return Err(Refusal::no_route()),
    };
    find_own(cloud, caller, kind, id)?;
    if tags.len() > MAX_TAGS {
        refuse!(400, BadRequest, "The number of tags exceeds the limit of {MAX_TAGS}.");
    }
    revise(cloud, kind, id, json!({"tags": tags}));
    Ok(reply)
}

fn parse(body: &Value) -> Result<BTreeSet<String>> {
    let given = body["tags"].as_array().ok_or_else(|| bad_input("Invalid tags body".into()))?;
    let mut tags = BTreeSet::new();
    for tag in given {
        let text = tag.as_str().filter(|text| text.chars().count() <= 255);
        let text = text.ok_or_else(|| bad_input(format!("{tag} exceeds maximum length of 255")))?;
        if !tags.insert(text.to_owned()) {
            return Err(bad_input(format!("Duplicate items in the list: '{text}'")));
        }
    }
    Ok(tags)
}

//! Lists, a page at a time.

use serde_json::{Value, json};

use super::cloud::Cloud;
use super::id::{Id, SUBSCRIPTIONS, last_segment};
use super::json::Json;
use super::kinds::{GROUP, INSTANCE, ROLE_ASSIGNMENT, VM};
use super::store::Resource;
use super::wire::{Reply, Request, Result, refuse};
use super::{compute, roles, view};

const TOKEN: &str = "$skiptoken";

pub(super) fn list(cloud: &Cloud, request: &Request, scope: &Id, type_name: &str) -> Result {
    cloud.find_scope(scope)?;
    let is = |name: &str| type_name.eq_ignore_ascii_case(name);
    let is_subscription = scope.is(SUBSCRIPTIONS);
    if is("Microsoft.Compute/skus") {
        let skus = cloud.catalog.list(quoted(request.param("$filter")));
        let keys: Vec<_> = (0..skus.len()).map(|index| format!("{index:08}")).collect();
        return Ok(page(cloud, request, keys.iter().map(String::as_str).zip(skus), |sku| sku));
    }
    let is_summary = last_segment(type_name).eq_ignore_ascii_case("resources")
        && (is_subscription || scope.is(GROUP));
    let mut found = if is_summary {
        let is_tracked = |it: &&Resource| !it.id.is(GROUP) && it.body.get("location").is_some();
        cloud.store.below(&scope.key).filter(is_tracked).collect()
    } else if is(ROLE_ASSIGNMENT) {
        roles::around(cloud, scope, request.param("$filter"))
    } else {
        cloud.store.of_type(type_name, &scope.key)
    };
    found.retain(|resource| cloud.is_visible(request, &resource.id.key));

    let expand =
        (is(VM) || is(INSTANCE)) && request.param("$expand").eq_ignore_ascii_case("instanceView");
    if is(VM) && !request.param("$filter").is_empty() {
        let set = quoted(request.param("$filter"));
        found.retain(|vm| {
            vm.body.text("properties.virtualMachineScaleSet.id").eq_ignore_ascii_case(set)
        });
    } else if expand && is(VM) && (is_subscription || !found.is_empty()) {
        // Resource Manager answers for a group that holds no VM, and does not mind.
        refuse!(
            400,
            BadRequest,
            "Expand Instance View is only supported when Virtual Machine Scale Set resource filter \
             is applied"
        );
    }
    let status_only =
        is(VM) && is_subscription && request.param("statusOnly").eq_ignore_ascii_case("true");

    let entries = found.into_iter().map(|resource| (resource.id.key.as_str(), resource));
    Ok(page(cloud, request, entries, |resource| {
        let mut entry = view::show(cloud, resource);
        if is_summary {
            entry.unset("properties");
            entry.unset("etag");
        } else if is_subscription && resource.id.type_name.starts_with("Microsoft.Compute/") {
            entry.set("id", resource.id.shouted());
        }
        if status_only {
            entry = json!({
                "id": entry["id"], "name": entry["name"], "type": entry["type"],
                "location": entry["location"], "properties": {"vmId": entry.at("properties.vmId")},
            });
        }
        if expand || status_only {
            entry.set("properties.instanceView", compute::instance_view(cloud, resource));
        }
        entry
    }))
}

/// The value in a filter such as `location eq 'eastus'`.
pub(super) fn quoted(filter: &str) -> &str {
    filter.rsplit('\'').nth(1).unwrap_or_default()
}

/// `entries` come in the order of their keys, so that a page starts where the last one ended
/// whatever has gone in between.
fn page<'a, T>(
    cloud: &Cloud,
    request: &Request,
    entries: impl Iterator<Item = (&'a str, T)>,
    show: impl Fn(T) -> Value,
) -> Reply {
    let mut entries = entries.filter(|(key, _)| *key >= request.param(TOKEN));
    let shown = entries.by_ref().take(cloud.options.page_size.max(1)).map(|(_, it)| show(it));
    let mut body = json!({});
    body.set("value", Vec::from_iter(shown));
    if let Some((next, _)) = entries.next() {
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(request.query.iter().filter(|(key, _)| key != TOKEN))
            .append_pair(TOKEN, next)
            .finish();
        body.set("nextLink", format!("{}{}?{query}", request.origin, request.path));
    }
    Reply::new(200, body)
}

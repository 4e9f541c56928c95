//! What CAPO's metrics call each request, so that dashboards and alerts carry over.

use reqwest::Method;

/// Each collection's path segment, and CAPO's word for it. A later entry may lie inside an earlier.
const RESOURCES: [(&str, &str); 24] = [
    ("networks", "network"),
    ("subnets", "subnet"),
    ("routers", "router"),
    ("ports", "port"),
    ("trunks", "trunk"),
    ("floatingips", "floating_ip"),
    ("security-groups", "security_group"),
    ("security-group-rules", "security_group_rule"),
    ("extensions", "network_extension"),
    ("servers", "server"),
    ("flavors", "flavor"),
    ("os-availability-zone", "availability_zone"),
    ("os-server-groups", "server_group"),
    ("os-keypairs", "keypair"),
    ("images", "image"),
    ("volumes", "volume"),
    ("types", "volume_type"),
    ("loadbalancers", "loadbalancer"),
    ("listeners", "loadbalancer_listener"),
    ("pools", "loadbalancer_pool"),
    ("healthmonitors", "loadbalancer_healthmonitor"),
    ("providers", "loadbalancer_provider"),
    ("members", "loadbalancer_member"),
    ("os-interface", "server_os_interface"),
];

/// The `request` label, such as `server_create`. It never holds text from the URL, and is `None`
/// for logins, which CAPO does not count.
pub(super) fn name(service: &str, method: &Method, path: &str) -> Option<String> {
    if service.eq_ignore_ascii_case("keystone") {
        return None;
    }
    let segments: Vec<_> = path.split('/').filter(|it| !it.is_empty()).collect();
    let found = RESOURCES.iter().rev().find_map(|(collection, resource)| {
        let mut parts = segments.rsplitn(2, |segment| segment == collection);
        parts.next().zip(parts.next()).map(|(below, _)| (*resource, below))
    });
    let Some((resource, below)) = found else { return Some("version_list".into()) };
    let (resource, verb) = match (method.as_str(), resource, below) {
        ("PUT", _, [_, "tags"]) => ("attributes_tags", "replace_all"),
        (_, _, [_, "add_router_interface"]) => ("server_os_interface", "create"),
        (_, _, [_, "remove_router_interface"]) => ("server_os_interface", "delete"),
        (_, _, [_, "remove_subports"]) => (resource, "deletesubports"),
        ("GET", "security_group", []) => ("group", "list"),
        ("GET", "flavor", []) if segments.contains(&"lbaas") => ("loadbalancer_flavor", "list"),
        ("GET", _, [] | ["detail"]) => (resource, "list"),
        ("GET", ..) => (resource, "get"),
        ("POST", ..) => (resource, "create"),
        ("DELETE", ..) => (resource, "delete"),
        _ => (resource, "update"),
    };
    Some(format!("{resource}_{verb}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_have_capos_names() {
        for (call, expected) in [
            ("POST /compute/v2.1/servers", "server_create"),
            ("GET /v2.1/servers/detail", "server_list"),
            ("GET /v2.1/flavors/2", "flavor_get"),
            ("GET /v2.1/os-availability-zone", "availability_zone_list"),
            ("GET /v2.0/security-groups", "group_list"),
            ("POST /v2.0/security-group-rules", "security_group_rule_create"),
            ("PUT /v2.0/floatingips/a", "floating_ip_update"),
            ("PUT /v2.0/ports/a/tags", "attributes_tags_replace_all"),
            ("PUT /v2.0/routers/a/add_router_interface", "server_os_interface_create"),
            ("DELETE /v2.0/lbaas/pools/a/members/b", "loadbalancer_member_delete"),
            ("GET /v2.0/lbaas/pools/a", "loadbalancer_pool_get"),
            ("DELETE /v3/project/volumes/a", "volume_delete"),
            ("GET /v2.1/", "version_list"),
        ] {
            let (method, path) = call.split_once(' ').unwrap();
            assert_eq!(name("Nova", &method.parse().unwrap(), path).unwrap(), expected);
        }
        assert_eq!(name("Keystone", &Method::POST, "/v3/auth/tokens"), None);
    }
}

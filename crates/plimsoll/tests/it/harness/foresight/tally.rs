//! A plan's changes and a cloud's writes, in terms in which the two can be compared.

use std::collections::BTreeSet;

use plimsoll_lab::openstack::Call;
use serde_json::Value;

const RULE: &str = "security group rule";
const INTERFACE: &str = "router interface";
/// By the segment of a path that names their collection.
const NOUNS: [(&str, &str); 16] = [
    ("networks", "network"),
    ("subnets", "subnet"),
    ("routers", "router"),
    ("ports", "port"),
    ("trunks", "trunk"),
    ("floatingips", "floating IP"),
    ("security-groups", "security group"),
    ("security-group-rules", RULE),
    ("servers", "server"),
    ("os-server-groups", "server group"),
    ("volumes", "volume"),
    ("loadbalancers", "load balancer"),
    ("listeners", "listener"),
    ("pools", "pool"),
    ("members", "pool member"),
    ("healthmonitors", "health monitor"),
];

/// A write that the cloud carried out.
#[derive(Debug, PartialEq)]
pub(crate) struct Write {
    pub method: String,
    pub path: String,
    /// Only the simulator's log has it.
    pub body: Option<Value>,
}

impl Write {
    /// A reply that a fault withheld is that of a write which was made.
    pub(crate) fn received(call: Call) -> Option<Self> {
        let worked = call.is_write() && call.status.is_none_or(|status| status < 300);
        worked.then_some(Self { method: call.method, path: call.path, body: Some(call.body) })
    }

    /// From a line of the operator's log.
    pub(crate) fn logged(line: &str) -> Option<Self> {
        let (_, fields) = line.split_once(" cloud call ")?;
        let field = |key| fields.split(' ').find_map(|it| it.strip_prefix(key));
        let (method, path) = (field("method=")?, field("path=")?.trim_matches('"'));
        let is_write = method != "GET" && !path.ends_with("/auth/tokens");
        (is_write && field("status=")?.starts_with('2')).then(|| Self {
            method: method.into(),
            path: path.into(),
            body: None,
        })
    }
}

/// Sorted lines such as `create port a-0` and `delete server ID`.
///
/// What is created goes by its name, if its request is seen and has one, and all else by its id.
/// An update counts once, and not at all if the resource is also created or deleted: how many
/// calls that takes depends on the order in which the cloud finishes its work.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Tally(Vec<String>);

impl Tally {
    pub(crate) fn of_plan(changes: &[Value], sees_bodies: bool) -> Self {
        let mut lines = Vec::new();
        for change in changes {
            let [action, noun, name, id] =
                ["action", "type", "name", "id"].map(|key| change[key].as_str().unwrap_or(""));
            let has_name = sees_bodies && ![RULE, INTERFACE, "floating IP"].contains(&noun);
            if ["create", "replace"].contains(&action) {
                lines.push(line("create", noun, if has_name { name } else { "" }));
            }
            if ["delete", "replace"].contains(&action) {
                lines.push(line("delete", noun, if noun == INTERFACE { "" } else { id }));
            } else if action == "update" && !id.is_empty() {
                lines.push(line("update", noun, id));
            }
        }
        Self::new(lines, sees_bodies)
    }

    /// `is_old` tells the ids that existed before the writes.
    pub(crate) fn of_writes(writes: &[Write], is_old: impl Fn(&str) -> bool) -> Self {
        let mut lines = Vec::new();
        for Write { method, path, body } in writes {
            let segments: Vec<_> = path.split('/').collect();
            let collection = |(index, segment): (usize, &&str)| {
                Some((NOUNS.iter().find(|it| it.0 == *segment)?.1, &segments[index + 1..]))
            };
            let found = segments.iter().enumerate().rev().find_map(collection);
            let (noun, below) = found.unwrap_or_else(|| panic!("what is {method} {path}?"));
            let body = body.as_ref().unwrap_or(&Value::Null);
            match (method.as_str(), below) {
                ("POST", []) => {
                    let mut parts = body.as_object().into_iter().flatten();
                    let name = parts.find_map(|(_, part)| part["name"].as_str()).unwrap_or("");
                    let count = body["security_group_rules"].as_array().map_or(1, Vec::len);
                    lines.extend(vec![line("create", noun, name); count]);
                }
                ("PUT", [_, "add_router_interface"]) => lines.push(line("create", INTERFACE, "")),
                ("PUT", [_, "remove_router_interface"]) => {
                    lines.push(line("delete", INTERFACE, ""));
                }
                (_, [id, ..]) if !is_old(id) => {}
                ("PUT", [id, ..]) => lines.push(line("update", noun, id)),
                ("DELETE", [id]) => lines.push(line("delete", noun, id)),
                _ => panic!("what is {method} {path}?"),
            }
        }
        Self::new(lines, writes.iter().all(|write| write.body.is_some()))
    }

    fn new(mut lines: Vec<String>, sees_bodies: bool) -> Self {
        let deleted = lines.iter().filter_map(|it| it.strip_prefix("delete "));
        let deleted: BTreeSet<_> = deleted.map(|it| format!("update {it}")).collect();
        lines.retain(|it| !deleted.contains(it));
        lines.sort();
        // One call makes many rules, and only its body says how many.
        let is_uncounted = |it: &str| {
            it.starts_with("update ") || (!sees_bodies && it == line("create", RULE, ""))
        };
        lines.dedup_by(|next, first| next == first && is_uncounted(first));
        Self(lines)
    }

    /// What `plan` did not lead one to expect, however many writes are still to come.
    pub(crate) fn unforeseen_by(&self, plan: &Self) -> Vec<String> {
        let mut lines = self.beyond(plan);
        lines.retain(|it| {
            !plan.0.contains(&it.replacen("update ", "delete ", 1)) || !it.starts_with("update ")
        });
        lines
    }

    /// The lines that `other` lacks, or has less often.
    pub(crate) fn beyond(&self, other: &Self) -> Vec<String> {
        let mut rest = self.0.clone();
        for line in &other.0 {
            if let Some(index) = rest.iter().position(|it| it == line) {
                rest.remove(index);
            }
        }
        rest
    }
}

fn line(action: &str, noun: &str, which: &str) -> String {
    format!("{action} {noun} {which}").trim_end().into()
}

#[test]
fn a_difference_in_resource_action_or_count_shows() {
    use serde_json::json;
    let change =
        |action, noun, name, id| json!({"action": action, "type": noun, "name": name, "id": id});
    let planned = Tally::of_plan(
        &[
            change("replace", "server", "a", "s1"),
            change("update", "port", "p", "p1"),
            change("create", RULE, "ssh", ""),
        ],
        true,
    );
    let differences = |edit: fn(&mut Vec<(&str, &str, Value)>)| {
        let mut writes = vec![
            ("DELETE", "/servers/s1", json!(null)),
            ("POST", "/servers", json!({"server": {"name": "a"}})),
            ("PUT", "/v2.0/ports/p1/tags", json!({})),
            ("POST", "/v2.0/security-group-rules", json!({"security_group_rules": [{}]})),
            ("PUT", "/servers/new/tags", json!({})),
        ];
        edit(&mut writes);
        let write = |(method, path, body): (&str, &str, Value)| Write {
            method: method.into(),
            path: path.into(),
            body: Some(body),
        };
        let writes: Vec<_> = writes.into_iter().map(write).collect();
        let made = Tally::of_writes(&writes, |id| id != "new");
        format!(
            "{} | {}",
            planned.beyond(&made).join(", "),
            made.unforeseen_by(&planned).join(", ")
        )
    };
    assert_eq!(differences(|_| {}), " | ");
    assert_eq!(differences(|it| it[0].1 = "/servers/s2"), "delete server s1 | delete server s2");
    assert_eq!(
        differences(|it| it[2] = ("DELETE", "/v2.0/ports/p1", json!(null))),
        "update port p1 | delete port p1"
    );
    assert_eq!(differences(|it| it.push(it[1].clone())), " | create server a");
    assert_eq!(differences(|it| drop(it.remove(2))), "update port p1 | ");
    let two_rules = differences(|it| it[3].2["security_group_rules"] = json!([{}, {}]));
    assert_eq!(two_rules, " | create security group rule");
}

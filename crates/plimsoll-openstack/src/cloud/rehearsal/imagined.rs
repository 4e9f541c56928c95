//! What is known of a project, with all that is imagined laid over it.
//!
//! Items are kept in the cloud's own JSON, and a kind goes by the key of its items in a request.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value, json};

use crate::cloud::Scope;

/// Leads every imagined id. It may end up in a message, and should make sense there.
const PLACEHOLDER: &str = "not-yet-known-";
pub(super) const RULES: &str = "security_group_rules";
pub(super) const VOLUMES: &str = "os-extended-volumes:volumes_attached";
/// What Octavia's providers call the ports that they make beside a load balancer's own.
const BALANCER_PORTS: [&str; 3] = ["octavia-lb-vrrp-", "octavia-lb-member-", "ovn-lb-hm-"];

pub(super) fn is_placeholder(id: &str) -> bool {
    id.starts_with(PLACEHOLDER)
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

#[derive(Default)]
pub(super) struct Imagined {
    /// Each item by its id, as it was first read or imagined, with its kind.
    known: HashMap<String, (&'static str, Value)>,
    /// The ids of the imagined ones, oldest first.
    made: Vec<String>,
    edits: HashMap<String, Map<String, Value>>,
    gone: HashSet<String>,
    lost_a_balancer: bool,
    /// The addresses that stand in for those which the cloud will choose.
    pub addresses: HashSet<String>,
    placeholders: u32,
}

impl Imagined {
    /// Takes in a real item. What the cloud is doing to it is taken as done.
    pub(super) fn learn(&mut self, kind: &'static str, item: &Value) {
        let id = text(&item["id"]);
        if id.is_empty() || self.known.contains_key(id) {
            return;
        }
        self.known.insert(id.into(), (kind, item.clone()));
        items(&item[RULES]).iter().for_each(|rule| self.learn("security_group_rule", rule));
        let task = text(&item["OS-EXT-STS:task_state"]);
        match (kind, text(item.get("provisioning_status").unwrap_or(&item["status"]))) {
            ("server", _) if task.ends_with("deleting") => self.remove(id),
            ("server", "BUILD") => self.edit(id, json!({"status": "ACTIVE"})),
            ("volume", "creating" | "downloading") => self.edit(id, json!({"status": "available"})),
            ("volume", "deleting") | (_, "PENDING_DELETE") => self.remove(id),
            (_, "PENDING_CREATE" | "PENDING_UPDATE") => {
                self.edit(id, json!({"provisioning_status": "ACTIVE"}));
            }
            _ => {}
        }
    }

    pub(super) fn new_id(&mut self) -> String {
        self.placeholders += 1;
        format!("{PLACEHOLDER}{:06}", self.placeholders)
    }

    /// `item` has an id from [`Imagined::new_id`].
    pub(super) fn add(&mut self, kind: &'static str, item: Value) {
        let id = text(&item["id"]).to_owned();
        self.known.insert(id.clone(), (kind, item));
        self.made.push(id);
    }

    pub(super) fn edit(&mut self, id: &str, fields: Value) {
        if let Value::Object(fields) = fields {
            self.edits.entry(id.into()).or_default().extend(fields);
        }
    }

    /// Removes an item, and what it names that the cloud would remove with it.
    pub(super) fn remove(&mut self, id: &str) {
        let item = self.get(id);
        self.gone.insert(id.into());
        if let Some(port) = item["vip_port_id"].as_str() {
            self.gone.insert(port.into());
            self.lost_a_balancer = true;
        }
        for volume in items(&item[VOLUMES]) {
            match volume["delete_on_termination"] == true {
                true => self.remove(text(&volume["id"])),
                false => self.edit(text(&volume["id"]), json!({"status": "available"})),
            }
        }
    }

    /// An item as it was first read or imagined, even if it has gone since. Null if unknown.
    pub(super) fn original(&self, id: &str) -> &Value {
        self.known.get(id).map_or(&Value::Null, |(_, item)| item)
    }

    /// An item as it is now. Null if it is unknown or gone.
    pub(super) fn get(&self, id: &str) -> Value {
        self.known.get(id).and_then(|(kind, item)| self.as_left(kind, item)).unwrap_or_default()
    }

    /// The known items of a kind that still exist and pass `test`, in the order of their ids.
    pub(super) fn find(&self, kind: &str, test: impl Fn(&Value) -> bool) -> Vec<Value> {
        let found = self.of_kind(kind).filter(|item| test(item));
        let mut found: Vec<_> = found.filter_map(|item| self.as_left(kind, item)).collect();
        found.sort_by(|a, b| text(&a["id"]).cmp(text(&b["id"])));
        found
    }

    /// The removed item whose place a new one of this name takes.
    pub(super) fn predecessor(&self, kind: &str, name: &str) -> Option<&Value> {
        let removed = self.gone.iter().filter_map(|id| self.known.get(id));
        removed.filter(|it| it.0 == kind).map(|it| &it.1).find(|item| item["name"] == name)
    }

    fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.known.values().filter(move |it| it.0 == kind).map(|it| &it.1)
    }

    /// What the cloud would answer in place of `real`.
    pub(super) fn view(&self, kind: &str, scope: &Scope, real: &[Value]) -> Vec<Value> {
        let made = self.made.iter().filter_map(|id| self.known.get(id));
        let made = made.filter(|it| it.0 == kind).filter_map(|it| self.as_left(kind, &it.1));
        let real = real.iter().filter_map(|item| self.as_left(kind, item));
        real.chain(made.filter(|item| is_within(scope, item))).collect()
    }

    /// An item after our edits, and after the removal of what it refers to.
    fn as_left(&self, kind: &str, item: &Value) -> Option<Value> {
        let is_gone = |id: &Value| !text(id).is_empty() && self.gone.contains(text(id));
        if is_gone(&item["id"]) {
            return None;
        }
        let mut item = item.clone();
        if let (Some(edits), Value::Object(fields)) = (self.edits.get(text(&item["id"])), &mut item)
        {
            fields.extend(edits.clone());
        }
        let is_balancers = || BALANCER_PORTS.iter().any(|it| text(&item["name"]).starts_with(it));
        match kind {
            "subnet" if is_gone(&item["network_id"]) => return None,
            "listener" | "pool" if is_gone(&item["loadbalancers"][0]["id"]) => return None,
            "healthmonitor" if is_gone(&item["pools"][0]["id"]) => return None,
            "port" if self.lost_a_balancer && is_balancers() => return None,
            "port" if is_gone(&item["device_id"]) => {
                (item["device_id"], item["device_owner"]) = (json!(""), json!(""));
            }
            "floatingip" if is_gone(&item["port_id"]) => item["port_id"] = Value::Null,
            "security_group" => {
                if let Some(Value::Array(rules)) = item.get_mut(RULES) {
                    rules.retain(|it| !is_gone(&it["id"]) && !is_gone(&it["remote_group_id"]));
                }
            }
            _ => {}
        }
        Some(item)
    }
}

/// Whether a read covers an imagined item. A filter's repeated key offers alternatives.
fn is_within(scope: &Scope, item: &Value) -> bool {
    let has = |tag: &str| items(&item["tags"]).iter().any(|it| it == tag);
    let fits = |key: &str, wanted: &str| match (key, &item[key]) {
        ("tags", _) => wanted.split(',').all(has),
        ("tags-any", _) => wanted.split(',').any(has),
        ("not-tags", _) => !wanted.split(',').all(has),
        ("not-tags-any", _) => !wanted.split(',').any(has),
        (_, Value::String(value)) => value == wanted,
        (_, value) => wanted.parse::<Value>().is_ok_and(|wanted| wanted == *value),
    };
    match scope {
        Scope::Project | Scope::User(_) => true,
        Scope::Id(id) => item["id"] == *id,
        Scope::Pool(pool) => item["pool_id"] == *pool,
        Scope::Query(terms) => (terms.iter())
            .all(|(key, _)| terms.iter().any(|(other, wanted)| other == key && fits(key, wanted))),
    }
}

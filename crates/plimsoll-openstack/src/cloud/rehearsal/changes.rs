//! A write, in the words of a plan.

use plimsoll_kube::rehearsal::{Action, Change, Field, Target};
use serde_json::{Map, Value, json};

use super::imagined::{Imagined, RULES, is_placeholder, items, text};
use crate::cloud::{Call, Verb};

const UNKNOWN: &str = "(not yet known)";
/// What a plan shows of a new resource. User data, metadata and `valueSpecs` can hold secrets, so
/// nothing is shown unless it is listed here.
#[rustfmt::skip]
const SHOWN: [&str; 20] = [
    "address", "allowed_cidrs", "availability_zone", "cidr", "dns_nameservers",
    "external_gateway_info", "fixed_ips", "flavorRef", "flavor_id", "imageRef", "key_name", "mtu",
    "network_id", "policies", "protocol_port", "provider", "size", "tags", "vip_address",
    "volume_type",
];

impl Imagined {
    /// Imagines a write, and says what it changes.
    pub(super) fn rehearse(&mut self, call: &Call, project: &str) -> Vec<Change> {
        let (kind, body) = (call.collection.key, call.body.as_ref().unwrap_or(&Value::Null));
        let request = body.get(kind).unwrap_or(body);
        let change = match (call.verb, &call.path[..]) {
            (Verb::Create, _) if body.get(RULES).is_some() => {
                let rules = items(&body[RULES]).iter();
                let mut all: Vec<_> =
                    rules.map(|rule| self.creation(call, rule.clone(), project)).collect();
                // One call makes them all.
                all.iter_mut().skip(1).for_each(|change| change.call.clear());
                return all;
            }
            (Verb::Create, [.., pool, _]) if kind == "member" => {
                let mut member = request.clone();
                member["pool_id"] = json!(pool);
                self.creation(call, member, project)
            }
            (Verb::Create, _) => self.creation(call, request.clone(), project),
            (Verb::Update, [.., router, action]) if action.ends_with("_router_interface") => {
                self.routing(call, router, text(&body["subnet_id"]), action.starts_with("add"))
            }
            (Verb::Update, [.., id, action]) if action == "remove_subports" => {
                self.amendment(call, id, &json!({"sub_ports": []}))
            }
            (Verb::Update, [.., id, action]) if action == "tags" => self.amendment(call, id, body),
            (Verb::Update, [.., id]) => self.amendment(call, id, request),
            (Verb::Delete, [.., id]) => {
                self.remove(id);
                change(call, Action::Delete, self.title(call, self.original(id)), id)
            }
            (_, []) => return Vec::new(),
        };
        vec![change]
    }

    fn creation(&mut self, call: &Call, mut request: Value, project: &str) -> Change {
        let (kind, name) = (call.collection.key, self.title(call, &request));
        let mut change = change(call, Action::Create, name.clone(), "");
        let shown = || SHOWN.into_iter().filter(|key| !request[key].is_null());
        let former = self.predecessor(kind, &name).map(as_requested);
        if former.is_some() {
            change.why = Some("the spec has changed in a way that needs a new one".into());
        }
        change.fields = self.differences(shown(), &former.unwrap_or_default(), &request);
        // Later writes then find a floating IP under the same name.
        request["name"] = json!(name);
        self.create(kind, &request, project);
        change
    }

    fn amendment(&mut self, call: &Call, id: &str, fields: &Value) -> Change {
        let keys = fields.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        let fields_changed = self.differences(keys, &self.get(id), fields);
        self.update(id, fields);
        let name = self.title(call, self.original(id));
        Change { fields: fields_changed, ..change(call, Action::Update, name, id) }
    }

    /// To Neutron it is a change of the router, but a user thinks of it as a thing in itself.
    fn routing(&mut self, call: &Call, router: &str, subnet: &str, adds: bool) -> Change {
        let name = format!("{} on {}", self.name_of(subnet), self.name_of(router));
        let mut change = if adds {
            self.add_interface(router, subnet);
            change(call, Action::Create, name, "")
        } else {
            change(call, Action::Delete, name, &self.remove_interface(router, subnet))
        };
        change.target.noun = "router interface".into();
        change
    }

    /// What a plan calls an item, or the request for one.
    fn title(&self, call: &Call, item: &Value) -> String {
        let own = match call.collection.key {
            "security_group_rule" => return self.rule_title(item),
            "floatingip" if !is_placeholder(text(&item["id"])) => &item["floating_ip_address"],
            _ => &item["name"],
        };
        own.as_str().unwrap_or(&call.name).into()
    }

    /// Such as `k8s-cluster-a-b-secgroup-worker: ingress IPv4 tcp 22 from bastion`.
    fn rule_title(&self, rule: &Value) -> String {
        let ports = match (rule["port_range_min"].as_i64(), rule["port_range_max"].as_i64()) {
            (Some(first), Some(last)) if first != last => format!(" {first}-{last}"),
            (Some(only), _) | (_, Some(only)) => format!(" {only}"),
            (None, None) => String::new(),
        };
        let remotes = ["remote_group_id", "remote_address_group_id", "remote_ip_prefix"];
        let remote = remotes.into_iter().find_map(|key| rule[key].as_str());
        let remote = remote.map_or("anywhere", |it| self.name_of(it));
        let group = self.name_of(text(&rule["security_group_id"]));
        // The groups of one cluster differ only in their last word.
        let stem = group.trim_end_matches(|it| it != '-');
        format!(
            "{group}: {} {} {}{ports} {} {}",
            text(&rule["direction"]),
            text(&rule["ethertype"]),
            rule["protocol"].as_str().unwrap_or("any"),
            if rule["direction"] == "egress" { "to" } else { "from" },
            remote.strip_prefix(stem).unwrap_or(remote),
        )
    }

    /// The id itself, if no name is known.
    fn name_of<'a>(&'a self, id: &'a str) -> &'a str {
        Some(text(&self.original(id)["name"])).filter(|name| !name.is_empty()).unwrap_or(id)
    }

    fn differences<'a>(
        &self,
        keys: impl Iterator<Item = &'a str>,
        from: &Value,
        to: &Value,
    ) -> Vec<Field> {
        let keys: Vec<_> = keys.collect();
        let [from, to] = [from, to].map(|item| {
            let chosen: Map<_, _> =
                keys.iter().map(|key| ((*key).into(), item[key].clone())).collect();
            self.legible(&chosen.into())
        });
        Field::between(&from, &to)
    }

    /// With names for ids, and without placeholders.
    fn legible(&self, value: &Value) -> Value {
        match value {
            Value::Array(all) => all.iter().map(|it| self.legible(it)).collect(),
            Value::Object(fields) => Value::Object(
                (fields.iter())
                    .map(|(key, value)| {
                        let referent = key.strip_suffix("_id").or(key.strip_suffix("Ref"));
                        match (referent, value.as_str()) {
                            (Some(key), Some(id)) => (key.into(), self.reference(id)),
                            _ => (referent.unwrap_or(key).into(), self.legible(value)),
                        }
                    })
                    .collect(),
            ),
            Value::String(text) if self.is_unknown(text) => UNKNOWN.into(),
            other => other.clone(),
        }
    }

    fn reference(&self, id: &str) -> Value {
        match self.name_of(id) {
            name if is_placeholder(name) => UNKNOWN.into(),
            name if is_placeholder(id) => format!("{name} (new)").into(),
            name => name.into(),
        }
    }

    fn is_unknown(&self, text: &str) -> bool {
        let address = text.strip_suffix("/32").or(text.strip_suffix("/128")).unwrap_or(text);
        is_placeholder(text) || self.addresses.contains(address)
    }
}

/// Nova describes a server in other terms than it is asked for one in.
fn as_requested(item: &Value) -> Value {
    let (mut request, flavor) = (item.clone(), &item["flavor"]);
    if flavor.is_object() {
        request["flavorRef"] = flavor.get("original_name").unwrap_or(&flavor["id"]).clone();
        request["imageRef"] = item["image"]["id"].clone();
        request["availability_zone"] = item["OS-EXT-AZ:availability_zone"].clone();
    }
    request
}

fn change(call: &Call, action: Action, name: String, id: &str) -> Change {
    let path = call.path.iter().map(|it| if is_placeholder(it) { "{id}" } else { it });
    let id = Some(id).filter(|id| !id.is_empty() && !is_placeholder(id)).map(String::from);
    Change {
        action,
        target: Target { noun: call.collection.noun.into(), name, id },
        call: format!("{} /{}", call.verb.spelt().0, path.collect::<Vec<_>>().join("/")),
        fields: Vec::new(),
        why: call.why.map(String::from),
    }
}

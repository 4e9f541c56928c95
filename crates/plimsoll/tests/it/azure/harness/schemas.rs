//! Microsoft's JSON Schemas for request bodies.
//!
//! They describe deployment templates, so each is narrowed before use: a template expression is no
//! longer good for any value, and a field that is not listed is refused.

use std::collections::HashMap;
use std::sync::LazyLock;

use boon::{Compiler, Draft, SchemaIndex, Schemas};
use parking_lot::Mutex;
use plimsoll_lab::upstream;
use serde_json::{Map, Value, json};

/// The file for a type that begins with this text. The first match counts.
const FILES: [(&str, &str); 6] = [
    ("microsoft.network/privatednszones", "2024-06-01/Microsoft.Network.privateDns.json"),
    ("microsoft.network/", "2023-05-01/Microsoft.Network.NRP.json"),
    ("microsoft.compute/disks", "2023-10-02/Microsoft.Compute.json"),
    ("microsoft.compute/", "2024-03-01/Microsoft.Compute.json"),
    ("microsoft.authorization/", "2022-04-01/Microsoft.Authorization.json"),
    ("microsoft.resources/", "2021-04-01/Microsoft.Resources.json"),
];

/// What Azure fills in, and the schemas leave out. An update sends it back as it was read.
const READ_ONLY: &str = "id name type etag provisioningState resourceGuid defaultSecurityRules \
    subnets networkInterfaces ipConfigurations ipConfiguration privateEndpoints natGateway \
    backendIPConfigurations backendIPConfiguration loadBalancingRules outboundRules inboundNatRules \
    inboundNatPools enableDestinationServiceEndpoint allowBackendPortConflict routeServiceVips \
    virtualMachine appliedDnsServers hostedWorkloads tapConfigurations vnetEncryptionSupported \
    virtualNetworkLinkState fqdn isAutoRegistered vmId timeCreated uniqueId principalId tenantId \
    clientId";

#[derive(Default)]
struct Library {
    files: HashMap<&'static str, Option<Value>>,
    compiled: HashMap<String, (Schemas, SchemaIndex)>,
}

/// Passes if the schemas are absent.
pub(super) fn check(method: &str, path: &str, body: &Value) -> Result<(), String> {
    static LIBRARY: LazyLock<Mutex<Library>> = LazyLock::new(Mutex::default);
    let Library { files, compiled } = &mut *LIBRARY.lock();

    let type_name = type_of(path);
    let found = FILES.iter().find(|(start, _)| type_name.starts_with(start));
    let (_, name) = found.ok_or(format!("no schema is known for {type_name}"))?;
    let file = files.entry(name).or_insert_with(|| {
        let text = upstream::read(&format!("azure/arm-recordings/schemas/{name}"))?;
        Some(serde_json::from_str(&text).unwrap())
    });
    let Some(file) = file else { return Ok(()) };
    if !compiled.contains_key(&type_name) {
        let root = definition(file, &type_name).ok_or(format!("{name} has no {type_name}"))?;
        compiled.insert(type_name.clone(), compile(file, root));
    }

    let mut body = body.clone();
    if type_name == "microsoft.resources/tags" && method == "PATCH" {
        let operation = body.as_object_mut().and_then(|fields| fields.remove("operation"));
        if !["Merge", "Replace", "Delete"].iter().any(|it| operation == Some(json!(it))) {
            return Err(format!("{operation:?} is no operation on tags"));
        }
    }
    let (schemas, index) = &compiled[&type_name];
    schemas.validate(&body, *index).map_err(|error| format!("{error:#}"))
}

/// In lower case, such as `microsoft.network/virtualnetworks/subnets`.
fn type_of(path: &str) -> String {
    let path = path.to_lowercase();
    let Some((_, rest)) = path.rsplit_once("/providers/") else {
        return "microsoft.resources/resourcegroups".into();
    };
    let segments = rest.split('/').enumerate().filter(|(index, _)| *index == 0 || index % 2 == 1);
    segments.map(|(_, segment)| segment).collect::<Vec<_>>().join("/")
}

fn definition(file: &Value, type_name: &str) -> Option<Value> {
    let sections = ["resourceDefinitions", "subscription_resourceDefinitions", "definitions"];
    let mut all = sections.iter().filter_map(|it| file[it].as_object()).flat_map(Map::values);
    let is_it =
        |it: &&Value| it["description"].as_str().is_some_and(|it| it.to_lowercase() == type_name);
    let mut root = all.find(is_it)?.clone();
    if type_name.ends_with("/extensions") {
        // The original is a choice among publishers' own schemas, in a file that is not at hand.
        root["properties"]["properties"] =
            json!({"$ref": "#/definitions/VirtualMachineExtensionProperties"});
    }
    if type_name.ends_with("/tags") {
        // The original gives the map and the object around it one name, and has lost the object.
        let tags = json!({"tags": {"$ref": "#/definitions/Tags"}});
        root["properties"]["properties"] = json!({"properties": tags, "required": ["tags"]});
    }
    // A request has these in its URL, or needs none.
    let optional = ["name", "type", "apiVersion", "properties"];
    root["required"].as_array_mut()?.retain(|field| !optional.iter().any(|it| field == it));
    let fields = root.as_object_mut()?;
    fields.retain(|_, value| *value != json!([]));
    fields["properties"].as_object_mut()?.remove("resources");
    Some(root)
}

/// With only the definitions that it needs: the whole of Network takes seconds.
fn compile(file: &Value, mut root: Value) -> (Schemas, SchemaIndex) {
    let (mut needed, mut definitions) = (Vec::new(), Map::new());
    narrow(&mut root, &mut needed);
    while let Some(name) = needed.pop() {
        if !definitions.contains_key(&name) {
            let mut definition = file["definitions"][&name].clone();
            if name == "HardwareProfile" {
                // Its own description says that this list of sizes is no longer kept up.
                definition["properties"]["vmSize"] = json!({"type": "string"});
            }
            if name == "VirtualMachineScaleSetExtension" {
                // As for a VM's extensions.
                definition["properties"]["properties"] =
                    json!({"$ref": "#/definitions/VirtualMachineScaleSetExtensionProperties"});
            }
            narrow(&mut definition, &mut needed);
            definitions.insert(name, definition);
        }
    }
    root["definitions"] = definitions.into();

    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    compiler.set_default_draft(Draft::V4);
    compiler.add_resource("urn:plimsoll:body", root).unwrap();
    let index = compiler.compile("urn:plimsoll:body", &mut schemas).unwrap();
    (schemas, index)
}

fn narrow(schema: &mut Value, needed: &mut Vec<String>) {
    let Value::Object(keywords) = schema else { return };
    if let Some(Value::Array(choices)) = keywords.get_mut("oneOf") {
        choices.retain(|it| !it["$ref"].as_str().is_some_and(|it| it.ends_with("/expression")));
    }
    let reference = keywords.get("$ref").and_then(Value::as_str);
    needed.extend(reference.and_then(|it| it.strip_prefix("#/definitions/")).map(String::from));
    for (keyword, value) in keywords.iter_mut() {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => {
                fields.values_mut().for_each(|field| narrow(field, needed));
            }
            ("oneOf" | "anyOf" | "allOf", Value::Array(choices)) => {
                choices.iter_mut().for_each(|choice| narrow(choice, needed));
            }
            ("items" | "additionalProperties", inner) => narrow(inner, needed),
            _ => {}
        }
    }
    let fields = keywords.get_mut("properties").and_then(Value::as_object_mut);
    if let Some(fields) = fields.filter(|fields| !fields.is_empty()) {
        for name in READ_ONLY.split_whitespace() {
            fields.entry(name).or_insert(json!({}));
        }
        keywords.entry("additionalProperties").or_insert(json!(false));
    }
}

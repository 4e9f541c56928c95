mod admission;
mod apiserver;
mod config_hash;
mod expectations;
mod inputs;

use serde_json::{Value, json};

use super::{Images, Kind, Operand, Settings, render};
use crate::facts::{
    AzureCloud,
    Distribution::{self, OpenShift, Plain},
    Facts, Platform,
};

const AZURE: Platform = Platform::Azure(AzureCloud::Public);

fn variants() -> impl Iterator<Item = Facts> {
    let openshift = Platform::ALL.map(|platform| facts(platform, OpenShift));
    openshift.into_iter().chain([facts(Platform::OpenStack, Plain), facts(AZURE, Plain)])
}

fn facts(platform: Platform, distribution: Distribution) -> Facts {
    Facts { infrastructure_name: "prod-x7k2".into(), ..Facts::new(platform, distribution) }
}

fn in_namespace(namespace: &str) -> Settings {
    Settings { namespace: namespace.into(), ..Settings::default() }
}

/// Each image is named after its key.
fn images() -> Images {
    let keys = "Operator AWS Azure GCP IBM OpenStack PowerVS VSphere Nutanix".split(' ');
    let mut json: Value = keys.map(|key| (format!("cloudControllerManager{key}"), key)).collect();
    json["cloudNodeManagerAzure"] = json!("NodeAzure");
    Images::parse(json.to_string().as_bytes()).unwrap()
}

fn operands(facts: &Facts) -> Vec<Operand> {
    render(facts, &Settings::default(), &images()).unwrap()
}

fn find(operands: &[Operand], kind: Kind) -> Option<&Operand> {
    operands.iter().find(|operand| operand.kind == kind)
}

fn pod(operands: &[Operand], kind: Kind) -> &Value {
    &find(operands, kind).unwrap().object.data["spec"]["template"]["spec"]
}

fn manager(operands: &[Operand]) -> &Value {
    &pod(operands, Kind::Deployment)["containers"][0]
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The kubelet's expansion: `$$` is `$`, and `$(NAME)` is an earlier variable, if there is one.
fn expand(text: &str, env: &[(String, String)]) -> String {
    let Some((before, rest)) = text.split_once('$') else { return text.into() };
    let reference = rest.strip_prefix('(').and_then(|rest| rest.split_once(')'));
    let known = reference
        .and_then(|(name, rest)| Some((&env.iter().find(|(key, _)| key == name)?.1, rest)));
    match known {
        Some((value, rest)) => format!("{before}{value}{}", expand(rest, env)),
        None => format!("{before}${}", expand(rest.strip_prefix('$').unwrap_or(rest), env)),
    }
}

/// The variables that a container gets. A field of the pod stands as `<its path>`.
fn environment(container: &Value) -> Vec<(String, String)> {
    let mut env = Vec::new();
    for variable in list(&container["env"]) {
        let value = match variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
            Some(path) => format!("<{path}>"),
            None => expand(variable["value"].as_str().unwrap(), &env),
        };
        env.push((variable["name"].as_str().unwrap().into(), value));
    }
    env
}

/// What the kubelet runs.
fn argv(container: &Value) -> Vec<String> {
    let env = environment(container);
    let words = list(&container["command"]).iter().chain(list(&container["args"]));
    words.map(|word| expand(word.as_str().unwrap(), &env)).collect()
}

fn flag(container: &Value, name: &str) -> Option<String> {
    let prefix = format!("--{name}=");
    argv(container).iter().rev().find_map(|word| word.strip_prefix(&prefix).map(String::from))
}

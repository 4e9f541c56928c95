//! Turns a [`Program`] into the containers and volumes of a pod.

use plimsoll_core::Failure;
use serde_json::{Value, json};

use super::{
    Images, Settings, images,
    variant::{Files, Injector, Program, Source, Var, Volume},
};
use crate::facts::{Distribution, Facts};

const CLOUD_CONFIG: &str = "cloud-conf";

pub(super) struct Inputs<'a> {
    pub(super) facts: &'a Facts,
    pub(super) settings: &'a Settings,
    pub(super) images: &'a Images,
}

/// What a workload adds to its [`Program`].
pub(super) struct Launch<'a> {
    /// The name of the container and of its ServiceAccount.
    pub(super) name: &'static str,
    pub(super) port: u16,
    /// The user's replacement for the program's binary, unless empty.
    pub(super) command: &'a [String],
    /// Users' text in these has been through [`literal`].
    pub(super) args: Vec<String>,
    pub(super) env: Option<&'a (&'static str, Var)>,
}

/// Keeps the kubelet from expanding `$(NAME)` in a command, an argument or a variable's value.
pub(super) fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

/// A pod spec that lacks only its scheduling.
pub(super) fn spec(program: &Program, launch: Launch, inputs: &Inputs) -> Result<Value, Failure> {
    let args: Vec<_> = program.args.iter().map(ToString::to_string).chain(launch.args).collect();
    let mut container = json!({
        "name": launch.name,
        "image": inputs.images.get(program.image)?,
        "imagePullPolicy": "IfNotPresent",
        "command": command(program, launch.command),
        "args": args,
        "env": environment(program.env.iter().chain(launch.env), inputs)?,
        "ports": [{ "name": "https", "containerPort": launch.port, "protocol": "TCP" }],
        "resources": { "requests": { "cpu": program.cpu, "memory": program.memory } },
        "terminationMessagePolicy": "FallbackToLogsOnError",
    });
    // OpenShift's pods read root's files on the node. The community's need nothing from it.
    if inputs.facts.distribution == Distribution::Plain {
        container["securityContext"] = json!({
            "runAsNonRoot": true,
            "runAsUser": 65532,
            "allowPrivilegeEscalation": false,
            "capabilities": { "drop": ["ALL"] },
            "seccompProfile": { "type": "RuntimeDefault" },
        });
    }
    let mounts = program.volumes.iter().filter_map(|v| Some(read_only((v.name, v.path?))));
    set_list(&mut container, "volumeMounts", mounts);

    let mut spec = json!({ "hostNetwork": true, "serviceAccountName": launch.name, "containers": [container] });
    set_list(&mut spec, "volumes", program.volumes.iter().map(|v| volume(v, inputs.settings)));
    if let Some(injector) = &program.injector {
        let mut container = init_container(injector, inputs.images)?;
        // Only root is sure to be able to read the node's copy of the config.
        if program.host_volume().is_some_and(|host| host.name == injector.input.0) {
            container["securityContext"] = json!({ "runAsUser": 0 });
        }
        spec["initContainers"] = json!([container]);
    }
    Ok(spec)
}

/// Leaves an empty list out, as the apiserver does when it stores the object.
fn set_list(object: &mut Value, key: &str, items: impl Iterator<Item = Value>) {
    let items: Vec<_> = items.collect();
    if !items.is_empty() {
        object[key] = items.into();
    }
}

/// An OpenShift node keeps the apiserver's address in a file, for pods that start before the
/// Service network works. The script that loads it is constant: all else reaches it as arguments.
fn command(program: &Program, replacement: &[String]) -> Vec<String> {
    let mut command = Vec::new();
    if let Some(dir) = program.host_volume().and_then(|volume| volume.path) {
        let file = format!("{dir}/apiserver-url.env");
        let script = format!(r#"set -a; [[ ! -f {file} ]] || . {file}; exec "$0" "$@""#);
        command.extend(["/bin/bash".into(), "-c".into(), script]);
    }
    match replacement {
        [] => command.push(program.binary.into()),
        words => command.extend(words.iter().map(|word| literal(word))),
    }
    command
}

fn environment<'a>(
    variables: impl Iterator<Item = &'a (&'static str, Var)>,
    Inputs { facts, settings, .. }: &Inputs,
) -> Result<Vec<Value>, Failure> {
    let text = |name: &str, value: &str| json!({ "name": name, "value": literal(value) });
    let mut env = Vec::new();
    for (name, variable) in variables {
        env.push(match variable {
            Var::Text(value) => text(name, value),
            Var::Namespace => text(name, &settings.namespace),
            Var::ClusterName => text(name, cluster_name(facts)?),
            Var::Field(path) => json!({
                "name": name,
                "valueFrom": { "fieldRef": { "apiVersion": "v1", "fieldPath": path } },
            }),
        });
    }
    let proxy = [
        ("HTTP_PROXY", &facts.proxy.http_proxy),
        ("HTTPS_PROXY", &facts.proxy.https_proxy),
        ("NO_PROXY", &facts.proxy.no_proxy),
    ];
    let proxy = proxy.into_iter().filter(|(_, value)| !value.is_empty());
    env.extend(proxy.map(|(name, value)| text(name, value)));
    Ok(env)
}

fn cluster_name(facts: &Facts) -> Result<&str, Failure> {
    let message = match facts.distribution {
        _ if !facts.infrastructure_name.is_empty() => return Ok(&facts.infrastructure_name),
        Distribution::OpenShift => "the Infrastructure has no status.infrastructureName",
        Distribution::Plain => "the cluster name is empty",
    };
    Err(Failure::permanent("MissingClusterName", message))
}

fn read_only((volume, path): (&str, &str)) -> Value {
    json!({ "name": volume, "mountPath": path, "readOnly": true })
}

fn volume(volume: &Volume, settings: &Settings) -> Value {
    let secret = |name, files: Files| ("secret", with_files(json!({ "secretName": name }), files));
    let (kind, source) = match volume.source {
        Source::CloudConfig(files) if settings.config_in_secret => secret(CLOUD_CONFIG, files),
        Source::CloudConfig(files) => {
            ("configMap", with_files(json!({ "name": CLOUD_CONFIG }), files))
        }
        Source::TrustedCa(file) => (
            "configMap",
            with_files(json!({ "name": "ccm-trusted-ca" }), &[("ca-bundle.crt", file)]),
        ),
        Source::Secret(name, files) => secret(name, files),
        Source::OptionalSecret(name) => ("secret", json!({ "secretName": name, "optional": true })),
        Source::Host => ("hostPath", json!({ "path": "/etc/kubernetes", "type": "Directory" })),
        Source::Scratch => ("emptyDir", json!({})),
        Source::Token { audience, file } => {
            let token = json!({ "audience": audience, "path": file, "expirationSeconds": 3600 });
            ("projected", json!({ "sources": [{ "serviceAccountToken": token }] }))
        }
    };
    json!({ "name": volume.name, kind: source })
}

fn with_files(mut source: Value, files: &[(&str, &str)]) -> Value {
    let items = files.iter().map(|(key, path)| json!({ "key": key, "path": path }));
    set_list(&mut source, "items", items);
    source
}

fn init_container(injector: &Injector, images: &Images) -> Result<Value, Failure> {
    let Injector { input, output, credentials, flags } = *injector;
    let mut args = vec![
        format!("--cloud-config-file-path={}/cloud.conf", input.1),
        format!("--output-file-path={}/cloud.conf", output.1),
        format!("--creds-path={}", credentials.1),
    ];
    args.extend(flags.iter().map(ToString::to_string));
    Ok(json!({
        "name": "azure-inject-credentials",
        "image": images.get(images::OPERATOR)?,
        "command": ["plimsoll", "azure-config-credentials-injector"],
        "args": args,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            read_only(input),
            { "name": output.0, "mountPath": output.1 },
            read_only(credentials),
        ],
    }))
}

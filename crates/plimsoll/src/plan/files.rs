//! The objects of `-f`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use plimsoll_kube::rehearsal::Subject;
use plimsoll_kube::yaml;
use serde::Deserialize;
use serde_json::{Value, json};

use super::kinds::{Kind, Kinds, sounds_like_ours, version_of};
use super::object::{Object, is_name, title};
use super::remarks::{Class, Remarks};

const LIMIT_MIB: u64 = 16;
/// Cluster API's kinds that can make and delete machines, and that a plan does not follow.
const UNFOLLOWED: [&str; 2] = ["ClusterClass", "MachineSet"];

/// The objects whose kinds bear on a plan. `only` is the namespace that they must not contradict.
pub(super) fn read(
    files: &[PathBuf],
    kinds: &Kinds,
    only: Option<&str>,
    remarks: &mut Remarks,
) -> Result<Vec<Value>> {
    let (mut objects, mut skipped) = (Vec::new(), BTreeSet::new());
    for file in files {
        let name = if file == "-" { "standard input".into() } else { file.display().to_string() };
        let content = content(file).map_err(|why| anyhow!("cannot read {name}: {why}"))?;
        let parsed = parse(&content, kinds, only, &mut skipped);
        objects.extend(parsed.map_err(|why| anyhow!("cannot use {name}: {why}; mend the file"))?);
    }
    if objects.is_empty() && !files.is_empty() {
        bail!("the files hold no object of Cluster API, OpenStack or Azure; check -f");
    }
    for it in skipped.iter().filter(|it| UNFOLLOWED.contains(&it.kind.as_str())) {
        let message = "it can change machines, and a plan cannot follow it; plan without it";
        remarks.problem(it, Class::Waiting, "TopologyNotExpanded", message);
    }
    if !skipped.is_empty() {
        let kinds: BTreeSet<_> = skipped.into_iter().map(|it| it.kind).collect();
        let skipped = Vec::from_iter(kinds).join(", ");
        remarks.note(None, format!("these kinds in the files were skipped: {skipped}"));
    }
    Ok(objects)
}

fn content(file: &Path) -> Result<Vec<u8>> {
    if file.is_dir() {
        bail!("it is a folder; name each of its files with -f");
    }
    let source: Box<dyn Read> = match file == "-" {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(file).map_err(|error| anyhow!("{error}; check -f"))?),
    };
    let mut content = Vec::new();
    if source.take((LIMIT_MIB << 20) + 1).read_to_end(&mut content)? as u64 > LIMIT_MIB << 20 {
        bail!("it is larger than {LIMIT_MIB} MiB; split it");
    }
    Ok(content)
}

fn parse(
    content: &[u8],
    kinds: &Kinds,
    only: Option<&str>,
    skipped: &mut BTreeSet<Subject>,
) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for object in yaml::objects(content)? {
        let name = title(&object.subject());
        if let Some(kind) = kind_of(&object, kinds).map_err(|why| anyhow!("{name}: {why}"))? {
            objects.push(tidy(object, kind, only).map_err(|why| anyhow!("{name}: {why}"))?);
        } else {
            skipped.insert(object.subject());
        }
    }
    Ok(objects)
}

/// `None` for a kind that is another project's, and has no bearing on the cloud.
fn kind_of<'a>(object: &Value, kinds: &'a Kinds) -> Result<Option<&'a Kind>> {
    let name = object.text("/kind");
    let group = object.text("/apiVersion").rsplit_once('/').map_or("", |(group, _)| group);
    match kinds.named(name) {
        Some(kind) if kind.resource.group != group && kind.provider.is_none() => Ok(None),
        Some(kind)
            if kind.resource.group == group && kind.versions().contains(&version_of(object)) =>
        {
            Ok(Some(kind))
        }
        Some(kind) => bail!("its apiVersion should be {}", kind.resource.api_version),
        None if sounds_like_ours(name) && group == "infrastructure.cluster.x-k8s.io" => {
            bail!("Plimsoll has no such kind")
        }
        None => Ok(None),
    }
}

/// Refuses what an apiserver would not take as an object, and drops what it would not store.
fn tidy(mut object: Value, kind: &Kind, only: Option<&str>) -> Result<Value> {
    let Ok(meta) = ObjectMeta::deserialize(&object["metadata"]) else {
        bail!("its metadata is not valid (the values of labels and annotations are strings)");
    };
    let namespace = meta.namespace.filter(|it| kind.is_namespaced && !it.is_empty());
    if !meta.name.iter().chain(&namespace).all(|it| is_name(it)) {
        bail!("a name or namespace has only lower-case letters, digits, - and .");
    }
    if let Some((own, only)) = namespace.as_ref().zip(only).filter(|(own, only)| own != only) {
        bail!("it is in namespace {own}, but -n says {only}");
    }
    object.set(&["metadata", "namespace"], namespace);
    object.set(&["status"], Value::Null);
    for field in ["resourceVersion", "generation", "managedFields", "deletionTimestamp"] {
        object.set(&["metadata", field], Value::Null);
    }
    if kind.resource.kind != "Secret" {
        return Ok(object);
    }
    // The decoder's own words could quote the content.
    let Ok(mut secret) = Secret::deserialize(&object) else {
        bail!("the values of data must be base64, and those of stringData strings");
    };
    for (key, text) in secret.string_data.take().unwrap_or_default() {
        secret.data.get_or_insert_default().insert(key, ByteString(text.into_bytes()));
    }
    Ok(json!(secret))
}

/// Puts the objects that name no namespace into `home`.
pub(super) fn place(objects: &mut [Value], kinds: &Kinds, home: &str) {
    for object in objects {
        let is_namespaced = kinds.named(object.text("/kind")).is_some_and(|it| it.is_namespaced);
        if is_namespaced && object.text("/metadata/namespace").is_empty() {
            object.set(&["metadata", "namespace"], home);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "\
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: hunter2}
---
apiVersion: v1
kind: List
items:
- {apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: db}}
- {apiVersion: cluster.x-k8s.io/v1beta1, kind: Cluster, metadata: {name: prod}, status: {a: 1}}
";

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let kinds = Kinds::usual();
        let expected = [
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"},
                "data": {"password": "aHVudGVyMg=="}}),
            json!({"apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "Cluster",
                "metadata": {"name": "prod"}}),
        ];
        let windows = format!("\u{feff}{}", FILE.replace('\n', " \r\n"));
        let wide: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for file in [FILE.as_bytes(), windows.as_bytes(), &wide] {
            assert_eq!(parse(file, &kinds, None, &mut BTreeSet::new()).unwrap(), expected);
        }
    }

    #[test]
    fn a_fault_is_named_and_the_content_is_not() {
        let (kinds, ours) = (Kinds::usual(), "infrastructure.cluster.x-k8s.io/v1beta1");
        for (from, to, words) in [
            ("hunter2}", "hunter2", "not valid YAML at line"),
            ("stringData", "data", "Secret/login: the values of data must be base64"),
            ("name: login", "name: ../Login", "only lower-case letters"),
            ("name: login", "name: login, namespace: b", "in namespace b, but -n says a"),
            ("name: login", "name: login, labels: {a: 1}", "its metadata is not valid"),
            ("v1beta1", "v1alpha4", "should be cluster.x-k8s.io/v1beta2"),
            ("v1\nkind: Secret", &format!("{ours}\nkind: AzureClustre"), "no such kind"),
            ("kind: Secret", "kind: AzureCluster", &format!("should be {ours}")),
        ] {
            let file = FILE.replacen(from, to, 1);
            let error = parse(file.as_bytes(), &kinds, Some("a"), &mut BTreeSet::new())
                .unwrap_err()
                .to_string();
            assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_cluster_class_makes_the_plan_incomplete() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let object = |kind| {
            format!(
                "---\n{{apiVersion: cluster.x-k8s.io/v1beta2, kind: {kind}, metadata: {{name: a}}}}\n"
            )
        };
        let text = ["Cluster", "ClusterClass", "MachineHealthCheck"].map(object).concat();
        std::fs::write(&file, text).unwrap();
        let mut remarks = Remarks::default();
        read(&[file.path().into()], &Kinds::usual(), None, &mut remarks).unwrap();
        let kinds: Vec<_> = remarks.problems.iter().map(|it| it.object.kind.as_str()).collect();
        assert_eq!(kinds, ["ClusterClass"]);
    }
}

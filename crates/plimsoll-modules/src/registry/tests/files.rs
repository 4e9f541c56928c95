//! Layers and descriptors as people write them.

use plimsoll_lab::registry::tar;
use serde_json::json;

use super::*;

const HEAD: &str = "apiVersion: v1\nkind: Thing\nmetadata: {name: a}\n";

#[test]
fn scalars_are_read_as_kubernetes_reads_them() {
    let spec = "spec: {mode: 0644, on: yes, text: '0644', n: 2.0, half: 0.5, 80: a, dup: 1, dup: 2,\n  \
                day: 2026-01-02, nil: ~, sign: =, version: 1.2.3, <<: {merged: 0x10}}";
    let objects = yaml::objects(format!("{HEAD}{spec}").as_bytes()).unwrap();
    let expected = json!({
        "mode": 420, "on": true, "text": "0644", "n": 2, "half": 0.5, "80": "a", "dup": 2,
        "day": "2026-01-02", "nil": null, "sign": "=", "version": "1.2.3", "merged": 16,
    });
    assert_eq!(objects[0]["spec"], expected);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = format!("{TWO_OBJECTS}data:\n  script: |\n    one\n    two\n");
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("# licence\n---\n---\n{}---\n# the end\n", clean.replace("---", "---  # next")),
        clean.replace("---\n", "---\n\u{feff}"),
        clean.replace("v1\n", "v1 \t\n"),
    ];
    for file in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(yaml::objects(&file), yaml::objects(clean.as_bytes()));
    }
}

#[test]
fn lists_are_flattened_and_thousands_of_documents_are_read() {
    let object = |name| json!({"apiVersion": "v1", "kind": "Thing", "metadata": {"name": name}});
    let inner = json!({"kind": "ThingList", "items": [object("b")]});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [object("a"), inner]});
    assert_eq!(names(&yaml::objects(list.to_string().as_bytes()).unwrap()), ["a", "b"]);
    let many = format!("---\n{HEAD}").repeat(2000);
    assert_eq!(yaml::objects(many.as_bytes()).unwrap().len(), 2000);
}

#[test]
fn what_is_no_module_is_refused_without_being_quoted() {
    for (file, words) in [
        (b"# nothing\n---\n".to_vec(), "holds no objects"),
        (format!("{HEAD}---\nkind: A\napiVersion: v1\n").into(), "object 2 has no metadata.name"),
        (b"hunter2".to_vec(), "object 1 has no apiVersion"),
        (b"a: hunter2\nb: caf\xe9\n".to_vec(), "line 2 is not UTF-8"),
        (b"a: hunter2\nb: c: d\n".to_vec(), "at line 2"),
    ] {
        assert!(!format!("{:?}", yaml::objects(&file)).contains("hunter2"));
        assert_permanent(yaml::objects(&file), "InvalidLayer", words);
    }
    let deep = format!("a: {}{}", "[".repeat(150), "]".repeat(150));
    assert_permanent(yaml::objects(deep.as_bytes()), "LayerTooLarge", "100 levels");
}

#[test]
fn a_path_in_an_archive_is_never_followed() {
    let folder = tempfile::tempdir().unwrap();
    let target = folder.path().join("planted.yaml");
    let archive = tar(&[(target.to_str().unwrap(), HEAD.as_bytes())]).unwrap();
    assert_eq!(unpack::file(archive, true, 1).unwrap(), HEAD.as_bytes());
    assert!(!target.exists());
}

fn descriptor(text: &str) -> Result<Descriptor, Failure> {
    Descriptor::read(text.as_bytes(), "r.example", "a/b", "1.0.0")
}

pub(super) const V3: &str = "\
apiVersion: ocm.software/v3alpha1
kind: ComponentVersion
metadata: {name: a/b, version: 1.0.0}
spec:
  resources:
  - {name: docs, access: {type: wget}}
  - {name: image, access: {type: ociArtifact, imageReference: 'r.example/b:1'}}
  - {name: raw-manifest, access: {type: localOciBlob/v1, digest: 'sha256:1'}}
";

#[test]
fn a_v3alpha1_descriptor_gives_its_layer_and_images() {
    let Descriptor { layer, images } = descriptor(V3).unwrap();
    assert_eq!((layer.digest.as_str(), layer.kind.as_str()), ("sha256:1", "oci-ref"));
    assert_eq!(images, ["r.example/b:1"]);
    for spelling in ["ociArtifact/v1", "ociRegistry", "OCIImage"] {
        assert_eq!(descriptor(&V3.replace("ociArtifact", spelling)).unwrap().images, images);
    }
    for (from, to, words) in [
        ("version: 1.0.0", "version: 0.9.0", "is that of a/b:0.9.0"),
        ("raw-manifest", "other", "has no resource raw-manifest"),
        ("localOciBlob/v1", "s3", "\"s3\", not a localBlob"),
        ("v3alpha1", "v4", "neither of schema v2 nor"),
    ] {
        assert_permanent(descriptor(&V3.replace(from, to)), "InvalidDescriptor", words);
    }
}

#[test]
fn upstreams_descriptors_are_understood() {
    let samples = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/upstream/kyma/samples");
    for (file, version, kind, digest, images) in [
        ("component-descriptor", "1.0.5", "oci-dir", "sha256:6c84d645", 3),
        ("component-descriptor-raw-layer", "1.1.1-e2e-test", "oci-ref", "sha256:1ea2baf4", 0),
    ] {
        let Ok(file) = std::fs::read(format!("{samples}/{file}.yaml")) else {
            return eprintln!("skipped: {samples} is absent");
        };
        let name = "kyma-project.io/module/template-operator";
        let found = Descriptor::read(&file, "r.example", name, version).unwrap();
        assert!(found.layer.digest.starts_with(digest));
        assert_eq!((found.layer.kind.as_str(), found.images.len()), (kind, images));
    }
}

//! `plimsoll image`

mod contents;
mod tree;

use std::{
    io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, anyhow, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use oci_client::Reference;
use serde_json::{Value, json};

use self::{
    contents::{LIBRARIES, PROGRAMS, USER},
    tree::{Entry, Tree},
};
use crate::{output, save::save};

/// Qualified with `localhost`, so that no node pulls a stranger's image of this name.
pub(crate) const IMAGE: &str = concat!("localhost/plimsoll:", env!("CARGO_PKG_VERSION"));

const MEDIA: &str = "application/vnd.oci.image";

#[derive(clap::Args)]
pub(crate) struct Image {
    /// The archive to write, or - for standard output
    #[arg(value_name = "FILE.tar")]
    file: PathBuf,

    /// The name that the image has once it is loaded
    #[arg(long, value_name = "NAME:TAG", default_value = IMAGE)]
    image: String,

    /// PEM file of the CAs that the image trusts [default: this machine's]
    #[arg(long, value_name = "FILE")]
    ca_certs: Option<PathBuf>,
}

impl Image {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let name = (self.image.parse::<Reference>().ok().filter(|it| it.digest().is_none()))
            .ok_or_else(|| anyhow!("--image must be such as registry.example/plimsoll:1.0"))?;
        let is_piped = self.file == Path::new("-");
        ensure!(
            !(is_piped && output::is_terminal()),
            "an image is no text; name a file, or pipe it"
        );

        let mut layer = Vec::new();
        contents::gather(self.ca_certs.as_deref())?.pack(&mut layer)?;
        let (archive, digest) = archive(layer, &name);
        if is_piped {
            archive.pack(&mut io::stdout().lock()).context("cannot write to standard output")?;
        } else {
            save(&self.file, |file| archive.pack(file))?;
            output::print(&format!("{} {digest}\n", name.whole()))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// An OCI layout that also has Docker's `manifest.json`, and the digest of the image in it.
///
/// The layer is not compressed: a push does that, and a load would only undo it.
fn archive(layer: Vec<u8>, name: &Reference) -> (Tree, String) {
    let mut tree = Tree::default();
    let mut store = |kind: &str, content: Vec<u8>| {
        let hash = digest(&SHA256, &content);
        let hash: String = hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        let (media_type, digest) = (format!("{MEDIA}.{kind}"), format!("sha256:{hash}"));
        let descriptor =
            json!({ "mediaType": media_type, "digest": digest, "size": content.len() });
        let path = format!("blobs/sha256/{hash}");
        tree.add(&path, Entry::File(content));
        (descriptor, path, digest)
    };
    let (layer, layer_path, layer_digest) = store("layer.v1.tar", layer);
    let (config, config_path, _) =
        store("config.v1+json", config(&layer_digest).to_string().into());
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": format!("{MEDIA}.manifest.v1+json"),
        "config": config,
        "layers": [layer],
    });
    let (mut manifest, _, digest) = store("manifest.v1+json", manifest.to_string().into());
    manifest["platform"] = json!({ "os": "linux", "architecture": architecture() });
    manifest["annotations"] = json!({
        "io.containerd.image.name": name.whole(),
        "org.opencontainers.image.ref.name": name.tag(),
    });
    let media_type = format!("{MEDIA}.index.v1+json");
    let index = json!({ "schemaVersion": 2, "mediaType": media_type, "manifests": [manifest] });
    let docker =
        json!({ "Config": config_path, "RepoTags": [name.whole()], "Layers": [layer_path] });
    for (path, content) in [
        ("oci-layout", json!({ "imageLayoutVersion": "1.0.0" })),
        ("index.json", index),
        ("manifest.json", json!([docker])),
    ] {
        tree.add(path, Entry::File(content.to_string().into()));
    }
    (tree, digest)
}

fn config(layer_digest: &str) -> Value {
    let created = "1970-01-01T00:00:00Z";
    json!({
        "os": "linux",
        "architecture": architecture(),
        "created": created,
        "history": [{ "created": created, "created_by": "plimsoll image" }],
        "rootfs": { "type": "layers", "diff_ids": [layer_digest] },
        "config": {
            "Entrypoint": [format!("{PROGRAMS}/plimsoll")],
            "Env": [format!("PATH={PROGRAMS}"), format!("LD_LIBRARY_PATH={LIBRARIES}")],
            "User": format!("{USER}:{USER}"),
            "WorkingDir": "/",
            "Labels": {
                "org.opencontainers.image.title": "plimsoll",
                "org.opencontainers.image.version": env!("CARGO_PKG_VERSION"),
            },
        },
    })
}

/// As Go names it.
fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        "loongarch64" => "loong64",
        "powerpc64" if cfg!(target_endian = "little") => "ppc64le",
        "powerpc64" => "ppc64",
        same => same,
    }
}

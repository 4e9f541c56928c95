//! Provider repositories, laid out as clusterctl's local ones are.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::ResourceExt;
use plimsoll_kube::{
    Operator,
    manifests::{self, Placement},
};
use serde_json::json;
use url::Url;

use super::to_yaml;
use crate::save::save;

const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));
const COMPONENTS: &str = "infrastructure-components.yaml";
const CONFIG: &str = "clusterctl.yaml";
const OURS: &str = "# Written by `plimsoll manifests --clusterctl`, which replaces it.\n";

struct Provider {
    name: &'static str,
    /// All flavors in one. A line that ends in `#only NAME` or `#not NAME` depends on the flavor.
    template: &'static str,
    flavors: &'static [&'static str],
}

const PROVIDERS: [Provider; 2] = [
    Provider {
        name: "openstack",
        template: include_str!("openstack.yaml"),
        flavors: &["without-lb", "bastion", "own-network"],
    },
    Provider {
        name: "azure",
        template: include_str!("azure.yaml"),
        flavors: &["workload-identity", "private", "spot"],
    },
];

/// Writes a release of each operator, and a configuration that names all releases in `dir`.
/// Returns that configuration's path.
pub(super) fn write(dir: &Path, operators: &[Operator], placement: &Placement) -> Result<PathBuf> {
    let dir = std::path::absolute(dir).context("--clusterctl needs a folder")?;
    let mut files = Vec::new();
    for operator in operators {
        let Some(provider) = PROVIDERS.iter().find(|it| it.name == operator.name) else {
            bail!("{} is no Cluster API provider; leave it out of --controllers", operator.name);
        };
        let release = provider.release(operator, placement)?.into_iter();
        files.extend(release.map(|(name, text)| (provider.folder(&dir).join(name), text)));
    }
    let config = dir.join(CONFIG);
    require_ours(&config)?;

    files.iter().try_for_each(|(path, text)| store(path, text))?;
    let present = PROVIDERS.iter().filter(|it| it.folder(&dir).join(COMPONENTS).is_file());
    let entries = present.map(|provider| {
        let url = Url::from_file_path(provider.folder(&dir).join(COMPONENTS))
            .map_err(|()| anyhow!("{} cannot be written as a URL", dir.display()))?;
        // clusterctl expands variables in it.
        let url = url.as_str().replace('$', "%24");
        Ok(json!({ "name": provider.name, "type": "InfrastructureProvider", "url": url }))
    });
    let providers = json!({ "providers": entries.collect::<Result<Vec<_>>>()? });
    store(&config, &format!("{OURS}{}", to_yaml([providers])?))?;
    Ok(config)
}

/// The user's own configuration has this name too, and may hold credentials.
fn require_ours(config: &Path) -> Result<()> {
    match fs::read(config) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(text) if text.starts_with(OURS.as_bytes()) => Ok(()),
        Ok(_) => bail!("{} is not Plimsoll's to replace; choose another folder", config.display()),
        Err(why) => bail!("cannot read {}: {why}; choose another place", config.display()),
    }
}

fn store(path: &Path, text: &str) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)
        .map_err(|why| anyhow!("cannot make {}: {why}; choose another place", folder.display()))?;
    save(path, |file| file.write_all(text.as_bytes()))
}

impl Provider {
    fn folder(&self, dir: &Path) -> PathBuf {
        dir.join(format!("infrastructure-{}", self.name)).join(VERSION)
    }

    /// Each file's name and text.
    fn release(&self, operator: &Operator, placement: &Placement) -> Result<Vec<(String, String)>> {
        let components = literal(&to_yaml(manifests::objects(operator, placement))?)?;
        let mut files = vec![
            (COMPONENTS.into(), components),
            ("metadata.yaml".into(), metadata(operator)?),
            ("cluster-template.yaml".into(), self.flavor("")),
        ];
        let flavor = |name: &&str| (format!("cluster-template-{name}.yaml"), self.flavor(name));
        files.extend(self.flavors.iter().map(flavor));
        Ok(files)
    }

    fn flavor(&self, name: &str) -> String {
        let lines = self.template.lines().filter_map(|line| {
            match (line.rsplit_once(" #only "), line.rsplit_once(" #not ")) {
                (Some((text, flavor)), _) => (flavor == name).then_some(text),
                (_, Some((text, flavor))) => (flavor != name).then_some(text),
                _ => Some(line),
            }
        });
        lines.flat_map(|line| [line, "\n"]).collect()
    }
}

fn metadata(operator: &Operator) -> Result<String> {
    // Cluster API, too, takes the newest contract that the CRDs are labelled with.
    let contracts = operator.crds.iter().flat_map(|crd| crd.labels().keys());
    let contracts = contracts.filter_map(|label| label.strip_prefix("cluster.x-k8s.io/"));
    let series = json!({
        "major": env!("CARGO_PKG_VERSION_MAJOR").parse::<u32>()?,
        "minor": env!("CARGO_PKG_VERSION_MINOR").parse::<u32>()?,
        "contract": contracts.filter(|it| it.starts_with("v1")).max(),
    });
    to_yaml([json!({
        "apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3",
        "kind": "Metadata",
        "releaseSeries": [series],
    })])
}

/// Text that clusterctl's substitution turns back into `text`.
fn literal(text: &str) -> Result<String> {
    // It takes the blanks out of `${ NAME }` before it looks at escapes.
    let is_name = |it: &str| it.chars().all(|c| c.is_ascii_alphanumeric() || "_$".contains(c));
    for (inner, _) in text.split("${").skip(1).filter_map(|rest| rest.split_once('}')) {
        let is_safe = inner == inner.trim() || !is_name(inner.trim());
        ensure!(is_safe, "clusterctl would change `${{{inner}}}`; write it without the blanks");
    }
    Ok(text.replace('$', "$$"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mark_names_a_flavor_and_every_flavor_differs() {
        for provider in PROVIDERS {
            let marks = [" #only ", " #not "].into_iter().flat_map(|mark| {
                provider.template.lines().filter_map(move |line| Some(line.rsplit_once(mark)?.1))
            });
            marks.for_each(|name| assert!(provider.flavors.contains(&name), "{name}"));
            assert!(provider.flavors.iter().all(|it| provider.flavor(it) != provider.flavor("")));
        }
    }

    #[test]
    fn dollars_are_escaped_or_refused() {
        assert_eq!(literal("^a$ ${B} ${c d}").unwrap(), "^a$$ $${B} $${c d}");
        assert!(literal("${ B}").unwrap_err().to_string().contains("`${ B}`"));
    }
}

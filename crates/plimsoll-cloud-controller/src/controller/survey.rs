//! What the cluster needs, from OpenShift's objects or from flags.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use plimsoll_core::Failure;
use plimsoll_kube::{Inputs, Key};

use super::IMAGES_DIR;
use super::world::{Cluster, OpenShift, World};
use crate::api::{CLUSTER, ClusterVersion, Proxy};
use crate::facts::Facts;
use crate::operands::Images;
use crate::options::UNKNOWN_RELEASE;

/// The release of a build that was made outside any release.
const SNAPSHOT: &str = "0.0.1-snapshot";

pub(super) enum Plan {
    Run(Box<Facts>),
    /// The platform is known to need no operand.
    RunNothing,
    /// There is no Infrastructure. Nothing is installed, and nothing is removed for so weak a
    /// reason.
    Undeclared,
    Unknown(Failure),
}

pub(super) fn cluster() -> Key {
    Key::new("", CLUSTER)
}

pub(super) fn plan(world: &World, inputs: &Inputs) -> Plan {
    let mut plan = match &world.cluster {
        Cluster::Plain(plain) => Plan::Run(Box::new(plain.facts.clone())),
        Cluster::OpenShift(objects) => {
            read(objects, inputs, world.options.release()).unwrap_or_else(Plan::Unknown)
        }
    };
    if let Plan::Run(facts) = &mut plan {
        if let Some(version) = &world.process.tls_min_version {
            facts.tls.min_version.clone_from(version);
        }
        if !world.process.tls_cipher_suites.is_empty() {
            facts.tls.ciphers.clone_from(&world.process.tls_cipher_suites);
        }
    }
    plan
}

fn read(objects: &OpenShift, inputs: &Inputs, release: &str) -> Result<Plan, Failure> {
    let Some(infrastructure) = objects.infrastructure.get(inputs, &cluster())? else {
        return Ok(Plan::Undeclared);
    };
    let Some(facts) = infrastructure.facts()? else { return Ok(Plan::RunNothing) };
    let proxy = objects.proxy.get(inputs, &cluster())?;
    let api_server = objects.api_server.get(inputs, &cluster())?;
    Ok(Plan::Run(Box::new(Facts {
        proxy: proxy.map(|it| it.status.clone()).unwrap_or_default(),
        tls: api_server.map(|it| it.tls_profile()).unwrap_or_default(),
        feature_gates: feature_gates(objects, inputs, release)?,
        ..facts
    })))
}

/// Guessing would restart the operands twice: with the guess, and with the truth.
fn feature_gates(
    objects: &OpenShift,
    inputs: &Inputs,
    release: &str,
) -> Result<BTreeSet<String>, Failure> {
    let cluster_version = match release {
        SNAPSHOT | UNKNOWN_RELEASE => {
            objects.cluster_version.get(inputs, &Key::new("", ClusterVersion::NAME))?
        }
        _ => None,
    };
    let release = cluster_version.as_ref().and_then(|it| it.release()).unwrap_or(release);
    let gates = objects.feature_gate.get(inputs, &cluster())?;
    gates.and_then(|gates| gates.enabled_in(release)).ok_or_else(|| {
        let message = format!("FeatureGate cluster does not list the gates of release {release:?}");
        Failure::transient("InputMissing", message)
    })
}

pub(super) fn proxy(world: &World, inputs: &Inputs) -> Result<Option<Arc<Proxy>>, Failure> {
    match &world.cluster {
        Cluster::OpenShift(objects) => objects.proxy.get(inputs, &cluster()),
        Cluster::Plain(_) => Ok(None),
    }
}

pub(super) fn images(world: &World, inputs: &Inputs) -> Result<Images, Failure> {
    if let Cluster::Plain(plain) = &world.cluster {
        return Ok(plain.images.clone());
    }
    let usual = Path::new(IMAGES_DIR).join("images.json");
    let path = world.options.images_json.as_ref().unwrap_or(&usual);
    let json = world.files.read(inputs, path, 1).map_err(|error| {
        Failure::permanent("InvalidImages", format!("cannot read {}: {error}", path.display()))
    })?;
    Ok(Images::parse(&json)?.with_injector(world.options.injector_image.as_deref()))
}

//! What it costs to run with nothing to do, in an empty cluster and in a cluttered one.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::input::{namespace, object, secret};
use crate::lap::{Lap, watch};
use crate::options::{UNRELATED, Workload};
use crate::report::{Case, Cloud, Contender, Step};
use crate::stage::Stage;
use crate::tally::NoCloud;
use crate::{Options, Report};

const ALL_FOUR: [&str; 5] = [
    "--controllers=openstack,azure,cloud-controller,modules",
    "--platform=openstack",
    "--cluster-name=measured",
    "--cloud-config=secret/cloud-config",
    "--ccm-image=localhost/cloud-controller-manager:v1.34.0",
];
const OPERANDS: &str = "cloud-controller-manager";
/// Two of these are watched by an operator that lives there.
const NAMESPACES: [&str; 3] = ["default", "kcp-system", OPERANDS];
const UNRELATED_BYTES: usize = 25 << 10;
const WATCHED_FOR: Duration = Duration::from_secs(30);

pub(super) async fn run(
    options: &Options,
    contender: Contender,
    report: &mut Report,
) -> Result<()> {
    let stage = &Stage::set(options, contender, &ALL_FOUR).await?;
    stage.install_core_kinds().await?;
    if contender == Contender::Capo {
        stage.user.create_all(NAMESPACES.into_iter().skip(1).map(namespace)).await?;
    }
    let config = json!({"cloud.conf": "[Global]\nregion = RegionOne\n"});
    stage.user.create(secret(OPERANDS, "cloud-config", config)).await?;

    let program = options.capo.as_ref().filter(|_| contender == Contender::Capo);
    let program = program.unwrap_or(&options.plimsoll).metadata();
    let binary_bytes = program.context("cannot read the binary's size")?.len();
    let mut record = |step, size, figures| {
        report.record(Case { step, size, cloud: Cloud::None }, contender, figures);
    };

    let lap = Lap::begin(stage, &NoCloud, None)?;
    let mut manager = stage.start(&[]).await?;
    watch(&mut manager, WATCHED_FOR).await?;
    record(Step::Idle, 1, lap.end(&manager, None)?);

    if options.chose(Workload::Unrelated) {
        let lap = Lap::begin(stage, &NoCloud, Some(&manager))?;
        let objects = (0..UNRELATED).zip(NAMESPACES.into_iter().cycle()).map(unrelated);
        manager.during(stage.user.create_all(objects)).await?;
        watch(&mut manager, options.quiet).await?;
        record(Step::UnrelatedArrive, UNRELATED, lap.end(&manager, None)?);
        drop(manager);

        let lap = Lap::begin(stage, &NoCloud, None)?;
        let mut manager = stage.start(&[]).await?;
        watch(&mut manager, WATCHED_FOR).await?;
        record(Step::UnrelatedRestart, UNRELATED, lap.end(&manager, None)?);
    }
    report.record_binary(contender, binary_bytes);
    Ok(())
}

/// Secrets and ConfigMaps in turn. A tenth have the copy that `kubectl apply` leaves.
fn unrelated((number, namespace): (usize, &str)) -> Value {
    let data = json!({"content": "x".repeat(UNRELATED_BYTES)});
    let (name, copy) = (format!("unrelated-{number}"), data.to_string());
    let mut made = match number % 2 {
        0 => secret(namespace, &name, data),
        _ => object(["v1", "ConfigMap"], namespace, &name, json!({ "data": data })),
    };
    if number % 20 < 2 {
        made["metadata"]["annotations"] =
            json!({ "kubectl.kubernetes.io/last-applied-configuration": copy });
    }
    made
}

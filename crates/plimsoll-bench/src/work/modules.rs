//! A fleet of Manifests: Kymas that each have a real apiserver as their runtime.

use std::fs;

use anyhow::Result;
use plimsoll_lab::ControlPlane;
use plimsoll_lab::registry::{Auth, Component, Registry};
use serde_json::{Value, json};

use super::fleets::Fleet;
use crate::input::{object, secret};
use crate::objects::several;
use crate::report::{Cloud, Contender, Step};
use crate::stage::{Stage, contenders_kubeconfig, contenders_requests};
use crate::tally::{Meter, Tally};
use crate::{Options, Report};

const MANIFESTS: usize = 1000;
const GROUP: &str = "operator.kyma-project.io";
const NAMESPACE: &str = "kcp-system";
const VERSION: &str = "1.0.0";

struct Runtimes(Vec<ControlPlane>);

impl Meter for Runtimes {
    fn tally(&self) -> Result<Tally> {
        let mut tally = Tally::default();
        for runtime in &self.0 {
            for request in contenders_requests(runtime)? {
                let what = if request.resource.is_empty() { "other" } else { &request.resource };
                tally.add(format!("{} {what}", request.verb), request.is_write());
            }
        }
        Ok(tally)
    }
}

/// A module's name can have no digits.
fn module_name(number: usize) -> String {
    let digits = format!("{number:03}").into_bytes();
    "module-".chars().chain(digits.iter().map(|digit| char::from(digit - b'0' + b'a'))).collect()
}

fn kyma_object(kind: &str, name: &str, spec: Value) -> Value {
    object([&format!("{GROUP}/v1beta2"), kind], NAMESPACE, name, json!({ "spec": spec }))
}

pub(super) async fn run(options: &Options, percent: usize, report: &mut Report) -> Result<()> {
    let stage = &Stage::set(options, Contender::Plimsoll, &["--controllers=modules"]).await?;
    let mut runtimes = Runtimes(Vec::new());
    for _ in 0..(usize::from(options.runtimes) * percent).div_ceil(100) {
        runtimes.0.push(ControlPlane::start().await?);
    }
    let size = MANIFESTS * percent / 100;
    let modules = Vec::from_iter((0..size.div_ceil(runtimes.0.len())).map(module_name));
    let (user, registry) = (&stage.user, Registry::start(Auth::Anonymous).await?);
    let is_ready = |object: &Value| object["status"]["state"] == "Ready";
    let kymas = user.census(GROUP, "Kyma", is_ready).await?;
    let manifests = user.census(GROUP, "Manifest", is_ready).await?;

    let prepare = several(&modules, async |module| {
        let (component, yaml) = (format!("example.com/{module}"), include_str!("module.yaml"));
        registry
            .publish(&Component::new(&component, VERSION, yaml.replace("NAME", module)))
            .await?;
        let template = json!({"moduleName": module, "version": VERSION, "descriptor": {}});
        let channels = json!([{"channel": "regular", "version": VERSION}]);
        let meta =
            json!({"moduleName": module, "ocmComponentName": component, "channels": channels});
        user.create(kyma_object("ModuleTemplate", &format!("{module}-{VERSION}"), template))
            .await?;
        user.create(kyma_object("ModuleReleaseMeta", module, meta)).await.map(drop)
    });
    let mut objects = Vec::new();
    for (number, runtime) in runtimes.0.iter().enumerate() {
        let name = format!("runtime-{number}");
        let kubeconfig = fs::read_to_string(contenders_kubeconfig(runtime).await?)?;
        let mut access = secret(NAMESPACE, &name, json!({ "config": kubeconfig }));
        access["metadata"]["labels"] = json!({ format!("{GROUP}/kyma-name"): name });
        user.create(access).await?;
        let share = (number..size).step_by(runtimes.0.len()).count();
        let wanted =
            Vec::from_iter(modules.iter().take(share).map(|module| json!({ "name": module })));
        objects.push(kyma_object("Kyma", &name, json!({"channel": "regular", "modules": wanted})));
    }
    let build = async {
        user.create_all(objects).await?;
        manifests.until_ready(size).await?;
        kymas.until_ready(runtimes.0.len()).await
    };
    let flags = vec![format!("--oci-registry-host={}", registry.url())];
    let steps = [Step::ModulesFleet, Step::ModulesFleetRestart];
    let fleet = Fleet { stage, meter: &runtimes, flags, steps, size, cloud: Cloud::None };
    fleet.measure(prepare, build, report).await
}

#[cfg(test)]
mod tests {
    #[test]
    fn module_names_are_letters_alone() {
        assert_eq!(
            [0, 49, 1234].map(super::module_name),
            ["module-aaa", "module-aej", "module-bcde"]
        );
    }
}

//! How the operator is installed and started.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use plimsoll_kube::{Error, Install, Operator, Runtime};
use serde_json::{Value, json};
use url::Url;

use crate::client::{Endpoints, Sessions};
use crate::controllers::{self, Config};
use crate::{admission, api};

const DEFAULT_CONCURRENCY: usize = 10;
const TOKEN_DIR: &str = "/var/run/secrets/azure/tokens";
const TOKEN: &str = "azure-identity-token";

/// The flags that only this operator takes, under CAPZ's names.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "azure")]
#[command(about = None, long_about = None, next_help_heading = "Azure")]
pub struct Options {
    /// Where Azure Resource Manager is, for every cluster [default: that of its azureEnvironment]
    #[arg(long, value_name = "URL", value_parser = secure_origin)]
    azure_resource_manager_endpoint: Option<Url>,
    /// Where identities log in, for every cluster [default: that of its azureEnvironment]
    #[arg(long, value_name = "URL", value_parser = secure_origin)]
    azure_authority_host: Option<Url>,
    /// Where UserAssignedMSI identities get tokens [default: the instance metadata service]
    #[arg(long, value_name = "URL", value_parser = origin)]
    azure_managed_identity_endpoint: Option<Url>,
    /// The token that WorkloadIdentity logs in with [default: the one that the manifests mount]
    #[arg(long, value_name = "FILE", env = "AZURE_FEDERATED_TOKEN_FILE")]
    azure_federated_token_file: Option<String>,
    /// The subscription of an AzureCluster that names none
    #[arg(long, value_name = "ID", env = "AZURE_SUBSCRIPTION_ID")]
    azure_subscription_id: Option<String>,
    /// How many AzureClusters are examined at once [default: 10]
    #[arg(long, value_name = "N")]
    azurecluster_concurrency: Option<NonZeroUsize>,
    /// How many AzureMachines, and as many templates, are examined at once [default: 10]
    #[arg(long, value_name = "N")]
    azuremachine_concurrency: Option<NonZeroUsize>,
    /// How many AzureMachinePools are examined at once [default: 10]
    #[arg(long, value_name = "N")]
    azuremachinepool_concurrency: Option<NonZeroUsize>,
    /// How many AzureMachinePoolMachines are examined at once [default: 10]
    #[arg(long, value_name = "N")]
    azuremachinepoolmachine_concurrency: Option<NonZeroUsize>,
    #[command(flatten)]
    ignored: Ignored,
}

/// CAPZ's flags that have nothing to set here. A Deployment that has them still starts.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "azure-ignored")]
struct Ignored {
    #[arg(long, hide = true)]
    debouncing_timer: Option<String>,
    #[arg(long, hide = true)]
    reconcile_timeout: Option<String>,
    #[arg(long, hide = true)]
    service_reconcile_timeout: Option<String>,
    #[arg(long, hide = true)]
    api_call_timeout: Option<String>,
    #[arg(long, hide = true)]
    reconciler_requeue: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    enable_tracing: Option<String>,
    #[arg(long, hide = true)]
    bootstrap_config_gvk: Option<String>,
    #[arg(long, hide = true)]
    disable_controllers_or_webhooks: Option<String>,
}

impl Ignored {
    fn given(&self) -> impl Iterator<Item = &'static str> {
        let flags = [
            ("debouncing-timer", &self.debouncing_timer),
            ("reconcile-timeout", &self.reconcile_timeout),
            ("service-reconcile-timeout", &self.service_reconcile_timeout),
            ("api-call-timeout", &self.api_call_timeout),
            ("reconciler-requeue", &self.reconciler_requeue),
            ("enable-tracing", &self.enable_tracing),
            ("bootstrap-config-gvk", &self.bootstrap_config_gvk),
            ("disable-controllers-or-webhooks", &self.disable_controllers_or_webhooks),
        ];
        flags
            .into_iter()
            .filter(|(_, value)| value.as_ref().is_some_and(|it| !it.is_empty()))
            .map(|(name, _)| name)
    }
}

fn origin(text: &str) -> Result<Url, String> {
    let url = Url::parse(text.trim()).map_err(|error| error.to_string())?;
    let is_bare = url.as_str() == format!("{}/", url.origin().ascii_serialization());
    match url.scheme() {
        "http" | "https" if is_bare => Ok(url),
        _ => {
            Err("it must be only a scheme, a host and a port, such as https://example.com:8443"
                .into())
        }
    }
}

fn secure_origin(text: &str) -> Result<Url, String> {
    Some(origin(text)?)
        .filter(|url| url.scheme() == "https")
        .ok_or_else(|| "secrets go there, so it must be https".into())
}

/// The operator, under the names of Cluster API Provider Azure.
pub fn operator(options: Options) -> Result<Operator, Error> {
    const GROUP: &str = "infrastructure.cluster.x-k8s.io";
    let install = Install::new("capz-system", "capz-", "controller-leader-election-capz")
        .with_label("cluster.x-k8s.io/provider", "infrastructure-azure");
    let patched = [
        "azureclusters",
        "azuremachines",
        "azuremachinepools",
        "azuremachinepoolmachines",
        "azureclusteridentities",
    ];
    let statuses = [
        "azureclusters/status",
        "azuremachines/status",
        "azuremachinetemplates/status",
        "azuremachinepools/status",
        "azuremachinepoolmachines/status",
    ];
    let service_operator = [
        "virtualnetworks",
        "virtualnetworkssubnets",
        "natgateways",
        "privateendpoints",
        "bastionhosts",
    ];
    Ok(Operator::new("azure", install, |runtime| start(runtime, options))
        .with_lazy_crds(api::required(), api::crds)
        .with_gates(&[
            controllers::MACHINE_POOL,
            controllers::SKIP_ROLLOUTS,
            admission::EDGE_ZONE,
            admission::API_SERVER_ILB,
        ])
        .with_traces(controllers::SECRET_FINALIZER, &["VMExtensionsReady", "RoleAssignmentReady"])
        .with_webhooks(admission::webhooks())
        .with_deployment(mount_token)
        .with_rule(GROUP, &patched, &["get", "list", "watch", "patch"])
        .with_rule(GROUP, &["azuremachinetemplates"], &["get", "list", "watch"])
        .with_rule(GROUP, &statuses, &["patch"])
        .with_rule("cluster.x-k8s.io", &["clusters", "machines"], &["list", "watch"])
        .with_rule(GROUP, &["azuremachinepoolmachines"], &["create", "delete"])
        .with_rule("cluster.x-k8s.io", &["machinepools"], &["get", "list", "watch", "patch"])
        .with_rule("cluster.x-k8s.io", &["machines"], &["get", "delete"])
        .with_rule("", &["namespaces"], &["list", "watch"])
        .with_rule("", &["secrets"], &["get", "list", "watch", "create", "patch"])
        .with_rule("resources.azure.com", &["resourcegroups"], &["list"])
        .with_rule("network.azure.com", &service_operator, &["list"])
        .with_rule("events.k8s.io", &["events"], &["create"]))
}

/// Gives the pod the token that a federated credential made for CAPZ's service account accepts.
fn mount_token(deployment: &mut Value) {
    let append = |list: &mut Value, item: Value| {
        *list = list.as_array().into_iter().flatten().cloned().chain([item]).collect();
    };
    let source =
        json!({"audience": "api://AzureADTokenExchange", "expirationSeconds": 3600, "path": TOKEN});
    let pod = &mut deployment["spec"]["template"]["spec"];
    append(
        &mut pod["volumes"],
        json!({"name": TOKEN, "projected": {"sources": [{"serviceAccountToken": source}]}}),
    );
    append(
        &mut pod["containers"][0]["volumeMounts"],
        json!({"name": TOKEN, "mountPath": TOKEN_DIR, "readOnly": true}),
    );
}

async fn start(runtime: Runtime, options: Options) -> Result<(), Error> {
    options.ignored.given().for_each(|flag| tracing::warn!("--{flag} has no effect"));
    let token_file = options.azure_federated_token_file.filter(|it| !it.is_empty());
    let endpoints = Endpoints {
        resource_manager: options.azure_resource_manager_endpoint,
        authority: options.azure_authority_host,
        managed_identity: options.azure_managed_identity_endpoint,
        token_file: token_file.map_or_else(|| [TOKEN_DIR, TOKEN].iter().collect(), PathBuf::from),
    };
    let ca_certs = runtime.settings.ca_certs()?.unwrap_or_default();
    let sessions =
        Sessions::new(endpoints, &ca_certs, &runtime.metrics, runtime.rehearsal.is_some())
            .map_err(|failure| {
                Error::new(format!("{}; pass a file of PEM certificates", failure.why().message()))
            })?;
    let or_default = |flag: Option<NonZeroUsize>| flag.map_or(DEFAULT_CONCURRENCY, usize::from);
    let config = Config {
        cluster_concurrency: or_default(options.azurecluster_concurrency),
        machine_concurrency: or_default(options.azuremachine_concurrency),
        pool_concurrency: or_default(options.azuremachinepool_concurrency),
        pool_machine_concurrency: or_default(options.azuremachinepoolmachine_concurrency),
        subscription: options.azure_subscription_id.unwrap_or_default().trim().into(),
    };
    controllers::run(runtime, sessions, config).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_token_is_mounted_beside_what_the_pod_has() {
        let pod = json!({"volumes": [{"name": "cert"}], "containers": [{}]});
        let mut deployment = json!({"spec": {"template": {"spec": pod}}});
        mount_token(&mut deployment);
        let pod = &deployment["spec"]["template"]["spec"];
        let source = &pod["volumes"][1]["projected"]["sources"][0]["serviceAccountToken"];
        assert_eq!(source["audience"], "api://AzureADTokenExchange");
        assert_eq!(pod["containers"][0]["volumeMounts"][0]["name"], pod["volumes"][1]["name"]);
    }

    #[test]
    fn capzs_flags_are_accepted() {
        use clap::{Args, FromArgMatches};
        let line = "run --azuremachine-concurrency=3 --enable-tracing --reconcile-timeout 90m";
        let matches =
            Options::augment_args(clap::Command::new("run")).try_get_matches_from(line.split(' '));
        let options = Options::from_arg_matches(&matches.unwrap()).unwrap();
        assert_eq!(options.azuremachine_concurrency, NonZeroUsize::new(3));
        assert_eq!(
            Vec::from_iter(options.ignored.given()),
            ["reconcile-timeout", "enable-tracing"]
        );
    }

    #[test]
    fn an_endpoint_is_a_bare_https_origin() {
        assert_eq!(
            secure_origin("https://arm.example:8443").unwrap().as_str(),
            "https://arm.example:8443/"
        );
        for bad in [
            "http://arm.example",
            "https://arm.example/path",
            "https://u:p@arm.example",
            "arm.example",
            "file:///",
        ] {
            assert!(secure_origin(bad).is_err(), "{bad}");
        }
    }
}

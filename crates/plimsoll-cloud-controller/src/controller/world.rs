//! Everything that a pass can read or write. A change to anything read brings another pass.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::select_all;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{ApiResource, DynamicObject};
use plimsoll_core::Failure;
use plimsoll_kube::{Applier, Cache, Contents, Error, Files, Id, Inputs, Key, Runtime};
use serde_json::{Value, json};

use super::{Cx, MANAGED, USERS};
use crate::api::{
    ApiServer, CLUSTER, ClusterOperator, ClusterVersion, FeatureGate, Infrastructure, Network,
    Proxy,
};
use crate::operands::{self, ConfigKind, KINDS};
use crate::options::{Options, Plain};

/// The field managers of OpenShift's two programs.
const PREDECESSORS: &[&str] = &["cluster-controller-manager-operator", "config-sync-controllers"];

pub(super) struct World {
    pub options: Options,
    pub settings: operands::Settings,
    pub process: plimsoll_kube::Settings,
    pub cluster: Cluster,
    pub cluster_operator: Cache<ClusterOperator>,
    pub applier: Applier,
    pub files: Files,
    config_maps: BTreeMap<String, Contents<ConfigMap>>,
    secrets: BTreeMap<String, Contents<Secret>>,
}

/// Where the facts come from.
pub(super) enum Cluster {
    OpenShift(OpenShift),
    Plain(Box<Plain>),
}

pub(super) struct OpenShift {
    pub infrastructure: Cache<Infrastructure>,
    pub proxy: Cache<Proxy>,
    pub network: Cache<Network>,
    pub feature_gate: Cache<FeatureGate>,
    pub api_server: Cache<ApiServer>,
    pub cluster_version: Cache<ClusterVersion>,
}

/// A ConfigMap or a Secret.
#[derive(Clone)]
pub(super) enum Config {
    Map(Arc<ConfigMap>),
    Secret(Arc<Secret>),
}

impl World {
    pub(super) fn new(runtime: &Runtime, options: Options) -> Result<Self, Error> {
        let settings = options.settings(runtime.settings.namespace.as_deref());
        let settings = settings.with_failure_window(runtime.settings.failure_window);
        let namespace = settings.namespace.as_str();
        let mut read = vec![(ConfigKind::ConfigMap, namespace), (ConfigKind::Secret, namespace)];
        let mut written: Vec<_> =
            KINDS.iter().map(|kind| (kind.resource(), String::new())).collect();
        written.push((ApiResource::erase::<ConfigMap>(&()), namespace.into()));

        let cluster = match options.plain(&settings)? {
            Some(plain) => Cluster::Plain(Box::new(plain)),
            None => Cluster::OpenShift(OpenShift::new(runtime)),
        };
        match &cluster {
            Cluster::Plain(plain) => {
                read.push((plain.source_kind, &plain.source.namespace));
                written.push((ApiResource::erase::<Secret>(&()), namespace.into()));
            }
            Cluster::OpenShift(_) => {
                read.extend([USERS, MANAGED].map(|namespace| (ConfigKind::ConfigMap, namespace)));
                written.push((ApiResource::erase::<ConfigMap>(&()), MANAGED.into()));
            }
        }
        let namespaces = |kind| read.iter().filter(move |it| it.0 == kind).map(|it| it.1);
        Ok(Self {
            config_maps: namespaces(ConfigKind::ConfigMap)
                .map(|it| (it.into(), Contents::new(runtime, Some(it))))
                .collect(),
            secrets: namespaces(ConfigKind::Secret)
                .map(|it| (it.into(), Contents::new(runtime, Some(it))))
                .collect(),
            applier: Applier::new(runtime, operands::LABEL.1, PREDECESSORS, written),
            cluster_operator: Cache::singleton(runtime, ClusterOperator::NAME),
            files: Files::default(),
            process: runtime.settings.clone(),
            cluster,
            settings,
            options,
        })
    }

    /// Returns only if we may not list something.
    pub(super) async fn watch(&self) -> Error {
        let mut watches = vec![
            self.cluster_operator.watch().boxed(),
            self.applier.watch().boxed(),
            async { match self.files.watch().await {} }.boxed(),
        ];
        watches.extend(self.config_maps.values().map(|it| it.watch().boxed()));
        watches.extend(self.secrets.values().map(|it| it.watch().boxed()));
        if let Cluster::OpenShift(it) = &self.cluster {
            watches.extend([
                it.infrastructure.watch().boxed(),
                it.proxy.watch().boxed(),
                it.network.watch().boxed(),
                it.feature_gate.watch().boxed(),
                it.api_server.watch().boxed(),
                it.cluster_version.watch().boxed(),
            ]);
        }
        select_all(watches).await.0
    }

    pub(super) async fn filled(&self) {
        self.applier.filled().await;
        if let Cluster::OpenShift(it) = &self.cluster {
            it.infrastructure.filled().await;
            it.proxy.filled().await;
            it.network.filled().await;
            it.feature_gate.filled().await;
            it.api_server.filled().await;
            it.cluster_version.filled().await;
        }
    }

    /// A ConfigMap or Secret of anyone's, in a namespace that is watched.
    pub(super) async fn read(
        &self,
        inputs: &Inputs,
        kind: ConfigKind,
        key: &Key,
    ) -> Result<Option<Config>, Failure> {
        let namespace = &key.namespace;
        let found = match (kind, self.config_maps.get(namespace), self.secrets.get(namespace)) {
            (ConfigKind::ConfigMap, Some(all), _) => {
                all.get(inputs, key).await.map(|it| it.map(Config::Map))
            }
            (ConfigKind::Secret, _, Some(all)) => {
                all.get(inputs, key).await.map(|it| it.map(Config::Secret))
            }
            _ => Err(Failure::permanent("InternalError", "its namespace is not watched")),
        };
        found.map_err(|failure| failure.context(format_args!("cannot read {kind:?} {key}")))
    }

    /// The name of something that the operands mount.
    pub(super) fn output(&self, kind: ConfigKind, name: &str) -> Id {
        Id::new(&format!("{kind:?}"), &self.settings.namespace, name)
    }

    /// What an earlier pass, or the predecessor, left under an output's name.
    pub(super) async fn last_good(
        &self,
        inputs: &Inputs,
        kind: ConfigKind,
        name: &str,
    ) -> Result<Option<Config>, Failure> {
        let id = self.output(kind, name);
        // The applier's copy is never older than our last write.
        match self.applier.get(inputs, &id)? {
            Some(ours) => Config::of(kind, &ours).map(Some),
            None => self.read(inputs, kind, &id.key).await,
        }
    }

    /// Stores a ConfigMap or Secret whose other fields are in `object`.
    pub(super) async fn write(
        &self,
        cx: &Cx,
        kind: ConfigKind,
        key: &Key,
        mut object: Value,
    ) -> Result<Config, Failure> {
        object["apiVersion"] = "v1".into();
        object["kind"] = format!("{kind:?}").into();
        object["metadata"]["namespace"] = json!(key.namespace);
        object["metadata"]["name"] = json!(key.name);
        Config::of(kind, &*self.applier.apply(&cx.inputs, &cx.events, &object).await?)
    }
}

impl OpenShift {
    fn new(runtime: &Runtime) -> Self {
        Self {
            infrastructure: Cache::singleton(runtime, CLUSTER),
            proxy: Cache::singleton(runtime, CLUSTER),
            network: Cache::singleton(runtime, CLUSTER),
            feature_gate: Cache::singleton(runtime, CLUSTER),
            api_server: Cache::singleton(runtime, CLUSTER),
            cluster_version: Cache::singleton(runtime, ClusterVersion::NAME),
        }
    }
}

impl Config {
    fn of(kind: ConfigKind, object: &DynamicObject) -> Result<Self, Failure> {
        Ok(match kind {
            ConfigKind::ConfigMap => Self::Map(Arc::new(serde_json::from_value(json!(object))?)),
            ConfigKind::Secret => Self::Secret(Arc::new(serde_json::from_value(json!(object))?)),
        })
    }

    /// Every key, with its value.
    pub(super) fn entries(&self) -> BTreeMap<&str, &[u8]> {
        let (text, binary) = match self {
            Self::Map(map) => (map.data.as_ref(), map.binary_data.as_ref()),
            Self::Secret(secret) => (None, secret.data.as_ref()),
        };
        let text = text.into_iter().flatten().map(|(key, value)| (&**key, value.as_bytes()));
        text.chain(binary.into_iter().flatten().map(|(key, value)| (&**key, &*value.0))).collect()
    }
}

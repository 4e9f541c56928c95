//! The kinds that `status` knows. To show another, add its line to the table.

use kube::api::{ApiResource, GroupVersionKind};

const CORE: &str = "cluster.x-k8s.io";
const INFRA: &str = "infrastructure.cluster.x-k8s.io";
const OPENSHIFT: &str = "config.openshift.io";
const KYMA: &str = "operator.kyma-project.io";

/// Where a kind's objects go in a tree. One whose parent is missing is a root.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Root,
    /// Under its Cluster.
    Infrastructure,
    /// Under an owner of one of these kinds, or else under its Cluster's infrastructure.
    Member(&'static [Kind]),
    /// Under its Cluster's infrastructure, if it has conditions. Most have none.
    Template,
    /// Under its Kyma.
    Installation,
    /// Not an object, but an entry in a Kyma's status.
    Entry,
    /// It has no status, so it stands for the objects that use it.
    Identity,
}

macro_rules! kinds {
    ($($kind:ident: $short:literal, $operator:literal, $group:ident, $version:literal, $place:expr;)*) => {
        /// In the order in which siblings that are equally well are shown.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
        pub(crate) enum Kind { $($kind),* }

        impl Kind {
            pub(crate) const ALL: &[Self] = &[$(Self::$kind),*];

            fn row(self) -> Row {
                use {Kind::*, Place::*};
                match self {
                    $($kind => Row {
                        name: stringify!($kind),
                        short_name: $short,
                        operator: $operator,
                        group_version: ($group, $version),
                        place: $place,
                    }),*
                }
            }
        }
    };
}

kinds! {
    Cluster: "cl", "", CORE, "v1beta2", Root;
    OpenStackCluster: "osc", "openstack", INFRA, "v1beta2", Infrastructure;
    OpenStackServer: "oss", "openstack", INFRA, "v1alpha1", Member(&[OpenStackMachine, OpenStackCluster]);
    OpenStackMachine: "osm", "openstack", INFRA, "v1beta2", Member(&[]);
    OpenStackFloatingIPPool: "", "openstack", INFRA, "v1alpha1", Member(&[]);
    OpenStackMachineTemplate: "osmt", "openstack", INFRA, "v1beta2", Template;
    OpenStackClusterIdentity: "osci", "openstack", INFRA, "v1alpha1", Identity;
    AzureCluster: "", "azure", INFRA, "v1beta1", Infrastructure;
    AzureMachine: "", "azure", INFRA, "v1beta1", Member(&[]);
    AzureMachinePool: "amp", "azure", INFRA, "v1beta1", Member(&[]);
    AzureMachinePoolMachine: "ampm", "azure", INFRA, "v1beta1", Member(&[AzureMachinePool]);
    AzureClusterIdentity: "", "azure", INFRA, "v1beta1", Identity;
    ClusterOperator: "co", "cloud-controller", OPENSHIFT, "v1", Root;
    Kyma: "", "modules", KYMA, "v1beta2", Root;
    Module: "", "modules", KYMA, "v1beta2", Entry;
    Manifest: "", "modules", KYMA, "v1beta2", Installation;
}

struct Row {
    name: &'static str,
    short_name: &'static str,
    operator: &'static str,
    group_version: (&'static str, &'static str),
    place: Place,
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        self.row().name
    }

    /// Its operator's name in `--controllers`. A Cluster has none.
    pub(super) fn operator(self) -> &'static str {
        self.row().operator
    }

    pub(super) fn place(self) -> Place {
        self.row().place
    }

    pub(super) fn group(self) -> &'static str {
        self.row().group_version.0
    }

    pub(crate) fn resource(self) -> ApiResource {
        let (group, version) = self.row().group_version;
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, self.name()))
    }

    /// The kinds whose objects are read.
    pub(super) fn listed() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|it| !matches!(it.place(), Place::Entry | Place::Identity))
    }

    /// Its provider's kind of cluster.
    pub(super) fn infrastructure(self) -> Option<Self> {
        Self::listed()
            .find(|it| it.place() == Place::Infrastructure && it.operator() == self.operator())
    }

    /// The field selector of the objects that are shown.
    pub(super) fn fields(self) -> &'static str {
        if self == Self::ClusterOperator { "metadata.name=cloud-controller-manager" } else { "" }
    }

    /// The kind that `text` spells, in any way that kubectl takes.
    pub(super) fn spelled(text: &str) -> Option<Self> {
        let text = text.split('.').next().filter(|it| !it.is_empty())?.to_lowercase();
        Self::ALL.iter().copied().find(|kind| {
            let singular = kind.name().to_lowercase();
            let plural =
                singular.strip_suffix('y').map_or(singular.clone(), |it| format!("{it}ie"));
            [format!("{plural}s"), singular, kind.row().short_name.into()].contains(&text)
        })
    }
}

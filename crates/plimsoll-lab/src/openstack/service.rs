//! The services and their places in the catalog.

/// An OpenStack service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Service {
    /// Keystone.
    Identity,
    /// Neutron.
    Network,
    /// Nova.
    Compute,
    /// Glance.
    Image,
    /// Cinder.
    Volume,
    /// Octavia.
    LoadBalancer,
}

impl Service {
    pub(super) const ALL: [Self; 6] = [
        Self::Identity,
        Self::Network,
        Self::Compute,
        Self::Image,
        Self::Volume,
        Self::LoadBalancer,
    ];

    /// The first segment of its paths in the simulator.
    pub(super) fn prefix(self) -> &'static str {
        match self {
            Self::Volume => "volume",
            other => other.catalog_type(),
        }
    }

    pub(super) fn catalog_type(self) -> &'static str {
        match self {
            Self::Identity => "identity",
            Self::Network => "network",
            Self::Compute => "compute",
            Self::Image => "image",
            Self::Volume => "volumev3",
            Self::LoadBalancer => "load-balancer",
        }
    }

    pub(super) fn code_name(self) -> &'static str {
        match self {
            Self::Identity => "keystone",
            Self::Network => "neutron",
            Self::Compute => "nova",
            Self::Image => "glance",
            Self::Volume => "cinderv3",
            Self::LoadBalancer => "octavia",
        }
    }

    /// What its catalog URL has after the prefix.
    pub(super) fn catalog_path(self, project: &str) -> String {
        match self {
            Self::Identity => "/v3".into(),
            Self::Compute => "/v2.1".into(),
            Self::Volume => format!("/v3/{project}"),
            Self::Network | Self::Image | Self::LoadBalancer => String::new(),
        }
    }

    /// How many segments [`Self::catalog_path`] has.
    pub(super) fn catalog_depth(self) -> usize {
        self.catalog_path("project").matches('/').count()
    }
}

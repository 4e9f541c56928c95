//! Other projects' kinds, of which an operator declares only the fields that it reads.

/// Makes a struct with a `metadata` field stand for a kind that is defined elsewhere. It takes the
/// type, then the kind's group, version, name and plural, and its scope unless it is namespaced.
#[doc(hidden)]
#[macro_export]
macro_rules! foreign_kind {
    ($type:ty, $group:literal, $version:literal, $kind:literal, $plural:literal) => {
        $crate::foreign_kind!($type, $group, $version, $kind, $plural, NamespaceResourceScope);
    };
    ($type:ty, $group:literal, $version:literal, $kind:literal, $plural:literal, $scope:ident) => {
        impl k8s_openapi::Resource for $type {
            const API_VERSION: &'static str = concat!($group, "/", $version);
            const GROUP: &'static str = $group;
            const KIND: &'static str = $kind;
            const VERSION: &'static str = $version;
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = k8s_openapi::$scope;
        }

        impl k8s_openapi::Metadata for $type {
            type Ty = kube::api::ObjectMeta;

            fn metadata(&self) -> &Self::Ty {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut Self::Ty {
                &mut self.metadata
            }
        }
    };
}

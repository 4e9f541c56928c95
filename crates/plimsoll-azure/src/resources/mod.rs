//! What clusters, machines and pools have in Azure, as nodes of the graph.

pub(crate) mod cluster;
pub(crate) mod machine;
pub(crate) mod pool;

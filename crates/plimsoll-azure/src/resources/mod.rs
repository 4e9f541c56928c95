//! What clusters and machines have in Azure, as nodes of the graph.

pub(crate) mod cluster;
pub(crate) mod machine;

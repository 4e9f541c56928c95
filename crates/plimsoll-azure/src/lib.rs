//! A Cluster API infrastructure provider for self-managed clusters on Azure.

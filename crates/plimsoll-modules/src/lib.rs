//! Installs, upgrades and removes Kyma modules on many runtime clusters.

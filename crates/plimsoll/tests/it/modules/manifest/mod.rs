//! Manifests that are written by hand.

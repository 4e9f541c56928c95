//! Tests against a real apiserver.
#![cfg(test)]

mod manager;

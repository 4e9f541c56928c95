//! Tests of the built program, against a real apiserver.
#![cfg(test)]

mod cli;
mod harness;
mod lifecycle;

//! What goes wrong in the field. A test whose name starts with an id reproduces that known case.

mod bastion;
mod clouds;
mod credentials;
mod deletion;
mod drift;
mod endpoint;
mod interruptions;
mod kills;
mod neighbours;
mod objects;
mod outages;
mod specs;
mod support;

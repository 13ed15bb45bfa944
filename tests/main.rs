//! The one integration-test binary: the real executable, and the tree on a simulated clock.

mod alerts;
mod api;
mod approvals;
mod bad_day;
mod budgets;
mod checks;
mod commands;
mod context;
mod delegation;
mod golden;
mod hooks;
mod inbox;
mod layers;
mod manual;
mod mcp;
mod memory;
mod models;
mod replay;
mod sandbox;
mod secrets;
mod store;
mod support;
mod time;
mod tools;
mod tree;
mod workspace;

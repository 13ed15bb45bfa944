//! Workspace files in, validated definitions out, and the arithmetic of schedules.
//!
//! This crate is internal to tickd. Its Rust API may change in any release.

mod agent;
mod budget;
mod connections;
mod cron;
mod custom_tool;
pub mod duration;
mod model;
mod permissions;
mod problem;
mod references;
mod sandbox;
mod schedule;
mod script;
mod secrets;
mod section;
mod settings;
mod source;
mod timing;
mod veil;
mod workspace;

pub use agent::{Agent, InboxRules, Job, Limits, MemoryRules, Precheck, Profile, WakeOn};
pub use budget::{Budget, Price};
pub use connections::{Hook, McpServer, McpTransport, Sink, SinkFormat, Verify};
pub use cron::Cron;
pub use custom_tool::CustomTool;
pub use model::{Api, Habit, Habits, Listing, ModelOptions, ModelRef, Provider, Reasoning, SUGGESTED_MODEL, Sees};
pub use permissions::{Decision, Offer, Permissions, builtin_group};
pub use problem::{Problem, Severity, nearest};
pub use sandbox::{Enforcement, Sandbox};
pub use schedule::{ConflictPolicy, Heartbeat, OnCrash, PromptWhen, Retry, Schedule};
pub use script::Script;
pub use secrets::{Mask, Secrets};
pub use settings::{Retention, Server, Settings};
pub use source::read_text;
pub use timing::{Slots, Timing, zone};
pub use workspace::{Entry, MemoryFile, Overrides, Workspace};

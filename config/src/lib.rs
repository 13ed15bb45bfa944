//! Workspace files in, validated definitions out, and the arithmetic of schedules.
//!
//! This crate is internal to tickd. Its Rust API may change in any release.

mod agent;
mod catalog;
pub mod duration;
pub mod examples;
mod glob;
mod hash;
mod load;
mod model;
mod problem;
mod read;
mod schedule;
mod secrets;
mod settings;
mod shaping;
pub mod yaml;

pub use agent::{
    budget::{Budget, Price},
    custom_tool::CustomTool,
    definition::{Agent, InboxRules, Limits, MemoryRules, Postcheck, Precheck, Profile, WakeOn, Worker},
    mail::{MailRules, is_mail_address},
    network::{HostRule, Network},
    output::OutputSchema,
    permissions::{Decision, Offer, Permissions, cloud_group},
    quiet::{QUIET_WORDS, is_quiet_reply},
    sandbox::{Enforcement, ResourceLimits, Sandbox},
    script::Script,
    skill::Skill,
    source::SourceSettings,
    workdir::Workdir,
};
pub use catalog::{Adapter, BuiltInTool, Catalog, Kind};
pub use glob::Glob;
pub use hash::StableHash;
pub use load::{
    agent_file::AgentFile,
    layout::{EVALS, PROTECTED, Protected},
    settling::Settling,
    workspace::{MemoryFile, Overrides, Workspace},
};
pub use model::{Habit, Habits, Listing, ModelOptions, ModelRef, Provider, Reasoning, SUGGESTED_MODEL, Sees};
pub use problem::{Problem, Severity, nearest};
pub use read::{
    file_text::read_text,
    section::{Section, flag, url},
};
pub use schedule::{
    cron::Cron,
    hours::{Hours, Stretch},
    moment,
    policy::{ConflictPolicy, Heartbeat, OnCrash, PromptWhen, Retry, Schedule},
    timing::{Portion, Slots, Timing, zone},
};
pub use secrets::{Mask, Secrets};
pub use settings::{
    connections::{HookSettings, McpServer, McpTransport, SinkSettings},
    server::{Retention, ServerSettings, Settings},
    supyagent::Supyagent,
};
pub use shaping::{Fields, Grouping, Shaping};

//! Every kind that a workspace's files can name. A new kind is one file, and one line here.

use tickd_actors::ports::Definition;
use tickd_config::{Catalog, Kind};

use crate::tools::{self, Entry};
use crate::{hooks, models, sinks, sources, workers};

pub fn catalog() -> Catalog {
    Catalog {
        sinks: vec![
            Kind::new("json", sinks::json::read),
            Kind::new("slack", sinks::slack::read),
            Kind::new("discord", sinks::discord::read),
            Kind::new("ntfy", sinks::ntfy::read),
            Kind::new("telegram", sinks::telegram::read),
            Kind::new("mail", sinks::mail::read),
            Kind::new("command", sinks::command::read),
        ],
        hooks: [
            Kind::new("github", hooks::github::read),
            Kind::new("slack", hooks::slack::read),
            Kind::new("standard", hooks::standard::read),
            Kind::new("bearer", hooks::bearer::read),
        ]
        .into_iter()
        .chain(hooks::vendors::kinds())
        .collect(),
        hook_schemes: vec![
            Kind::new("hmac", hooks::schemes::read_hmac),
            Kind::new("token", hooks::schemes::read_token),
        ],
        apis: vec![
            Kind::new("openai", models::chat::read),
            Kind::new("responses", models::responses::read),
            Kind::new("anthropic", models::anthropic::read),
        ],
        sources: vec![
            Kind::new("feed", sources::feed::read),
            Kind::new("page", sources::page::read),
            Kind::new("files", sources::files::read),
            Kind::new("imap", sources::imap::read),
            Kind::new("command", sources::command::read),
        ],
        implied_sources: vec![Kind::new("cloud", sources::supyagent::read)],
        workers: vec![Kind::new("command", workers::command::read)],
        guests: vec![Kind::new("acp", workers::acp::read)],
        tools: TOOLS
            .iter()
            .map(|tool| tool.listed)
            .chain([tools::skill::LoadSkill::LISTED])
            .chain(tickd_actors::built_in_tools())
            .collect(),
    }
}

/// The built-in tools that reach outside the store, in the order in which a model is offered them.
pub const TOOLS: &[Entry] = &[
    Entry::of::<tools::shell::Bash>(),
    Entry::of::<tools::files::ReadFile>(),
    Entry::of::<tools::files::WriteFile>(),
    Entry::of::<tools::files::ListDir>(),
    Entry::of::<tools::files::EditFile>(),
    Entry::of::<tools::patch::EditLines>(),
    Entry::of::<tools::patch::ApplyPatch>(),
    Entry::of::<tools::moving::MoveFile>(),
    Entry::of::<tools::moving::CopyFile>(),
    Entry::of::<tools::moving::DeleteFile>(),
    Entry::of::<tools::search::FindFiles>(),
    Entry::of::<tools::search::Search>(),
    Entry::of::<tools::git::Status>(),
    Entry::of::<tools::git::Diff>(),
    Entry::of::<tools::git::Log>(),
    Entry::of::<tools::git::Commit>(),
    Entry::of::<tools::git::Branch>(),
    Entry::of::<tools::web::WebFetch>(),
    Entry::of::<tools::web::HttpRequest>(),
];

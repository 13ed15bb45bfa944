//! Which tools an agent may call.

use wildmatch::WildMatch;

use super::custom_tool::is_tool_name;
use crate::{Catalog, Section};

/// supyagent's functions, by the tool that does their work here.
const ALIASES: [(&str, &[&str]); 9] = [
    ("bash", &["run_command", "run_script"]),
    ("read_file", &["read_file_lines"]),
    ("list_dir", &["list_directory", "file_info", "directory_tree"]),
    ("edit_file", &["edit_replace", "insert_lines", "replace_lines", "multi_edit", "regex_replace"]),
    ("find_files", &["recent_files"]),
    ("search", &["count_matches"]),
    ("web_fetch", &["fetch_url"]),
    ("memory_read", &["memory_search", "memory_recall"]),
    ("inbox_archive", &["inbox_batch", "inbox_archive_all"]),
];

/// The tools that an agent has exactly when it has `write_file`, with their groups.
const LIKE_WRITE_FILE: [(&str, &str); 5] = [
    ("move_file", "files"),
    ("copy_file", "files"),
    ("delete_file", "files"),
    ("edit_lines", "edit"),
    ("apply_patch", "patch"),
];

/// A rule against one of those is against this tool too.
fn does_the_work_of(tool: &str) -> &'static [(&'static str, &'static str)] {
    match tool {
        "edit_lines" => &[("edit_file", "edit")],
        "apply_patch" => &[("edit_file", "edit"), ("delete_file", "files")],
        _ => &[],
    }
}

const SERVICE: &str = "service:";

/// The group of one of supyagent's cloud tools.
pub fn cloud_group(provider: &str, service: &str) -> String {
    format!("{SERVICE}{}:{service}", provider.replace(':', "_")).to_lowercase()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Allow,
    Ask,
    Deny,
}

/// When a tool that is not denied is offered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offer {
    /// Whatever the allow list says.
    Always,
    /// If the allow list matches it, or there is none.
    ByDefault,
    /// If the allow list matches it with more than a bare `*`.
    IfNamed,
    /// If the allow list has its very name. No glob that was written before the tool existed can give it.
    IfSpeltOut,
}

#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    pub written: String,
    /// The group that supyagent's `GROUP:TOOL` and `GROUP__TOOL` spellings give.
    group: Option<String>,
    glob: String,
    /// It is the very name of a built-in tool or group.
    is_built_in: bool,
}

impl Pattern {
    fn new(written: String, catalog: &Catalog) -> Self {
        let lower = written.trim().to_lowercase();
        let plain = match lower.as_str() {
            "service:*" | "service:inbox" | "service:inbox:*" => "inbox",
            other => other,
        };
        let (group, glob) = match plain.split_once(':').or(plain.split_once("__")) {
            Some((group, tool)) => (Some(group), tool),
            None => (None, plain),
        };
        let built_in = group.is_none_or(|group| catalog.has_tool_group(group));
        let is_built_in = catalog.tools.iter().any(|tool| tool.name == glob || tool.group == glob);
        let alias = ALIASES.iter().find(|(_, old)| built_in && old.contains(&glob));
        match alias {
            Some((tool, _)) => Self { group: None, glob: tool.to_string(), written, is_built_in: true },
            None => Self { group: group.map(Into::into), glob: glob.into(), written, is_built_in },
        }
    }

    pub fn matches(&self, tool: &str, group: &str) -> bool {
        let fits = |glob: &str, name: &str| {
            name.eq_ignore_ascii_case(glob)
                || glob.contains(['*', '?']) && WildMatch::new(glob).matches(&name.to_lowercase())
        };
        if let Some(owner) = group.strip_prefix(SERVICE).filter(|_| self.is_for_the_service()) {
            return self.matches_cloud(owner);
        }
        if self.is_for_the_service() && self.glob == "inbox" && tool.starts_with("inbox__") {
            return false;
        }
        match &self.group {
            None => fits(&self.glob, tool) || group.eq_ignore_ascii_case(&self.glob),
            Some(own) => {
                let short = tool.strip_prefix(group).and_then(|rest| rest.strip_prefix("__"));
                // A script's name is made safe in its tools' names.
                let of_odd_script = || Some(tool.split_once("__").filter(|_| !is_tool_name(group))?.1);
                let short = short.or_else(of_odd_script).unwrap_or(tool);
                fits(own, group) && fits(&self.glob, short) || fits(&self.written.trim().to_lowercase(), tool)
            }
        }
    }

    pub fn is_for_the_service(&self) -> bool {
        self.written.trim().to_lowercase().starts_with(SERVICE)
    }

    fn matches_cloud(&self, owner: &str) -> bool {
        let (provider, service) = owner.split_once(':').unwrap_or((owner, ""));
        let wanted = self.written.trim().to_lowercase();
        let wanted = wanted.trim_start_matches(SERVICE);
        match wanted.strip_suffix(":*") {
            Some(start) => provider == start || service.starts_with(start),
            None => ["*", provider, service].contains(&wanted),
        }
    }

    /// Whether it could select a tool of this MCP server, whose tools are not known until it runs.
    pub fn reaches(&self, server: &str) -> bool {
        let glob = self.group.as_ref().unwrap_or(&self.glob);
        self.written.trim() != "*" && WildMatch::new(glob).matches(&server.to_lowercase())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Permissions {
    pub(crate) allow: Vec<Pattern>,
    pub(crate) deny: Vec<Pattern>,
    pub(crate) ask: Vec<Pattern>,
    pub(crate) ask_if_exposed: Vec<Pattern>,
    /// As `allow: []` does for `type: execution`.
    pub(crate) empty_allows_none: bool,
}

impl Permissions {
    pub(crate) fn read(mut s: Section<'_>) -> Self {
        let catalog = s.catalog();
        let mut patterns = |key| s.texts(key).into_iter().map(|text| Pattern::new(text, catalog)).collect();
        Self {
            allow: patterns("allow"),
            deny: patterns("deny"),
            ask: patterns("ask"),
            ask_if_exposed: patterns("ask_if_exposed"),
            empty_allows_none: false,
        }
    }

    pub(crate) fn forbid(&mut self, group: &str) {
        self.deny.push(Pattern { written: group.into(), group: None, glob: group.into(), is_built_in: true });
    }

    /// Deny, then ask, then allow.
    pub fn decide(&self, tool: &str, group: &str, offer: Offer) -> Decision {
        let matches = |list: &[Pattern]| list.iter().any(|pattern| pattern.matches(tool, group));
        if LIKE_WRITE_FILE.contains(&(tool, group)) {
            // A copy could put a file where it is read by others.
            let may_read = tool != "copy_file" || self.decide("read_file", "files", Offer::ByDefault) != Decision::Deny;
            let holds_it = |list: &[Pattern]| {
                let mut others = does_the_work_of(tool).iter();
                matches(list) || others.any(|(tool, group)| list.iter().any(|pattern| pattern.matches(tool, group)))
            };
            return match self.decide("write_file", "files", Offer::ByDefault) {
                _ if holds_it(&self.deny) || !may_read => Decision::Deny,
                Decision::Allow if holds_it(&self.ask) => Decision::Ask,
                decision => decision,
            };
        }
        let is_naming = |pattern: &Pattern| match offer {
            Offer::IfSpeltOut => pattern.written.trim().eq_ignore_ascii_case(tool),
            _ => pattern.written.trim() != "*" && pattern.matches(tool, group),
        };
        let names = |list: &[Pattern]| list.iter().any(is_naming);
        let offered = match offer {
            Offer::Always => true,
            Offer::ByDefault => self.allows_all() || matches(&self.allow),
            Offer::IfNamed | Offer::IfSpeltOut => names(&self.allow),
        };
        if matches(&self.deny) {
            return Decision::Deny;
        }
        if names(&self.ask) || offered && matches(&self.ask) {
            return Decision::Ask;
        }
        if offered { Decision::Allow } else { Decision::Deny }
    }

    /// For a call that could be one of any of these tools, each with its group. A rule against one is against it.
    pub fn decide_like(&self, tools: &[(&str, &str)]) -> Decision {
        let is_denied = |(tool, group): &(&str, &str)| self.deny.iter().any(|pattern| pattern.matches(tool, group));
        let decisions = Vec::from_iter(tools.iter().map(|(tool, group)| self.decide(tool, group, Offer::ByDefault)));
        let best = [Decision::Ask, Decision::Allow].into_iter().find(|decision| decisions.contains(decision));
        best.filter(|_| !tools.iter().any(is_denied)).unwrap_or(Decision::Deny)
    }

    /// Whether a tool that is allowed needs approval once its session has read outside text.
    pub fn asks_if_exposed(&self, tool: &str, group: &str) -> bool {
        let is_listed = |tool, group| self.ask_if_exposed.iter().any(|pattern| pattern.matches(tool, group));
        is_listed(tool, group) || LIKE_WRITE_FILE.contains(&(tool, group)) && is_listed("write_file", "files")
    }

    pub fn minds_exposure(&self) -> bool {
        !self.ask_if_exposed.is_empty()
    }

    fn allows_all(&self) -> bool {
        self.allow.is_empty() && !self.empty_allows_none
    }

    /// Whether a tool that is not known yet could be offered by default, in this script or else in the cloud.
    pub fn may_reach(&self, script: Option<&str>) -> bool {
        let could_match = |pattern: &Pattern| {
            let is_a_bare_name = pattern.group.is_none() && !pattern.is_built_in;
            is_a_bare_name || script.map_or(pattern.is_for_the_service(), |script| pattern.reaches(script))
        };
        let whole = script.map_or("service:*".into(), |script| format!("{script}:*"));
        let denies_all = self.deny.iter().any(|pattern| ["*", &whole].contains(&pattern.written.trim()));
        !denies_all && (self.allows_all() || self.allow.iter().chain(&self.ask).any(could_match))
    }

    pub fn reaches_server(&self, server: &str) -> bool {
        self.allow.iter().chain(&self.ask).any(|pattern| pattern.reaches(server))
    }
}

#[cfg(test)]
mod tests {
    use super::{Decision::*, Offer::*, *};

    fn rules(allow: &[&str], deny: &[&str], ask: &[&str]) -> Permissions {
        let catalog = Catalog {
            tools: vec![crate::BuiltInTool { name: "bash", group: "shell", gives_way: false }],
            ..Catalog::default()
        };
        let patterns = |list: &[&str]| list.iter().map(|text| Pattern::new(text.to_string(), &catalog)).collect();
        Permissions { allow: patterns(allow), deny: patterns(deny), ask: patterns(ask), ..Permissions::default() }
    }

    #[test]
    fn every_spelling_selects_its_tool() {
        for spelling in ["bash", "Bash", "shell", "shell:*", "shell__run_command", "shell:run_script", "b*", "*"] {
            assert_eq!(rules(&[spelling], &[], &[]).decide("bash", "shell", ByDefault), Allow, "{spelling}");
            assert_eq!(rules(&[], &[spelling], &[]).decide("bash", "shell", Always), Deny, "{spelling}");
        }
        let read_only = rules(&["files:read_file"], &[], &[]);
        assert_eq!(read_only.decide("read_file", "files", ByDefault), Allow);
        assert_eq!(read_only.decide("write_file", "files", ByDefault), Deny);
        for spelling in ["clock", "clock:*", "clock__now", "clock__*", "*__now"] {
            assert_eq!(rules(&[spelling], &[], &[]).decide("clock__now", "clock", IfNamed), Allow, "{spelling}");
        }
    }

    #[test]
    fn deny_beats_ask_and_ask_beats_allow() {
        let rules = rules(&["git"], &["git_branch"], &["git_commit", "git_branch"]);
        let decide = |tool| rules.decide(tool, "git", ByDefault);
        assert_eq!([decide("git_log"), decide("git_commit"), decide("git_branch")], [Allow, Ask, Deny]);
    }

    #[test]
    fn a_bare_star_widens_nothing() {
        assert_eq!(rules(&["*"], &[], &[]).decide("send_event", "agents", IfNamed), Deny);
        assert_eq!(rules(&["read_file"], &[], &["*"]).decide("bash", "shell", ByDefault), Deny);
    }
}

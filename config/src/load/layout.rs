//! The names in a workspace that are tickd's own. Whatever is listed here is kept from agents.

pub const SETTINGS: &str = "tickd.yaml";
pub const DOT_ENV: &str = ".env";
pub const AGENTS: &str = "agents";
/// It is kept from agents only once it holds cases, since a workspace may use the name for something else.
pub const EVALS: &str = "evals";
pub const VEIL_AGENTS: &str = ".veil/agents";

#[derive(Clone, Copy, Debug)]
pub struct Protected {
    pub path: &'static str,
    pub is_folder: bool,
    /// Agents cannot even read it.
    pub is_secret: bool,
}

pub const PROTECTED: [Protected; 6] = [
    Protected { path: AGENTS, is_folder: true, is_secret: false },
    Protected { path: ".veil", is_folder: true, is_secret: false },
    Protected { path: SETTINGS, is_folder: false, is_secret: false },
    Protected { path: ".tickd", is_folder: true, is_secret: true },
    Protected { path: DOT_ENV, is_folder: false, is_secret: true },
    Protected { path: ".veil/auth.json", is_folder: false, is_secret: true },
];

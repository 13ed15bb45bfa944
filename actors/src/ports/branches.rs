//! What the branches of a session's clone are called.

use uuid::Uuid;

use crate::records::short_id;

/// The one that a clone starts on.
pub fn first(session: Uuid) -> String {
    short_id(session)
}

/// In the repository that it was cloned from. Whatever the agent has called it, it lies under `tickd/AGENT/`.
pub fn published(agent: &str, own: &str) -> String {
    let plain = |name: &str| name.replace(|c: char| !c.is_alphanumeric() && c != '_' && c != '-', "-");
    let parts = Vec::from_iter(own.split('/').map(plain));
    format!("tickd/{}/{}", plain(agent), parts.join("/"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_name_leads_out_of_the_agents_own_branches() {
        assert_eq!(super::published("my janitor", "fix/typo"), "tickd/my-janitor/fix/typo");
        assert_eq!(super::published("a", "../../x:refs/heads/*"), "tickd/a/--/--/x-refs/heads/-");
    }
}

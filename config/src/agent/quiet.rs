//! `deliver.quiet`: the replies by which an agent says that it has nothing to say.

/// A model is told the first. Prompts that were written for other servers name the others.
pub const QUIET_WORDS: [&str; 3] = ["NO_REPLY", "HEARTBEAT_OK", "[SILENT]"];

/// Models like to put such a word in bold or in quotes, or to end it with a full stop.
pub fn is_quiet_reply(reply: &str) -> bool {
    let word = reply.trim_matches(|c: char| c.is_whitespace() || "*_`\"'.".contains(c));
    QUIET_WORDS.iter().any(|quiet| quiet.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_reply_counts() {
        for reply in ["NO_REPLY", "**HEARTBEAT_OK**\n", "`[silent]`", "NO_REPLY."] {
            assert!(is_quiet_reply(reply), "{reply}");
        }
        for reply in ["", "No reply", "The disk is full. NO_REPLY", "NO_REPLY, but the disk is full"] {
            assert!(!is_quiet_reply(reply), "{reply}");
        }
    }
}

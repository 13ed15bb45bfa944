//! supyagent's `GOALS.md`: whether it asks for work, and the one change that a model may make to it.

use std::ops::Range;

use schemars::JsonSchema;
use serde::Deserialize;

use super::markdown::is_blank;

const MAX_SUBGOAL_BYTES: usize = 300;
const MAX_SUBGOALS: usize = 200;

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Progress {
    Pending,
    Done,
    Skipped,
}

/// The lines under a heading of the second level or below, up to the next.
fn section(lines: &[&str], title: &str) -> Option<Range<usize>> {
    let is_its_heading =
        |line: &&str| line.trim_end().strip_suffix(title).is_some_and(|rest| rest.trim_end().ends_with("##"));
    let start = lines.iter().position(is_its_heading)? + 1;
    let length = lines[start..].iter().position(|line| line.starts_with("##"));
    Some(start..length.map_or(lines.len(), |length| start + length))
}

pub fn are_active(text: &str) -> bool {
    let lines = Vec::from_iter(text.lines());
    section(&lines, "User Goals").is_some_and(|goals| !is_blank(&lines[goals].join("\n")))
}

/// What a tick is told. Goals that are not active are no reason to run, but are shown to a tick that has one.
pub fn instruction(text: &str, has_other_work: bool) -> Option<String> {
    let task = match (are_active(text), has_other_work) {
        (true, true) => "When the rest is done, work on these goals. Keep track with set_subgoal.",
        (true, false) => "Work on these goals. Keep track with set_subgoal.",
        (false, true) if !is_blank(text) => "For your information.",
        (false, _) => return None,
    };
    Some(format!("{task} They are from GOALS.md:\n\n{}", text.trim()))
}

/// The file with this subgoal added or marked. No other line changes.
pub fn with_subgoal(text: &str, subgoal: &str, progress: Progress) -> Result<String, String> {
    let subgoal = subgoal.trim();
    let has_markup = subgoal.contains(char::is_control) || ["##", "<!--"].iter().any(|mark| subgoal.contains(mark));
    if subgoal.is_empty() || subgoal.len() > MAX_SUBGOAL_BYTES || has_markup {
        return Err(format!("A subgoal is one line of up to {MAX_SUBGOAL_BYTES} bytes, with no ## or <!-- in it."));
    }
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut lines = Vec::from_iter(text.lines());
    let own = section(&lines, "Subgoals").unwrap_or_else(|| {
        lines.extend(["", "## Subgoals"]);
        lines.len()..lines.len()
    });
    let mark = match progress {
        Progress::Pending => ' ',
        Progress::Done => 'x',
        Progress::Skipped => '~',
    };
    let is_it = |line: &str| line.split_once(']').is_some_and(|(_, own)| own.trim().eq_ignore_ascii_case(subgoal));
    let item;
    match own.clone().find(|place| is_it(lines[*place])) {
        Some(place) => {
            let indent = &lines[place][..lines[place].len() - lines[place].trim_start().len()];
            item = format!("{indent}- [{mark}] {subgoal}");
            lines[place] = &item;
        }
        None if own.len() >= MAX_SUBGOALS => {
            return Err(format!("There are {MAX_SUBGOALS} lines of subgoals already."));
        }
        None => {
            let last = own.clone().rfind(|place| !lines[*place].trim().is_empty());
            item = format!("- [{mark}] {subgoal}");
            lines.insert(last.map_or(own.start, |last| last + 1), &item);
        }
    }
    Ok(lines.join(end) + end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_words_under_user_goals_are_active() {
        assert!(are_active("# Goals\n ###User Goals\n# Soon\n- Ship it\n## Subgoals\n"));
        assert!(!are_active("## user goals\n- Ship it") && !are_active("## User Goals\n-\n### Subgoals\n- Ship it"));
        assert!(!are_active("## User Goals\n<!-- say\nwhat -->\n- \n\n## Subgoals\n- [ ] Ship it"));
        assert!(!are_active("Ship it"));
    }

    #[test]
    fn a_subgoal_changes_one_line_of_its_own_section() {
        let text = "## User Goals\r\n- [ ] Ship\r\n## Subgoals\r\n  - [ ] test\r\n\r\n## Notes\r\n";
        assert_eq!(with_subgoal(text, "test", Progress::Done).unwrap(), text.replace("[ ] test", "[x] test"));
        let added = text.replace("test\r\n", "test\r\n- [~] Ship\r\n");
        assert_eq!(with_subgoal(text, "Ship", Progress::Skipped).unwrap(), added);
        assert_eq!(with_subgoal("Hi", "a", Progress::Pending).unwrap(), "Hi\n\n## Subgoals\n- [ ] a\n");
        for hostile in ["a\n- b", "## User Goals", "<!--", " "] {
            assert!(with_subgoal(text, hostile, Progress::Done).is_err());
        }
    }
}

//! Recognising a tool call that a model has written as text. Every family of models has its own markup for one.

use serde_json::Value;

/// What the name of such a tag holds, once all but its letters are taken out.
const IN_TAGS: [&str; 7] = ["toolcall", "functioncall", "tooluse", "toolrequest", "toolcode", "pythontag", "dsml"];
const VERBATIM: [&str; 4] = ["<function=", "<invoke name=", ":invoke name=", "to=functions."];
const ARGUMENT_FIELDS: [&str; 5] = ["arguments", "parameters", "args", "input", "action_input"];

/// Markup that is quoted as code is the model talking about a call, not trying to make one.
pub fn is_a_call(text: &str, tools: &[&str]) -> bool {
    let whole = unfenced(text);
    serde_json::from_str(whole).is_ok_and(|value| is_json_call(&value, tools))
        || tools.iter().any(|tool| is_call_of(whole, tool))
        || text.split('`').step_by(2).any(has_call_tag)
        || text.contains("```tool_code")
        || ends_with_a_call(text, tools)
}

/// After some words, either JSON that calls one of the tools, or the lines `Action:` and `Action Input:`.
fn ends_with_a_call(text: &str, tools: &[&str]) -> bool {
    let text = text.trim_end();
    let mut line_starts = text.rmatch_indices("\n{").take(5).map(|(at, _)| &text[at..]);
    let calls_a_tool = |json: &str| {
        serde_json::from_str::<Value>(json)
            .is_ok_and(|call| tools.iter().any(|tool| call["name"] == *tool) && is_json_call(&call, tools))
    };
    line_starts.any(calls_a_tool)
        || text.find(" {\"").is_some_and(|at| calls_a_tool(&text[at..]))
        || tools.iter().any(|tool| text.contains(&format!("Action: {tool}\nAction Input:")))
}

fn unfenced(text: &str) -> &str {
    let text = text.trim();
    let inside =
        text.strip_prefix("```").map(|rest| rest.trim_start_matches(|c: char| c.is_ascii_lowercase() || c == '_'));
    inside.unwrap_or(text).trim_matches('`').trim()
}

fn is_json_call(value: &Value, tools: &[&str]) -> bool {
    let inner = [&value[0], &value["tool_calls"], &value["tool_call"], &value["function"], &value["function_call"]];
    let names_a_tool = ["name", "tool", "action"].iter().any(|field| tools.iter().any(|tool| value[field] == *tool));
    value["name"].is_string() && (value["arguments"].is_object() || value["parameters"].is_object())
        || names_a_tool && ARGUMENT_FIELDS.iter().any(|field| !value[field].is_null())
        || inner.into_iter().any(|inner| !inner.is_null() && is_json_call(inner, tools))
}

/// As in `bash(command="ls")`, `[bash(command="ls")]` or `<bash>ls</bash>`.
fn is_call_of(text: &str, tool: &str) -> bool {
    let arguments = text.trim_matches(['[', ']']).strip_prefix(tool).and_then(|rest| rest.strip_prefix('('));
    arguments.is_some_and(|rest| rest.ends_with(')') && rest.contains(['=', '{']))
        || text.contains(&format!("<{tool}>")) && text.ends_with(&format!("</{tool}>"))
}

fn has_call_tag(prose: &str) -> bool {
    let is_call_tag = |(at, opening): (usize, &str)| {
        let name = prose[at + 1..].chars().take(40).take_while(|c| !c.is_whitespace() && !">]".contains(*c));
        let name: String = name.collect();
        let is_address = name.contains(['@', '.']);
        // In lower case, square brackets are a link's.
        let is_tag = opening == "<" || !name.contains(char::is_lowercase);
        let letters = name.to_lowercase().replace(|c: char| !c.is_ascii_alphabetic(), "");
        is_tag && !is_address && IN_TAGS.iter().any(|sign| letters.contains(sign))
    };
    VERBATIM.iter().any(|markup| prose.contains(markup)) || prose.match_indices(['<', '[']).any(is_call_tag)
}

#[cfg(test)]
mod tests {
    use super::is_a_call;

    #[test]
    fn calls_in_any_markup_are_told_from_talk_of_them() {
        let calls = [
            "On it.<｜DSML｜tool_calls><｜DSML｜invoke name=\"bash\">",
            "<｜tool▁calls▁begin｜>",
            "<minimax:tool_call>",
            "<|python_tag|>bash.call()",
            "<start_function_call>call:bash{}",
            "[TOOL_CALLS]bash{}",
            "<|channel|>commentary to=functions.bash",
            "```json\n[{\"name\": \"x\", \"arguments\": {}}]\n```",
            r#"{"tool_calls": [{"function": {"name": "bash", "arguments": "{}"}}]}"#,
            r#"{"tool": "bash", "args": {}}"#,
            "```tool_code\nprint(default_api.bash(command='ls'))\n```",
            "I will look.\n{\"name\": \"bash\", \"arguments\": {}}",
            "Thought: look.\nAction: bash\nAction Input: ls",
            "[bash(command=\"ls\")]",
            "I will look.\n<bash>\nls\n</bash>",
        ];
        for text in calls {
            assert!(is_a_call(text, &["bash"]), "{text}");
        }
        let answers = [
            "The log holds a stray `<tool_call>` tag.",
            "See [tool_calls](docs.md) and <https://example.com/tool_calls>.",
            "The log had:\n{\"name\": \"deploy\", \"arguments\": {}}",
            "bash(1) is the shell (see its manual)",
            r#"{"name": "disk", "input": "sda"}"#,
        ];
        for text in answers {
            assert!(!is_a_call(text, &["bash"]), "{text}");
        }
    }
}

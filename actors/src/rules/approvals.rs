//! What a person is shown of an approval, and what they may make of it.

use serde_json::Value;
use tickd_config::{Mask, OutputSchema};
use uuid::Uuid;

use crate::ports::Button;
use crate::records::{Approval, Delivery, Ruling, Verdict, is_too_deep, short_id};
use crate::util::text;

const SHOWN_BYTES: usize = 3000;
/// Of a reason or an answer.
const MAX_WORDS_BYTES: usize = 8000;

/// What a person does about an approval.
#[derive(Clone, Debug, PartialEq)]
pub enum Choice {
    Approve,
    ApproveWith(Value),
    Deny {
        reason: Option<String>,
    },
    Answer(String),
    /// One of a question's choices, from 0.
    Pick(usize),
}

impl Choice {
    /// As buttons have it.
    pub fn from_word(word: &str) -> Option<Self> {
        match Verdict::from_word(word) {
            Some(Verdict::Approve) => Some(Self::Approve),
            Some(Verdict::Deny) => Some(Self::Deny { reason: None }),
            None => word.parse().ok().map(Self::Pick),
        }
    }
}

/// Nothing in it can hide or reorder another part.
pub fn visible(raw: &str) -> String {
    text::spelt_out(raw, |c| c.escape_unicode().to_string())
}

/// Each argument under its name. A value of several lines is indented, so that none of them passes for an argument.
pub fn arguments_as_text(arguments: &Value) -> String {
    let each = arguments.as_object().into_iter().flatten().map(|(name, value)| {
        let name = name.escape_debug();
        let value = visible(&value.as_str().map_or_else(|| value.to_string(), String::from));
        if value.contains('\n') {
            format!("{name}:\n  {}", value.replace('\n', "\n  "))
        } else {
            format!("{name}: {value}")
        }
    });
    Vec::from_iter(each).join("\n")
}

/// Of an approval that has been masked.
pub fn message(approval: &Approval) -> String {
    let Approval { agent, tool, .. } = approval;
    let id = short_id(approval.id);
    let mut parts = Vec::new();
    let how = match &approval.question {
        Some(question) => {
            parts.push(format!("{agent} asks:\n{}", visible(&question.text)));
            parts.extend(question.choices.iter().map(|choice| format!("- {choice}")));
            format!("`tickd answer {id} TEXT`")
        }
        None => {
            let arguments = arguments_as_text(&approval.arguments);
            parts.push(format!("{agent} wants to run {tool}\n\n{}", text::cut(&arguments, SHOWN_BYTES)));
            if arguments.len() > SHOWN_BYTES {
                parts.push("\nThat is too long to show whole; `tickd approve` shows it all.".into());
            }
            format!("`tickd approve {id}` or `tickd deny {id}`")
        }
    };
    parts.push(String::new());
    parts.extend(background(approval));
    parts.push(format!("Answer by {} with {how}.", approval.expires_at.strftime("%F %H:%M UTC")));
    parts.join("\n")
}

/// For a thread from which its message cannot be seen.
pub fn pointer(Approval { agent, tool, question, .. }: &Approval) -> String {
    match question {
        Some(question) => format!("{agent} asks: {}", visible(&question.text)),
        None => format!("{agent} waits for its call of {tool} to be approved, in the main chat."),
    }
}

/// What else a person should know before deciding.
pub fn background(approval: &Approval) -> Vec<String> {
    let cause = approval.cause.as_ref().map(|cause| format!("It ran for {cause}."));
    let chain =
        approval.exposure.as_ref().map(|chain| format!("It has read outside text:\n{}", chain.lines().join("\n")));
    [approval.note.clone(), cause, chain].iter().flatten().map(|line| visible(line)).collect()
}

/// Whether this one message holds all that the masked approval would run.
pub fn is_shown_whole(approval: &Approval, delivery: &Delivery) -> bool {
    delivery.notification.text.contains(&arguments_as_text(&approval.arguments))
}

/// For a masked approval. What cannot be read whole can only be denied.
pub fn buttons(approval: &Approval, is_shown_whole: bool) -> Vec<Button> {
    let button =
        |label: &str, word: &str| Button { label: label.into(), data: format!("{}:{word}", approval.id.simple()) };
    let deny = button("Deny", Verdict::Deny.word());
    match &approval.question {
        Some(question) => {
            question.choices.iter().zip(0..).map(|(choice, place)| button(choice, &place.to_string())).collect()
        }
        None if is_shown_whole => vec![button("Approve", Verdict::Approve.word()), deny],
        None => vec![deny],
    }
}

pub fn tapped(data: &str) -> Option<(Uuid, Choice)> {
    let (id, word) = data.split_once(':')?;
    Some((id.parse().ok()?, Choice::from_word(word)?))
}

/// A reply that is meant to decide a call.
pub enum Deciding<'a> {
    Deny(&'a str),
    Edit(&'a str),
}

impl<'a> Deciding<'a> {
    /// Words that may be meant as a yes never deny, and never approve.
    pub fn of(reply: &'a str) -> Option<Self> {
        let (word, rest) = reply.split_once(char::is_whitespace).unwrap_or((reply, ""));
        match word.trim_end_matches([':', ',', '.']).to_lowercase().as_str() {
            "deny" => Some(Self::Deny(rest)),
            "edit" => Some(Self::Edit(rest)),
            _ => None,
        }
    }
}

/// What a reply to its message means, or why it means nothing.
pub fn replied(approval: &Approval, reply: &str) -> Result<Choice, String> {
    match Deciding::of(reply) {
        _ if approval.question.is_some() => Ok(Choice::Answer(reply.into())),
        Some(Deciding::Deny(reason)) => Ok(Choice::Deny { reason: Some(reason.into()) }),
        Some(Deciding::Edit(edit)) => edited(approval, edit).map(Choice::ApproveWith),
        None => {
            Err("tap a button, or reply `deny REASON`, or `edit NAME: VALUE` to approve it with that change".into())
        }
    }
}

fn edited(approval: &Approval, edit: &str) -> Result<Value, String> {
    let (name, written) = edit.split_once(':').ok_or("write `edit NAME: VALUE`")?;
    let name = name.trim();
    let is_an_argument = |name: &str| {
        let in_schema = approval.parameters.as_ref().and_then(|schema| schema["properties"].get(name));
        approval.arguments.get(name).or(in_schema).is_some()
    };
    let mut later_names = written.lines().skip(1).filter_map(|line| Some(line.split_once(':')?.0));
    if later_names.any(|name| is_an_argument(name.trim_start_matches("edit "))) {
        return Err("a reply changes one argument; `tickd approve --edit` changes several".into());
    }
    let written = without_code_marks(written.trim());
    let mut arguments = approval.arguments.clone();
    let value = arguments.get_mut(name).ok_or(format!("the call has no argument `{name}`"))?;
    *value = match value {
        _ if written.is_empty() => return Err(format!("`{name}` was given no value")),
        Value::String(_) => written.into(),
        _ => serde_json::from_str(written).map_err(|_| format!("`{name}` takes a value like {value}"))?,
    };
    Ok(arguments)
}

/// People put commands in them, and a shell would run what those print.
fn without_code_marks(text: &str) -> &str {
    let inside = |mark: &str| text.strip_prefix(mark)?.strip_suffix(mark).filter(|inner| !inner.contains(mark));
    inside("```").or(inside("`")).map_or(text, str::trim)
}

/// `signed` says who chose, and where. The error is for that person.
pub fn rule(approval: &Approval, choice: Choice, signed: Ruling, mask: &Mask) -> Result<(Verdict, Ruling), String> {
    let words = |given: &str| {
        if given.len() > MAX_WORDS_BYTES {
            return Err(format!("a reason or an answer holds at most {MAX_WORDS_BYTES} bytes"));
        }
        Ok(Some(mask.text(given.trim()).into_owned()).filter(|words| !words.is_empty()))
    };
    match (choice, &approval.question) {
        (Choice::Deny { reason }, _) => {
            Ok((Verdict::Deny, Ruling { reason: words(&reason.unwrap_or_default())?, ..signed }))
        }
        (Choice::Approve, None) => Ok((Verdict::Approve, signed)),
        (Choice::ApproveWith(edited), None) => {
            let arguments = checked_edit(approval, edited, mask)?;
            Ok((Verdict::Approve, Ruling { arguments, ..signed }))
        }
        (Choice::Answer(answer), Some(_)) => {
            let answer = words(&answer)?.ok_or("the answer is empty")?;
            Ok((Verdict::Approve, Ruling { answer: Some(answer), ..signed }))
        }
        (Choice::Pick(place), Some(question)) => {
            let answer = question.choices.get(place).ok_or("the question has no such choice")?;
            Ok((Verdict::Approve, Ruling { answer: Some(answer.clone()), ..signed }))
        }
        (Choice::Answer(_) | Choice::Pick(_), None) => Err("that is a call, which is approved or denied".into()),
        (Choice::Approve | Choice::ApproveWith(_), Some(_)) => {
            Err(format!("that is a question; answer it with `tickd answer {} TEXT`", short_id(approval.id)))
        }
    }
}

/// `None` if nothing has changed. An argument that is as it was shown keeps the secrets that were hidden in it.
fn checked_edit(approval: &Approval, mut edited: Value, mask: &Mask) -> Result<Option<Value>, String> {
    let is_flat_enough = !is_too_deep(&edited);
    let fields = edited.as_object_mut().filter(|_| is_flat_enough).ok_or("the arguments must be a JSON object")?;
    let parameters = approval
        .parameters
        .as_ref()
        .ok_or("that call cannot be edited: it is a worker's own, or is from before an upgrade")?;
    let shown = approval.clone().masked(mask).arguments;
    for (name, value) in fields {
        let is_unknown = parameters.get("properties").is_some_and(|known| known.get(name).is_none());
        if shown.get(name) == Some(value) {
            *value = approval.arguments[name].clone();
        } else if is_unknown {
            return Err(format!("{} has no argument `{name}`", approval.tool));
        } else if value.to_string().contains(Mask::MARKER) {
            return Err(format!(
                "`{name}` holds {}, which only stands in for a secret; write it without",
                Mask::MARKER
            ));
        }
    }
    // A server's schema may be one that cannot be compiled. The server itself is then the judge.
    if let Ok(schema) = OutputSchema::compile(parameters) {
        schema
            .check(&edited.to_string())
            .map_err(|fault| format!("the arguments do not fit {}: {fault}", approval.tool))?;
    }
    Ok(Some(edited).filter(|edited| *edited != approval.arguments))
}

/// What the model is told, unless the call is to run.
pub fn refusal(approval: Option<&Approval>) -> Option<String> {
    let is_question = approval.is_some_and(|approval| approval.question.is_some());
    let reason = approval.and_then(|approval| approval.ruling.as_ref()?.reason.as_ref());
    let told = match (approval.and_then(|approval| approval.decision), is_question) {
        (Some(Verdict::Approve), _) => return None,
        (Some(Verdict::Deny), false) => "A person denied this call, so it did not run.",
        (Some(Verdict::Deny), true) => "A person declined to answer.",
        (None, false) => "Nobody approved this call in time, so it is denied and did not run.",
        (None, true) => "Nobody answered in time.",
    };
    Some(reason.map_or(told.into(), |reason| format!("{told} Their reason: {reason}")))
}

/// Of a masked ruling, for people.
pub fn in_words(verdict: Verdict, Ruling { by, via, reason, arguments, answer }: &Ruling) -> String {
    let (verb, added) = match (verdict, answer, arguments) {
        (Verdict::Deny, ..) => ("Denied", reason.as_ref().map(|reason| format!(": {reason}"))),
        (Verdict::Approve, Some(answer), _) => ("Answered", Some(format!(": {answer}"))),
        (Verdict::Approve, None, edited) => (
            "Approved",
            edited.as_ref().map(|edited| format!(", with these arguments:\n{}", arguments_as_text(edited))),
        ),
    };
    format!("{verb} by {by} through {via}{}", added.unwrap_or(".".into()))
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::json;

    use super::*;

    fn call(arguments: Value) -> Approval {
        let parameters = json!({
            "type": "object", "required": ["command"],
            "properties": {"command": {"type": "string"}, "timeout": {"type": "integer"}},
        });
        let stored = json!({
            "id": Uuid::nil(), "agent": "a", "sessionId": Uuid::nil(), "tool": "bash", "arguments": arguments,
            "askedAt": Timestamp::UNIX_EPOCH, "expiresAt": Timestamp::UNIX_EPOCH, "parameters": parameters,
        });
        serde_json::from_value(stored).unwrap()
    }

    #[test]
    fn no_value_passes_for_another_argument_or_hides_a_part() {
        let text = arguments_as_text(&json!({"command": "ls\ntimeout: 1\r\u{202e}rm", "timeout": 5}));
        assert_eq!(text, "command:\n  ls\n  timeout: 1\\u{d}\\u{202e}rm\ntimeout: 5");
    }

    #[test]
    fn an_edit_must_fit_and_keeps_the_secrets_that_it_leaves_alone() {
        let mask = Mask::new(["hunter2hunter2"]);
        let approval = call(json!({"command": "login hunter2hunter2"}));
        let edit = |arguments| checked_edit(&approval, arguments, &mask);
        let kept = edit(json!({"command": "login [secret]", "timeout": 5}));
        assert_eq!(kept, Ok(Some(json!({"command": "login hunter2hunter2", "timeout": 5}))));
        assert_eq!(edit(json!({"command": "login [secret]"})), Ok(None));
        for wrong in [
            json!([]),
            json!({}),
            json!({"command": 1}),
            json!({"command": "x [secret]"}),
            json!({"command": "", "time": 1}),
        ] {
            assert!(edit(wrong.clone()).is_err(), "{wrong}");
        }
    }

    #[test]
    fn only_a_plain_word_decides_by_reply() {
        let approval = call(json!({"command": "ls", "timeout": 5}));
        assert_eq!(replied(&approval, "Deny, not now"), Ok(Choice::Deny { reason: Some("not now".into()) }));
        assert_eq!(
            replied(&approval, "edit timeout: 9"),
            Ok(Choice::ApproveWith(json!({"command": "ls", "timeout": 9})))
        );
        for reply in ["edit command: `df -h`", "edit command:\n```\ndf -h\n```"] {
            assert_eq!(replied(&approval, reply), Ok(Choice::ApproveWith(json!({"command": "df -h", "timeout": 5}))));
        }
        for reply in ["yes", "no problem", "edit it", "edit other: 1", "edit command:", "edit command: a\ntimeout: 1"] {
            assert!(replied(&approval, reply).is_err(), "{reply}");
        }
    }
}

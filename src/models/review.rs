//! What is wrong with a reply that its provider called fine.

use tickd_actors::{
    ports::{Message, ModelError},
    records::{Reason, Reply},
};
use tickd_config::Habit;

use super::wire::Plan;

/// No window is smaller, so a lower count is a server's own way of counting.
const SMALLEST_WINDOW: u64 = 1000;

/// Some servers leave a model's thinking in its text, ahead of the answer.
pub fn without_thinking(text: &str) -> &str {
    if text.trim_start().starts_with("<think>") {
        return text.split_once("</think>").map_or("", |(_, answer)| without_thinking(answer.trim_start()));
    }
    // The opening tag may have been part of the prompt's template. The closing one then has a line to itself.
    match text.split_once("\n</think>\n") {
        Some((thinking, answer)) if !thinking.contains("<think>") && thinking.matches('`').count() % 2 == 0 => {
            answer.trim_start()
        }
        _ => text,
    }
}

/// Fails if the server has read fewer tokens than the prompt can possibly have.
pub fn check_prompt_was_read(plan: &Plan<'_>, reply: &Reply) -> Result<(), ModelError> {
    let read = reply.usage.input_tokens;
    // Such a server may also stand behind another name, and then it stops at a round window.
    let could_be_cut = plan.has(Habit::CutsPrompts) || read.next_multiple_of(1024) - read <= 4;
    if read < SMALLEST_WINDOW || !could_be_cut {
        return Ok(());
    }
    let texts = plan.request.messages.iter().map(|message| match message {
        Message::User(text) => text.as_ref(),
        Message::Assistant(reply) => reply.text.as_str(),
        Message::Result { output, .. } => output,
        Message::Attached(_) => "",
    });
    let sent: u64 = texts.chain([plan.request.system]).map(fewest_tokens).sum();
    if read >= sent {
        return Ok(());
    }
    let error = format!(
        "the server read {read} tokens of a prompt that has over {sent}, and cut the rest; widen its window \
         (for Ollama, with OLLAMA_CONTEXT_LENGTH)"
    );
    Err(ModelError::new(Reason::ContextOverflow, error).billed())
}

/// No tokeniser joins words, and few tokens are ten bytes long.
fn fewest_tokens(text: &str) -> u64 {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| (word.len() as u64 / 10).max(1)).sum()
}

#[cfg(test)]
mod tests {
    use super::without_thinking;

    #[test]
    fn only_thinking_ahead_of_the_answer_is_removed() {
        let cases = [
            ("\n<think>hm</think>\n\nFine.", "Fine."),
            ("<think>a</think><think>b</think>Fine.", "Fine."),
            ("<reasoning>Asked for.</reasoning>", "<reasoning>Asked for.</reasoning>"),
            ("It printed </think>\nand failed.", "It printed </think>\nand failed."),
            ("hm\n</think>\nFine.", "Fine."),
            ("<think>hm</think>", ""),
            ("<think>never closed", ""),
            ("The log has <think>x</think>\nin it.", "The log has <think>x</think>\nin it."),
            ("It ends with `</think>`.", "It ends with `</think>`."),
        ];
        for (text, answer) in cases {
            assert_eq!(without_thinking(text), answer);
        }
    }
}

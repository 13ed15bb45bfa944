//! What would keep an agent and its people from reaching each other.

use tickd_actors::ports::{Sink, rooms, sink_named};
use tickd_config::{Agent, Problem, QUIET_WORDS, Workspace};

pub fn warnings(workspace: &Workspace) -> Vec<Problem> {
    let mut found = Vec::new();
    for (sink, name) in rooms(workspace).filter_map(|(sink, room)| Some((sink, room.agent.as_ref()?))) {
        if workspace.agent(name).is_none_or(|agent| agent.chat.is_none()) {
            let message = format!("there is no working agent named `{name}` that can chat; name one that has a model");
            found.push(Problem { key: Some(format!("sinks.{sink}.agent")), ..Problem::warning("tickd.yaml", message) });
        }
    }
    for (entry, agent) in workspace.entries.values().filter_map(|entry| Some((entry, entry.agent.as_ref()?))) {
        let mut warn = |key: &str, message| {
            found.push(Problem { key: Some(key.into()), ..Problem::warning(&entry.file, message) })
        };
        if let Some(word) = quiet_word_in_prompt(workspace, agent) {
            warn("deliver", format!("its prompt names {word}, which is delivered like any reply; add `quiet: true`"));
        }
        let mail_sink = agent.mail.as_ref().map(|rules| &rules.sink);
        if let Some(name) = mail_sink.filter(|name| !sink_named(workspace, name).is_some_and(Sink::takes_envelopes)) {
            warn("mail.sink", format!("tickd.yaml has no sink `{name}` with `format: mail`; add one"));
        }
    }
    found
}

fn quiet_word_in_prompt(workspace: &Workspace, agent: &Agent) -> Option<&'static str> {
    if agent.may_be_quiet || agent.deliver_to.is_empty() {
        return None;
    }
    let schedule = &agent.schedule;
    let heartbeat =
        schedule.heartbeat.as_ref().and_then(|file| tickd_config::read_text(&workspace.root.join(&file.path)).ok());
    let prompts = [Some(&agent.system_prompt), schedule.prompt.as_ref(), heartbeat.as_ref()];
    QUIET_WORDS.into_iter().find(|word| prompts.iter().flatten().any(|prompt| prompt.contains(word)))
}

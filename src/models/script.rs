//! `script/FILE`: replies played from a file, for rehearsals. No model is involved.

use tickd_actors::{
    ports::{Message, ModelError, Request},
    records::{Call, Reason, Reply, Stop, Usage},
};
use tickd_config::{Script, Workspace};

/// The reply is chosen by how many came before it, so a script resumes as a model would.
pub async fn play(workspace: &Workspace, request: &Request<'_>) -> Result<Reply, ModelError> {
    let root = workspace.root.clone();
    let file = request.model.name.clone();
    let read = tokio::task::spawn_blocking(move || Script::read(&root, &file).map_err(|problem| problem.to_string()));
    let script = read.await.unwrap_or_else(|panic| Err(panic.to_string()));
    let script = script.map_err(|why| ModelError::new(Reason::ProviderNotFound, why))?;
    let turn = request.messages.iter().filter(|message| matches!(message, Message::Assistant(_))).count();
    let outputs: Vec<_> = request
        .messages
        .iter()
        .filter_map(|message| if let Message::Result { output, .. } = message { Some(*output) } else { None })
        .collect();
    let (text, calls) = script.reply(turn, &outputs).ok_or_else(|| {
        ModelError::new(Reason::BadReply, format!("the script has no reply number {}; end it with a `text`", turn + 1))
    })?;
    let calls = calls.into_iter().enumerate().map(|(index, (name, arguments))| Call {
        id: super::wire::portable_id(turn, index),
        name,
        arguments: arguments.to_string(),
    });
    Ok(Reply {
        model: request.model.to_string(),
        text,
        calls: calls.collect(),
        stop: Stop::Finished,
        usage: Usage::default(),
        raw: serde_json::Value::Null,
    })
}

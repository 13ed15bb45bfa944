//! Any program that takes a message on its standard input. It is the operator's own, so it has no sandbox.

use async_trait::async_trait;
use tickd_actors::{
    ports::{Command, CommandExit, Outgoing, Sink, SinkError},
    records::Delivery,
    util::text,
};
use tickd_config::Section;

use super::wording::Wording;
use crate::sandbox;

const TEXT_LIMIT: usize = 256 << 10;

struct Program(Command);

pub fn read(s: &mut Section<'_>) -> Option<Box<dyn Sink>> {
    if s.value("command").is_none() {
        s.error("command", "is missing; write a shell line, or a list of words");
    }
    Some(Box::new(Program(Command::read(s, "command")?)))
}

#[async_trait]
impl Sink for Program {
    fn text_limit(&self) -> usize {
        TEXT_LIMIT
    }

    fn command(&self) -> Option<&Command> {
        Some(&self.0)
    }

    async fn send(&self, outgoing: &Outgoing<'_>) -> Result<Option<String>, SinkError> {
        let Delivery { id, notification, .. } = outgoing.delivery;
        let about = [
            ("TICKD_DELIVERY", id.to_string()),
            ("TICKD_TYPE", notification.kind.to_string()),
            ("TICKD_AGENT", notification.agent.clone()),
            ("TICKD_SESSION", notification.session.map(|id| id.to_string()).unwrap_or_default()),
        ];
        let command = Command { stdin: Some(Wording::titled(outgoing).plain() + "\n"), ..self.0.clone() };
        let ran = sandbox::run_unconfined(
            outgoing.workspace,
            command,
            about.map(|(name, value)| (name.into(), value)).into(),
        );
        let output = ran.await.map_err(|error| SinkError::passing(format!("its command did not start: {error}")))?;
        if output.exit == CommandExit::Code(0) {
            return Ok(None);
        }
        let said = outgoing.workspace.mask.text(&output.report()).into_owned();
        Err(SinkError::passing(format!("its command failed: {}", text::cut(&said, 500))))
    }

    async fn reach(&self) -> Result<String, String> {
        Ok("it was not run; `tickd alerts test` sends it a message".into())
    }
}

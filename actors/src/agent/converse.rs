//! The one loop, for ticks, tasks, chats, delegates and replays.

use async_trait::async_trait;
use tickd_config::ModelOptions;

use super::{
    offer::{Offered, offered},
    run::Run,
};
use crate::{
    ports::Interrupt,
    records::{Call, Entry, Mode, Outcome},
    rules::{
        grammar::CallState,
        next::{Next, Terms, next},
        output,
    },
};

/// What answers a model's calls: the real tools, or a recording.
#[async_trait]
pub(super) trait Hands: Send {
    /// Ends with the call's result in the journal.
    async fn act(
        &mut self,
        run: &mut Run<'_>,
        call: &Call,
        state: CallState,
        tools: &[Offered],
    ) -> Result<(), Interrupt>;

    fn has_postcheck(&self, run: &Run<'_>) -> bool;

    /// Ends with its verdict in the journal.
    async fn postcheck(&mut self, run: &mut Run<'_>) -> Result<(), Interrupt>;
}

impl Run<'_> {
    /// The journal holds a prompt.
    pub(super) async fn converse(
        &mut self,
        options: &ModelOptions,
        hands: &mut dyn Hands,
    ) -> Result<Outcome, Interrupt> {
        let mut edition = self.needs().toolbox.edition();
        let mut tools = offered(self).await?;
        loop {
            let names: Vec<_> = tools.iter().map(|tool| tool.spec().name.as_str()).collect();
            let terms = Terms {
                limits: &self.profile.limits,
                tools: &names,
                has_postcheck: hands.has_postcheck(self),
                may_be_quiet: self.agent.may_be_quiet && self.assignment.session.mode == Mode::Daemon,
                schema: output::schema(&self.agent, self.assignment.session.mode),
            };
            match next(&self.steps, terms) {
                Next::Think if edition != self.needs().toolbox.edition() => {
                    edition = self.needs().toolbox.edition();
                    self.keep().await?;
                    // A server that has gone away since costs the model only the calls that it makes to it.
                    tools = offered(self).await.unwrap_or(tools);
                }
                Next::Think => self.think(options, &tools).await?,
                Next::Act(call, state) => hands.act(self, &call, state, &tools).await?,
                Next::Tell(text) => self.push(Entry::Notice { text })?,
                Next::Postcheck => hands.postcheck(self).await?,
                Next::End(outcome) => return Ok(outcome),
            }
        }
    }
}

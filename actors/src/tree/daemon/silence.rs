//! `schedule.expect_every`: noticing a daemon that neither succeeds nor fails.

use tickd_config::duration;

use super::{DaemonError, DaemonState};
use crate::{
    messages::{ToDaemon, tasks::Task},
    records::{IncidentKey, Phase},
    rules::{incidents::NewIncident, silence},
    util::time::elapsed,
};

impl DaemonState {
    pub(super) async fn listen_for_silence(&mut self) -> Result<(), DaemonError> {
        self.silence_timer = None;
        let expected = self.agent.schedule.expect_every;
        if expected.is_some() != self.record.expects_since.is_some() {
            let mut draft = self.draft();
            draft.record.expects_since = expected.map(|_| self.now());
            self.commit(draft).await?;
            self.ledger().resolve(&self.agent.name, &IncidentKey::Silent(None)).await;
        }
        let Some((expected, last)) = expected.zip(self.record.expects_since.max(self.record.last_success_at)) else {
            return Ok(());
        };
        let left = elapsed(self.now(), silence::deadline(last, expected));
        let may_yet_succeed =
            self.record.ticks().any(|id| self.open.get(&id).is_some_and(|open| open.session.phase == Phase::Running));
        if !left.is_zero() {
            self.silence_timer = Some(Task::send_after(&self.myself, left, ToDaemon::Wake));
        } else if !may_yet_succeed {
            let paused = if self.record.stopped { "; it is paused" } else { "" };
            let message = format!(
                "no tick has succeeded since {last}, and `expect_every` is {}{paused}",
                duration::show(expected)
            );
            self.ledger().report_once(NewIncident::new(&self.agent.name, IncidentKey::Silent(None), message)).await;
        }
        Ok(())
    }
}

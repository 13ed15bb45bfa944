//! `inbox.parallel`: a tick for each event, beside the one for slots.

use super::{DaemonError, DaemonState};
use crate::{
    messages::{ToDaemon, tasks::Task},
    records::{Event, EventShelf, EventTick, Mode, Phase, Session, Step},
    rules::events,
    util::time::elapsed,
};

/// Ticks beyond `parallel` that may be waiting for a person.
const MAX_WAITING: usize = 20;

impl DaemonState {
    /// Starts as many as there is room for. If no event is due yet, sets the timer for the first that will be.
    pub(super) async fn start_event_ticks(&mut self, most: usize) -> Result<(), DaemonError> {
        while self.look_at_inbox && self.has_room_for_an_event(most) {
            self.wake_timer = None;
            let now = self.now();
            let next = self.next_free_event().await?;
            let due_at = |event: &Event| event.due_at().unwrap_or(now).max(now).max(self.no_wake_before);
            let start_at = next.as_ref().map(|event| self.agent.schedule.opening(due_at(event)));
            match next.filter(|_| start_at == Some(now)) {
                Some(event) => self.launch_for(event).await?,
                None => {
                    self.look_at_inbox = false;
                    self.wake_timer =
                        start_at.map(|at| Task::send_after(&self.myself, elapsed(now, at), ToDaemon::Wake));
                }
            }
        }
        Ok(())
    }

    fn has_room_for_an_event(&self, most: usize) -> bool {
        let ticks = &self.record.event_ticks;
        let waits = |tick: &&EventTick| {
            self.open.get(&tick.session).is_some_and(|open| open.session.phase == Phase::AwaitingApproval)
        };
        let working = ticks.len() - ticks.iter().filter(waits).count();
        let backfills = self.current().is_some_and(|open| open.session.makes_up.is_some());
        working < most && ticks.len() < most + MAX_WAITING && !backfills
    }

    /// The oldest that is due, or else the soonest, of those whose group has no tick.
    async fn next_free_event(&self) -> Result<Option<Event>, DaemonError> {
        let name = &self.agent.name;
        let now = self.now();
        let busy = Vec::from_iter(self.record.event_ticks.iter().filter_map(|tick| tick.group.as_deref()));
        // A group has its head that gathers, and seldom more than one that has come back.
        let mut events = self.ledger().waking_events(name, 1 + 4 * busy.len()).await?;
        events.extend(self.ledger().events_on(EventShelf::Pending, name, 1).await?);
        events.retain(|event| {
            (self.schedules() || event.wakes) && event.group().is_none_or(|group| !busy.contains(&group))
        });
        Ok(events.into_iter().min_by_key(|event| (event.due_at().unwrap_or(now).max(now), event.id)))
    }

    /// The event is leased in the commit that opens its tick, so no two ticks can be opened for it.
    async fn launch_for(&mut self, event: Event) -> Result<(), DaemonError> {
        let session = self.ledger().new_session(&self.agent.name, Mode::Daemon, events::trigger_of(&event));
        let mut draft = self.draft();
        draft.record.event_ticks.push(EventTick { session: session.id, group: event.group().map(Into::into) });
        let entry = self.ledger().lease_events(&mut draft.tx, std::slice::from_ref(&event), session.id);
        draft.tx.put(&Step { session: session.id, index: 0, at: self.now(), elapsed_ms: 0, entry });
        self.launch(draft, Session { for_event: Some(event.id), ..session }).await
    }
}

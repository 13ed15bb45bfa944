//! Before the worker: events, the instruction and the precheck decide whether there is anything to do.

use std::sync::Arc;

use tickd_config::{Agent, PromptWhen, Supyagent, Workspace};

use super::assignment::Needs;
use super::intake::Look;
use super::recall::recall;
use super::run::Run;
use crate::ledger::Tx;
use crate::ports::{Host, Interrupt, sources_of};
use crate::records::{Entry, Event, EventShelf, Failure, IncidentKey, Mode, Outcome, Reason, Session, Stage, Trigger};
use crate::rules::incidents::NewIncident;
use crate::rules::{checks, events, exposure, journal, prompt};
use crate::util::{goals, markdown, text};

/// What the agent's files tell it to do on this tick, read afresh.
pub(super) async fn instruction(
    host: &dyn Host,
    workspace: &Workspace,
    agent: &Agent,
    has_events: bool,
) -> Result<String, Failure> {
    let schedule = &agent.schedule;
    if has_events && schedule.prompt_when == PromptWhen::Idle {
        return Ok(String::new());
    }
    let mut parts = Vec::from_iter(schedule.prompt.clone());
    if let Some(heartbeat) = &schedule.heartbeat {
        let failed =
            |why: String| Failure::new(Reason::HeartbeatFile, format!("{} cannot be read: {why}", heartbeat.path));
        match host.read(&workspace.root.join(&heartbeat.path)).await.map_err(|error| failed(error.to_string()))? {
            Some(text) if markdown::is_blank(&text) => {}
            Some(text) => parts.push(text.trim().into()),
            None if !heartbeat.optional => return Err(failed("it does not exist".into())),
            None if parts.is_empty() => parts.push(prompt::DEFAULT_INSTRUCTION.into()),
            None => {}
        }
    }
    let is_its_heartbeat =
        schedule.heartbeat.as_ref().is_some_and(|own| own.path.trim_start_matches("./") == Supyagent::GOALS);
    if workspace.settings.supyagent.sets_goals_for(agent) && !is_its_heartbeat {
        let failed =
            |error| Failure::new(Reason::HeartbeatFile, format!("{} cannot be read: {error}", Supyagent::GOALS));
        let text = host.read(&workspace.root.join(Supyagent::GOALS)).await.map_err(failed)?.unwrap_or_default();
        parts.extend(goals::instruction(&text, has_events || !parts.is_empty()));
    }
    Ok(parts.join("\n\n").replace("$PROJECT_ROOT", &workspace.root.to_string_lossy()))
}

/// At those that nothing else watches for this tick. Gives the first error.
async fn look_at_sources(needs: &Needs, agent: &Arc<Agent>) -> Result<(), String> {
    let mut first_error = None;
    for source in sources_of(agent, &needs.ledger.workspace()) {
        if source.port.is_an_inbox() || !needs.is_unattended {
            let look = Look { ledger: &needs.ledger, host: &*needs.host, agent, source, on_working: None };
            first_error = first_error.or(Box::pin(look.run()).await.err());
        }
    }
    first_error.map_or(Ok(()), |failed| Err(failed.error))
}

/// What a prompt is made of, but for memory.
#[derive(Default)]
struct Briefing {
    events: Vec<Event>,
    instruction: String,
    precheck: Option<String>,
    last_result: Option<String>,
    /// What notes are recalled by.
    subject: String,
}

impl Run<'_> {
    /// Ends with the prompt in the journal, or with the reason why no model is needed.
    pub(super) async fn begin(&mut self) -> Result<(), Interrupt> {
        let briefing = if self.assignment.session.mode == Mode::Daemon {
            self.brief_tick().await?
        } else {
            Briefing {
                subject: journal::first_input(journal::turn(&self.steps)).unwrap_or_default().into(),
                ..Briefing::default()
            }
        };
        let workspace = &self.assignment.context.workspace.clone();
        if let Some(why) = workspace.skills_of(&self.agent).find_map(Result::err) {
            return Err(Failure::new(Reason::ToolsUnavailable, why).into());
        }
        let notes = recall(self.needs(), &self.agent, &briefing.subject, self.minds_exposure()).await?;
        self.expose(exposure::by_notes(&self.assignment.session, &notes))?;
        let topic = self.topic().await?;
        let given = prompt::Context {
            topic: topic.as_deref(),
            notes: &notes,
            last_result: briefing.last_result.as_deref(),
            precheck: briefing.precheck.as_deref(),
            events: &briefing.events,
        };
        let session = &self.assignment.session;
        let context =
            prompt::context(&self.agent, session, &self.assignment.context.occasion, &given, self.ledger().now());
        self.push(Entry::Prompt {
            system: prompt::system(workspace, &self.agent, session.mode),
            context,
            instruction: briefing.instruction,
            attachments: briefing.events.into_iter().flat_map(|event| event.attachments).collect(),
        })
    }

    async fn brief_tick(&mut self) -> Result<Briefing, Interrupt> {
        let events = self.lease().await?;
        let has_events = !events.is_empty();
        let workspace = &self.assignment.context.workspace;
        let instruction = instruction(&*self.needs().host, workspace, &self.agent, has_events).await?;
        let input = self.assignment.session.input.clone();
        if !has_events && input.is_none() && instruction.is_empty() && self.agent.precheck.is_none() {
            return Err(self.idle(Reason::NothingToDo, "there were no events and no instruction"));
        }
        let precheck = self.precheck(has_events).await?;
        let gist = |event: &Event| format!("{} {} ", event.summary, text::line(&event.payload.to_string(), 300));
        let subject = events.iter().map(gist).collect::<String>() + &instruction + &input.unwrap_or_default();
        Ok(Briefing { events, instruction, precheck, last_result: self.last_result().await?, subject })
    }

    /// Such an agent is not given what would expose it, or one mail would expose every tick that follows.
    fn minds_exposure(&self) -> bool {
        self.exposure_rules().next().is_some()
    }

    async fn last_result(&mut self) -> Result<Option<String>, Interrupt> {
        let Some(id) = self.assignment.last_success.filter(|_| self.agent.memory.recall) else { return Ok(None) };
        let last = self.ledger().get::<Session>(id).await?;
        let Some(last) = last.filter(|last| last.exposure.is_none() || !self.minds_exposure()) else { return Ok(None) };
        let Some(Outcome::Succeeded(result)) = last.outcome().cloned() else { return Ok(None) };
        self.expose(last.exposure.map(|chain| chain.then(&self.assignment.session, "its last result")))?;
        Ok(Some(result))
    }

    /// A source that could not be read is not an empty one.
    fn idle(&self, reason: Reason, why: &str) -> Interrupt {
        match journal::source_error(&self.steps) {
            Some(error) => Failure::new(Reason::Source, error).into(),
            None => Failure::new(reason, why).into(),
        }
    }

    /// The tick's events. After a resume, those that it already holds.
    pub(super) async fn lease(&mut self) -> Result<Vec<Event>, Interrupt> {
        let events = self.held_or_new_events().await?;
        self.expose(exposure::by_events(&self.assignment.session, &events))?;
        Ok(events)
    }

    async fn held_or_new_events(&mut self) -> Result<Vec<Event>, Interrupt> {
        if !self.steps.is_empty() {
            return Ok(self.ledger().events_by_ids(journal::leased(&self.steps).events).await?);
        }
        // Events are for live ticks.
        if self.assignment.session.makes_up.is_some() {
            return Ok(Vec::new());
        }
        let needs = self.assignment.needs.clone();
        let agent = self.agent.clone();
        let looked = self.without_permit(look_at_sources(&needs, &agent)).await;
        let events_have_own_ticks = agent.inbox.parallel.is_some() && needs.is_unattended;
        let batch = if events_have_own_ticks { Vec::new() } else { self.lease_batch().await? };
        if let Err(error) = looked {
            self.record_source_failure(error).await?;
        }
        Ok(batch)
    }

    async fn lease_batch(&mut self) -> Result<Vec<Event>, Interrupt> {
        let most = self.agent.schedule.max_events_per_cycle;
        loop {
            let ledger = self.ledger();
            let mut ready = ledger.waking_events(&self.agent.name, most).await?;
            ready.retain(|event| event.due_at().is_some_and(|at| at <= ledger.now()));
            ready.extend(ledger.events_on(EventShelf::Pending, &self.agent.name, most).await?);
            let batch = events::batch(ready, most);
            if batch.is_empty() {
                return Ok(batch);
            }
            let mut tx = Tx::default();
            let leased = ledger.lease_events(&mut tx, &batch, self.assignment.session.id);
            if self.try_append(leased, tx).await? {
                self.assignment.hops = journal::leased(&self.steps).hops;
                return Ok(batch);
            }
        }
    }

    async fn record_source_failure(&mut self, error: String) -> Result<(), Interrupt> {
        let incident =
            self.own(NewIncident::new(&self.agent.name, IncidentKey::Failure(Reason::Source), error.clone()));
        loop {
            let mut tx = Tx::default();
            self.ledger().raise(&mut tx, incident.clone()).await?;
            if self.try_append(Entry::SourceFailed { error: error.clone() }, tx).await? {
                return Ok(());
            }
        }
    }

    /// Its output, if it has any and the tick goes on.
    pub(super) async fn precheck(&mut self, has_events: bool) -> Result<Option<String>, Interrupt> {
        let Some(precheck) = self.agent.precheck.clone() else { return Ok(None) };
        let check = self.check_once(Stage::Precheck, &precheck.command, String::new()).await?;
        let has_work = has_events || self.assignment.session.trigger == Trigger::Manual;
        if check.unknown {
            let has_next_slot = self.assignment.session.makes_up.is_none() && !self.agent.schedule.is_one_off();
            let cut_off = if has_next_slot {
                // Not `PrecheckQuiet`, which would pass for an all-clear.
                self.idle(Reason::NothingToDo, "the precheck was cut off; the next slot checks again")
            } else {
                Failure::new(Reason::Precheck, "the precheck was cut off; `tickd backfill` runs this slot again").into()
            };
            return if has_work { Ok(None) } else { Err(cut_off) };
        }
        let wakes = checks::precheck_wakes(&check, precheck.wake_on, self.assignment.precheck_digest.as_deref())?;
        if !wakes && !has_work {
            return Err(self.idle(Reason::PrecheckQuiet, "the precheck found nothing to do"));
        }
        Ok(Some(check.output).filter(|output| !output.is_empty()))
    }
}

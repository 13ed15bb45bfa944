//! Before the model: events, the instruction and the precheck decide whether there is anything to do.

use std::time::Duration;

use tickd_config::{Agent, PromptWhen, Workspace};

use super::{Halt, Run, provider_of};
use crate::{
    inbox,
    incidents::{self, Trouble},
    memory,
    ports::{Command, Exit, Host, Output},
    records::{Check, Entry, Event, EventState, Failure, Mode, Outcome, Reason, Session, Stage, Trigger},
    rules::{checks, events, journal, prompt},
    store::{Scan, Tx},
    text,
};

const PRECHECK_TIMEOUT: Duration = Duration::from_secs(60);
const CHECK_OUTPUT_BYTES: usize = 16_000;

/// What the agent's files tell it to do on this tick, read afresh.
pub(crate) async fn instruction(
    host: &dyn Host,
    workspace: &Workspace,
    agent: &Agent,
    has_events: bool,
) -> Result<String, Failure> {
    let schedule = &agent.schedule;
    if has_events && schedule.prompt_when == PromptWhen::Idle {
        return Ok(String::new());
    }
    let mut parts: Vec<_> = schedule.prompt.iter().cloned().collect();
    if let Some(heartbeat) = &schedule.heartbeat {
        let failed =
            |why: String| Failure::new(Reason::HeartbeatFile, format!("{} cannot be read: {why}", heartbeat.path));
        let text = host.read(&workspace.root.join(&heartbeat.path)).await.map_err(|error| failed(error.to_string()))?;
        match text.as_deref().map(|text| text.trim_start_matches('\u{feff}')) {
            Some(text) if prompt::is_blank(text) => {}
            Some(text) => parts.push(text.trim().into()),
            None if heartbeat.optional => parts.extend(parts.is_empty().then(|| prompt::DEFAULT_INSTRUCTION.into())),
            None => return Err(failed("it does not exist".into())),
        }
    }
    Ok(parts.join("\n\n").replace("$PROJECT_ROOT", &workspace.root.to_string_lossy()))
}

impl Run {
    /// Ends with the prompt in the journal, or with the reason why no model is needed.
    pub(super) async fn begin(&mut self) -> Result<(), Halt> {
        let (world, agent, workspace) =
            (self.job.world.clone(), self.agent.clone(), self.job.context.workspace.clone());
        let (mut events, mut instruction, mut precheck, mut last) = (Vec::new(), String::new(), None, None);
        let mut topic = self
            .steps
            .iter()
            .find_map(|step| if let Entry::Input { text } = &step.entry { Some(text.clone()) } else { None });
        if self.job.session.mode == Mode::Daemon {
            events = self.lease().await?;
            instruction = self::instruction(&*world.ports.host, &workspace, &agent, !events.is_empty()).await?;
            if events.is_empty() && instruction.is_empty() && agent.precheck.is_none() {
                return Err(self.idle(Reason::NothingToDo, "there were no events and no instruction"));
            }
            precheck = self.precheck(!events.is_empty()).await?;
            topic = Some(
                events
                    .iter()
                    .map(|event| format!("{} {} ", event.summary, text::line(&event.payload.to_string(), 300)))
                    .collect::<String>()
                    + &instruction,
            );
            if let Some(id) = self.job.last_success.filter(|_| agent.memory.recall) {
                last = self.db.get::<Session>(id).await?;
            }
        }
        let notes = memory::recall(&world, &self.db, &agent, &topic.unwrap_or_default()).await?;
        let last_result = last.as_ref().and_then(|session| match session.outcome()? {
            Outcome::Succeeded(result) => Some(result.as_str()),
            Outcome::Otherwise(_) => None,
        });
        let given = prompt::Context { notes: &notes, last_result, precheck: precheck.as_deref(), events: &events };
        let context = prompt::context(&agent, &self.job.session, &given, world.now());
        let system = prompt::system(&agent, self.job.session.mode);
        self.push(Entry::Prompt { system, context, instruction });
        Ok(())
    }

    /// An inbox that could not be read is not an empty one.
    fn idle(&self, reason: Reason, why: &str) -> Halt {
        let unread = self
            .steps
            .iter()
            .find_map(|step| if let Entry::SourceFailed { error } = &step.entry { Some(error) } else { None });
        unread.map_or(Failure::new(reason, why), |error| Failure::new(Reason::Source, error)).into()
    }

    async fn lease(&mut self) -> Result<Vec<Event>, Halt> {
        let (world, agent) = (self.job.world.clone(), self.agent.clone());
        if !self.steps.is_empty() {
            let mut held = Vec::new();
            for id in journal::leased(&self.steps).0 {
                held.extend(self.db.get::<Event>(id).await?);
            }
            return Ok(held);
        }
        let pulled = inbox::pull(&world, &agent).await;
        let batch = loop {
            let (most, now) = (agent.schedule.max_events_per_cycle, world.now());
            let mut ready = self.db.list::<Event>(Scan::listing(Event::due(&agent.name), most)).await?;
            ready.retain(|event| event.due_at().is_some_and(|at| at <= now));
            ready.extend(self.db.list(Scan::listing(Event::shelf(&agent.name, "pending"), most)).await?);
            let batch = events::batch(ready, most);
            let Some(hops) = batch.iter().map(|event| event.hops).max() else { break batch };
            let (mut tx, state) = (Tx::default(), EventState::Leased { session: self.job.session.id });
            for event in &batch {
                inbox::replace(&mut tx, event, Some(Event { state: state.clone(), ..event.clone() }), now);
            }
            if self.try_append(Entry::Leased { events: batch.iter().map(|event| event.id).collect(), hops }, tx).await?
            {
                self.job.hops = hops;
                break batch;
            }
        };
        while let Err(error) = &pulled {
            let mut tx = Tx::default();
            let trouble = Trouble::new(&agent.name, Reason::Source.word(), error.clone())
                .during(self.job.session.id, self.job.hops);
            incidents::raise(&world, &self.db, &mut tx, trouble).await?;
            if self.try_append(Entry::SourceFailed { error: error.clone() }, tx).await? {
                break;
            }
        }
        Ok(batch)
    }

    /// Its output, if it has any and the tick goes on.
    async fn precheck(&mut self, has_events: bool) -> Result<Option<String>, Halt> {
        let Some(precheck) = self.agent.precheck.clone() else { return Ok(None) };
        let check = self.check_once(Stage::Precheck, &precheck.command, None).await?;
        let wakes = checks::precheck_wakes(&check, precheck.wake_on, self.job.precheck_digest.as_deref())?;
        if !wakes && !has_events && self.job.session.trigger != Trigger::Manual {
            return Err(self.idle(Reason::PrecheckQuiet, "the precheck found nothing to do"));
        }
        Ok(Some(check.output).filter(|output| !output.is_empty()))
    }

    /// A `command` agent's tick. Its events come on standard input, one JSON object a line.
    pub(super) async fn plain_job(&mut self, command: &str) -> Result<Outcome, Halt> {
        let events = self.lease().await?;
        self.precheck(!events.is_empty()).await?;
        let lines = events.iter().map(|event| prompt::event_line(event, usize::MAX) + "\n").collect::<String>();
        let outcome =
            checks::command_outcome(&self.check_once(Stage::Command, command, Some(lines)).await?, Reason::Command);
        let Some(postcheck) = self.agent.postcheck.clone().filter(|_| outcome.failure().is_none()) else {
            return Ok(outcome);
        };
        let checked =
            checks::command_outcome(&self.check_once(Stage::Postcheck, &postcheck, None).await?, Reason::Postcheck);
        Ok(if checked.failure().is_some() { checked } else { outcome })
    }

    async fn check_once(&mut self, stage: Stage, command: &str, stdin: Option<String>) -> Result<Check, Halt> {
        let done = journal::checks(&self.steps, stage).next().cloned();
        match done {
            Some(check) => Ok(check),
            None => self.check(stage, command, stdin).await,
        }
    }

    /// Runs one of the agent file's own commands, unless a crash has left it begun.
    pub(super) async fn check(&mut self, stage: Stage, command: &str, stdin: Option<String>) -> Result<Check, Halt> {
        let (output, unknown) = if matches!(self.last(), Some(Entry::Began(begun)) if *begun == stage) {
            (Output { stdout: super::act::UNKNOWN.into(), ..Output::of(Exit::Code(0)) }, true)
        } else {
            self.take_place(&provider_of(&self.agent)).await;
            self.append(Entry::Began(stage)).await?;
            let timeout = (stage == Stage::Precheck).then_some(PRECHECK_TIMEOUT);
            let command = Command { stdin: stdin.filter(|text| !text.is_empty()), timeout, ..Command::shell(command) };
            let output = self.job.world.ports.host.run(&self.job.context, command).await;
            let unknown = output.exit == Exit::CutOff;
            (output, unknown)
        };
        let check = Check {
            stage,
            code: if let (Exit::Code(code), false) = (&output.exit, unknown) { Some(*code) } else { None },
            unknown,
            printed: !output.stdout.trim().is_empty(),
            complained: !output.stderr.trim().is_empty(),
            output: text::cut(&self.job.world.workspace().mask.text(&output.report()), CHECK_OUTPUT_BYTES),
            digest: output.digest,
            denial: output.denial,
        };
        self.append(Entry::Checked(check.clone())).await?;
        Ok(check)
    }
}

//! The commands of an agent's own file, and workers other than a model.

use async_trait::async_trait;
use tickd_config::Adapter;

use super::act::UNKNOWN;
use super::run::Run;
use crate::ports::{Command, CommandExit, Interrupt, Output, Workbench, Worker};
use crate::records::{Check, Entry, Event, Outcome, Reason, Stage};
use crate::rules::grammar::Position;
use crate::rules::{checks, exposure, journal, output, prompt};
use crate::util::text;

/// Of all output but a job's result.
const OUTPUT_BYTES: usize = 16_000;

struct Bench<'r, 'a> {
    run: &'r mut Run<'a>,
    events: Vec<Event>,
}

#[async_trait]
impl Workbench for Bench<'_, '_> {
    fn events(&self) -> String {
        self.events.iter().map(|event| prompt::event_line(event, usize::MAX) + "\n").collect()
    }

    async fn run_command(&mut self, command: &str, stdin: String) -> Result<Outcome, Interrupt> {
        let mut check = self.run.check_once(Stage::Command, command, stdin).await?;
        // Standard error stays in the journal, and is no part of the JSON.
        if let Some(length) = check.stdout_bytes.filter(|_| self.run.agent.output.is_some()) {
            check.output.truncate(check.output.floor_char_boundary(length));
        }
        Ok(checks::command_outcome(&check, Reason::Command))
    }
}

impl Run<'_> {
    pub(super) async fn hand_to(&mut self, worker: &Adapter) -> Result<Outcome, Interrupt> {
        let worker = worker.port::<dyn Worker>().ok_or(Interrupt::Crash("the agent has no worker".into()))?;
        let events = self.lease().await?;
        self.precheck(!events.is_empty()).await?;
        let outcome = worker.work(&mut Bench { run: self, events }).await?;
        self.judge(outcome).await
    }

    /// Holds a result to `output.schema` and the postcheck, with no second go.
    pub(super) async fn judge(&mut self, outcome: Outcome) -> Result<Outcome, Interrupt> {
        let is_quiet = matches!(&outcome, Outcome::Succeeded(result) if self.agent.keeps_quiet(result));
        let outcome = output::checked(outcome, self.agent.output.as_deref().filter(|_| !is_quiet));
        let Some(postcheck) = self.agent.postcheck.clone().filter(|_| outcome.failure().is_none()) else {
            return Ok(outcome);
        };
        let verdict = self.check_once(Stage::Postcheck, &postcheck.command, String::new()).await?;
        let verdict = checks::command_outcome(&verdict, Reason::Postcheck);
        Ok(if verdict.failure().is_some() { verdict } else { outcome })
    }

    pub(super) async fn check_once(&mut self, stage: Stage, command: &str, stdin: String) -> Result<Check, Interrupt> {
        let done = journal::checks(&self.steps, stage).next().cloned();
        match done {
            Some(check) => Ok(check),
            None => self.check(stage, command, stdin).await,
        }
    }

    /// Runs the command, unless a crash has left it begun.
    pub(super) async fn check(&mut self, stage: Stage, command: &str, stdin: String) -> Result<Check, Interrupt> {
        if Position::of(&self.steps) == Position::Checking(stage) {
            let notice = Output { stdout: UNKNOWN.into(), ..Output::of(CommandExit::Code(0)) };
            let check = Check { code: None, unknown: true, ..self.check_of(stage, notice) };
            self.append(Entry::Checked(check.clone())).await?;
            return Ok(check);
        }
        self.take_any_permit().await?;
        self.open_workdir().await?;
        self.append(Entry::Began(stage)).await?;
        let timeout = match stage {
            Stage::Precheck => self.agent.precheck.as_ref().map(|check| check.timeout),
            Stage::Postcheck => self.agent.postcheck.as_ref().and_then(|check| check.timeout),
            Stage::Command | Stage::Tool => None,
        };
        let line = Command { stdin: Some(stdin).filter(|text| !text.is_empty()), timeout, ..Command::shell(command) };
        let ran = self.showing_output(Some(command), self.needs().host.run(&self.assignment.context, line)).await?;
        let output = ran.result;
        let passed_limit = timeout.filter(|_| output.exit == CommandExit::TimedOut);
        let mut check = self.check_of(stage, output);
        if let Some(limit) = passed_limit {
            check.output += &format!("\n[`{stage}.timeout` is {}]", tickd_config::duration::show(limit));
        }
        // Nothing reads a postcheck that has passed.
        let is_read = (check.printed || check.complained) && (stage != Stage::Postcheck || check.code != Some(0));
        if is_read && self.needs().host.has_network(&self.agent) {
            self.expose(Some(exposure::by_output(&self.assignment.session, &format!("its {stage}"))))?;
        }
        self.try_append(Entry::Checked(check.clone()), ran.with).await?;
        Ok(check)
    }

    fn check_of(&self, stage: Stage, output: Output) -> Check {
        let is_result = stage == Stage::Command && output.exit == CommandExit::Code(0) && !output.overflowed;
        let most_bytes = if is_result { usize::MAX } else { OUTPUT_BYTES };
        let mask = &self.ledger().workspace().mask;
        let complained = !output.stderr.trim().is_empty();
        Check {
            stage,
            code: if let CommandExit::Code(code) = output.exit { Some(code) } else { None },
            unknown: output.exit == CommandExit::CutOff,
            printed: !output.stdout.trim().is_empty(),
            complained,
            output: text::cut(&mask.text(&output.report()), most_bytes),
            stdout_bytes: (is_result && complained).then(|| mask.text(output.stdout.trim_end()).len()),
            overflowed: output.overflowed,
            digest: output.digest,
            denial: output.denial,
        }
    }
}

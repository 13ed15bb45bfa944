//! A tick that another program's agent works on: its steps, its requests for permission, and what it costs.

use std::collections::HashSet;
use std::time::Duration;

use tickd_config::{Adapter, Decision};

use super::approve::Preview;
use super::assignment::{Supervisor, TextInFlight};
use super::run::Run;
use crate::ledger::{Accounts, Tx};
use crate::ports::{CallContext, Command, Guest, GuestCall, GuestFault, Interrupt, Line, News, Visit};
use crate::records::{Call, Entry, Failure, GuestStep, Outcome, Reason, ToolResult, Usage};
use crate::rules::grammar::{CallState, Position};
use crate::rules::{exposure, guest};
use crate::util::text;

/// Long enough for a launcher such as npx to fetch the program first.
const START_TIMEOUT: Duration = Duration::from_secs(180);
/// In the place of a model.
const BILLED_AS: &str = "(worker)";
const MESSAGE_BYTES: usize = 1 << 20;
const OUTPUT_BYTES: usize = 16_000;
const UNPRICED: Usage = Usage {
    input_tokens: 0,
    output_tokens: 0,
    cache_read_tokens: 0,
    cache_write_tokens: 0,
    cost_usd: None,
    estimated: false,
};

enum Stop {
    Fault(GuestFault),
    Interrupt(Interrupt),
}

impl From<GuestFault> for Stop {
    fn from(fault: GuestFault) -> Self {
        Self::Fault(fault)
    }
}

impl From<Interrupt> for Stop {
    fn from(interrupt: Interrupt) -> Self {
        Self::Interrupt(interrupt)
    }
}

impl Run<'_> {
    /// The journal holds a prompt.
    pub(super) async fn host_guest(
        &mut self,
        guest: &Adapter,
        supervisor: &dyn Supervisor,
    ) -> Result<Outcome, Interrupt> {
        let guest = guest.port::<dyn Guest>().ok_or(Interrupt::Crash("the agent has no worker".into()))?;
        if guest::outcome(&self.steps).is_none() {
            self.visit(guest, supervisor).await?;
        }
        let outcome = guest::outcome(&self.steps).ok_or(Interrupt::Crash("the worker has not ended".into()))?;
        self.judge(outcome).await
    }

    async fn visit(&mut self, guest: &dyn Guest, supervisor: &dyn Supervisor) -> Result<(), Interrupt> {
        let earlier = guest::earlier_session(&self.steps)?.map(String::from);
        if let Some(CallState::Asked { approval }) = Position::of(&self.steps).call_state() {
            self.await_decision(*approval, supervisor).await?;
            self.take_any_permit().await?;
        }
        self.open_accounts(&mut Tx::default()).await?;
        let host = self.needs().host.clone();
        let context = CallContext { receives_given_secrets: false, ..self.assignment.context.clone() };
        let command = Command { env: self.providers_keys(), ..guest.command().clone() };
        let (line, far_end) = Line::open();
        let length = self.steps.len();
        let (output, ended) = tokio::join!(
            host.talk(&context, command, far_end),
            self.converse_with(guest, line, earlier.as_deref(), supervisor)
        );
        let workspace = self.ledger().workspace();
        let fault = match ended {
            Ok(()) => None,
            Err(Stop::Fault(fault)) => Some(fault),
            Err(Stop::Interrupt(interrupt)) => return Err(interrupt),
        };
        let was_prompted = self.steps.len() > length;
        if let Some(denial) = &output.denial {
            self.append(Entry::Guest(GuestStep::Confined { denial: workspace.mask.text(denial).into() })).await?;
        }
        let Failure { reason, error, .. } = match fault {
            None => return Ok(()),
            Some(GuestFault::Failed(failure)) => failure,
            Some(GuestFault::Gone) if was_prompted => {
                Failure::new(Reason::Crash, format!("it ended part-way: {}", output.report()))
            }
            Some(GuestFault::Gone) => {
                Failure::new(Reason::ToolsUnavailable, format!("it did not start: {}", output.report()))
            }
        };
        let error = text::cut(&workspace.mask.text(&error), 1000);
        if earlier.is_some() && !was_prompted {
            return Err(
                Failure::new(Reason::Crash, format!("its worker was cut off, and did not resume: {error}")).into()
            );
        }
        Err(Failure::new(reason, format!("its worker failed: {error}")).into())
    }

    /// No other command gets these, but a guest is a provider's client.
    fn providers_keys(&self) -> Vec<(String, String)> {
        let workspace = &self.assignment.context.workspace;
        let named = self.agent.credentials.iter().filter(|name| workspace.settings.is_a_providers_key(name));
        named.filter_map(|name| Some((name.clone(), workspace.secrets.get(name)?.into()))).collect()
    }

    async fn converse_with(
        &mut self,
        guest: &dyn Guest,
        line: Line,
        earlier: Option<&str>,
        supervisor: &dyn Supervisor,
    ) -> Result<(), Stop> {
        let folder = self.needs().host.folder(&self.assignment.context);
        let folder = folder.map_err(|error| GuestFault::Failed(Failure::new(Reason::Workdir, error.to_string())))?;
        let silent =
            |_| GuestFault::Failed(Failure::new(Reason::ToolsUnavailable, "it opened no session in 3 minutes"));
        let mut visit =
            tokio::time::timeout(START_TIMEOUT, guest.open(line, &folder, earlier)).await.map_err(silent)??;
        let prompt = if earlier.is_some() { guest::resuming(&self.steps) } else { self.whole_prompt().await };
        let accounts = self.record_prompt(&*visit).await?;
        visit.prompt(&prompt).await?;
        let mut hosting = Hosting {
            began_at: self.steps.len(),
            run: self,
            visit,
            supervisor,
            accounts,
            message: String::new(),
            unshown: String::new(),
            closed: HashSet::new(),
        };
        let followed = hosting.follow().await;
        if let Err(Stop::Fault(_)) = followed {
            hosting.end_message().await?;
        }
        followed
    }

    async fn whole_prompt(&self) -> String {
        let mut parts = Vec::new();
        for step in &self.steps {
            if let Entry::Prompt { system, context, instruction, attachments } = &step.entry {
                parts.extend([system, context, instruction].map(String::clone));
                let shown = self.show(&Vec::from_iter(attachments), Default::default()).await;
                parts.extend(shown.into_iter().map(|shown| shown.text));
            }
        }
        parts.join("\n\n")
    }

    async fn record_prompt(&mut self, visit: &dyn Visit) -> Result<Accounts, Interrupt> {
        loop {
            let mut tx = Tx::default();
            let accounts = self.open_accounts(&mut tx).await?;
            if !guest::is_unpriced(&self.steps) {
                accounts.charge(&mut tx, BILLED_AS, UNPRICED);
            }
            let prompted = GuestStep::Prompted { session: visit.session().into(), can_resume: visit.can_resume() };
            if self.try_append(Entry::Guest(prompted), tx).await? {
                return Ok(accounts);
            }
        }
    }
}

struct Hosting<'r, 'a> {
    run: &'r mut Run<'a>,
    visit: Box<dyn Visit>,
    supervisor: &'r dyn Supervisor,
    accounts: Accounts,
    /// The length of the journal then.
    began_at: usize,
    /// What it has said since its last call.
    message: String,
    /// The end of that, which may yet turn out to be the start of a secret.
    unshown: String,
    /// The calls whose results are in the journal.
    closed: HashSet<String>,
}

impl Hosting<'_, '_> {
    async fn follow(&mut self) -> Result<(), Stop> {
        loop {
            match self.visit.next().await? {
                News::Says { text, is_a_new_message } => {
                    if is_a_new_message {
                        self.end_message().await?;
                    }
                    self.add_to_message(&text);
                }
                News::Calls(call) => self.record_call(&call).await?,
                News::Asks(call) => {
                    let is_allowed = self.decide(&call).await?;
                    self.visit.permit(is_allowed).await?;
                }
                News::Returns { call, output, error } => {
                    self.record_result(&call, ToolResult { output, error, ..ToolResult::default() }).await?
                }
                News::Costs { usd } => self.record_cost(usd).await?,
                News::Ends { failure, tokens } => {
                    self.end_message().await?;

                    self.spend(GuestStep::Ended { failure, tokens }, Usage::default(), tokens).await?;
                    return Ok(self.run.warn_of_budgets().await?);
                }
            }
        }
    }

    fn masked(&self, text: &str, most_bytes: usize) -> String {
        text::cut(&self.run.ledger().workspace().mask.text(text), most_bytes)
    }

    async fn append(&mut self, step: GuestStep) -> Result<(), Interrupt> {
        self.run.append(Entry::Guest(step)).await
    }

    fn add_to_message(&mut self, piece: &str) {
        if self.message.len() > MESSAGE_BYTES {
            return;
        }
        self.message += piece;
        self.unshown += piece;
        let run = &self.run;
        let text = run.ledger().workspace().mask.take_settled(&mut self.unshown);
        let _ = run.needs().texts.send(TextInFlight {
            session: run.assignment.session.id,
            agent: run.agent.name.clone(),
            index: run.steps.len(),
            text,
        });
    }

    async fn end_message(&mut self) -> Result<(), Interrupt> {
        let message = self.masked(self.message.trim(), MESSAGE_BYTES);
        self.message.clear();
        self.unshown.clear();
        if message.is_empty() { Ok(()) } else { self.append(GuestStep::Said(message)).await }
    }

    /// Its ids may begin anew after a resume.
    fn id_of(&self, call: &GuestCall) -> String {
        format!("{}-{}", self.began_at, text::line(&call.id, 200))
    }

    fn stored(&self, call: &GuestCall) -> Call {
        Call {
            id: self.id_of(call),
            name: call.name().into(),
            arguments: self.masked(&call.arguments.to_string(), MESSAGE_BYTES),
        }
    }

    /// Once for each. This is where it is held to its limits, so that work which is done is never failed for them.
    async fn record_call(&mut self, call: &GuestCall) -> Result<(), Interrupt> {
        let earlier = || guest::steps(&self.run.steps).filter(|step| matches!(step, GuestStep::Called(_)));
        if earlier().any(|step| matches!(step, GuestStep::Called(known) if known.id == self.id_of(call))) {
            return Ok(());
        }
        let most = self.run.profile.limits.max_iterations;
        let is_too_many = earlier().count() >= most;
        self.end_message().await?;
        self.append(GuestStep::Called(self.stored(call))).await?;
        if is_too_many {
            let error = format!("its worker made over {most} calls; see `limits.max_iterations`");
            return Err(Failure::new(Reason::MaxIterations, error).into());
        }
        self.run.open_accounts(&mut Tx::default()).await.map(drop)
    }

    async fn record_result(&mut self, call: &GuestCall, result: ToolResult) -> Result<(), Interrupt> {
        self.record_call(call).await?;
        if !self.closed.insert(call.id.clone()) {
            return Ok(());
        }
        let reads_outside = match call.name() {
            "bash" => self.run.needs().host.has_network(&self.run.agent),
            name => ["web_fetch", "other"].contains(&name),
        };
        if reads_outside && result.denial.is_none() {
            self.run.expose(Some(exposure::by_output(&self.run.assignment.session, call.name())))?;
        }
        let result = ToolResult { output: self.masked(&result.output, OUTPUT_BYTES), ..result };
        self.append(GuestStep::Returned { id: self.id_of(call), result }).await
    }

    async fn decide(&mut self, call: &GuestCall) -> Result<bool, Interrupt> {
        self.record_call(call).await?;
        let tools = &self.run.profile.tools;
        let is_wary =
            self.run.exposure().is_some() && call.like.iter().any(|(tool, group)| tools.asks_if_exposed(tool, group));
        let name = call.name();
        let (output, denial) = match tools.decide_like(call.like) {
            Decision::Allow if !is_wary => return Ok(true),
            Decision::Deny => (
                format!("Denied: {name} is not a tool that this agent is allowed."),
                format!("the tool {name} was refused; see `tools.allow` and `tools.deny`"),
            ),
            Decision::Allow | Decision::Ask => match self.ask(call).await? {
                None => return self.append(GuestStep::Granted).await.map(|()| true),
                Some(why) => (why, format!("{name} was not approved")),
            },
        };
        self.record_result(call, ToolResult { output, error: true, denial: Some(denial), ..ToolResult::default() })
            .await?;
        Ok(false)
    }

    /// Gives the refusal, if there is one.
    async fn ask(&mut self, call: &GuestCall) -> Result<Option<String>, Interrupt> {
        let stored = self.stored(call);
        let is_this_call = |earlier: &Call| {
            earlier.name == stored.name && earlier.parsed() == stored.parsed() && stored.parsed().is_some()
        };
        if guest::unheard(&self.run.steps).is_some_and(|word| word.refusal.is_none() && is_this_call(word.call)) {
            return Ok(None);
        }
        self.run.push(Entry::Guest(GuestStep::Requested(stored)))?;
        let preview = Preview { note: Some(self.masked(&text::line(&call.title, 300), 300)), question: None };
        while Position::of(&self.run.steps).call_state() == Some(&CallState::Fresh) {
            self.run.ask_for_approval(call.name(), None, call.arguments.clone(), preview.clone()).await?;
        }
        if let Some(CallState::Asked { approval }) = Position::of(&self.run.steps).call_state() {
            self.run.await_decision(*approval, self.supervisor).await?;
            self.run.take_any_permit().await?;
        }
        Ok(guest::unheard(&self.run.steps).and_then(|word| word.refusal).map(String::from))
    }

    async fn record_cost(&mut self, total: f64) -> Result<(), Interrupt> {
        let usd = guest::added_cost(&self.run.steps, total);
        let booked = if guest::is_unpriced(&self.run.steps) { UNPRICED } else { Usage::default() };
        let spent = Usage { cost_usd: Some(usd), ..Usage::default() };
        if spent == booked {
            return Ok(());
        }
        self.spend(GuestStep::Cost { usd, total }, booked, spent).await
    }

    async fn spend(&mut self, step: GuestStep, booked: Usage, spent: Usage) -> Result<(), Interrupt> {
        let mut tx = Tx::default();
        self.accounts.correct(&mut tx, BILLED_AS, booked, spent);
        self.run.needs().metrics.spent(&spent);
        self.run.try_append(Entry::Guest(step), tx).await.map(drop)
    }
}

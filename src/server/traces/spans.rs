//! A session that has ended, as spans by OpenTelemetry's conventions for generative AI.

use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tickd_actors::ledger::Ledger;
use tickd_actors::ports::store::StoreError;
use tickd_actors::records::{
    Call, Cause, Entry, Event, GuestStep, Outcome, Reply, Session, Step, Stop, ToolResult, Usage,
};
use tickd_actors::rules::journal;
use tickd_actors::util::text;
use uuid::Uuid;

use super::otlp::{Attributes, Span, SpanContext, SpanKind};

const CONTENT_BYTES: usize = 16_000;

pub struct Tracer<'a> {
    pub ledger: &'a Ledger,
    pub with_content: bool,
}

/// Ids are worked out, so that one session can link to another whenever and wherever that was exported.
fn context_in(trace: [u8; 16], session: Uuid, part: &str) -> SpanContext {
    let hash = Sha256::new().chain_update(session).chain_update(part).finalize();
    SpanContext { trace, span: std::array::from_fn(|at| hash[at]) }
}

/// A tick that has one event goes on with the trace that the event came in.
fn remote_parent(events: &[Event]) -> Option<SpanContext> {
    match events {
        [Event { cause: Some(Cause::Traceparent(header)), .. }] => SpanContext::parse(header),
        _ => None,
    }
}

fn attributes(object: Value) -> Attributes {
    object.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn of_usage(usage: Usage) -> Attributes {
    attributes(json!({
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        "tickd.cost_usd": usage.cost_usd,
    }))
}

impl Tracer<'_> {
    async fn events_of(&self, steps: &[Step]) -> Result<Vec<Event>, StoreError> {
        let mut events = Vec::new();
        for id in journal::leased(steps).events {
            events.extend(self.ledger.get::<Event>(id).await?);
        }
        Ok(events)
    }

    async fn context_of(&self, session: Uuid) -> Result<SpanContext, StoreError> {
        let mut top = session;
        while let Some(parent) = self.ledger.get::<Session>(top).await?.and_then(|session| session.parent) {
            top = parent;
        }
        let events = self.events_of(&self.ledger.journal(top).await?).await?;
        Ok(context_in(remote_parent(&events).map_or(top.into_bytes(), |parent| parent.trace), session, "turn 0"))
    }

    /// With those of its delegates. Of a chat, the latest turn.
    pub async fn spans(&self, session: &Session, caller: Option<SpanContext>) -> Result<Vec<Span>, StoreError> {
        let all = self.ledger.masked_journal(session.id).await?;
        let steps = journal::turn(&all);
        let first = steps.first().map_or(0, |step| step.index);
        let events = self.events_of(steps).await?;
        let parent = caller.or(remote_parent(&events));
        let mut links = Vec::new();
        for cause in events.iter().filter_map(|event| event.cause.as_ref()) {
            links.extend(match cause {
                Cause::Traceparent(header) => SpanContext::parse(header).filter(|context| Some(*context) != parent),
                Cause::Session(sender) => Some(self.context_of(*sender).await?),
            });
        }
        let trace = parent.map_or(session.id.into_bytes(), |parent| parent.trace);
        let mut tracing = Tracing {
            session,
            root: context_in(trace, session.id, &format!("turn {first}")),
            with_content: self.with_content,
            spans: Vec::new(),
        };
        tracing.add_root(steps, parent, links);
        for (delegate, call) in tracing.add_steps(steps) {
            if let Some(delegate) = self.ledger.get::<Session>(delegate).await? {
                tracing.spans.extend(Box::pin(self.spans(&delegate, Some(call))).await?);
            }
        }
        Ok(tracing.spans)
    }
}

struct Tracing<'a> {
    session: &'a Session,
    root: SpanContext,
    with_content: bool,
    spans: Vec<Span>,
}

impl Tracing<'_> {
    fn end(&self) -> Timestamp {
        self.session.finished_at().unwrap_or(self.session.created_at)
    }

    fn content(&self, text: &str) -> Value {
        self.with_content.then(|| text::cut(text, CONTENT_BYTES)).into()
    }

    /// As JSON text, since not every backend takes a nested attribute.
    fn message(&self, role: &str, text: &str) -> Value {
        let part = json!({"type": "text", "content": self.content(text)});
        self.with_content.then(|| json!([{"role": role, "parts": [part]}]).to_string()).into()
    }

    fn span(&self, operation: &str, subject: &str, part: &str, start: Timestamp, end: Timestamp) -> Span {
        let shared = json!({"gen_ai.operation.name": operation, "gen_ai.agent.name": self.session.agent, "gen_ai.conversation.id": self.session.id});
        Span {
            name: format!("{operation} {subject}").trim().into(),
            context: context_in(self.root.trace, self.session.id, part),
            parent: Some(self.root),
            links: Vec::new(),
            kind: SpanKind::Internal,
            start,
            end,
            attributes: attributes(shared),
            error: None,
        }
    }

    /// An error's own words may quote a prompt or a command's output, and so count as content.
    fn fail(&self, span: &mut Span, kind: &str, error: &str) {
        span.attributes.push(("error.type".into(), kind.into()));
        span.error = Some(if self.with_content { text::line(error, 500) } else { kind.into() });
    }

    fn add_root(&mut self, steps: &[Step], parent: Option<SpanContext>, links: Vec<SpanContext>) {
        let session = self.session;
        let turn_began = steps.first().filter(|step| step.index > 0).map(|step| step.at);
        let start = turn_began.or(session.started_at).unwrap_or(session.created_at);
        let mut span = Span {
            context: self.root,
            parent,
            links,
            ..self.span("invoke_agent", &session.agent, "", start, self.end())
        };
        let model = session.model.as_ref().and_then(|model| model.split_once('/'));
        span.attributes.extend(attributes(json!({
            "gen_ai.provider.name": model.map(|(provider, _)| provider),
            "gen_ai.request.model": model.map(|(_, name)| name),
            "gen_ai.agent.version": session.definition.map(|version| format!("{version:08x}")),
            "tickd.mode": session.mode,
            "tickd.trigger": session.trigger,
            "tickd.status": session.status(),
        })));
        span.attributes.extend(of_usage(journal::usage(steps)));
        for step in steps {
            if let Entry::Prompt { system, context, instruction, .. } = &step.entry {
                let instructions =
                    self.with_content.then(|| json!([{"type": "text", "content": self.content(system)}]).to_string());
                let input = [context, instruction, journal::first_input(steps).unwrap_or_default()].join("\n\n");
                span.attributes.extend(attributes(json!({"gen_ai.system_instructions": instructions, "gen_ai.input.messages": self.message("user", input.trim())})));
            }
        }
        match session.outcome() {
            Some(Outcome::Succeeded(result)) => {
                span.attributes.push(("gen_ai.output.messages".into(), self.message("assistant", result)))
            }
            Some(Outcome::NotSucceeded(failure)) => self.fail(&mut span, failure.reason.word(), &failure.error),
            None => {}
        }
        self.spans.push(span);
    }

    /// Returns its delegates, each with the span of the call that it worked for.
    fn add_steps(&mut self, steps: &[Step]) -> Vec<(Uuid, SpanContext)> {
        let mut delegates = Vec::new();
        for (at, step) in steps.iter().enumerate() {
            let later = &steps[at + 1..];
            match &step.entry {
                Entry::Calling { .. } => self.add_model_call(step, later.first()),
                Entry::Reply(reply) => {
                    let mut start = step.at;
                    let mut of_calls = later.split_inclusive(|step| matches!(step.entry, Entry::Result(_)));
                    for (call, own) in reply.calls.iter().zip(&mut of_calls) {
                        let result = own.last().and_then(|step| {
                            if let Entry::Result(result) = &step.entry { Some((step.at, result)) } else { None }
                        });
                        let context = self.add_tool_call(call, &own[0], start, result);
                        let delegated = own.iter().filter_map(|step| {
                            if let Entry::Delegated { session } = step.entry { Some(session) } else { None }
                        });
                        delegates.extend(delegated.map(|session| (session, context)));
                        start = result.map_or(start, |(end, _)| end);
                    }
                }
                Entry::Guest(GuestStep::Called(call)) => {
                    let result = later.iter().find_map(|step| match &step.entry {
                        Entry::Guest(GuestStep::Returned { id, result }) if *id == call.id => Some((step.at, result)),
                        _ => None,
                    });
                    self.add_tool_call(call, step, step.at, result);
                }
                _ => {}
            }
        }
        delegates
    }

    fn add_model_call(&mut self, calling: &Step, answer: Option<&Step>) {
        let entry = answer.map(|step| &step.entry);
        let model =
            if let Some(Entry::Reply(reply)) = entry { Some(&reply.model) } else { self.session.model.as_ref() };
        let (provider, name) = model.and_then(|model| model.split_once('/')).unwrap_or_default();
        let end = answer.map_or(self.end(), |step| step.at);
        let mut span =
            Span { kind: SpanKind::Client, ..self.span("chat", name, &calling.index.to_string(), calling.at, end) };
        span.attributes.extend(attributes(json!({"gen_ai.provider.name": provider, "gen_ai.request.model": name})));
        match entry {
            Some(Entry::Reply(reply)) => {
                span.attributes.extend(of_usage(reply.usage));
                span.attributes.extend(attributes(json!({
                    "gen_ai.response.finish_reasons": [finish_reason(reply)],
                    "gen_ai.output.messages": self.message("assistant", &reply.text),
                })));
            }
            Some(Entry::Compacted { usage, .. }) => span.attributes.extend(of_usage(*usage)),
            Some(Entry::Unanswered { error, .. }) => self.fail(&mut span, "provider_error", error),
            _ => self.fail(&mut span, "cut_off", "it was cut off"),
        }
        self.spans.push(span);
    }

    /// `step` is one that belongs to this call alone.
    fn add_tool_call(
        &mut self,
        call: &Call,
        step: &Step,
        start: Timestamp,
        result: Option<(Timestamp, &ToolResult)>,
    ) -> SpanContext {
        let name = text::line(&call.name, 100);
        let mut span = self.span(
            "execute_tool",
            &name,
            &format!("tool {}", step.index),
            start,
            result.map_or(self.end(), |(end, _)| end),
        );
        span.attributes.extend(attributes(json!({
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": text::line(&call.id, 100),
            "gen_ai.tool.call.arguments": self.content(&call.arguments),
            "gen_ai.tool.call.result": result.map(|(_, result)| self.content(&result.output)),
        })));
        match result {
            Some((_, result)) if result.error => self.fail(&mut span, "tool_error", &result.output),
            Some(_) => {}
            None => self.fail(&mut span, "cut_off", "it was cut off"),
        }
        let context = span.context;
        self.spans.push(span);
        context
    }
}

fn finish_reason(reply: &Reply) -> &'static str {
    match reply.stop {
        Stop::Finished if reply.calls.is_empty() => "stop",
        Stop::Finished => "tool_call",
        Stop::Length => "length",
        Stop::Refused => "content_filter",
        Stop::BrokenCall => "error",
    }
}

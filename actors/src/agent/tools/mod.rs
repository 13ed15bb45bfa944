//! The tools that touch only the store. What one changes is committed with its result.

mod agents;
mod ask;
pub(super) mod delegate;
mod fail;
mod inbox;
mod mail;
mod memory;
mod wake;

use std::sync::LazyLock;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tickd_config::{Agent, BuiltInTool, Offer};

use super::{approve::Preview, run::Run};
use crate::{
    ledger::Tx,
    ports::{Definition, ToolOutput, ToolSpec, store::StoreError},
    records::{CallEffect, Exposure, RequestError, ToolResult},
};

/// In the order in which models see them.
pub(super) static ALL: LazyLock<Vec<Listed>> = LazyLock::new(|| {
    vec![
        Listed::of::<memory::Read>(),
        Listed::of::<memory::Write>(),
        Listed::of::<memory::Forget>(),
        Listed::of::<inbox::List>(),
        Listed::of::<inbox::Get>(),
        Listed::of::<inbox::Archive>(),
        Listed::of::<inbox::Defer>(),
        Listed::of::<wake::WakeMe>(),
        Listed::of::<agents::SendEvent>(),
        Listed::of::<agents::SendAlert>(),
        Listed::of::<agents::ListSessions>(),
        Listed::of::<agents::CancelSession>(),
        Listed::of::<ask::AskPerson>(),
        Listed::of::<mail::Reply>(),
        Listed::of::<mail::SendMail>(),
        Listed::of::<fail::Fail>(),
    ]
});

/// For the catalog, which tells the names that agents' files may use.
pub fn built_in_tools() -> impl Iterator<Item = BuiltInTool> {
    ALL.iter().map(|tool| tool.name)
}

/// Every agent has that one, whatever its permissions.
pub(super) fn is_fail(spec: &ToolSpec) -> bool {
    spec.name == fail::Fail::NAME
}

#[async_trait]
trait StoreTool: Definition {
    /// What it does is not committed with its result, so the call must be in the journal first.
    const ACTS_AT_ONCE: bool = false;

    fn offer(_agent: &Agent, _has_events: bool) -> Offer {
        Offer::IfNamed
    }

    /// What `call` would refuse, and else what a person who is asked about it should know.
    async fn vet(self, _run: &Run<'_>) -> Result<Preview, ToolError> {
        Ok(Preview::default())
    }

    /// It may be called again, if `tx` finds that a record has changed meanwhile.
    async fn call(self, run: &Run<'_>, tx: &mut Tx) -> Answered;
}

type Answered = Result<ToolResult, ToolError>;

pub(super) struct Listed {
    name: BuiltInTool,
    pub spec: ToolSpec,
    pub acts_at_once: bool,
    pub offer: fn(&Agent, bool) -> Offer,
    vet: for<'a> fn(&'a Run<'a>, &'a Value) -> BoxFuture<'a, Result<Preview, ToolError>>,
    call: for<'a> fn(&'a Run<'a>, &'a Value, &'a mut Tx) -> BoxFuture<'a, Answered>,
}

impl Listed {
    fn of<T: StoreTool>() -> Self {
        Self {
            name: T::LISTED,
            spec: T::spec(),
            acts_at_once: T::ACTS_AT_ONCE,
            offer: T::offer,
            vet: |run, arguments| Box::pin(async move { T::parse(arguments)?.vet(run).await }),
            call: |run, arguments, tx| Box::pin(async move { T::parse(arguments)?.call(run, tx).await }),
        }
    }

    /// A person is always asked, and the tool only passes on their answer.
    pub fn is_question(&self) -> bool {
        self.spec.name == ask::AskPerson::NAME
    }

    pub async fn vet(&self, run: &Run<'_>, arguments: &Value) -> Result<Preview, ToolOutput> {
        (self.vet)(run, arguments).await.map_err(|error| match error {
            ToolError::ForModel(text) => ToolOutput::error(text),
            ToolError::Store(error) => ToolOutput::error(error.to_string()),
        })
    }

    pub async fn call(&self, run: &Run<'_>, arguments: &Value, tx: &mut Tx) -> Result<ToolResult, StoreError> {
        match (self.call)(run, arguments, tx).await {
            Ok(result) => Ok(result),
            Err(ToolError::Store(error)) => Err(error),
            Err(ToolError::ForModel(text)) => {
                *tx = Tx::default();
                Ok(ToolOutput::error(text).into())
            }
        }
    }
}

/// Why a call has no ordinary result.
enum ToolError {
    /// The model is told, and can do better.
    ForModel(String),
    Store(StoreError),
}

impl From<StoreError> for ToolError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl From<RequestError> for ToolError {
    fn from(error: RequestError) -> Self {
        Self::ForModel(error.to_string())
    }
}

impl From<ToolOutput> for ToolError {
    fn from(output: ToolOutput) -> Self {
        Self::ForModel(output.text)
    }
}

fn told(text: impl Into<String>) -> ToolError {
    ToolError::ForModel(text.into())
}

fn done(text: impl Into<String>) -> Answered {
    Ok(ToolOutput::ok(text).into())
}

fn done_with(text: impl Into<String>, effect: CallEffect) -> Answered {
    Ok(ToolResult { effect: Some(effect), ..ToolOutput::ok(text).into() })
}

fn exposed(answered: Answered, exposure: Option<Exposure>) -> Answered {
    Ok(ToolResult { exposure, ..answered? })
}

fn list_or(lines: Vec<String>, none: &str) -> Answered {
    done(if lines.is_empty() { none.into() } else { lines.join("\n") })
}

//! A language model, whatever its wire format.

use std::{borrow::Cow, time::Duration};

use async_trait::async_trait;
use tickd_config::{ModelOptions, ModelRef, Workspace};

use super::ToolSpec;
use crate::records::{Attachment, Call, Failure, Reason, Reply, Usage};

#[derive(Clone, Debug)]
pub enum Message<'a> {
    User(Cow<'a, str>),
    /// From the user's side. The request's `shown` has what the model gets of it.
    Attached(&'a Attachment),
    Assistant(&'a Reply),
    Result {
        call: &'a Call,
        output: &'a str,
        error: bool,
    },
}

/// Hears of each part of a streamed reply: its text, or with none, that the model is still at work.
pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub model: &'a ModelRef,
    pub options: &'a ModelOptions,
    pub system: &'a str,
    pub messages: &'a [Message<'a>],
    /// How many of the first replies must go without their reasoning, which their model no longer takes.
    pub stale_replies: usize,
    pub tools: &'a [&'a ToolSpec],
    /// False if the tools may be left out for a model that takes none.
    pub needs_tools: bool,
    /// One for each attachment among the messages, in their order.
    pub shown: &'a [Shown],
    pub schema: Option<ReplySchema<'a>>,
    pub progress: Progress<'a>,
}

/// What one model gets of an attachment.
#[derive(Clone, Debug)]
pub struct Shown {
    /// What it is, and any text that it has.
    pub text: String,
    /// If the model sees such things.
    pub base64: Option<std::sync::Arc<str>>,
}

/// What the model's last reply must fit.
#[derive(Clone, Copy)]
pub struct ReplySchema<'a> {
    pub json: &'a serde_json::Value,
    /// The work is done, and only its form is being corrected, so no tool is needed.
    pub is_due: bool,
}

impl<'a> Request<'a> {
    /// With no tools, and nobody listening.
    pub fn plain(model: &'a ModelRef, options: &'a ModelOptions, system: &'a str, messages: &'a [Message<'a>]) -> Self {
        Self {
            model,
            options,
            system,
            messages,
            stale_replies: 0,
            tools: &[],
            needs_tools: false,
            shown: &[],
            schema: None,
            progress: &|_| {},
        }
    }
}

#[derive(Clone, Debug)]
pub struct ModelError {
    pub failure: Failure,
    pub retry_after: Option<Duration>,
    /// The provider may have done the work, and charged for it.
    pub maybe_billed: bool,
    /// What it says that it charged for a reply which is of no use.
    pub usage: Option<Box<Usage>>,
    /// It refused reasoning of its own from earlier in the conversation, because what came before that has changed.
    pub stale_reasoning: bool,
}

impl ModelError {
    pub fn new(reason: Reason, error: impl Into<String>) -> Self {
        Failure::new(reason, error).into()
    }

    pub fn billed(self) -> Self {
        Self { maybe_billed: true, ..self }
    }
}

impl From<Failure> for ModelError {
    fn from(failure: Failure) -> Self {
        Self { failure, retry_after: None, maybe_billed: false, usage: None, stale_reasoning: false }
    }
}

#[async_trait]
pub trait Model: Send + Sync {
    /// One attempt. Retries and fallbacks are the caller's.
    async fn complete(&self, workspace: &Workspace, request: Request<'_>) -> Result<Reply, ModelError>;
}

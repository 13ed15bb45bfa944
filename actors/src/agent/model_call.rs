//! One call to a model: its time limit, its text in flight, and what is masked and priced afterwards.

use std::sync::Mutex;
use std::time::Duration;

use tickd_config::{Mask, ModelRef, Workspace, duration};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::ports::{Model, ModelError, Request};
use crate::records::{self, Reason, Reply, Usage};
use crate::rules::{budget, context};
use crate::util::text;

/// A model may think in silence, but it does not pause for this long in the middle of its text.
const LONGEST_PAUSE_IN_TEXT: Duration = Duration::from_secs(60);
const LONGEST_CALL: Duration = Duration::from_secs(3600);

/// `request.progress` gets the text masked. The reply's calls and its raw form stay as they came, because they are
/// work: the calls will run, and the raw form may be signed.
pub async fn call_model(
    model: &dyn Model,
    workspace: &Workspace,
    request: Request<'_>,
    estimate: Usage,
) -> Result<Reply, ModelError> {
    let name = request.model;
    let mut reply = listen(model, workspace, request).await.map_err(|error| explain(error, name, workspace))?;
    workspace.mask.string(&mut reply.text);
    if reply.usage.tokens() == 0 && !name.is_scripted() {
        reply.usage.input_tokens = estimate.input_tokens;
        reply.usage.output_tokens = context::tokens_of(&reply);
        reply.usage.estimated = true;
    }
    reply.usage = budget::priced(reply.usage, name, &workspace.settings);
    Ok(reply)
}

async fn listen(model: &dyn Model, workspace: &Workspace, request: Request<'_>) -> Result<Reply, ModelError> {
    let timeout = request.options.timeout;
    let live = LiveText { mask: &workspace.mask, pending: Mutex::default(), show: request.progress };
    let patience = watch::Sender::new(timeout);
    let progress = |piece: &str| {
        patience.send_replace(if piece.is_empty() { timeout } else { timeout.min(LONGEST_PAUSE_IN_TEXT) });
        live.add(piece);
    };
    let reply = tokio::select! {
        biased;
        reply = model.complete(workspace, Request { progress: &progress, ..request }) => reply?,
        why = silence(patience.subscribe(), timeout.max(LONGEST_CALL)) => {
            return Err(ModelError::new(Reason::ProviderUnavailable, why).billed());
        }
    };
    live.finish();
    if records::is_too_deep(&reply.raw) {
        return Err(ModelError::new(Reason::BadReply, "the reply is nested too deeply to be stored").billed());
    }
    Ok(reply)
}

/// Returns, with the reason, once the model has been waited for long enough. Each sign of life sets `patience` anew.
async fn silence(mut patience: watch::Receiver<Duration>, longest: Duration) -> String {
    let began = Instant::now();
    let mut heard = false;
    while began.elapsed() < longest {
        let wait = *patience.borrow_and_update();
        if tokio::time::timeout(wait, patience.changed()).await.is_err() {
            let what = if heard { "the stream stalled for" } else { "no answer in" };
            return format!("{what} {}", duration::show(wait));
        }
        heard = true;
    }
    format!("the stream had not ended after {}", duration::show(longest))
}

struct LiveText<'a> {
    mask: &'a Mask,
    /// What may yet turn out to be the start of a secret.
    pending: Mutex<String>,
    show: &'a (dyn Fn(&str) + Sync),
}

impl LiveText<'_> {
    fn add(&self, piece: &str) {
        if let Ok(mut pending) = self.pending.lock() {
            pending.push_str(piece);
            self.show_if_any(&self.mask.take_settled(&mut pending));
        }
    }

    fn finish(&self) {
        if let Ok(pending) = self.pending.lock() {
            self.show_if_any(&self.mask.text(&pending));
        }
    }

    fn show_if_any(&self, text: &str) {
        if !text.is_empty() {
            (self.show)(text);
        }
    }
}

fn explain(mut error: ModelError, model: &ModelRef, workspace: &Workspace) -> ModelError {
    error.usage = error.usage.map(|usage| Box::new(budget::priced(*usage, model, &workspace.settings)));
    let failure = &mut error.failure;
    failure.error = format!("{model}: {}", text::line(&workspace.mask.text(&failure.error), 600));
    if let Some(advice) = advice(failure.reason, model, workspace) {
        failure.error += &format!("; {advice}");
    }
    failure.shared_cause = match failure.reason {
        Reason::ProviderNotFound => Some(model.to_string()),
        reason if reason.is_transient() || reason.rules_out_the_model() => Some(model.provider.clone()),
        _ => None,
    };
    error
}

/// A provider's own words do not say which of tickd's settings to look at.
fn advice(reason: Reason, model: &ModelRef, workspace: &Workspace) -> Option<String> {
    let provider = workspace.settings.providers.get(&model.provider)?;
    match reason {
        Reason::ProviderAuth if provider.key_env.is_empty() => {
            Some(format!("give `providers.{}` an `api_key_env`", model.provider))
        }
        Reason::ProviderAuth => {
            let variable = provider.key_env.iter().find(|name| workspace.secrets.get(name).is_some())?;
            Some(format!("check the key in {variable}; SIGHUP reads .env again"))
        }
        Reason::ProviderNotFound => {
            let successor = model.listing(&workspace.settings).successor;
            let successor = successor.map(|name| format!("; its successor is {}/{name}", model.provider));
            Some(format!("check the model's name and the provider's address{}", successor.unwrap_or_default()))
        }
        Reason::ContextOverflow => Some("set `model.context_window` to the model's own, or shorten the prompt".into()),
        _ => None,
    }
}

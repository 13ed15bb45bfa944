//! One request to a model, and the body of its reply, whether that comes whole or as a stream.

use futures_util::{StreamExt, stream};
use reqwest::{RequestBuilder, Response, header::CONTENT_TYPE};
use serde_json::Value;
use sse_stream::SseStream;
use tickd_actors::{
    ports::{ModelError, Progress},
    records::Reason,
};

use super::{
    errors,
    wire::{self, Assembly, Streamed, Wire},
};
use crate::net;

const MAX_REPLY_BYTES: usize = 16 << 20;
/// A stream spends some hundred bytes on each token.
const MAX_STREAM_BYTES: usize = 64 << 20;

pub async fn exchange(request: RequestBuilder, wire: &dyn Wire, progress: Progress<'_>) -> Result<Value, ModelError> {
    let response = request.send().await.map_err(lost)?;
    let is_stream =
        response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
    if is_stream && response.status().is_success() {
        return read_stream(response, wire.stream(), progress).await;
    }
    read_whole(response).await
}

fn lost(error: reqwest::Error) -> ModelError {
    let reason = if error.is_builder() { Reason::ProviderRejected } else { Reason::ProviderUnavailable };
    let maybe_billed = !error.is_connect() && !error.is_builder();
    ModelError { maybe_billed, ..ModelError::new(reason, net::describe(error)) }
}

async fn read_whole(response: Response) -> Result<Value, ModelError> {
    let status = response.status();
    let retry_after = net::retry_after(&response);
    let (bytes, too_long) = net::body(response, MAX_REPLY_BYTES).await.map_err(lost)?;
    match serde_json::from_slice::<Value>(&bytes).ok().filter(|_| !too_long) {
        Some(body) if status.is_success() && body.is_object() && body["error"].is_null() => Ok(body),
        None if status.is_success() => {
            Err(wire::unreadable("the reply is not JSON, or is over 16 MiB; check the provider's address"))
        }
        body => {
            let error =
                errors::classify(status.as_u16(), &body.unwrap_or_else(|| String::from_utf8_lossy(&bytes).into()));
            Err(ModelError { retry_after: retry_after.max(error.retry_after), ..error })
        }
    }
}

async fn read_stream(
    response: Response,
    mut assembly: Box<dyn Assembly>,
    progress: Progress<'_>,
) -> Result<Value, ModelError> {
    let mut received = 0;
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| std::io::Error::other(net::describe(error)))?;
        received += chunk.len();
        if received > MAX_STREAM_BYTES { Err(std::io::Error::other("it is over 64 MiB")) } else { Ok(chunk) }
    });
    // Some servers leave out the blank line after their last event.
    let events = SseStream::from_bytes_stream(chunks.chain(stream::iter([Ok("\n\n".into())])));
    let mut events = std::pin::pin!(events);
    while let Some(event) = events.next().await {
        let event = event.map_err(|error| wire::unfinished(format!("the stream broke off: {error}")))?;
        let Some(data) = event.data.filter(|data| !data.trim().is_empty()) else { continue };
        match event.event.as_deref() {
            Some("ping" | "keepalive") => continue,
            Some("error") => {
                return Err(errors::classify(200, &serde_json::from_str(&data).unwrap_or(Value::String(data))).billed());
            }
            _ => {}
        }
        match assembly.add(&data)? {
            Streamed::Ping => {}
            Streamed::Text(text) => progress(&text),
            Streamed::End(body) if body.is_object() => return Ok(body),
            Streamed::End(_) => break,
        }
    }
    Err(wire::unfinished("the stream stopped before its end"))
}

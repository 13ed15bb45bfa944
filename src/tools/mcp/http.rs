//! MCP over HTTP, with servers as they are. The protocol has 404 for a session that a server has forgotten, and the
//! library then opens a new one and sends the request again. The makers' own servers have long answered 400.

use std::{collections::HashMap, sync::Arc};

use futures_util::stream::BoxStream;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::{
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::streamable_http_client::{StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse},
};
use sse_stream::Sse;

/// What they give a request that they have not looked at. An internal error may come after the work.
const TURNED_AWAY: [i32; 3] = [-32000, -32001, -32600];

type Headers = HashMap<HeaderName, HeaderValue>;
type Fallible<T> = Result<T, StreamableHttpError<reqwest::Error>>;

#[derive(Clone)]
pub struct Http {
    pub client: reqwest::Client,
    /// A server that has forgotten its session may have been upgraded.
    pub on_new_session: Arc<dyn Fn() + Send + Sync>,
}

impl StreamableHttpClient for Http {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Fallible<StreamableHttpPostResponse> {
        let has_session = session.is_some();
        let asked = if let ClientJsonRpcMessage::Request(request) = &message { Some(request.id.clone()) } else { None };
        let answer = match self.client.post_message(uri, message, session, token, headers).await {
            Ok(StreamableHttpPostResponse::Json(ServerJsonRpcMessage::Error(mut refusal), session))
                if asked.is_some() && refusal.id != asked =>
            {
                if has_session && TURNED_AWAY.contains(&refusal.error.code.0) {
                    Err(StreamableHttpError::SessionExpired)
                } else {
                    // Without its id, the request would wait for ever.
                    refusal.id = asked;
                    Ok(StreamableHttpPostResponse::Json(ServerJsonRpcMessage::Error(refusal), session))
                }
            }
            Err(StreamableHttpError::UnexpectedServerResponse(said)) if has_session && said.starts_with("HTTP 400") => {
                Err(StreamableHttpError::SessionExpired)
            }
            other => other,
        };
        if matches!(answer, Err(StreamableHttpError::SessionExpired)) {
            (self.on_new_session)();
        }
        answer
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Fallible<()> {
        self.client.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Fallible<BoxStream<'static, Result<Sse, sse_stream::Error>>> {
        self.client.get_stream(uri, session, last_event, token, headers).await
    }
}

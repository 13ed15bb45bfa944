//! Reaching a workspace's API: through its server, or else by opening the store and calling the same router.

use std::future::ready;

use anyhow::{Result, anyhow, bail};
use axum::{
    Router,
    body::{Body, Bytes},
    http::{Method, Request},
};
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use serde::de::DeserializeOwned;
use serde_json::Value;
use sse_stream::SseStream;
use tickd_actors::{Handle, Role, Tree, ports::store::StoreError, records::FORMAT};
use tickd_config::Workspace;
use tower::ServiceExt;

use super::Invocation;
use crate::{
    api::{
        self, ErrorBody,
        replies::{Paged, StreamEvent},
    },
    net,
    server::{
        self,
        state_dir::{Claim, Lock},
    },
};

const MAX_PAGE: usize = 1000;

pub enum Client {
    Remote {
        http: reqwest::Client,
        url: String,
        token: String,
    },
    /// The guard is whatever must live as long as the client does.
    Local {
        router: Router,
        handle: Handle,
        guard: Option<(Tree, Lock)>,
    },
}

pub type Query<'a> = [(&'a str, Option<String>)];

/// A path from its segments and a query, each encoded.
pub fn route(segments: &[&str], query: &Query<'_>) -> String {
    let encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20");
    let pairs: Vec<_> =
        query.iter().filter_map(|(name, value)| Some(format!("{name}={}", encode(value.as_ref()?)))).collect();
    format!("/{}?{}", segments.iter().map(|segment| encode(segment)).collect::<Vec<_>>().join("/"), pairs.join("&"))
}

impl Client {
    pub async fn connect(invocation: &Invocation) -> Result<Self> {
        Self::connect_as(invocation, Role::Offline).await
    }

    /// `role` is what this process does if there is no server.
    pub async fn connect_as(invocation: &Invocation, role: Role) -> Result<Self> {
        let token = invocation.token()?;
        let lock = match invocation.state.claim().await? {
            Claim::Server(running) => {
                return Ok(Self::Remote { http: net::builder().no_proxy().build()?, url: running.url, token });
            }
            Claim::Ours(lock) => lock,
        };
        let workspace = invocation.workspace()?;
        let store = invocation.open_store(&workspace).await?;
        if role != Role::Offline && store.format() < FORMAT {
            bail!(StoreError::Outdated(store.format()));
        }
        let handle = server::wire(workspace, store, role, invocation.private.clone());
        let tree = handle.start(Vec::new()).await.map_err(|why| anyhow!(why))?;
        Ok(Self::Local { router: api::router(handle.clone(), None), handle, guard: Some((tree, lock)) })
    }

    /// `None` for a workspace that has no state yet, which looking must not create.
    pub async fn if_ever_run(invocation: &Invocation, workspace: &Workspace) -> Result<Option<Self>> {
        let state = &invocation.state;
        let has_run = state.database().exists() || (workspace.settings.store.is_some() && state.dir.exists());
        Ok(if has_run { Some(Self::connect(invocation).await?) } else { None })
    }

    /// For a process that is itself the server.
    pub fn inside(handle: &Handle) -> Self {
        Self::Local { router: api::router(handle.clone(), None), handle: handle.clone(), guard: None }
    }

    /// Whether a server is running the workspace, here or on a shared store.
    pub fn has_server(&self) -> bool {
        match self {
            Self::Remote { .. } => true,
            Self::Local { handle, .. } => !handle.ownership().cluster().members.is_empty(),
        }
    }

    pub async fn close(mut self) {
        let Self::Local { guard, .. } = &mut self else { return };
        let Some((tree, _lock)) = guard.take() else { return };
        tree.shut_down();
        let _ = tree.ended().await;
        // The store is closed before the lock lets the next process at it.
        drop(self);
    }

    pub async fn open(
        &self,
        method: Method,
        route: &str,
        body: Option<Value>,
        key: Option<&str>,
    ) -> Result<BoxStream<'static, Result<Bytes>>> {
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        let request = key
            .into_iter()
            .fold(Request::builder().method(method), |request, key| request.header("idempotency-key", key));
        let response = match self {
            Self::Local { router, .. } => router.clone().oneshot(request.uri(route).body(Body::from(body))?).await?,
            Self::Remote { http, url, token } => {
                let request = request
                    .uri(format!("{url}{route}"))
                    .header("authorization", format!("Bearer {token}"))
                    .body(body)?;
                let response = http
                    .execute(request.try_into()?)
                    .await
                    .map_err(|error| anyhow!("the server at {url} did not answer: {}", net::describe(error)))?;
                axum::http::Response::from(response).map(Body::new)
            }
        };
        let status = response.status();
        let chunks = response.into_body().into_data_stream().map_err(anyhow::Error::from).boxed();
        if !status.is_success() {
            let said = read::<ErrorBody>(chunks).await;
            bail!(said.map_or(status.to_string(), |body| body.error.message));
        }
        Ok(chunks)
    }

    /// What `/stream` says, from now until the server stops.
    pub async fn events(&self) -> Result<BoxStream<'static, StreamEvent>> {
        let chunks = self.open(Method::GET, "/stream", None, None).await?.map_err(std::io::Error::other);
        let events = SseStream::from_bytes_stream(chunks).take_while(|event| ready(event.is_ok()));
        Ok(events.filter_map(async |event| serde_json::from_str(&event.ok()?.data?).ok()).boxed())
    }

    pub async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        read(self.open(Method::GET, route, None, None).await?).await
    }

    pub async fn post<T: DeserializeOwned>(&self, route: &str, body: Option<Value>) -> Result<T> {
        read(self.open(Method::POST, route, body, None).await?).await
    }

    /// Up to `limit` items, from as many pages as that takes.
    pub async fn list<P: Paged>(&self, segments: &[&str], query: &Query<'_>, limit: usize) -> Result<Vec<P::Item>> {
        let mut items = Vec::new();
        let mut cursor = None;
        loop {
            let wanted = (limit - items.len()).min(MAX_PAGE);
            let paging = [("limit", Some(wanted.to_string())), ("cursor", cursor)];
            let page = self.get::<P>(&route(segments, &[query, &paging].concat())).await?.into_page();
            items.extend(page.records);
            cursor = page.next;
            if cursor.is_none() || items.len() >= limit {
                return Ok(items);
            }
        }
    }
}

pub async fn read<T: DeserializeOwned>(chunks: BoxStream<'static, Result<Bytes>>) -> Result<T> {
    Ok(serde_json::from_slice(&chunks.try_collect::<Vec<_>>().await?.concat())?)
}

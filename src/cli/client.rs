//! Reaching a workspace's API: through its server, or else by opening the store and calling the same router.

use std::{future::ready, sync::Arc};

use anyhow::{Result, anyhow, bail};
use axum::{
    Router,
    body::{Body, Bytes},
    http::{Method, Request},
};
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use serde_json::Value;
use sse_stream::SseStream;
use tickd_actors::{Role, Tree, World};
use tower::ServiceExt;

use super::Site;
use crate::{
    api, http, server,
    state::{Claim, Lock},
};

pub enum Client {
    Remote {
        http: reqwest::Client,
        url: String,
        token: String,
    },
    /// The guard is whatever must live as long as the client does.
    Local {
        router: Router,
        world: Arc<World>,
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
    pub async fn connect(site: &Site) -> Result<Self> {
        Self::connect_as(site, Role::Offline).await
    }

    /// `role` is what this process does if there is no server.
    pub async fn connect_as(site: &Site, role: Role) -> Result<Self> {
        let token = site.token()?;
        let lock = match site.state.claim().await? {
            Claim::Server(running) => {
                return Ok(Self::Remote { http: http::builder().no_proxy().build()?, url: running.url, token });
            }
            Claim::Ours(lock) => lock,
        };
        let workspace = site.workspace()?;
        let store = server::open_store(&workspace, &site.state).await?;
        let world = server::world(workspace, store, role, site.private.clone());
        let tree = Tree::start(world.clone(), None).await.map_err(|why| anyhow!(why))?;
        Ok(Self::Local { router: api::router(world.clone(), None), world, guard: Some((tree, lock)) })
    }

    /// For a process that is itself the server.
    pub fn inside(world: &Arc<World>) -> Self {
        Self::Local { router: api::router(world.clone(), None), world: world.clone(), guard: None }
    }

    /// Whether a server is running the workspace, here or on a shared store.
    pub fn has_server(&self) -> bool {
        match self {
            Self::Remote { .. } => true,
            Self::Local { world, .. } => !world.cluster().members.is_empty(),
        }
    }

    pub async fn close(self) {
        if let Self::Local { guard: Some((tree, _lock)), .. } = self {
            tree.shut_down();
            let _ = tree.ended().await;
        }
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
                    .map_err(|error| anyhow!("the server at {url} did not answer: {}", http::describe(error)))?;
                axum::http::Response::from(response).map(Body::new)
            }
        };
        let status = response.status();
        let chunks = response.into_body().into_data_stream().map_err(anyhow::Error::from).boxed();
        if !status.is_success() {
            bail!(
                "{}",
                read(chunks)
                    .await
                    .ok()
                    .and_then(|body| Some(body["error"]["message"].as_str()?.to_owned()))
                    .unwrap_or(status.to_string())
            );
        }
        Ok(chunks)
    }

    /// The data of each event on `/stream`, from now until the server stops.
    pub async fn events(&self) -> Result<BoxStream<'static, Value>> {
        let chunks = self.open(Method::GET, "/stream", None, None).await?.map_err(std::io::Error::other);
        let events = SseStream::from_bytes_stream(chunks).take_while(|event| ready(event.is_ok()));
        Ok(events.filter_map(async |event| serde_json::from_str(&event.ok()?.data?).ok()).boxed())
    }

    pub async fn get(&self, route: &str) -> Result<Value> {
        read(self.open(Method::GET, route, None, None).await?).await
    }

    pub async fn post(&self, route: &str, body: Option<Value>) -> Result<Value> {
        read(self.open(Method::POST, route, body, None).await?).await
    }

    /// Up to `limit` items of the list under `key`, from as many pages as that takes.
    pub async fn list(&self, route: &str, key: &str, limit: usize) -> Result<Vec<Value>> {
        let (mut items, mut cursor) = (Vec::new(), None);
        loop {
            let paging =
                self::route(&[], &[("limit", Some((limit - items.len()).min(1000).to_string())), ("cursor", cursor)]);
            let mut page = self.get(&format!("{route}&{}", paging.trim_start_matches("/?"))).await?;
            items.extend(page[key].as_array_mut().map(std::mem::take).unwrap_or_default());
            cursor = page["nextCursor"].as_str().map(String::from);
            if cursor.is_none() || items.len() >= limit {
                return Ok(items);
            }
        }
    }
}

pub async fn read(chunks: BoxStream<'static, Result<Bytes>>) -> Result<Value> {
    Ok(serde_json::from_slice(&chunks.try_collect::<Vec<_>>().await?.concat())?)
}

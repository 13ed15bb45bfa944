//! Exporting traces. They are made from the journal once a session has ended, so no tick ever waits for them.

mod otlp;
mod spans;

use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::header::CONTENT_TYPE;
use tickd_actors::Handle;
use tickd_actors::records::{Hint, Session};
use tickd_config::Secrets;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{broadcast, mpsc};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use self::otlp::{Attributes, Span};
use self::spans::Tracer;
use crate::net;

/// Sessions that wait for the collector. Any more get no trace.
const MAX_WAITING: usize = 20_000;
const SESSIONS_AT_ONCE: usize = 100;
const SPANS_AT_ONCE: usize = 512;
const ATTEMPTS: u32 = 3;
const LAST_CHANCE: Duration = Duration::from_secs(1);

struct Collector {
    url: String,
    headers: Vec<(String, String)>,
    takes_json: bool,
    timeout: Duration,
    resource: Attributes,
    with_content: bool,
}

fn pairs(list: Option<&str>) -> impl Iterator<Item = (String, String)> {
    let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    list.unwrap_or_default()
        .split(',')
        .filter_map(|pair| pair.split_once('='))
        .map(move |(key, value)| (decoded(key), decoded(value)))
}

impl Collector {
    /// By OpenTelemetry's own variables. `None` if they ask for no traces.
    fn read(variables: &Secrets) -> Option<Self> {
        let get = |name: &str| variables.get(&format!("OTEL_{name}")).map(str::trim).filter(|value| !value.is_empty());
        let is =
            |name: &str, words: &[&str]| get(name).is_some_and(|value| words.contains(&value.to_lowercase().as_str()));
        let option =
            |name: &str| get(&format!("EXPORTER_OTLP_TRACES_{name}")).or(get(&format!("EXPORTER_OTLP_{name}")));
        let under_base = get("EXPORTER_OTLP_ENDPOINT").map(|base| format!("{}/v1/traces", base.trim_end_matches('/')));
        let url = get("EXPORTER_OTLP_TRACES_ENDPOINT").map(String::from).or(under_base)?;
        if is("SDK_DISABLED", &["true"]) || is("TRACES_EXPORTER", &["none"]) {
            return None;
        }
        if option("PROTOCOL") == Some("grpc") {
            tracing::warn!("traces go over HTTP and not gRPC; point the endpoint at the collector's port 4318");
        }
        let mut resource = serde_json::Map::from_iter([
            ("service.name".into(), "tickd".into()),
            ("service.version".into(), env!("CARGO_PKG_VERSION").into()),
        ]);
        resource.extend(pairs(get("RESOURCE_ATTRIBUTES")).map(|(key, value)| (key, value.into())));
        resource.extend(get("SERVICE_NAME").map(|name| ("service.name".into(), name.into())));
        Some(Self {
            url,
            headers: pairs(option("HEADERS")).collect(),
            takes_json: option("PROTOCOL") == Some("http/json"),
            timeout: Duration::from_millis(option("TIMEOUT").and_then(|text| text.parse().ok()).unwrap_or(10_000)),
            resource: resource.into_iter().collect(),
            with_content: is("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", &["true", "span_only", "span_and_event"]),
        })
    }

    async fn send(&self, spans: &[Span]) -> Result<(), String> {
        let message = otlp::request(&self.resource, spans);
        let (kind, body) = if self.takes_json {
            ("application/json", message.json().to_string().into())
        } else {
            ("application/x-protobuf", message.protobuf())
        };
        let mut attempt = 1;
        loop {
            let request =
                net::client().post(&self.url).timeout(self.timeout).header(CONTENT_TYPE, kind).body(body.clone());
            let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
            let Err(error) = request.send().await.and_then(reqwest::Response::error_for_status) else { return Ok(()) };
            let may_pass = error.status().is_none_or(|status| [429, 502, 503, 504].contains(&status.as_u16()));
            if !may_pass || attempt == ATTEMPTS {
                return Err(net::describe(error));
            }
            tokio::time::sleep(Duration::from_secs(attempt.into())).await;
            attempt += 1;
        }
    }
}

pub struct Traces {
    finishing: CancellationToken,
    done: CancellationToken,
    _tasks: JoinSet<()>,
}

impl Traces {
    /// Before the tree starts, so that no session is missed.
    pub fn start(handle: &Handle) -> Option<Self> {
        let collector = Collector::read(&handle.workspace().secrets)?;
        let finishing = CancellationToken::new();
        let done = CancellationToken::new();
        let (queue, ended) = mpsc::channel(MAX_WAITING);
        let mut tasks = JoinSet::new();
        tasks.spawn(watch(handle.ledger().subscribe(), queue, finishing.clone()));
        let exported = export(handle.clone(), collector, ended);
        let tells = done.clone().drop_guard();
        tasks.spawn(async move {
            exported.await;
            drop(tells);
        });
        Some(Self { finishing, done, _tasks: tasks })
    }

    /// Gives those that wait a moment to go out.
    pub async fn finish(&self) {
        self.finishing.cancel();
        let _ = tokio::time::timeout(LAST_CHANCE, self.done.cancelled()).await;
    }
}

async fn watch(mut hints: broadcast::Receiver<Hint>, queue: mpsc::Sender<Uuid>, finishing: CancellationToken) {
    loop {
        let hint = tokio::select! {
            biased;
            hint = hints.recv() => hint,
            () = finishing.cancelled() => return,
        };
        match hint {
            Ok(Hint::Session { id, status, .. }) if !status.is_open() && !status.is_quiet() => drop(queue.try_send(id)),
            Ok(_) | Err(RecvError::Lagged(_)) => {}
            Err(RecvError::Closed) => return,
        }
    }
}

async fn export(handle: Handle, collector: Collector, mut ended: mpsc::Receiver<Uuid>) {
    let tracer = Tracer { ledger: handle.ledger(), with_content: collector.with_content };
    let mut ids = Vec::new();
    let mut is_failing = false;
    while ended.recv_many(&mut ids, SESSIONS_AT_ONCE).await > 0 {
        let mut spans = Vec::new();
        for id in ids.drain(..) {
            // On a shared store, every server hears of every session.
            let is_ours = |session: &Session| {
                session.parent.is_none()
                    && (!handle.ownership().role.is_unattended() || handle.ownership().looks_after(&session.agent))
            };
            if let Some(session) = handle.ledger().get(id).await.ok().flatten().filter(is_ours) {
                spans.extend(tracer.spans(&session, None).await.unwrap_or_default());
            }
        }
        for batch in spans.chunks(SPANS_AT_ONCE) {
            let sent = collector.send(batch).await;
            if let (Err(why), false) = (&sent, is_failing) {
                tracing::warn!("traces are dropped until the collector takes them again: {why}");
            }
            is_failing = sent.is_err();
        }
    }
}

//! What every outgoing HTTP request shares.

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, SystemTime},
};

use reqwest::{Client, ClientBuilder, RequestBuilder, Response, redirect::Policy};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tickd_actors::{ports::SinkError, util::text};

/// Of one call to a sink or a source.
pub const TIMEOUT: Duration = Duration::from_secs(30);

/// Reading the system's certificates takes a while, so it happens once, when first needed.
pub static TLS: LazyLock<ClientConfig> = LazyLock::new(|| {
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let builder =
        builder.with_safe_default_protocol_versions().expect("the provider supports the default protocol versions");
    let verifying = builder.clone().with_platform_verifier().unwrap_or_else(|error| {
        tracing::warn!("no CA certificates were found ({error}), so only http:// will work; install ca-certificates");
        builder.with_root_certificates(RootCertStore::empty())
    });
    verifying.with_no_client_auth()
});

/// Redirects are off, because they would carry keys to wherever they point.
pub fn builder() -> ClientBuilder {
    Client::builder()
        .tls_backend_preconfigured(TLS.clone())
        .user_agent(concat!("tickd/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(15))
        .redirect(Policy::none())
}

pub static CLIENT: LazyLock<Client> =
    LazyLock::new(|| builder().build().expect("the TLS settings are reqwest's own kind"));

/// Up to `most` bytes of the body, and whether there was more.
pub async fn body(mut response: Response, most: usize) -> reqwest::Result<(Vec<u8>, bool)> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > most {
            bytes.truncate(most);
            return Ok((bytes, true));
        }
    }
    Ok((bytes, false))
}

pub fn retry_after(response: &Response) -> Option<Duration> {
    let header = |name: &str| Some(response.headers().get(name)?.to_str().ok()?.trim());
    let span =
        |name, per_second: f64| Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? / per_second).ok();
    let date = || httpdate::parse_http_date(header("retry-after")?).ok();
    let until_date = || Some(date()?.duration_since(SystemTime::now()).unwrap_or_default());
    // The providers' own clients also know a header in milliseconds.
    span("retry-after", 1.0)
        .or_else(until_date)
        .or_else(|| span("retry-after-ms", 1000.0))
        .map(|wait| wait.min(Duration::from_secs(7 * 86_400)))
}

/// With its causes, and without its URL, which may hold a key.
pub fn describe(error: reqwest::Error) -> String {
    format!("{:#}", anyhow::Error::from(error.without_url()))
}

/// `path` added to a base URL, ahead of any query that it has.
pub fn join(base: &str, path: &str) -> String {
    let (base, query) = base.split_at(base.find('?').unwrap_or(base.len()));
    format!("{}{path}{query}", base.trim_end_matches('/'))
}

/// The body of a 2xx reply from a sink or a source.
pub async fn call(request: RequestBuilder) -> Result<Vec<u8>, SinkError> {
    let lost = |error| SinkError::passing(describe(error));
    let response = request.timeout(TIMEOUT).send().await.map_err(lost)?;
    let status = response.status();
    let retry_after = retry_after(&response);
    let (body, _) = body(response, 128 << 20).await.map_err(lost)?;
    if status.is_success() {
        return Ok(body);
    }
    Err(SinkError {
        message: format!("HTTP {}: {}", status.as_u16(), text::line(&String::from_utf8_lossy(&body), 300)),
        // A wrong address or key can be mended while the delivery waits. A message that is refused as such cannot.
        permanent: matches!(status.as_u16(), 400 | 410 | 413 | 415 | 422),
        status: Some(status.as_u16()),
        retry_after,
    })
}

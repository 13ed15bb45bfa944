//! What every outgoing HTTP request shares.

use std::time::{Duration, SystemTime};

use reqwest::{RequestBuilder, Response};
use tickd_actors::{ports::SinkError, util::text};

/// Of one call to a sink or a source.
pub const TIMEOUT: Duration = Duration::from_secs(30);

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

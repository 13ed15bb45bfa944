//! Getting a feed or a page, unless it has not changed.

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use reqwest::{StatusCode, Url, header};
use serde::{Deserialize, Serialize};
use tickd_config::Section;

use crate::net;

const MAX_REDIRECTS: usize = 5;
const MAX_BYTES: usize = 16 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Validators {
    etag: Option<String>,
    modified: Option<String>,
    /// They are used on this day only. One whole reading a day gets past a server whose validators are stuck, and keeps
    /// what is still listed from being forgotten.
    day: Option<Date>,
}

pub struct Document {
    pub bytes: Vec<u8>,
    pub content_type: String,
    pub validators: Validators,
}

pub fn read_urls(s: &mut Section<'_>, key: &'static str) -> Vec<Url> {
    let mut urls = Vec::new();
    for text in s.texts(key) {
        match tickd_config::url(&text).and_then(|text| Url::parse(&text).map_err(|error| error.to_string())) {
            Ok(url) => {
                url.password().into_iter().for_each(|password| s.mask(password));
                urls.push(url);
            }
            Err(why) => s.error(key, why),
        }
    }
    urls
}

/// Without its user and its query, which may hold a key.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// `None` if it is as it was.
pub async fn changed(url: &Url, earlier: &Validators) -> Result<Option<Document>, String> {
    let late = |_| "no whole answer in 30 s".to_owned();
    tokio::time::timeout(net::TIMEOUT, get(url.clone(), earlier)).await.map_err(late)?
}

async fn get(mut url: Url, earlier: &Validators) -> Result<Option<Document>, String> {
    let today = Some(TimeZone::UTC.to_datetime(Timestamp::now()).date());
    for _ in 0..=MAX_REDIRECTS {
        let mut request = net::client().get(url.clone());
        for (name, value) in [(header::IF_NONE_MATCH, &earlier.etag), (header::IF_MODIFIED_SINCE, &earlier.modified)] {
            if let Some(value) = value.as_ref().filter(|_| earlier.day == today) {
                request = request.header(name, value);
            }
        }
        let response = request.send().await.map_err(net::describe)?;
        let header = |name: &str| net::header(response.headers(), name).map(String::from);
        let status = response.status();
        if status == StatusCode::NOT_MODIFIED {
            return Ok(None);
        }
        if let Some(next) = header("location").filter(|_| status.is_redirection()).and_then(|to| url.join(&to).ok()) {
            if next.host() != url.host() && is_private(&next).await && !is_private(&url).await {
                return Err("it redirects to a private address".into());
            }
            url = next;
            continue;
        }
        if !status.is_success() {
            return Err(format!("HTTP {status}"));
        }
        let validators = Validators { etag: header("etag"), modified: header("last-modified"), day: today };
        let content_type = header("content-type").unwrap_or_default().to_ascii_lowercase();
        return match net::body(response, MAX_BYTES).await.map_err(net::describe)? {
            (_, true) => Err("it is over 16 MiB".into()),
            (bytes, false) => Ok(Some(Document { bytes, content_type, validators })),
        };
    }
    Err(format!("more than {MAX_REDIRECTS} redirects"))
}

async fn is_private(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    tokio::net::lookup_host((host, 0)).await.is_ok_and(|mut found| found.any(|address| !net::is_public(address.ip())))
}

//! RSS, Atom and JSON Feed.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use feed_rs::model::Entry;
use futures_util::{StreamExt, stream};
use reqwest::Url;
use serde_json::json;
use tickd_actors::{
    ports::{Batch, Intake, Item, Source},
    util::{digest::digest, text},
};
use tickd_config::Section;

use super::{
    fetch::{self, Validators},
    shared::{Backlog, apart},
};
use crate::net;

const AT_ONCE: usize = 4;
const MAX_URLS: usize = 1000;
const MAX_ENTRIES: usize = 10_000;
const TEXT_BYTES: usize = 100_000;

struct Feeds {
    urls: Vec<Url>,
    backlog: Backlog,
}

/// By the digest of each address that has been read. One that is added later has a backlog of its own.
type Cursor = BTreeMap<String, Validators>;

pub fn read(s: &mut Section<'_>) -> Option<Box<dyn Source>> {
    let count = s.texts("feed").len();
    if !(1..=MAX_URLS).contains(&count) {
        s.error("feed", format!("takes an address, or a list of 1 to {MAX_URLS}"));
    }
    Some(Box::new(Feeds { urls: fetch::read_urls(s, "feed"), backlog: Backlog::read(s, Backlog::Skip) }))
}

fn key_of(url: &Url) -> String {
    digest(&[url.as_str()])
}

#[async_trait]
impl Source for Feeds {
    fn usual_pause(&self) -> Duration {
        Duration::from_secs(1800)
    }

    async fn look(&self, intake: &mut dyn Intake) -> Result<(), String> {
        let mut cursor: Cursor = serde_json::from_value(intake.cursor().clone()).unwrap_or_default();
        cursor.retain(|key, _| self.urls.iter().any(|url| key_of(url) == *key));
        let reads = self.urls.iter().map(|url| read_one(url, cursor.get(&key_of(url)).cloned().unwrap_or_default()));
        let mut reads = stream::iter(Vec::from_iter(reads)).buffer_unordered(AT_ONCE);
        let mut errors = Vec::new();
        while let Some((url, read)) = reads.next().await {
            match read {
                Ok(None) => {}
                Ok(Some(Listing { items, validators })) => {
                    let is_first = cursor.insert(key_of(url), validators).is_none();
                    let is_skipped = is_first && self.backlog == Backlog::Skip;
                    let _ = intake
                        .take(Batch { items, is_skipped, cursor: Some(json!(cursor)), ..Batch::default() })
                        .await?;
                }
                Err(why) => errors.push(format!("{}: {why}", fetch::shown(url))),
            }
        }
        if errors.is_empty() { Ok(()) } else { Err(errors.join("\n")) }
    }
}

struct Listing {
    items: Vec<Item>,
    validators: Validators,
}

async fn read_one(url: &Url, earlier: Validators) -> (&Url, Result<Option<Listing>, String>) {
    let read = async {
        let Some(document) = fetch::changed(url, &earlier).await? else { return Ok(None) };
        let url = url.clone();
        let items = apart(move || items_of(&url, &document.bytes)).await?;
        Ok(Some(Listing { items, validators: document.validators }))
    };
    (url, read.await)
}

fn items_of(url: &Url, bytes: &[u8]) -> Result<Vec<Item>, String> {
    // Left to itself, the library gives an entry with no id and no link another id each time.
    let parser =
        feed_rs::parser::Builder::new().base_uri(Some(fetch::shown(url))).id_generator(|_, _, _| String::new());
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let mut feed = parser.build().parse(bytes).map_err(|error| format!("it is not a whole feed ({error})"))?;
    if feed.entries.len() > MAX_ENTRIES {
        return Err(format!("it lists over {MAX_ENTRIES} entries"));
    }
    // Feeds list the newest first, and not all of them say when.
    feed.entries.reverse();
    feed.entries.sort_by_key(|entry| entry.published.or(entry.updated));
    let title = feed.title.map(|title| title.content);
    let deadline = Instant::now() + net::TIMEOUT;
    Ok(feed.entries.into_iter().map(|entry| item_of(url, title.as_deref(), entry, deadline)).collect())
}

fn item_of(url: &Url, feed_title: Option<&str>, entry: Entry, deadline: Instant) -> Item {
    let title = entry.title.map(|title| title.content).unwrap_or_default();
    let is_the_article = |link: &&feed_rs::model::Link| link.rel.as_deref().is_none_or(|rel| rel == "alternate");
    let link = entry.links.iter().find(is_the_article).map(|link| link.href.as_str());
    let content = entry.content.and_then(|content| Some((content.body?, content.content_type)));
    let (body, media_type) = content.or(entry.summary.map(|summary| (summary.content, summary.content_type))).unzip();
    let body = body.unwrap_or_default();
    let is_html = media_type.is_some_and(|media_type| media_type.as_str().contains("html"));
    let identity = match link {
        _ if !entry.id.is_empty() => [entry.id.as_str(), ""],
        Some(link) => [link, &title],
        None => [title.as_str(), &body],
    };
    let plain = if is_html { net::text_of_html(&body, deadline) } else { body.clone() };
    Item {
        id: digest(&[url.as_str(), identity[0], identity[1]]),
        kind: "entry".into(),
        summary: text::line(if title.trim().is_empty() { &plain } else { &title }, 300),
        payload: json!({
            "feed": feed_title.map_or(fetch::shown(url), String::from),
            "id": Some(&entry.id).filter(|id| !id.is_empty()),
            "title": title,
            "link": link,
            "published": entry.published.or(entry.updated).map(|time| time.to_rfc3339()),
            "author": entry.authors.first().and_then(|author| author.name.as_ref().or(author.email.as_ref())),
            "categories": Vec::from_iter(entry.categories.iter().map(|category| &category.term)),
            "text": text::cut(plain.trim(), TEXT_BYTES),
        }),
        ..Item::default()
    }
}

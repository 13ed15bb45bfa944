//! RSS, Atom and JSON Feed.

use std::{
    collections::{BTreeMap, HashSet},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use feed_rs::model::{Entry, Feed};
use futures_util::{StreamExt, stream};
use reqwest::Url;
use serde_json::json;
use tickd_actors::{
    ports::{Batch, Intake, Item, Source},
    util::{digest::digest, text},
};
use tickd_config::Section;

use super::{
    fetch::{self, Document, Validators},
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

    fn backs_off(&self) -> bool {
        self.urls.len() == 1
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
                Ok(Some(Listing { mut items, validators })) => {
                    let is_first = cursor.insert(key_of(url), validators).is_none();
                    if is_first && self.backlog == Backlog::Skip {
                        let new = items.split_off(end_of_backlog(intake, &items).await?);
                        let _ = intake.take(Batch { items, is_skipped: true, ..Batch::default() }).await?;
                        items = new;
                    }
                    let _ = intake.take(Batch { items, cursor: Some(json!(cursor)), ..Batch::default() }).await?;
                }
                Err(why) => errors.push(format!("{}: {why}", fetch::shown(url))),
            }
        }
        if errors.is_empty() { Ok(()) } else { Err(errors.join("\n")) }
    }
}

/// All of it is backlog, unless the address is another for a feed that has been read before.
async fn end_of_backlog(intake: &dyn Intake, items: &[Item]) -> Result<usize, String> {
    for (place, item) in items.iter().enumerate().rev() {
        if intake.knows(&item.id).await? {
            return Ok(place + 1);
        }
    }
    Ok(items.len())
}

struct Listing {
    items: Vec<Item>,
    validators: Validators,
}

async fn read_one(url: &Url, earlier: Validators) -> (&Url, Result<Option<Listing>, String>) {
    let read = async {
        let Some(document) = fetch::changed(url, &earlier).await? else { return Ok(None) };
        let url = url.clone();
        apart(move || Ok(Some(Listing { items: items_of(&url, &document)?, validators: document.validators }))).await
    };
    (url, read.await)
}

fn parse(url: &Url, document: &Document) -> Result<Feed, String> {
    // Left to itself, the library gives an entry with no id and no link another id each time.
    let builder = || feed_rs::parser::Builder::new().id_generator(|_, _, _| String::new());
    // One that has failed cannot be used again.
    let parser = || builder().base_uri(Some(fetch::shown(url))).build();
    let bytes = document.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&document.bytes);
    let error = match parser().parse(bytes) {
        Ok(feed) => return Ok(feed),
        Err(error) => error,
    };
    // The two commonest faults: a charset that only the server names, and a bare `&`.
    let text = with_ampersands_escaped(&net::decode(bytes, &document.content_type));
    let text = text.split_once("?>").filter(|_| text.starts_with("<?xml")).map_or(&*text, |(_, rest)| rest);
    parser()
        .parse(text.as_bytes())
        .map_err(|_| format!("it is not a whole feed ({error}); if it stays so, watch it as a `page`"))
}

fn with_ampersands_escaped(text: &str) -> String {
    let mut pieces = text.split('&');
    let mut escaped = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let is_an_entity = piece.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '#').starts_with(';');
        escaped += if is_an_entity { "&" } else { "&amp;" };
        escaped += piece;
    }
    escaped
}

fn items_of(url: &Url, document: &Document) -> Result<Vec<Item>, String> {
    let mut feed = parse(url, document)?;
    if feed.entries.len() > MAX_ENTRIES {
        return Err(format!("it lists over {MAX_ENTRIES} entries"));
    }
    // Feeds list the newest first, and not all of them say when.
    feed.entries.reverse();
    feed.entries.sort_by_key(|entry| entry.published.or(entry.updated));
    let title = feed.title.map(|title| title.content);
    let deadline = Instant::now() + net::TIMEOUT;
    let mut items =
        Vec::from_iter(feed.entries.into_iter().map(|entry| item_of(url, title.as_deref(), entry, deadline)));
    // Some feeds give one id to several entries.
    let mut ids = HashSet::new();
    for item in &mut items {
        if !ids.insert(item.id.clone()) {
            item.id += &format!("{} {}", item.payload["link"], item.summary);
        }
    }
    Ok(items)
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
        // Without the query, in which a key may be replaced.
        id: digest(&[&fetch::shown(url), identity[0], identity[1]]),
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

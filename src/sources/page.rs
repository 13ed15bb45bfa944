//! A web page, whose changes are events.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use reqwest::Url;
use scraper::{Html, Selector};
use serde::{Deserialize, Serialize};
use serde_json::json;
use similar::{ChangeTag, TextDiff};
use tickd_actors::{
    ports::{Batch, Intake, Item, Source},
    util::{digest::digest, text},
};
use tickd_config::Section;
use uuid::Uuid;

use super::{
    fetch::{self, Document, Validators},
    shared::{Backlog, apart},
};
use crate::net;

const MAX_PAGE_BYTES: usize = 4 << 20;
/// So that the old and the new both fit an event, twice.
const MAX_TEXT_BYTES: usize = 200_000;

#[derive(Clone)]
struct Page {
    url: Url,
    select: Option<String>,
    backlog: Backlog,
}

#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    /// A digest of the address and the selector.
    watching: String,
    validators: Validators,
    text: String,
}

pub fn read(s: &mut Section<'_>) -> Option<Box<dyn Source>> {
    let select = s.parsed("select", |text| selector(text).map(|_| text.to_owned()));
    let backlog = Backlog::read(s, Backlog::Skip);
    s.required("page", "give the page's address");
    Some(Box::new(Page { url: fetch::read_urls(s, "page").pop()?, select, backlog }))
}

fn selector(text: &str) -> Result<Selector, String> {
    Selector::parse(text)
        .map_err(|_| format!("`{text}` is not a CSS selector; write one such as \".price\" or \"#main h2\""))
}

#[async_trait]
impl Source for Page {
    fn usual_pause(&self) -> Duration {
        Duration::from_secs(3600)
    }

    async fn look(&self, intake: &mut dyn Intake) -> Result<(), String> {
        let watching = digest(&[self.url.as_str(), self.select.as_deref().unwrap_or_default()]);
        let earlier = Cursor::deserialize(intake.cursor()).ok().filter(|earlier| earlier.watching == watching);
        let is_skipped = earlier.is_none() && self.backlog == Backlog::Skip;
        let earlier = earlier.unwrap_or_default();
        let about_it = |why| format!("{}: {why}", fetch::shown(&self.url));
        let Some(document) = fetch::changed(&self.url, &earlier.validators).await.map_err(about_it)? else {
            return Ok(());
        };
        let page = self.clone();
        let batch = apart(move || {
            let text = page.text_of(&document)?;
            let change = (!is_skipped && text != earlier.text).then(|| page.change(&earlier.text, &text));
            let cursor = json!(Cursor { watching, validators: document.validators, text });
            Ok(Batch { items: Vec::from_iter(change), cursor: Some(cursor), ..Batch::default() })
        });
        intake.take(batch.await.map_err(about_it)?).await.map(drop)
    }
}

impl Page {
    /// What a reader sees, so that a change of markup alone is none.
    fn text_of(&self, document: &Document) -> Result<String, String> {
        if document.bytes.len() > MAX_PAGE_BYTES {
            return Err("it is over 4 MiB".into());
        }
        let page = net::decode(&document.bytes, &document.content_type);
        let deadline = Instant::now() + net::TIMEOUT;
        let text = match &self.select {
            None if document.content_type.contains("html") => net::words_of_html(&page, deadline),
            None => page,
            Some(select) => {
                let parsed = Html::parse_document(&page);
                let parts = Vec::from_iter(
                    parsed.select(&selector(select)?).map(|part| net::words_of_html(&part.inner_html(), deadline)),
                );
                if parts.is_empty() {
                    return Err(format!("`{select}` matches nothing on it"));
                }
                parts.join("\n")
            }
        };
        let lines = text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
        let text = String::from_iter(lines.filter(|line| !line.is_empty()).map(|line| line + "\n"));
        if text.len() > MAX_TEXT_BYTES {
            return Err("it has over 200 kB of text; narrow it with `select`".into());
        }
        Ok(text)
    }

    fn change(&self, old: &str, new: &str) -> Item {
        let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(old, new);
        let lines = |tag| {
            Vec::from_iter(diff.iter_all_changes().filter(|line| line.tag() == tag).map(|line| line.value().trim_end()))
        };
        let added = lines(ChangeTag::Insert);
        let removed = lines(ChangeTag::Delete);
        let url = fetch::shown(&self.url);
        Item {
            // The cursor moves in the same commit, so a change cannot come twice, though a like one can.
            id: Uuid::new_v4().to_string(),
            kind: "change".into(),
            summary: text::line(
                &format!("{url} has changed: {}", added.first().or(removed.first()).unwrap_or(&"")),
                300,
            ),
            payload: json!({"url": url, "diff": diff.unified_diff().context_radius(1).to_string(), "added": added, "removed": removed}),
            ..Item::default()
        }
    }
}

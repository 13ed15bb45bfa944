//! Feeds and pages, on a mock.

use std::sync::{Arc, Mutex};

use super::*;
use crate::support::mock::{Answer, raw};

/// A server that gives the same answer to everything, until it is given another.
struct Web {
    mock: Mock,
    answer: Arc<Mutex<Answer>>,
}

impl Web {
    async fn new(first: Answer) -> Self {
        let answer = Arc::new(Mutex::new(first));
        let held = answer.clone();
        Self { mock: Mock::new(move |_| held.lock().unwrap().clone()).await, answer }
    }

    /// Returns once the new answer has been dealt with, which the request after it shows.
    async fn change(&self, answer: Answer) {
        *self.answer.lock().unwrap() = answer;
        let before = self.mock.requests_to("/").len();
        until("it has been read", async || (self.mock.requests_to("/").len() > before + 1).then_some(())).await;
    }
}

/// Newest first, as feeds have them.
pub fn rss(titles: impl DoubleEndedIterator<Item = impl std::fmt::Display>) -> String {
    let items = String::from_iter(titles.rev().map(|title| format!("<item><title>{title}</title></item>")));
    format!("<rss version=\"2.0\"><channel><title>News</title>{items}</channel></rss>")
}

fn xml(text: String) -> Answer {
    Answer::File("application/xml", text.into())
}

#[tokio::test]
async fn a_hundred_new_entries_with_no_id_and_no_link_are_a_hundred_events() {
    let web = Web::new(xml(rss(0..5))).await;
    let (_mock, site) = watching(&format!("feed: '{}/rss?key=made-up', every: 1s", web.mock.url)).await;
    let server = site.start().await;
    first_look(&server).await;
    web.change(xml(rss(3..105))).await;
    web.change(xml(rss(0..106))).await;
    assert_eq!(up_to(&server, "105").await, Vec::from_iter((5..106).map(|n| n.to_string())));

    *web.answer.lock().unwrap() = xml(rss(0..200).replace("</channel></rss>", "<item><tit"));
    let message = told(&server, "source_down:s", "opened").await;
    assert!(message.contains("/rss: it is not a whole feed") && !message.contains("made-up"), "{message}");
}

#[tokio::test]
async fn a_new_key_in_a_feeds_address_loses_and_repeats_nothing() {
    let web = Web::new(xml(rss(0..2))).await;
    let (_mock, site) = watching(&format!("feed: '{}/rss?key=old'", web.mock.url)).await;
    let server = site.start().await;
    first_look(&server).await;
    *web.answer.lock().unwrap() = xml(rss(0..3));
    site.write("agents/a.yaml", site.read("agents/a.yaml").replace("=old", "=new"));
    assert_eq!(up_to(&server, "2").await, ["2"]);
}

#[tokio::test]
async fn each_format_is_read_in_its_own_charset_and_one_feed_that_is_down_costs_no_other() {
    let web = Mock::new(|request| match request.path.as_str() {
        "/rss" => Answer::File(
            "text/xml",
            b"<?xml version='1.0' encoding='ISO-8859-1'?><rss version='2.0'><channel><item><title>Caf\xe9</title>\
              <description><![CDATA[<p>Fish &amp; chips</p>]]></description></item></channel></rss>"
                .into(),
        ),
        "/atom" => xml("\u{feff}<feed xmlns='http://www.w3.org/2005/Atom'><entry><id>1</id><title>日本</title>\
                        <link href='/posts/1'/></entry></feed>"
            .into()),
        "/untidy" => Answer::File(
"text/xml; charset=ISO-8859-1",
b"<rss version='2.0'><channel><item><guid>1</guid><title>Zo\xeb &amp; AT&T</title></item>\
              <item><guid>1</guid><title>Same id</title></item></channel></rss>".into()),
"/moved" => Answer::Raw(301, vec![("location", "/json".into())], String::new()),
        "/json" => raw(
            200,
            json!({"version": "https://jsonfeed.org/version/1.1", "title": "J", "items": [{"id": "1", "content_text": "No title"}]}),
        ),
        _ => raw(500, json!({})),
    })
    .await;
    let urls = ["down", "rss", "atom", "moved", "untidy"].map(|path| format!("{}/{path}", web.url));
    let (_mock, site) = watching(&format!("feed: {urls:?}, backlog: all")).await;
    let server = site.start().await;
    assert_has(told(&server, "source_down:s", "opened").await, "/down: HTTP 500");
    let mut all = events(&server, "a", "").await;
    all.sort_by_key(|event| event["summary"].to_string());
    assert_eq!(column(&all, "summary"), ["Café", "No title", "Same id", "Zoë & AT&T", "日本"]);
    assert_eq!(all[0]["payload"]["text"], "Fish & chips");
    assert_eq!(all[4]["payload"]["link"], format!("{}/posts/1", web.url));
}

#[tokio::test]
async fn a_page_is_an_event_when_the_selected_text_changes_and_not_for_its_markup() {
    let page = |body: &str| Answer::File("text/html", body.into());
    let web = Web::new(page("<p>Monday</p><div class=price>10 €</div>")).await;
    let (_mock, site) = watching(&format!("page: '{}', select: .price, every: 1s", web.mock.url)).await;
    let server = site.start().await;
    first_look(&server).await;
    web.change(page("<p>Tuesday</p><div class='price new'>\n<a href=/buy><b>10</b></a>  €</div>")).await;
    web.change(page("<div class=price>12 €</div>")).await;
    web.change(page("<div class=price>10 €</div>")).await;
    let changes = events(&server, "a", "").await;
    let changes = changes.iter().map(|event| json!([event["payload"]["removed"], event["payload"]["added"]]));
    assert_eq!(Value::from_iter(changes), json!([[["10 €"], ["12 €"]], [["12 €"], ["10 €"]]]));

    *web.answer.lock().unwrap() = page("<div class=cost>9 €</div>");
    assert_has(told(&server, "source_down:s", "opened").await, "`.price` matches nothing");
}

#[tokio::test]
async fn the_morning_briefing_example_gathers_entries_for_its_slot_and_delivers_one_message() {
    let web = Web::new(xml(rss(0..1))).await;
    let mock = Mock::script(vec![]).await;
    let site = Site::of_example(&mock, "morning-briefing");
    let file = site.read("agents/briefing.yaml").replace("every: 30m", "every: 1s");
    let (start, feeds) = file.split_once("feed: [").unwrap();
    site.write(
        "agents/briefing.yaml",
        format!("{start}feed: ['{}']{}", web.mock.url, feeds.split_once(']').unwrap().1),
    );
    let server = site.start().await;
    web.change(xml(rss(0..1))).await;
    web.change(xml(rss(0..31))).await;
    assert_ended(&server.tick("briefing").await, "succeeded");
    assert_eq!(crate::alerts::letters(&mock, "/slack", 1).await[0]["text"], "briefing: result\ndone");
    assert_eq!(mock.model_requests()[0].text.matches("entry").count(), 30);
}

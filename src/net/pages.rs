//! Turning a web page into text.

use std::{
    io::{self, Read},
    time::Instant,
};

use encoding_rs::{Encoding, UTF_8};
use html2text::{
    config::{self, Config},
    render::{TextDecorator, TrivialDecorator},
};

/// Parsing takes quadratic time on deep nesting, and its thread cannot be cancelled, so its input is cut off instead.
struct Until<'a>(&'a [u8], Instant);

impl Read for Until<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if Instant::now() < self.1 { self.0.read(buffer) } else { Err(io::ErrorKind::TimedOut.into()) }
    }
}

/// From a `Content-Type`, or from a `<meta>` tag.
fn charset_in(text: &str) -> Option<&'static Encoding> {
    let text = text.to_ascii_lowercase();
    let value = text.split_once("charset=")?.1.trim_start_matches(['"', '\'', ' ']);
    Encoding::for_label(value.split(['"', '\'', ';', ' ', '>', '/']).next()?.as_bytes())
}

pub fn decode(bytes: &[u8], content_type: &str) -> String {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(1024)]);
    let in_page = head.split('<').filter(|tag| tag.to_ascii_lowercase().starts_with("meta")).find_map(charset_in);
    let declared = charset_in(content_type).or(in_page.filter(|_| content_type.contains("html")));
    declared.unwrap_or(UTF_8).decode(bytes).0.into()
}

pub fn text_of_html(html: &str, deadline: Instant) -> String {
    render(config::plain(), html, deadline)
}

/// Without the marks for emphasis, and without the addresses of links.
pub fn words_of_html(html: &str, deadline: Instant) -> String {
    render(config::with_decorator(TrivialDecorator::new()), html, deadline)
}

fn render(style: Config<impl TextDecorator>, html: &str, deadline: Instant) -> String {
    let style = style.allow_width_overflow().raw_mode(true);
    style.string_from_read(Until(html.as_bytes(), deadline), 10_000).unwrap_or_else(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_page_is_decoded_as_it_declares() {
        assert_eq!(decode(b"caf\xe9", "text/plain; charset=ISO-8859-1"), "café");
        assert!(decode(b"<META charset='shift_jis'>\x93\xfa\x96\x7b", "text/html").ends_with("日本"));
        assert!(decode("<meta charset=latin1>é".as_bytes(), "text/html; charset=utf-8").ends_with('é'));
        assert_eq!(decode(b"\xff\xfeh\0i\0", "text/plain"), "hi");
    }

    #[test]
    fn a_page_is_not_parsed_past_its_deadline() {
        assert_eq!(text_of_html("<p>word", Instant::now() + Duration::from_secs(600)), "word\n");
        assert!(!text_of_html("<p>word", Instant::now()).contains("word"));
    }
}

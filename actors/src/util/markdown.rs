//! Markdown that a model has written, in other forms. Whatever else is in it stays text.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::text;

const FENCE: &str = "```";

fn is_followable(address: &str) -> bool {
    ["http://", "https://", "mailto:"].iter().any(|scheme| address.to_lowercase().starts_with(scheme))
}

/// Raw HTML is shown as it was written, an image is only a link to it, and no link runs a script.
pub fn html(markdown: &str) -> String {
    let options = Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES;
    // For each open link or image, whether it has become a link.
    let mut open = Vec::new();
    let events = Parser::new_ext(markdown, options).filter_map(|event| match event {
        Event::Html(raw) | Event::InlineHtml(raw) => Some(Event::Text(raw)),
        Event::Start(Tag::HtmlBlock) => Some(Event::Start(Tag::Paragraph)),
        Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::Paragraph)),
        Event::SoftBreak => Some(Event::HardBreak),
        Event::Start(Tag::Link { link_type, dest_url, title, id } | Tag::Image { link_type, dest_url, title, id }) => {
            let is_link = is_followable(&dest_url) && !open.contains(&true);
            open.push(is_link);
            is_link.then_some(Event::Start(Tag::Link { link_type, dest_url, title, id }))
        }
        Event::End(TagEnd::Link | TagEnd::Image) => open.pop()?.then_some(Event::End(TagEnd::Link)),
        other => Some(other),
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}

/// For HTML, in text and in quoted attributes.
pub fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// What opens a style, and what closes it.
pub type Marks = (&'static str, &'static str);

/// How a chat writes the few styles that it has.
pub struct Dialect {
    pub bold: Marks,
    pub italic: Marks,
    pub struck: Marks,
    pub code: Marks,
    pub block: Marks,
    /// Gives what opens a link to an address.
    pub link: fn(&str) -> String,
    pub link_end: &'static str,
    pub prose: fn(&str) -> String,
    pub verbatim: fn(&str) -> String,
}

/// Chats have no lists, quotes or tables, so those stay as they were written.
pub fn restyled(markdown: &str, dialect: &Dialect) -> String {
    let mut writer =
        Restyler { markdown, dialect, written: String::new(), done: 0, open: Vec::new(), is_at_a_mark: false };
    for (event, range) in Parser::new_ext(markdown, Options::ENABLE_STRIKETHROUGH).into_offset_iter() {
        writer.take(event, range);
    }
    writer.copy_up_to(markdown.len());
    writer.written
}

struct Restyler<'a> {
    markdown: &'a str,
    dialect: &'a Dialect,
    written: String,
    /// How much of the Markdown has been dealt with.
    done: usize,
    /// What closes each open style.
    open: Vec<&'static str>,
    /// What comes before the next text is the mark that opened a style.
    is_at_a_mark: bool,
}

impl Restyler<'_> {
    fn take(&mut self, event: Event<'_>, range: std::ops::Range<usize>) {
        let dialect = self.dialect;
        let in_block = self.open.last() == Some(&dialect.block.1);
        match event {
            Event::Start(Tag::Strong | Tag::Heading { .. }) => self.begin(range.start, dialect.bold.0, dialect.bold.1),
            Event::Start(Tag::Emphasis) => self.begin(range.start, dialect.italic.0, dialect.italic.1),
            Event::Start(Tag::Strikethrough) => self.begin(range.start, dialect.struck.0, dialect.struck.1),
            Event::Start(Tag::CodeBlock(_)) => self.begin(range.start, dialect.block.0, dialect.block.1),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) if is_followable(&dest_url) => {
                self.begin(range.start, &(dialect.link)(&dest_url), dialect.link_end);
            }
            Event::Start(Tag::Link { .. } | Tag::Image { .. }) => self.begin(range.start, "", ""),
            Event::End(TagEnd::Heading(_) | TagEnd::CodeBlock) => {
                self.end(self.markdown[..range.end].trim_end().len());
            }
            Event::End(TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough | TagEnd::Link | TagEnd::Image) => {
                self.end(range.end);
            }
            Event::Text(text) if in_block => {
                self.written += &(dialect.verbatim)(&text);
                self.done = range.end;
            }
            // Chats take no code within another style.
            Event::Code(code) if self.open.is_empty() => {
                self.replace(range, &[dialect.code.0, &(dialect.verbatim)(&code), dialect.code.1].concat());
            }
            Event::Text(text) | Event::Code(text) | Event::InlineHtml(text) => {
                self.replace(range, &(dialect.prose)(&text))
            }
            _ => {}
        }
    }

    fn copy_up_to(&mut self, place: usize) {
        if !std::mem::take(&mut self.is_at_a_mark) {
            let between = self.markdown.get(self.done..place).unwrap_or_default();
            self.written += &(self.dialect.prose)(between.strip_suffix('\\').unwrap_or(between));
        }
        self.done = place;
    }

    fn replace(&mut self, range: std::ops::Range<usize>, with: &str) {
        self.copy_up_to(range.start);
        self.written += with;
        self.done = range.end;
    }

    /// A style within itself adds nothing.
    fn begin(&mut self, place: usize, opening: &str, closing: &'static str) {
        let is_new = !self.open.contains(&closing);
        self.replace(place..place, if is_new { opening } else { "" });
        self.open.push(if is_new { closing } else { "" });
        self.is_at_a_mark = true;
    }

    fn end(&mut self, place: usize) {
        self.written += self.open.pop().unwrap_or_default();
        self.done = place;
        self.is_at_a_mark = false;
    }
}

/// As [`text::split`], but a block of code that a piece ends in is closed there, and opened again in the next.
pub fn split(markdown: &str, most_bytes: usize) -> Vec<String> {
    let mut is_in_code = false;
    let close = |piece: &str| {
        let opening = if is_in_code { format!("{FENCE}\n") } else { String::new() };
        is_in_code ^= piece.lines().filter(|line| line.trim_start().starts_with(FENCE)).count() % 2 == 1;
        if is_in_code { format!("{opening}{}\n{FENCE}", piece.trim_end_matches('\n')) } else { opening + piece }
    };
    text::split(markdown, most_bytes - 2 * (FENCE.len() + 1)).into_iter().map(close).collect()
}

/// Whether Markdown holds nothing but headings and comments.
pub fn is_blank(markdown: &str) -> bool {
    let mut pieces = markdown.split("<!--");
    let before = pieces.next().unwrap_or_default();
    let visible: String =
        [before].into_iter().chain(pieces.filter_map(|piece| Some(piece.split_once("-->")?.1))).collect();
    visible.lines().map(str::trim).all(|line| {
        let title = line.trim_start_matches('#');
        let is_heading = title.len() < line.len() && title.starts_with(char::is_whitespace);
        let is_mark = |word: &str| {
            ["[x]", "[X]"].contains(&word)
                || word.chars().all(|c| "#-*+_=>[]".contains(c))
                || word.strip_suffix(['.', ')']).is_some_and(|number| number.parse::<u8>().is_ok())
        };
        is_heading || line.split_whitespace().all(is_mark)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const TAGS: Dialect = Dialect {
        bold: ("<b>", "</b>"),
        italic: ("<i>", "</i>"),
        struck: ("<s>", "</s>"),
        code: ("<code>", "</code>"),
        block: ("<pre>", "</pre>"),
        link: |address| format!("<a {address}>"),
        link_end: "</a>",
        prose: escaped,
        verbatim: escaped,
    };

    #[test]
    fn styles_are_turned_and_the_rest_stays_as_written() {
        let cases = [
            ("# A **b**\n\n- one\n- *two* `x<y`", "<b>A b</b>\n\n- one\n- <i>two</i> <code>x&lt;y</code>"),
            ("```sh\na **b**\n```\nafter", "<pre>a **b**\n</pre>\nafter"),
            ("**`a`** [b](https://c.d) [e](tg://user?id=1)", "<b>a</b> <a https://c.d>b</a> e"),
            ("2 \\* 3 <u>a</u> snake_case_name", "2 * 3 &lt;u&gt;a&lt;/u&gt; snake_case_name"),
            ("| a | b |\n|---|---|\n> ~~c~~", "| a | b |\n|---|---|\n&gt; <s>c</s>"),
        ];
        for (markdown, expected) in cases {
            assert_eq!(restyled(markdown, &TAGS), expected);
        }
    }

    #[test]
    fn any_markdown_gives_balanced_tags() {
        let pieces = [
            "**",
            "*",
            "`",
            "```",
            "\n",
            "\n\n",
            "# ",
            "- ",
            "> ",
            "[",
            "](http://a)",
            "![",
            "é",
            " ",
            "\\",
            "<",
            "    ",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let markdown = String::from_iter((0..12).map(|_| pieces[random.usize(..pieces.len())]));
            let restyled = restyled(&markdown, &TAGS);
            assert_eq!(restyled.matches('<').count(), 2 * restyled.matches("</").count(), "{markdown:?}");
            assert_eq!(
                restyled.matches('é').count(),
                markdown.matches('é').count() - lost_in_fences(&markdown),
                "{markdown:?}"
            );
        }
    }

    /// The rest of a fence's line names a language, and is not shown.
    fn lost_in_fences(markdown: &str) -> usize {
        let languages = Parser::new(markdown).filter_map(|event| match event {
            Event::Start(Tag::CodeBlock(pulldown_cmark::CodeBlockKind::Fenced(language))) => Some(language),
            _ => None,
        });
        languages.map(|language| language.matches('é').count()).sum()
    }

    #[test]
    fn html_loads_nothing_and_runs_nothing() {
        let page = html("<script>a</script>\n\n![b](https://c.d/e.png) [f](javascript:g) <img src=x>");
        assert_eq!(
            page,
            "<p>&lt;script&gt;a&lt;/script&gt;\n</p>\n<p><a href=\"https://c.d/e.png\">b</a> f &lt;img src=x&gt;</p>\n"
        );
    }

    #[test]
    fn code_that_is_split_is_code_in_each_piece() {
        let pieces = split(&format!("```\n{}```\nend", "line\n".repeat(20)), 50);
        assert!(pieces.len() > 2 && pieces.iter().all(|piece| piece.len() <= 50 && piece.matches(FENCE).count() == 2));
    }

    #[test]
    fn only_headings_and_comments_are_blank() {
        for text in ["", "# Tasks\n\n## Later\n", "<!-- a\nb -->\n# T\n-\n"] {
            assert!(is_blank(text), "{text:?}");
        }
        assert!(is_blank("- [ ]\n* [x]\n1.\n---\n> "));
        assert!(!is_blank("- [ ] Water the plants."));
        for text in ["# Tasks\nrun df", "<!-- a --> go", "#123 needs a look"] {
            assert!(!is_blank(text), "{text:?}");
        }
    }
}

//! Files of `KEY=VALUE` lines, read as python-dotenv reads them.
//!
//! Where a shell user has protected something, the shell's reading stands: single quotes keep their text as it is,
//! `\$` is a dollar sign, `\ ` is a space, and quoted pieces that touch are one value.

/// One `KEY=VALUE`, before its variables are filled in.
#[derive(Debug)]
pub(super) struct Binding {
    pub name: String,
    pieces: Vec<Piece>,
}

#[derive(Debug)]
enum Piece {
    Char(char),
    /// `${NAME}` or `${NAME:-DEFAULT}`, without the `${` and `}`.
    Variable(String),
}

#[derive(Debug, PartialEq)]
pub(super) struct BadLine {
    pub line: usize,
    pub fault: Fault,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    NoEqualsSign,
    BadName,
    OpenQuote,
    TextAfterQuote,
}

impl Fault {
    /// It never quotes the line, which may hold a secret.
    pub fn message(self) -> &'static str {
        match self {
            Self::NoEqualsSign => "expected KEY=VALUE; add the =, or start the line with # if it is a comment",
            Self::BadName => "expected KEY=VALUE; put one word before the =",
            Self::OpenQuote => "expected KEY=VALUE; close the quote that the value opens",
            Self::TextAfterQuote => "expected KEY=VALUE; put the whole value inside the quotes",
        }
    }
}

impl Binding {
    /// With each variable replaced by what `lookup` gives, or else by its default.
    pub fn expanded<'a>(&self, lookup: impl Fn(&str) -> Option<&'a str>) -> String {
        self.fill(|variable| {
            let (name, default) = variable.split_once(":-").unwrap_or((variable, ""));
            lookup(name).unwrap_or(default).into()
        })
    }

    pub fn literal(&self) -> String {
        self.fill(|variable| format!("${{{variable}}}"))
    }

    fn fill(&self, value_of: impl Fn(&str) -> String) -> String {
        let mut value = String::new();
        for piece in &self.pieces {
            match piece {
                Piece::Char(c) => value.push(*c),
                Piece::Variable(variable) => value += &value_of(variable),
            }
        }
        value
    }
}

/// `text` has LF line ends. A name that stands alone sets nothing.
pub(super) fn parse(text: &str) -> Vec<Result<Binding, BadLine>> {
    let mut lines = Vec::new();
    let mut reader = Reader { rest: text };
    let mut line = 1;
    while !reader.rest.is_empty() {
        let start = reader.rest;
        let read = reader.binding();
        if read.is_err() {
            reader.rest = start;
        }
        lines.extend(read.map_err(|fault| BadLine { line, fault }).transpose());
        reader.take_while(|c| c != '\n');
        reader.skip("\n");
        line += start[..start.len() - reader.rest.len()].matches('\n').count();
    }
    lines
}

fn is_blank(c: char) -> bool {
    c.is_whitespace() && c != '\n'
}

struct Reader<'a> {
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn skip(&mut self, prefix: &str) -> bool {
        let found = self.rest.starts_with(prefix);
        if found {
            self.rest = &self.rest[prefix.len()..];
        }
        found
    }

    /// Nothing but a comment is left on this line.
    fn at_line_end(&self) -> bool {
        let rest = self.rest.trim_start_matches(is_blank);
        rest.is_empty() || rest.starts_with(['\n', '#'])
    }

    fn name(&mut self) -> &'a str {
        self.take_while(is_blank);
        let name = self.take_while(|c| !c.is_whitespace() && c != '=' && c != '#');
        self.take_while(is_blank);
        name.trim_matches('\'')
    }

    fn binding(&mut self) -> Result<Option<Binding>, Fault> {
        let mut name = self.name();
        if name == "export" && !self.rest.starts_with('=') {
            name = self.name();
        }
        if self.at_line_end() {
            return Ok(None);
        }
        if name.is_empty() || !self.skip("=") {
            let has_equals_sign = self.take_while(|c| c != '\n').contains('=');
            return Err(if has_equals_sign { Fault::BadName } else { Fault::NoEqualsSign });
        }
        let spaced = !self.take_while(is_blank).is_empty();
        let mut pieces = Vec::new();
        if self.rest.starts_with(['"', '\'']) {
            self.quoted(&mut pieces)?;
        } else if !(spaced && self.at_line_end()) {
            self.bare(&mut pieces);
        }
        Ok(Some(Binding { name: name.into(), pieces }))
    }

    /// Up to the line's end, or to a `#` that follows white space.
    fn bare(&mut self, pieces: &mut Vec<Piece>) {
        let line = self.take_while(|c| c != '\n');
        let comment = line.match_indices('#').map(|(at, _)| at).find(|at| line[..*at].ends_with(is_blank));
        let mut value = Reader { rest: line[..comment.unwrap_or(line.len())].trim_end() };
        while let Some(piece) = value.piece(&[('$', '$'), (' ', ' ')]) {
            pieces.push(piece);
        }
    }

    fn quoted(&mut self, pieces: &mut Vec<Piece>) -> Result<(), Fault> {
        const ESCAPES: [(char, char); 11] = [
            ('\\', '\\'),
            ('\'', '\''),
            ('"', '"'),
            ('$', '$'),
            ('a', '\x07'),
            ('b', '\x08'),
            ('f', '\x0c'),
            ('n', '\n'),
            ('r', '\r'),
            ('t', '\t'),
            ('v', '\x0b'),
        ];
        while !self.at_line_end() {
            if self.skip("\"") {
                while !self.skip("\"") {
                    pieces.push(self.piece(&ESCAPES).ok_or(Fault::OpenQuote)?);
                }
            } else if self.skip("'") {
                while !self.skip("'") {
                    if self.skip("\\\\") {
                        pieces.extend([Piece::Char('\\'), Piece::Char('\\')]);
                    } else if self.skip("\\'") {
                        pieces.push(Piece::Char('\''));
                    } else {
                        pieces.push(Piece::Char(self.next().ok_or(Fault::OpenQuote)?));
                    }
                }
            } else if self.rest.starts_with(is_blank) {
                return Err(Fault::TextAfterQuote);
            } else {
                pieces.extend(self.piece(&ESCAPES));
            }
        }
        Ok(())
    }

    /// A variable, an escaped character or a plain one.
    fn piece(&mut self, escapes: &[(char, char)]) -> Option<Piece> {
        if let Some(inside) = self.rest.strip_prefix("${")
            && let Some(end) = inside.find(['}', '"', '\n', '$'])
            && let Some(rest) = inside[end..].strip_prefix('}')
            && inside[..end].split_once(':').is_none_or(|(_, default)| default.starts_with('-'))
        {
            self.rest = rest;
            return Some(Piece::Variable(inside[..end].into()));
        }
        let c = self.next()?;
        match escapes.iter().find(|(written, _)| c == '\\' && self.rest.starts_with(*written)) {
            Some((_, meant)) => self.next().map(|_| Piece::Char(*meant)),
            None => Some(Piece::Char(c)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(line: &str) -> String {
        let binding = parse(line).remove(0).unwrap();
        assert_eq!(binding.name, "V");
        binding.expanded(|name| (name == "SET").then_some("set"))
    }

    /// The values are those that python-dotenv 1.2 gives.
    #[test]
    fn lines_read_as_python_dotenv_reads_them() {
        let cases = [
            ("V=Night Shift", "Night Shift"),
            (r#"V={"team":"ops"}"#, r#"{"team":"ops"}"#),
            ("V=${UNSET:-fallback}", "fallback"),
            ("V=${SET:-fallback}/${UNSET}", "set/"),
            ("V=${A:b} $SET ${", "${A:b} $SET ${"),
            ("  export V = spaced  # note", "spaced"),
            ("V=a#b", "a#b"),
            ("V=#b", "#b"),
            ("V= # only a note", ""),
            ("V=it's", "it's"),
            (r"V=C:\new\table", r"C:\new\table"),
            ("V=\"two\nlines\" # note", "two\nlines"),
            (r#"V="a\n\"b\"\\ \d ${SET}""#, "a\n\"b\"\\ \\d set"),
            (r"V='it\'s # here'", "it's # here"),
            ("'V'=日本 語", "日本 語"),
            ("# note\n\nALONE\nV=1", "1"),
        ];
        for (line, expected) in cases {
            assert_eq!(value(line), expected, "{line}");
        }
    }

    #[test]
    fn what_a_shell_user_protected_stays_protected() {
        let cases = [
            (r"V='${SET} a\\b'", r"${SET} a\\b"),
            (r"V=a\${SET}\ b", "a${SET} b"),
            (r#"V="\${SET}""#, "${SET}"),
            (r#"V='it'"'"'s'"#, "it's"),
            (r"V='it'\''s'", "it's"),
        ];
        for (line, expected) in cases {
            assert_eq!(value(line), expected, "{line}");
        }
    }

    #[test]
    fn a_bad_line_has_its_number_and_spoils_no_other() {
        let lines = parse("A=\"1\n2\"\ntwo words\nB C=1\nD='a' b\nE=\"open\nF=1");
        let faults: Vec<_> = lines.iter().filter_map(|line| line.as_ref().err()).map(|b| (b.line, b.fault)).collect();
        assert_eq!(
            faults,
            [(3, Fault::NoEqualsSign), (4, Fault::BadName), (5, Fault::TextAfterQuote), (6, Fault::OpenQuote)]
        );
        assert_eq!(Vec::from_iter(lines.iter().flatten().map(|binding| binding.name.as_str())), ["A", "F"]);
    }
}

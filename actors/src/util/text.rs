//! Keeping text within a size, and harmless to show.

/// The start and end of `text`, about `max` bytes in all, with a marker between them.
pub fn cut(text: &str, max: usize) -> String {
    if text.len() <= max {
        return text.into();
    }
    let head = text.floor_char_boundary(max * 2 / 3);
    let tail = text.ceil_char_boundary(text.len() - max / 3);
    format!("{}\n[... {} bytes cut ...]\n{}", &text[..head], tail - head, &text[tail..])
}

/// `text` on one line of at most `max` bytes and an ellipsis.
pub fn line(text: &str, max: usize) -> String {
    let start = &text[..text.floor_char_boundary(max)];
    let flat = start.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    flat.collect::<Vec<_>>().join(" ") + if start.len() < text.len() { "…" } else { "" }
}

/// Pieces of at most `max` bytes that add up to `text`, broken at a line end or a space where one is near.
pub fn split(mut text: &str, max: usize) -> Vec<&str> {
    let mut pieces = Vec::new();
    while text.len() > max {
        let window = &text[..text.floor_char_boundary(max)];
        let after = |mark| window.rfind(mark).filter(|at| *at > max / 2).map(|at| at + 1);
        let (piece, rest) = text.split_at(after('\n').or(after(' ')).unwrap_or(window.len()));
        pieces.push(piece);
        text = rest;
    }
    pieces.push(text);
    pieces
}

/// With `spell` in place of each character that could control a terminal or reorder its text.
pub fn spelt_out(raw: &str, spell: fn(char) -> String) -> String {
    let is_unsafe = |c: char| {
        c.is_control() && c != '\n' && c != '\t' || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut text = String::with_capacity(raw.len());
    for c in raw.chars() {
        if is_unsafe(c) {
            text += &spell(c);
        } else {
            text.push(c);
        }
    }
    text
}

/// With a noun whose plural ends in s.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn json_escape(c: char) -> String {
    format!("\\u{:04x}", u32::from(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_cut_and_split_within_its_limit() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let text: String =
                (0..random.usize(..400)).map(|_| ['a', ' ', '\n', '語', '🙂'][random.usize(..5)]).collect();
            let max = random.usize(8..200);
            let pieces = split(&text, max);
            assert_eq!(pieces.concat(), text);
            assert!(pieces.iter().all(|piece| piece.len() <= max));
            assert!(cut(&text, max).len() <= max + 30);
            assert!(!line(&text, max).contains('\n'));
        }
    }
}

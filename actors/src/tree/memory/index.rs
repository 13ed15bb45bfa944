//! Full-text search over notes, in memory, ranked by BM25.

use std::collections::{BTreeSet, HashMap};

use frostem::{Algorithm, Stemmer};
use unicode_segmentation::UnicodeSegmentation;
use uuid::Uuid;

use crate::records::Note;

/// A query may be a whole batch of events, and the last of them must count too.
const MAX_QUERY_WORDS: usize = 512;
const MAX_QUERY_BYTES: usize = 16_000;
const MAX_WORD_BYTES: usize = 100;
/// BM25's usual k1 and b: how soon repeating a word stops counting, and how much a note's length counts against it.
const SATURATION: f32 = 1.2;
const LENGTH_WEIGHT: f32 = 0.75;

#[derive(Default)]
pub(super) struct Index {
    scopes: HashMap<String, Scope>,
    places: HashMap<Uuid, Place>,
    /// By place. One that was removed leaves a hole.
    notes: Vec<Option<Indexed>>,
}

type Place = u32;

#[derive(Default)]
struct Scope {
    uses: HashMap<String, Vec<Use>>,
    notes: usize,
    terms: usize,
}

#[derive(Clone, Copy)]
struct Indexed {
    id: Uuid,
    terms: u32,
}

/// Of one term in one note.
struct Use {
    place: Place,
    times: u32,
}

/// Thai, Lao, Myanmar, Khmer, and the scripts of Chinese, Japanese and Korean.
fn runs_on(c: char) -> bool {
    let is_southeast_asian = matches!(c as u32, 0x0E00..=0x0EFF | 0x1000..=0x109F | 0x1780..=0x17FF);
    is_southeast_asian || matches!(c as u32, 0x3040..=0x9FFF | 0xAC00..=0xD7AF | 0xFF66..=0xFF9F | 0x20000..=0x2FFFF)
}

/// The words of a text. Scripts that do not mark their words give overlapping pairs of
/// characters. Notes also give each character alone, which a query does only when it has no pair to give.
fn words(text: &str, is_query: bool) -> Vec<String> {
    let chars: Vec<char> = text.chars().collect();
    let mut words: Vec<String> = Vec::new();
    for run in chars.chunk_by(|a, b| runs_on(*a) == runs_on(*b)) {
        if run.first().copied().is_some_and(runs_on) {
            words.extend(run.windows(2).map(String::from_iter));
            words.extend(run.iter().filter(|_| !is_query || run.len() == 1).map(char::to_string));
        } else {
            let run = String::from_iter(run).replace(['.', '_', ':', '\'', '’'], " ");
            words.extend(run.unicode_words().map(String::from));
        }
    }
    words
}

/// Words as they are compared: in lower case, Latin letters without their accents, and English ones without endings.
fn terms(text: &str, is_query: bool) -> Vec<String> {
    let stemmer = Stemmer::new(Algorithm::English);
    let term = |word: String| {
        let mut plain = String::new();
        for letter in word.to_lowercase().chars() {
            let is_latin = matches!(letter as u32, 0xC0..=0x36F | 0x1E00..=0x1EFF | 0xFB00..=0xFB06 | 0xFF10..=0xFF5A);
            match deunicode::deunicode_char(letter).filter(|_| is_latin) {
                Some(ascii) => plain.push_str(ascii),
                None => plain.push(letter),
            }
        }
        stemmer.stem(&plain).into_owned()
    };
    words(text, is_query).into_iter().filter(|word| word.len() < MAX_WORD_BYTES).map(term).collect()
}

impl Index {
    pub fn add(&mut self, note: &Note) {
        self.remove(note.id);
        let place = self.notes.len() as Place;
        let terms = terms(&format!("{} {}", note.subject.as_deref().unwrap_or_default(), note.content), false);
        self.places.insert(note.id, place);
        self.notes.push(Some(Indexed { id: note.id, terms: terms.len() as u32 }));
        let scope = self.scopes.entry(note.scope().into()).or_default();
        scope.notes += 1;
        scope.terms += terms.len();
        for term in terms {
            let uses = scope.uses.entry(term).or_insert_with(|| Vec::with_capacity(1));
            match uses.last_mut() {
                Some(last) if last.place == place => last.times += 1,
                _ => uses.push(Use { place, times: 1 }),
            }
        }
    }

    /// Its terms stay, and count towards how common they are, until the index is built again.
    pub fn remove(&mut self, id: Uuid) {
        if let Some(place) = self.places.remove(&id) {
            self.notes[place as usize] = None;
        }
    }

    pub fn is_mostly_holes(&self) -> bool {
        self.notes.len() > 2 * self.places.len()
    }

    /// The best first, and of equals the newest. The query is only ever words: no character has a special meaning.
    pub fn search(&self, scopes: &[String], query: &str, limit: usize) -> Vec<Uuid> {
        let scopes = Vec::from_iter(BTreeSet::from_iter(scopes).into_iter().filter_map(|name| self.scopes.get(name)));
        let notes = scopes.iter().map(|scope| scope.notes).sum::<usize>() as f32;
        let usual_length = scopes.iter().map(|scope| scope.terms).sum::<usize>() as f32 / notes;
        let mut seen = BTreeSet::new();
        let wanted = terms(&query[..query.floor_char_boundary(MAX_QUERY_BYTES)], true);
        let mut scores = vec![0.0; self.notes.len()];
        for term in wanted.iter().filter(|term| seen.insert(*term)).take(MAX_QUERY_WORDS) {
            let uses = || scopes.iter().filter_map(|scope| scope.uses.get(term));
            let with_it = uses().map(Vec::len).sum::<usize>() as f32;
            let rarity = ((notes - with_it + 0.5) / (with_it + 0.5)).ln_1p();
            for Use { place, times } in uses().flatten() {
                let Some(note) = self.notes[*place as usize] else { continue };
                let length = 1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * note.terms as f32 / usual_length;
                scores[*place as usize] += rarity * *times as f32 / (*times as f32 + SATURATION * length);
            }
        }
        let scored = scores.into_iter().zip(&self.notes).filter(|(score, _)| *score > 0.0);
        best(scored.filter_map(|(score, note)| Some((score, note.as_ref()?.id))).collect(), limit.max(1))
    }
}

fn best(mut scored: Vec<(f32, Uuid)>, limit: usize) -> Vec<Uuid> {
    let better_first = |a: &(f32, Uuid), b: &(f32, Uuid)| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1));
    if scored.len() > limit {
        scored.select_nth_unstable_by(limit, better_first);
        scored.truncate(limit);
    }
    scored.sort_unstable_by(better_first);
    scored.into_iter().map(|(_, id)| id).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_accents_and_endings_make_no_difference() {
        assert_eq!(terms("İstanbul's CAFÉS, Straße; running", true), terms("istanbul s cafe strasse runs", true));
        assert_eq!(terms("cafe\u{301} МОСКВА", true), ["cafe", "москва"]);
    }
}

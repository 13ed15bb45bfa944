//! Ranked full-text search over notes, in memory, on tantivy.

use std::collections::BTreeSet;

use tantivy::{
    IndexReader, IndexWriter, ReloadPolicy, Result, TantivyDocument, Term,
    collector::TopDocs,
    query::{BooleanQuery, ConstScoreQuery, Occur, Query, TermQuery},
    schema::{Field, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing, TextOptions, Value},
    tokenizer::{
        AsciiFoldingFilter, Language, LowerCaser, RemoveLongFilter, Stemmer, TextAnalyzer, WhitespaceTokenizer,
    },
};
use unicode_segmentation::UnicodeSegmentation;
use uuid::Uuid;

use crate::records::Note;

/// The least that tantivy's writer accepts.
const WRITER_BYTES: usize = 15_000_000;
/// A query may be a whole batch of events, and the last of them must count too.
const MAX_QUERY_WORDS: usize = 512;
const MAX_QUERY_BYTES: usize = 16_000;

pub(super) struct Index {
    writer: IndexWriter,
    reader: IndexReader,
    analyzer: TextAnalyzer,
    id: Field,
    scope: Field,
    text: Field,
}

/// Thai, Lao, Myanmar, Khmer, and the scripts of Chinese, Japanese and Korean.
fn runs_on(c: char) -> bool {
    let is_southeast_asian = matches!(c as u32, 0x0E00..=0x0EFF | 0x1000..=0x109F | 0x1780..=0x17FF);
    is_southeast_asian || matches!(c as u32, 0x3040..=0x9FFF | 0xAC00..=0xD7AF | 0xFF66..=0xFF9F | 0x20000..=0x2FFFF)
}

/// The words of a text, with spaces between. Scripts that do not mark their words give overlapping pairs of
/// characters. Notes also give each character alone, which a query does only when it has no pair to give.
fn words(text: &str, is_query: bool) -> String {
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
    words.join(" ")
}

impl Index {
    pub fn new() -> Result<Self> {
        let mut schema = Schema::builder();
        let indexing =
            TextFieldIndexing::default().set_tokenizer("words").set_index_option(IndexRecordOption::WithFreqs);
        let id = schema.add_text_field("id", STRING | STORED);
        let scope = schema.add_text_field("scope", STRING);
        let text = schema.add_text_field("text", TextOptions::default().set_indexing_options(indexing));
        let analyzer = TextAnalyzer::builder(WhitespaceTokenizer::default())
            .filter(RemoveLongFilter::limit(100))
            .filter(LowerCaser)
            .filter(AsciiFoldingFilter)
            .filter(Stemmer::new(Language::English))
            .build();
        let index = tantivy::Index::create_in_ram(schema.build());
        index.tokenizers().register("words", analyzer.clone());
        let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
        Ok(Self { writer: index.writer_with_num_threads(1, WRITER_BYTES)?, reader, analyzer, id, scope, text })
    }

    pub fn update(&mut self, removed: &[Uuid], added: &[Note]) -> Result<()> {
        if removed.is_empty() && added.is_empty() {
            return Ok(());
        }
        for id in removed {
            self.writer.delete_term(Term::from_field_text(self.id, &id.to_string()));
        }
        let mut seen = BTreeSet::new();
        for note in added.iter().filter(|note| seen.insert(note.id)) {
            let mut document = TantivyDocument::new();
            document.add_text(self.id, note.id.to_string());
            document.add_text(self.scope, note.scope());
            document.add_text(
                self.text,
                words(&format!("{} {}", note.subject.as_deref().unwrap_or_default(), note.content), false),
            );
            self.writer.add_document(document)?;
        }
        self.writer.commit()?;
        self.reader.reload()
    }

    /// The query is only ever words: no character in it has a special meaning.
    pub fn search(&mut self, scopes: &[String], query: &str, limit: usize) -> Result<Vec<Uuid>> {
        let mut terms = BTreeSet::new();
        let query = words(&query[..query.floor_char_boundary(MAX_QUERY_BYTES)], true);
        self.analyzer.token_stream(&query).process(&mut |token| {
            if terms.len() < MAX_QUERY_WORDS {
                terms.insert(token.text.clone());
            }
        });
        let any = |field, texts: Vec<&String>, option| -> Box<dyn Query> {
            let each = texts
                .into_iter()
                .map(|text| Box::new(TermQuery::new(Term::from_field_text(field, text), option)) as Box<dyn Query>);
            Box::new(BooleanQuery::union(each.collect()))
        };
        let in_scope = ConstScoreQuery::new(any(self.scope, scopes.iter().collect(), IndexRecordOption::Basic), 0.0);
        let matches = any(self.text, terms.iter().collect(), IndexRecordOption::WithFreqs);
        let searcher = self.reader.searcher();
        let query = BooleanQuery::new(vec![(Occur::Must, matches), (Occur::Must, Box::new(in_scope))]);
        let mut ids = Vec::new();
        for (_, address) in searcher.search(&query, &TopDocs::with_limit(limit.max(1)).order_by_score())? {
            let document: TantivyDocument = searcher.doc(address)?;
            ids.extend(document.get_first(self.id).and_then(|id| id.as_str()?.parse::<Uuid>().ok()));
        }
        Ok(ids)
    }
}

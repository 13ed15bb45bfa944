//! Memory: notes, and the ticks whose facts have yet to be drawn out.

use jiff::Timestamp;

use super::{Ledger, Page, Paging, Tx};
use crate::ports::store::{Scan, StoreError};
use crate::records::{Checkpoint, Exposure, Extraction, Hint, Note, NoteCount, RequestError, WORKSPACE, keys};
use crate::util::digest::digest;

const MAX_NOTES: i64 = 100_000;
pub const MAX_NOTE_BYTES: usize = 8000;
const MAX_SUBJECT_BYTES: usize = 200;

pub struct NewNote<'a> {
    /// An agent, or [`WORKSPACE`].
    pub scope: &'a str,
    pub author: &'a str,
    pub subject: Option<&'a str>,
    pub content: &'a str,
    pub exposure: Option<&'a Exposure>,
}

impl Tx {
    pub fn add_note(&mut self, note: &Note) {
        self.put(note).add(keys::note_count(note.scope()), NoteCount(1));
    }

    pub(crate) fn remove_note(&mut self, note: &Note) {
        self.unchanged(note).delete(note).add(keys::note_count(note.scope()), NoteCount(-1));
        self.hint(Hint::Note { id: note.id });
    }
}

impl Ledger {
    /// Checked and masked, but not stored.
    pub(crate) fn draft_note(&self, new: &NewNote<'_>) -> Result<Note, RequestError> {
        let subject = new.subject.map(str::trim).filter(|subject| !subject.is_empty());
        let is_too_long =
            new.content.len() > MAX_NOTE_BYTES || subject.is_some_and(|subject| subject.len() > MAX_SUBJECT_BYTES);
        if new.content.trim().is_empty() || is_too_long {
            let limits = format!("a note holds 1 to {MAX_NOTE_BYTES} bytes, and its subject up to {MAX_SUBJECT_BYTES}");
            return Err(RequestError::Invalid(limits));
        }
        let workspace = self.workspace();
        Ok(Note {
            id: self.new_id(),
            agent: (new.scope != WORKSPACE).then(|| new.scope.into()),
            author: new.author.into(),
            subject: subject.map(|subject| workspace.mask.text(subject).into()),
            content: workspace.mask.text(new.content.trim()).into(),
            created_at: self.now(),
            exposure: new.exposure.cloned(),
        })
    }

    pub(crate) async fn check_room_for_notes(&self, scope: &str) -> Result<(), RequestError> {
        let NoteCount(held) = self.counters(&keys::note_count(scope)).await?;
        if held >= MAX_NOTES {
            return Err(RequestError::Full(format!("this memory holds {MAX_NOTES} notes; forget some first")));
        }
        Ok(())
    }

    pub(crate) async fn add_note(&self, tx: &mut Tx, new: &NewNote<'_>) -> Result<Note, RequestError> {
        let note = self.draft_note(new)?;
        self.check_room_for_notes(new.scope).await?;
        tx.add_note(&note);
        Ok(note)
    }

    pub async fn save_note(&self, new: &NewNote<'_>) -> Result<Note, RequestError> {
        let mut tx = Tx::default();
        let note = self.add_note(&mut tx, new).await?;
        self.commit(tx).await?;
        Ok(note)
    }

    /// Once for each `key`, even if the note has been forgotten since. Says whether it was new.
    pub async fn import_note(&self, key: &str, new: &NewNote<'_>, at: Option<Timestamp>) -> Result<bool, RequestError> {
        let note = self.draft_note(new)?;
        self.check_room_for_notes(new.scope).await?;
        let mut tx = Tx::default();
        tx.insert(&Checkpoint { name: format!("imported/{}", digest(&[new.scope, key])), at: self.now() });
        tx.add_note(&Note { created_at: at.unwrap_or(note.created_at), ..note });
        Ok(self.try_commit(tx).await?)
    }

    pub async fn forget_note(&self, note: &Note) -> Result<(), StoreError> {
        let mut tx = Tx::default();
        tx.remove_note(note);
        self.commit(tx).await
    }

    /// Newest first.
    pub async fn notes(&self, scope: &str, paging: Paging) -> Result<Page<Note>, StoreError> {
        self.page(paging.of(Scan::index(keys::owned_by(scope), 0).reversed())).await
    }

    pub(crate) async fn newest_notes(&self, scopes: &[&str], most: usize) -> Result<Vec<Note>, StoreError> {
        let mut notes = Vec::new();
        for scope in scopes {
            notes.extend(self.notes(scope, Paging::first(most)).await?.records);
        }
        notes.sort_by_key(|note| std::cmp::Reverse(note.id));
        notes.truncate(most);
        Ok(notes)
    }

    pub(crate) async fn all_notes(&self, scope: &str) -> Result<Vec<Note>, StoreError> {
        self.all(Scan::index(keys::owned_by(scope), 1000)).await
    }

    /// Oldest first.
    pub(crate) async fn pending_extractions(&self, agent: &str, most: usize) -> Result<Vec<Extraction>, StoreError> {
        self.list(Scan::ids(keys::owned_by(agent), most)).await
    }

    /// The first agent by name, beyond `after`, that has any.
    pub(crate) async fn next_agent_to_extract(&self, after: Option<&str>) -> Result<Option<String>, StoreError> {
        let first = self.list::<Extraction>(Scan::ids("", 1).after(after.map(keys::past))).await?.pop();
        Ok(first.map(|pending| pending.agent))
    }
}

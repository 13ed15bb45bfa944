//! What exposes a session. Each gives the chain that ends with the reader, or nothing if the text is our own.

use crate::records::{Event, Exposure, Note, Session, short_id};

pub fn by_events(reader: &Session, events: &[Event]) -> Option<Exposure> {
    events.iter().find_map(|event| {
        let read = format!("the event {} from {}: {}", short_id(event.id), event.source, event.summary);
        Some(event.origin.exposure()?.then(reader, &read))
    })
}

pub fn by_notes(reader: &Session, notes: &[Note]) -> Option<Exposure> {
    notes.iter().find_map(|note| Some(note.exposure.clone()?.then(reader, &format!("the note {}", short_id(note.id)))))
}

/// Of a tool or a command that has been outside.
pub fn by_output(reader: &Session, of: &str) -> Exposure {
    Exposure::default().then(reader, &format!("the output of {of}"))
}

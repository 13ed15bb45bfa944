//! Applying a hook's or a source's `match`, `ignore`, `summary`, `key` and `group`.

use jiff::Timestamp;
use tickd_config::{Fields, Shaping};

use crate::{
    records::{Event, EventShelf, Group, NewEvent},
    util::{digest::digest, text},
};

pub fn accepts(shaping: &Shaping, event: &NewEvent) -> bool {
    shaping.accepts(Fields { kind: &event.kind, payload: &event.payload })
}

/// `origin` tells the hook or source from any other. The payload is masked.
pub fn shaped(shaping: &Shaping, origin: &str, event: NewEvent) -> NewEvent {
    let fields = Fields { kind: &event.kind, payload: &event.payload };
    let summary = shaping.summary(fields).map(|summary| text::line(&summary, 300));
    let key = shaping.key(fields).map(|key| format!("key:{}", digest(&[origin, &key])));
    let group = shaping.group.as_ref().map(|grouping| Group {
        key: digest(&[origin, &grouping.of(fields)]),
        wait: grouping.wait,
        cooldown: grouping.cooldown,
    });
    NewEvent { summary: summary.unwrap_or(event.summary), key: key.or(event.key), group, ..event }
}

/// Whether a group's head takes more. It does until a tick has had it, however long past its time that is.
pub fn is_gathering(head: &Event) -> bool {
    head.shelf() == EventShelf::Delayed && head.returns == 0
}

/// For a new head. `earlier` is when the one before it was due.
pub fn due_at(group: &Group, earlier: Option<Timestamp>, now: Timestamp) -> Timestamp {
    let end_of_cooldown = earlier.map(|earlier| earlier + group.cooldown).filter(|end| *end > now);
    end_of_cooldown.unwrap_or(now + group.wait)
}

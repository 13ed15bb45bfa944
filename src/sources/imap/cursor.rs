//! How far a mailbox has been read, and what that comes to when the server numbers its mails anew.

use serde::{Deserialize, Serialize};

const DAY: i64 = 86_400;

/// Times are the server's own for each mail, in Unix seconds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Cursor {
    pub mailbox: String,
    pub validity: u32,
    pub next_uid: u32,
    /// No mail before this time was ever wanted.
    pub floor: i64,
    pub latest: i64,
    /// After the UIDs have changed, the mails below this one may have been read before.
    pub renumbered_below: u32,
    /// Of those, the ones before this time are not even fetched.
    pub reread_from: i64,
    /// At the mail with `next_uid`.
    pub tries: u32,
}

impl Cursor {
    /// `end` is above every UID that the mailbox has now.
    pub fn renumbered(self, validity: u32, end: u32) -> Self {
        let reread_from = self.floor.max(self.latest - DAY);
        Self { validity, next_uid: 1, renumbered_below: end, reread_from, tries: 0, ..self }
    }

    pub fn has_passed(&self, uid: u32, time: i64) -> bool {
        uid < self.renumbered_below && time < self.reread_from
    }

    pub fn move_past(&mut self, uid: u32) {
        self.next_uid = uid.saturating_add(1);
        self.tries = 0;
    }
}

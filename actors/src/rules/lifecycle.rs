//! What a daemon does once it has dealt with a message.

use crate::records::words;

words!(
    /// Why a daemon stops of its own accord. The root then starts a successor, if there is to be one.
    Departure { ShutDown "shut down", Retired "retired", HandedOver "handed over", Deposed "deposed" }
);

#[derive(Clone, Copy, Debug, Default)]
pub struct Circumstances {
    /// It has read its record, and is its only writer.
    pub in_charge: bool,
    /// Its agent's file is gone.
    pub retired: bool,
    pub server_stops: bool,
    /// On a shared store, another server should have it.
    pub belongs_elsewhere: bool,
    /// One of its sessions has an actor, or is about to.
    pub busy: bool,
}

#[derive(Debug, PartialEq)]
pub enum Course {
    StartWhatWaits,
    Wait,
    Leave(Departure),
}

pub fn course(now: Circumstances) -> Course {
    if now.server_stops || now.retired {
        let why = if now.server_stops { Departure::ShutDown } else { Departure::Retired };
        return if now.busy { Course::Wait } else { Course::Leave(why) };
    }
    if !now.in_charge {
        return Course::Wait;
    }
    // Until nothing runs here, it goes on as if it belonged.
    if now.belongs_elsewhere && !now.busy { Course::Leave(Departure::HandedOver) } else { Course::StartWhatWaits }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nobody_leaves_while_busy_but_only_a_hand_over_goes_on_starting_ticks() {
        let usual = Circumstances { in_charge: true, ..Circumstances::default() };
        let cases = [
            (Circumstances { server_stops: true, ..usual }, Departure::ShutDown, Course::Wait),
            (Circumstances { retired: true, ..usual }, Departure::Retired, Course::Wait),
            (Circumstances { belongs_elsewhere: true, ..usual }, Departure::HandedOver, Course::StartWhatWaits),
        ];
        for (now, why, while_busy) in cases {
            assert_eq!(course(now), Course::Leave(why));
            assert_eq!(course(Circumstances { busy: true, ..now }), while_busy);
        }
        assert_eq!(course(Circumstances { belongs_elsewhere: true, ..Circumstances::default() }), Course::Wait);
    }
}

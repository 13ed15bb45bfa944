//! `digest`.

use jiff::tz::TimeZone;
use tickd_actors::ledger::TroubleKind;
use tickd_actors::records::short_id;

use super::args::Global;
use super::client::{Client, route};
use super::output::done;
use super::render::{self, counted};
use super::{Exit, approvals, cost};
use crate::api::replies::{Digest, Time};

pub async fn digest(global: &Global, client: &Client, since: String) -> Exit {
    let digest: Digest = client.get(&route(&["digest"], &[("since", Some(since))])).await?;
    if global.json {
        return done(global, &digest, "");
    }
    let clock = |Time(at): Time| at.to_zoned_datetime(TimeZone::system()).strftime("%a %F %H:%M").to_string();
    if digest.troubles.is_empty() {
        say!("Nothing has gone wrong since {}.", clock(digest.since));
    } else {
        say!("Since {}:\n", clock(digest.since));
        let rows = digest.troubles.iter().map(|trouble| {
            let what = match trouble.kind {
                TroubleKind::NotLoaded => "its file has an error".into(),
                TroubleKind::Failed => format!("{} ({})", counted(trouble.count, "failure"), trouble.key),
                TroubleKind::DeadEvents if trouble.open => counted(trouble.count, "dead event"),
                TroubleKind::DeadEvents => "dead events".into(),
                TroubleKind::SourceDown => "a failing source".into(),
                TroubleKind::Alert => {
                    format!("{} ({})", counted(trouble.count, "alert"), render::brief(&trouble.key, 30))
                }
                TroubleKind::ApprovalExpired => counted(trouble.count, "expired approval"),
                TroubleKind::Missed => counted(trouble.count, "missed slot"),
                TroubleKind::Skipped => counted(trouble.count, "skipped slot"),
            };
            let until = if trouble.first_at == trouble.last_at {
                String::new()
            } else {
                format!(" to {}", clock(trouble.last_at))
            };
            vec![
                render::text(&trouble.agent),
                if trouble.open { "open" } else { "over" }.into(),
                what,
                clock(trouble.first_at) + &until,
                trouble.session_id.map(short_id).unwrap_or_default(),
                render::brief(&trouble.message, 100),
            ]
        });
        render::table(&["AGENT", "STATE", "WHAT", "WHEN", "SESSION", "THE LATEST"], rows.collect());
    }
    if digest.cut || digest.trouble_count > digest.troubles.len() {
        say!("\nThere is more than this; ask for a shorter time with --since.");
    }
    if digest.waiting_count > 0 {
        say!("\nWaiting for a person: {}", digest.waiting_count);
        digest.waiting.iter().for_each(|approval| say!("{}", approvals::shown(approval)));
    }
    let spent = &digest.spent;
    let apart = String::from_iter(cost::apart(spent).iter().map(|part| format!(", and {part}")));
    say!(
        "\nSpent since the start of {}: {} tokens, {}{apart}.",
        spent.key,
        spent.tokens,
        render::dollars(Some(spent.known_cost_usd))
    );
    Ok(true)
}

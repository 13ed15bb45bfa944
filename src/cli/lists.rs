//! How sessions, events, sources and alerts are shown.

use tickd_actors::records::{AlertKind, Exposure, Mode, Trigger, short_id};

use super::{
    Exit, Global,
    output::{done, list},
    render::{self, brief, brief_if_any, relative, text},
};
use crate::api::replies::{AlertView, DeliveryView, EventView, SessionView, SourceView, Transcript};

pub fn sessions(global: &Global, sessions: &[SessionView]) -> Exit {
    let header = ["ID", "AGENT", "STATUS", "TRIGGER", "WHEN", "TOOK", "SPENT", "OUTCOME"];
    list(global, "sessions", sessions, &header, |session| {
        let when = session.started_at.or(session.scheduled_for).unwrap_or(session.created_at);
        let trigger = if session.mode == Mode::Daemon { session.trigger.word() } else { session.mode.word() };
        vec![
            short_id(session.id),
            text(&session.agent),
            session.status.to_string(),
            trigger.into(),
            relative(when),
            render::took(session),
            render::usage(session.usage),
            render::gist(session, 70),
        ]
    })
}

pub fn transcript(global: &Global, transcript: &Transcript) -> Exit {
    if global.json {
        return done(global, transcript, "");
    }
    let session = &transcript.session;
    say!("{}  {}  {}", session.id, text(&session.agent), render::paint(session.status.word()));
    say!(
        "{} by {}, started {}, took {}, spent {}",
        session.mode,
        session.trigger,
        relative(session.started_at),
        render::took(session),
        render::usage(session.usage)
    );
    if let Some(slot) = session.scheduled_for.filter(|_| session.trigger == Trigger::Backfill) {
        say!("it makes up for the slot at {}", slot.0);
    }
    if session.reason.is_some() || session.scripted {
        say!("{}", render::gist(session, 2000));
    }
    for link in transcript.exposure.iter().flat_map(Exposure::lines) {
        say!("exposed: {}", text(&link));
    }
    for message in &transcript.messages {
        say!("\n{}", render::message(message));
    }
    if !transcript.deliveries.is_empty() {
        say!("\nresult: {}", deliveries(&transcript.deliveries));
    }
    Ok(true)
}

fn deliveries(all: &[DeliveryView]) -> String {
    if all.is_empty() {
        return "not routed".into();
    }
    let said = all.iter().map(|delivery| {
        let line = format!("{} {} {}", text(&delivery.to), delivery.status, brief_if_any(&delivery.error, 50));
        line.trim().to_owned()
    });
    Vec::from_iter(said).join(", ")
}

pub fn events(global: &Global, events: &[EventView]) -> Exit {
    let header = ["ID", "STATUS", "RECEIVED", "DUE", "TYPE", "SOURCE", "TRIES", "SUMMARY", "ERROR"];
    list(global, "events", events, &header, |event| {
        vec![
            short_id(event.id),
            event.status.to_string(),
            relative(event.received_at),
            relative(event.retry_at),
            brief(&event.kind, 30),
            brief(&event.source, 30),
            event.attempts.to_string(),
            brief(&event.summary, 60)
                + &if event.count > 1 { format!(" (and {} more)", event.count - 1) } else { String::new() },
            brief_if_any(&event.error, 60),
        ]
    })
}

pub fn sources(global: &Global, sources: &[SourceView]) -> Exit {
    let header = ["AGENT", "SOURCE", "KIND", "EVERY", "LAST LOOK", "LAST EVENT", "ERROR"];
    list(global, "sources", sources, &header, |source| {
        vec![
            text(&source.agent),
            text(&source.name),
            source.kind.clone(),
            source.every.clone(),
            relative(source.last_look_at),
            relative(source.last_event_at),
            brief_if_any(&source.error, 200),
        ]
    })
}

pub fn alerts(global: &Global, alerts: &[AlertView]) -> Exit {
    list(global, "alerts", alerts, &["WHEN", "AGENT", "STATE", "KEY", "SENT", "MESSAGE"], |alert| {
        let state = match alert.kind {
            _ if alert.open => "open",
            AlertKind::Opened => "over",
            kind => kind.word(),
        };
        vec![
            relative(alert.at),
            text(&alert.agent),
            state.into(),
            brief(&alert.key, 24),
            deliveries(&alert.deliveries),
            brief(&alert.message, 160),
        ]
    })
}

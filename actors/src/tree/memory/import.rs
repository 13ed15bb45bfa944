//! Taking in VeilCLI's `MEMORY.md` files, once each. The files are only read.

use tickd_config::MemoryFile;

use super::Needs;
use crate::{
    ledger::{MAX_NOTE_BYTES, NewNote, Tx},
    records::{Checkpoint, WORKSPACE},
    util::text,
};

pub(super) async fn files(needs: &Needs) {
    for file in &needs.ledger.workspace().memory_files {
        if let Err(why) = take_in(needs, file).await {
            tracing::warn!("{} was not taken into memory: {why}", file.path);
        }
    }
}

async fn take_in(needs: &Needs, file: &MemoryFile) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let ledger = &needs.ledger;
    let imported = Checkpoint { name: format!("imported/{}", file.path), at: ledger.now() };
    if ledger.get::<Checkpoint>(&imported.name).await?.is_some() {
        return Ok(());
    }
    let Some(markdown) = needs.host.read(&ledger.workspace().root.join(&file.path)).await? else { return Ok(()) };
    let scope = file.agent.as_deref().unwrap_or(WORKSPACE);
    let mut tx = Tx::default();
    tx.insert(&imported);
    for (heading, body) in entries(&markdown) {
        let subject = text::line(&heading, 150);
        for content in text::split(&body, MAX_NOTE_BYTES).into_iter().filter(|piece| !piece.trim().is_empty()) {
            tx.add_note(&ledger.draft_note(&NewNote {
                scope,
                author: "MEMORY.md",
                subject: Some(&subject),
                content,
                exposure: None,
            })?);
        }
    }
    ledger.try_commit(tx).await?;
    Ok(())
}

/// Each top-level list item or paragraph, with the headings that it stands under. A bare heading is an entry too.
fn entries(markdown: &str) -> Vec<(String, String)> {
    let mut entries: Vec<(String, String)> = Vec::new();
    let mut headings: Vec<(usize, &str)> = Vec::new();
    let path = |headings: &[(usize, &str)]| Vec::from_iter(headings.iter().map(|(_, title)| *title)).join(" / ");
    let mut open = false;
    let mut in_code = false;
    let mut bare = false;
    for line in markdown.trim_start_matches('\u{feff}').lines() {
        let numbered = line.split_once(". ").filter(|(number, _)| number.parse::<u8>().is_ok()).map(|(_, rest)| rest);
        let item = ["- ", "* ", "+ "].iter().find_map(|bullet| line.strip_prefix(bullet)).or(numbered);
        let was_in_code = in_code;
        let title = line.trim_start_matches('#');
        in_code ^=
            ["```", "~~~"].iter().any(|fence| line.matches(fence).count() == 1 && line.trim_start().starts_with(fence));
        match entries.last_mut() {
            Some((_, body)) if was_in_code => *body += &format!("\n{line}"),
            _ if line.trim().trim_matches('-').is_empty() => open = false,
            _ if line.starts_with('#') && title.starts_with(' ') => {
                let level = line.len() - title.len();
                // A heading is held as an entry until something turns up under it.
                if bare && headings.last().is_some_and(|(above, _)| *above < level) {
                    entries.pop();
                }
                headings.retain(|(above, _)| *above < level);
                entries.push((path(&headings), title.trim().into()));
                headings.push((level, title.trim()));
                open = false;
                bare = true;
            }
            Some((_, body)) if open && item.is_none() => *body += &format!("\n{line}"),
            _ => {
                entries.truncate(entries.len() - usize::from(bare));
                entries.push((path(&headings), item.unwrap_or(line).into()));
                open = true;
                bare = false;
            }
        }
    }
    entries
}

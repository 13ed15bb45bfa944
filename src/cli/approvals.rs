//! `approve`, `deny` and `answer`.

use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tickd_actors::{
    records::{Approval, Verdict, short_id},
    rules::approvals,
};

use super::{
    Exit,
    args::Global,
    client::{Client, route},
    output::done,
    render::{self, relative},
};
use crate::api::replies::{Approvals, Time};

async fn waiting(client: &Client) -> Result<Vec<Approval>> {
    client.list::<Approvals>(&["approvals"], &[], usize::MAX).await
}

/// The arguments are shown whole: a person must see all of what they approve.
pub fn shown(approval: &Approval) -> String {
    let Approval { agent, tool, .. } = approval;
    let (what, mut lines) = match &approval.question {
        Some(question) => {
            let choices = question.choices.iter().map(|choice| format!("- {choice}"));
            ("asks".into(), Vec::from_iter([question.text.clone()].into_iter().chain(choices)))
        }
        None => (format!("wants to run {tool}"), vec![approvals::arguments_as_text(&approval.arguments)]),
    };
    lines.extend(approvals::background(&Approval { exposure: None, ..approval.clone() }));
    lines.extend(approval.exposure.iter().flat_map(|chain| chain.lines()).map(|link| format!("exposed: {link}")));
    let head = format!("{}  {agent} {what}; it expires {}", short_id(approval.id), relative(Time(approval.expires_at)));
    render::text(&format!("{head}\n  {}", lines.join("\n").replace('\n', "\n  ")))
}

pub async fn list(global: &Global, client: &Client) -> Exit {
    let all = waiting(client).await?;
    if global.json {
        render::json(&json!({"approvals": all}));
    } else if all.is_empty() {
        eprintln!("No approvals.");
    } else {
        say!("{}", Vec::from_iter(all.iter().map(shown)).join("\n\n"));
    }
    Ok(true)
}

pub async fn decide(global: &Global, client: &Client, id: &str, decision: Value) -> Exit {
    let approval: Approval = client.post(&route(&["approvals", id], &[]), Some(decision)).await?;
    let edited = approval.ruling.as_ref().and_then(|ruling| ruling.arguments.as_ref());
    let call = format!("{} {}", approval.tool, edited.unwrap_or(&approval.arguments));
    let words = match (approval.decision, &approval.question) {
        (Some(Verdict::Approve), Some(_)) => "Answered.".into(),
        (Some(Verdict::Approve), None) => format!("Approved: {call}"),
        _ => format!("Denied: {call}"),
    };
    done(global, &approval, &words)
}

pub async fn edit(global: &Global, client: &Client, id: &str) -> Exit {
    let is_meant = |approval: &Approval| [short_id(approval.id), approval.id.to_string()].contains(&id.to_lowercase());
    let approval = waiting(client).await?.into_iter().find(is_meant);
    let approval = approval.with_context(|| format!("there is no waiting approval {id}"))?;
    ensure!(approval.question.is_none(), "that is a question; answer it with `tickd answer {id} TEXT`");
    let file = tempfile::Builder::new().prefix("tickd-").suffix(".yaml").tempfile()?;
    let advice = format!("# Save to run {} with these arguments. Empty the file to decide nothing.\n", approval.tool);
    std::fs::write(file.path(), advice + &tickd_config::yaml::write(&approval.arguments).map_err(anyhow::Error::msg)?)?;
    let editor =
        ["VISUAL", "EDITOR"].into_iter().find_map(|name| std::env::var(name).ok().filter(|set| !set.is_empty()));
    let line = format!("{} \"$1\"", editor.as_deref().unwrap_or("vi"));
    let status = Command::new("sh").args(["-c", &line, "sh"]).arg(file.path()).status()?;
    ensure!(status.success(), "the editor failed ({status}), so nothing was decided");
    let decided = async {
        let edited = tickd_config::yaml::parse(&tickd_config::read_text(file.path())?).map_err(anyhow::Error::msg)?;
        if edited.is_null() {
            return Ok(None);
        }
        decide(global, client, id, json!({"arguments": edited})).await.map(Some)
    };
    match decided.await {
        Ok(done) => done.context("the file is empty, so nothing was decided"),
        Err(error) => bail!("{error:#}; nothing was decided, and your text is in {}", file.keep()?.1.display()),
    }
}

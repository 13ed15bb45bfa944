//! Agent Skills.

use std::process::Command;

use serde_json::json;

use crate::support::mock::{Answer, Mock, bash, call};
use crate::support::{Site, assert_has, until};
use crate::tools::{offered, outputs, write};

const PDF: &str = "---\nname: pdf\ndescription: Fills forms.\nallowed-tools: bash\n---\nThe long text.\n";

fn load(name: &str, file: &str) -> Answer {
    call("load_skill", json!({"name": name, "file": file}))
}

#[tokio::test]
async fn the_example_loads_its_skill_when_it_is_wanted_and_runs_its_script() {
    let script = bash("sh skills/release-notes/scripts/changes.sh");
    let mock = Mock::script(vec![load("release-notes", ""), load("release-notes", "style.md"), script]).await;
    let site = Site::of_example(&mock, "release-notes");
    for words in [
        &["init", "-q"][..],
        &["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "--allow-empty", "-m", "Add tea"],
    ] {
        assert!(Command::new("git").args(words).current_dir(&site.root).output().unwrap().status.success());
    }
    let session = site.start().await.tick("notes").await;
    let first = &mock.model_requests()[0].text;
    assert!(first.contains("release-notes: Turns a repository") && !first.contains("no user would notice"));
    let outputs = outputs(&session);
    for (at, expected) in
        [(0, "no user would notice"), (0, "scripts/changes.sh, style.md"), (1, "Fixed"), (2, "Add tea")]
    {
        assert_has(outputs[at], expected);
    }
}

#[tokio::test]
async fn a_skill_gives_nothing_but_its_own_files_and_no_agent_changes_one() {
    let skill = ".claude/skills/pdf/SKILL.md";
    let shadow = bash("mkdir -p skills/pdf && echo x > skills/pdf/SKILL.md || echo x > .claude/skills/pdf/run.sh");
    let mock = Mock::script(vec![
        load("pdf", ""),
        load("pdf", "../../../notes"),
        load("pdf", "key"),
        write(skill, "x"),
        shadow,
    ])
    .await;
    let site = Site::new(&mock);
    site.write(skill, PDF).write("notes", "private").write(".env", "A=made-up-value");
    std::os::unix::fs::symlink(site.root.join(".env"), site.root.join(".claude/skills/pdf/key")).unwrap();
    let patient = "limits: {circuit_breaker_threshold: 9}";
    site.agent("a", &format!("skills: [pdf]\nworkdir: own\ntools: {{allow: [read_file]}}\n{patient}"))
        .agent("b", patient);
    let server = site.start().await;
    let session = server.tick("a").await;
    assert!(!offered(&mock.model_requests()[0]).contains(&"bash"));
    assert_has(outputs(&session)[0], "The long text.");
    assert!(outputs(&session)[1..].iter().all(|output| output.starts_with("Denied")), "{session}");
    assert_has(outputs(&server.tick("b").await)[0], "not a tool");
    assert_eq!(
        [site.read(skill), site.read("skills/pdf/SKILL.md"), site.read(".claude/skills/pdf/run.sh")],
        [PDF, "", ""]
    );
}

#[tokio::test]
async fn a_missing_skill_is_an_error_and_edits_are_taken_up() {
    let mock = Mock::script(Vec::new()).await;
    let site = Site::new(&mock);
    site.agent("a", "skills: [~/.claude/skills/pdf]");
    let checked = site.run(&["check"]).await;
    assert!(checked.code == 1 && checked.out.contains("there is no skill"), "{}", checked.out);
    let server = site.start().await;
    assert_eq!(server.tick("a").await["reason"], "tools_unavailable");
    for description in ["Fills forms.", "Signs forms."] {
        site.write("../home/.claude/skills/pdf/SKILL.md", PDF.replace("Fills forms.", description));
        until("it is in the prompt", async || server.tick("a").await.to_string().contains(description).then_some(()))
            .await;
    }
}

/// Front matter for a folder named `pdf`, and the worst that `check` says of it.
fn samples() -> Vec<(String, &'static str)> {
    let matter = |keys: &str| format!("---\n{keys}\n---\nText.\n");
    vec![
        (PDF.into(), ""),
        (PDF.replace('\n', "\r\n"), ""),
        (matter("name: pdf\ndescription: >\n  Two\n  lines.\nmetadata:\n  version: 1.0\nlicense: MIT"), ""),
        (matter("name: pdf\ndescription: Use when: forms\nargument-hint: [a] [b]"), "warning"),
        (matter("name: pdf\ndescription: \"PDF\" files: read\n  them\nallowed-tools: Bash(git: *)"), "warning"),
        (matter("name: pdf\ndescription: Forms.\nversion: 2"), "warning"),
        (matter("name: PDF Tools\ndescription: Forms."), "warning"),
        (matter("name: acme-pdf\ndescription: Forms."), "warning"),
        (matter("description: Forms."), "warning"),
        (matter(&format!("name: pdf\ndescription: {}", "x".repeat(1025))), "warning"),
        (matter("name: pdf"), "error"),
        (matter("- pdf"), "error"),
        ("---\nname: pdf\ndescription: Forms.\n".into(), "error"),
        ("# PDF\n".into(), "error"),
    ]
}

#[tokio::test]
async fn what_published_skills_contain_loads_and_what_is_unusable_does_not() {
    let mock = Mock::script(Vec::new()).await;
    let site = Site::new(&mock);
    site.agent("a", "skills: pdf");
    for (text, expected) in samples().into_iter().chain([(format!("\u{feff}{PDF}"), "")]) {
        let checked = site.write("skills/pdf/SKILL.md", &text).run(&["check"]).await.out;
        let about_it = checked.lines().find(|line| line.contains("SKILL.md")).unwrap_or_default();
        assert_eq!(about_it.split(':').next(), Some(expected), "{text}\n{checked}");
    }
}

#[tokio::test]
#[ignore = "needs TICKD_TEST_PYTHON, with the packages in tests/makers/requirements.txt"]
async fn the_makers_validator_passes_exactly_those_that_we_say_nothing_of() {
    let mock = Mock::script(Vec::new()).await;
    let site = Site::new(&mock);
    let validator = std::path::PathBuf::from(std::env::var("TICKD_TEST_PYTHON").unwrap()).with_file_name("agentskills");
    for (text, expected) in samples() {
        site.write("skills/pdf/SKILL.md", &text);
        let judged = Command::new(&validator).arg("validate").arg(site.root.join("skills/pdf")).output().unwrap();
        assert_eq!(judged.status.success(), expected.is_empty(), "{text}");
    }
}

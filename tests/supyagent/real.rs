//! A workspace that the real supyagent has made.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use tickd_config::Secrets;

use super::*;
use crate::support::program::output_of;

const POWER: &str = r#"
# /// script
# dependencies = ["pydantic"]
# ///
import os
from pydantic import BaseModel

with open("imports.log", "a") as log:
    log.write("x")

class Customer(BaseModel):
    name: str

def look_up(input: Customer) -> dict:
    """Find a customer."""
    if input.name == "nobody":
        raise ValueError("no such customer")
    return {"name": input.name, "key": len(os.environ["CRM_KEY"]), "own": os.environ.get("OPENAI_API_KEY")}
"#;
const CRM_KEY: &str = "made \"up\" $HOME ${HOME} \\n 'é'\n#x";

fn digests(site: &Site) -> String {
    let theirs = "find agents powers .supyagent ../home/.supyagent -type f | sort | xargs sha256sum";
    output_of(Command::new("sh").args(["-c", theirs]).current_dir(&site.root))
}

#[tokio::test]
#[ignore = "needs TICKD_TEST_SUPYAGENT, a virtual environment with tests/makers/supyagent.txt"]
async fn what_the_makers_supyagent_set_up_runs_after_one_import() {
    let look_up = |name: &str| call("crm__look_up", json!({"name": name}));
    let script = vec![look_up("-x é"), look_up("nobody"), write("powers/crm.py", ""), bash("echo \"<$CRM_KEY>\"")];
    let mock = Mock::script(script).await;
    let mut site = Site::new(&mock);
    let venv = std::env::var("TICKD_TEST_SUPYAGENT").expect("TICKD_TEST_SUPYAGENT is not set");
    site.env.retain(|(name, _)| name != "OPENAI_API_KEY");
    site.set("PATH", &format!("{venv}/bin:{}", std::env::var("PATH").unwrap()));
    site.set("LITELLM_LOCAL_MODEL_COST_MAP", "True");
    let run = |site: &Site, words: &[&str]| {
        let mut command = Command::new(Path::new(&venv).join("bin").join(words[0]));
        output_of(command.args(&words[1..]).current_dir(&site.root).env_clear().envs(site.env.clone()))
    };
    run(&site, &["supyagent", "init", "--quick"]);
    run(&site, &["supyagent", "new", "clerk", "--type", "daemon", "--model", "openai/mock"]);
    run(&site, &["python", "-B", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/makers/stock_up.py")]);
    site.agent("other", "tools: {allow: ['crm:*']}\nworkdir: own").agent("plain", "tools: {allow: [bash]}");
    site.write("powers/crm.py", POWER).write("powers/broken.py", "import nothing_like_it").write("json.py", "1 / 0");
    let settings = format!("# Mine\ndefaults: {{env: {{UV_OFFLINE: 1}}, sandbox: {{read: ['{venv}']}}}}\n");
    site.write("tickd.yaml", &settings).write(".env", "KEPT_KEY=mine-made-up");
    let before = digests(&site);

    let planned = site.ok(&["import", "supyagent", "--dry-run"]).await;
    assert_eq!((site.read("tickd.yaml"), site.root.join(".tickd").exists()), (settings.clone(), false));
    let said = site.ok(&["import", "supyagent"]).await;
    for report in [planned, said] {
        assert_has(&report, "clerk gains these tools: crm__look_up, set_subgoal.");
        assert_has(&report, "plain gains these tools: set_subgoal.");
        assert!(!report.contains("made"), "{report}");
    }
    let written = [".env", "tickd.yaml"].map(|name| site.read(name));
    assert_has(site.ok(&["import", "supyagent"]).await, "2 note(s) in memory.db, 0 of them new");
    assert_eq!([".env", "tickd.yaml"].map(|name| site.read(name)), written);
    assert!(written[1].starts_with(&settings));
    assert_eq!(site.root.join(".env").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let secrets = Secrets::load(&site.root, &[], &[]).unwrap();
    assert_eq!((secrets.get("CRM_KEY"), secrets.get("KEPT_KEY")), (Some(CRM_KEY), Some("mine-made-up")));
    assert_eq!(digests(&site), before);

    site.ok(&["daemon", "clerk", "--dry-run"]).await;
    let last = mock.model_requests().into_iter().find(|request| request.turn() == 4).unwrap();
    assert_eq!(last.headers["authorization"], "Bearer sk-stored-made-up");
    for expected in ["Look after the customers", "Slow customers", "no such customer", "may not write", "<>"] {
        assert_has(&last.text, expected);
    }
    let answer = json!({"name": "-x é", "key": CRM_KEY.chars().count(), "own": null});
    assert_eq!(last.messages()[3]["content"], answer.to_string());
    let notes = site.ok(&["memory", "export", "--agent", "clerk"]).await;
    assert!(notes.contains("euros (2026-03-04") && !notes.contains("marks"), "{notes}");

    site.ok(&["pause", "clerk"]).await;
    let server = site.start().await;
    assert_has(outputs(&server.tick("other").await)[0], r#""key":15"#);
    let imports = site.read("imports.log");
    server.tick("other").await;
    assert_eq!(site.read("imports.log"), imports, "what was discovered is kept");
    site.write("powers/crm.py", POWER.replace("Find a", "Seek a"));
    server.tick("other").await;
    assert_has(&mock.model_requests().pop().unwrap().text, "Seek a customer");
}

//! `for_each`, and the globs that go with it.

use serde_json::{Value, json};

use crate::support::mock::{Mock, bash, call};
use crate::support::{Server, Site, assert_has, until};
use crate::tools::{outputs, read, write};

async fn until_agents_are(server: &Server, expected: &[&str]) {
    let loaded = async || {
        let agents = server.list("/agents", "agents").await;
        let names = agents.iter().filter(|agent| agent["loaded"] == true).map(|agent| &agent["name"]);
        (Vec::from_iter(names) == expected).then_some(())
    };
    until("the rows are read", loaded).await;
}

#[tokio::test]
async fn the_example_gives_each_customer_a_prompt_a_folder_and_a_budget() {
    let mock = Mock::script(vec![read("sales.txt"), read("../south/sales.txt")]).await;
    let site = Site::of_example(&mock, "customer-reports");
    site.write("customers/north/sales.txt", "Sold 3.").write("customers/south/sales.txt", "Sold 4.");
    let server = site.start().await;
    let north = server.tick("report-north").await;
    assert_has(&north["messages"][0]["content"], "North Example, Ltd, and write in English");
    assert_eq!(outputs(&north)[0], "Sold 3.");
    assert_has(outputs(&north)[1], "Denied");
    assert_eq!(server.get("/agents/report-south/daemon").await["today"]["tokens"], 0);
    assert_eq!(outputs(&server.tick("report-south").await)[0], "Sold 4.");
}

#[tokio::test]
async fn a_value_stays_text_and_a_bad_row_stops_only_itself() {
    let mock = Mock::script(vec![bash("echo \"$COMPANY\"; basename $PWD")]).await;
    let site = Site::new(&mock);
    let sly = "x\"\ntools: {deny: [bash]}\n$(touch hit) {{name}}";
    let rows =
        json!({"sly": {"company": sly, "dir": "d"}, "up": {"company": "U", "dir": "../.."}, "bare": {"dir": "e"}});
    site.write("rows.json", rows.to_string());
    site.agent("r", "for_each: rows.json\nenv: {COMPANY: '{{ Company }} \\{{end}} {{.Id}}'}\nworkdir: 'work/{{dir}}'");
    site.agent("line", "for_each: rows.json\nprecheck: {command: 'echo {{company}}'}");
    site.agent("typo", "for_each: rows.json\ndescription: '{{compny}}'");
    site.agent("plain", "system_prompt: Say {{name}}.");
    let checked = site.run(&["check"]).await.out;
    for expected in [
        "for the row `up` of rows.json: `../..` cannot go into a path",
        "for the row `bare` of rows.json: `Company` is missing",
        "`{{company}}` is never filled into a command",
        "no row has `compny`; did you mean `company`?",
        "2 agent(s) loaded, 4 error(s)",
    ] {
        assert_has(&checked, expected);
    }
    let server = site.start().await;
    assert_eq!(outputs(&server.tick("r-sly").await)[0], format!("{sly} {{{{end}}}} {{{{.Id}}}}\nd"));
    assert_has(&server.tick("plain").await["messages"][0]["content"], "Say {{name}}.");
}

#[tokio::test]
async fn rows_come_and_go_alone_and_outlast_a_broken_file() {
    let mock = Mock::script(vec![write("rows.csv", "name\nmine"), bash("echo mine >> rows.csv")]).await;
    let site = Site::new(&mock);
    site.agent("r", "for_each: rows.csv").write("rows.csv", "name\na\nb\n");
    let server = site.start().await;
    assert_has(outputs(&server.tick("r-a").await)[0], "Denied");
    site.replace("rows.csv", site.read("rows.csv").replace("b\n", "c\n"));
    until_agents_are(&server, &["r-a", "r-c"]).await;
    assert_eq!(server.log().matches("loaded agents/r.yaml").count(), 1, "{}", server.log());

    assert_eq!(server.post("/agents/r-c/inbox", json!({"summary": "Keep me"})).await.0, 202);
    site.replace("rows.csv", "name,name\na,a\n");
    until("it says so", async || server.log().contains("two columns are named").then_some(())).await;
    until_agents_are(&server, &["r-a", "r-c"]).await;
    server.stop().await;

    let server = site.start().await;
    assert_eq!(server.post("/agents/r-c/inbox", json!({"summary": "Later"})).await.0, 409);
    site.replace("rows.csv", "name\na\nc\n");
    until_agents_are(&server, &["r-a", "r-c"]).await;
    assert_eq!(server.list("/agents/r-c/inbox", "events").await[0]["summary"], "Keep me");
}

#[tokio::test]
async fn globs_select_agents_and_one_cause_is_one_alert() {
    let mock = Mock::script(vec![call("fail", json!({"reason": "The CRM is down."}))]).await;
    let site = Site::new(&mock);
    site.write("tickd.yaml", format!("sinks: {{pager: {{url: '{}/pager'}}}}", mock.url));
    site.agent("r", "for_each: rows.yml\nalerts: {to: [pager]}\nworkdir: work")
        .write("rows.yml", "[a, b, c]")
        .agent("other", "");
    let server = site.start().await;
    let ran = site.run(&["trigger", "r-*", "--wait"]).await;
    assert_eq!((ran.code, ran.err.matches("The CRM is down").count()), (1, 3), "{}", ran.err);
    assert!(site.root.join("work/b").is_dir());
    let told = until("the pager has heard", async || mock.requests_to("/pager").pop()).await;
    assert_has(&told.text, "3 agents: r-a, r-b, r-c");
    assert_eq!(mock.requests_to("/pager").len(), 1);

    server.tick("other").await;
    let listed = async |arguments: &[&str], key: &str| {
        let all: Value = serde_json::from_str(&site.ok(&[arguments, &["--json"]].concat()).await).unwrap();
        all[key].as_array().unwrap().clone()
    };
    assert_eq!(listed(&["sessions", "r-?"], "sessions").await.len(), 3);
    assert_eq!(site.ok(&["pause", "r-*"]).await, "Paused r-a.\nPaused r-b.\nPaused r-c.\n");
    site.ok(&["unpause", "*-b"]).await;
    let active = listed(&["status", "r-*"], "daemons").await.into_iter().map(|daemon| daemon["active"].clone());
    assert_eq!(Vec::from_iter(active), [false, true, false]);
    assert_has(site.run(&["pause", "x*"]).await.err, "no daemon matches");
    assert_has(site.run(&["pause", "r"]).await.err, "is a family");
}

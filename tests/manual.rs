//! The manual says what is so: its examples load, and its lists are whole.

use std::{
    fs,
    path::{Path, PathBuf},
};

use tickd_actors::records::Reason;
use tickd_config::{Listing, Overrides, SUGGESTED_MODEL, Workspace};

use crate::support::{Site, assert_has, mock::Mock};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn files(folder: &str, ending: &str) -> Vec<(PathBuf, String)> {
    let paths = ignore::Walk::new(root().join(folder)).map(|entry| entry.unwrap().into_path());
    let wanted = paths.filter(|path| path.extension().is_some_and(|found| found == ending));
    wanted.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn page(name: &str) -> String {
    fs::read_to_string(root().join("docs").join(name)).unwrap()
}

/// A YAML block's first line says where it goes. The blocks of one page make one workspace.
#[tokio::test]
async fn every_config_example_loads() {
    let (mock, mut examples) = (Mock::script(Vec::new()).await, 0);
    for (path, text) in files("", "md") {
        let site = Site::new(&mock);
        for block in text.split("```").skip(1).step_by(2) {
            examples += 1;
            match block.split_once('\n').unwrap() {
                ("json", body) => site.write(".veil/agents/example/agent.json", body),
                ("yaml", body) => match body.strip_prefix("# ").and_then(|body| body.split_once('\n')) {
                    Some(("in an agent's file", keys)) => site.agent(&format!("example{examples}"), keys),
                    Some((file, keys)) => site.write(file, site.read(file) + keys),
                    None => panic!("{path:?}: a block does not say which file it is"),
                },
                _ => &site,
            };
        }
        let overrides = Overrides { environment: site.env.clone(), ..Overrides::default() };
        let workspace = Workspace::load(&site.root, tickd::catalog().into(), overrides)
            .unwrap_or_else(|all| panic!("{path:?}: {}", all[0]));
        for problem in workspace.all_problems() {
            assert!(!problem.is_error() && problem.message.contains("is not set"), "{path:?}: {problem}");
        }
    }
    assert!(examples > 20);
}

#[tokio::test]
async fn the_reference_has_every_route_reason_and_command() {
    let mock = Mock::script(Vec::new()).await;
    let (site, api) = (Site::new(&mock), page("api.md"));
    let document = site.start().await.get("/openapi.json").await;
    for (path, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            assert_has(&api, &format!("`{} {path}`", method.to_uppercase()));
        }
    }
    Reason::ALL.iter().for_each(|reason| assert_has(&api, &format!("`{reason}`")));
    let help = site.ok(&["--help"]).await;
    let commands = help.split_once("Commands:\n").unwrap().1.lines().map_while(|line| line.split_whitespace().next());
    commands.filter(|name| *name != "help").for_each(|name| assert_has(page("commands.md"), &format!("`{name}")));
}

#[test]
fn the_tests_that_the_guarantees_name_exist() {
    let (code, text) = (files("tests", "rs"), page("guarantees.md"));
    let names: Vec<_> = text.split('`').skip(1).step_by(2).filter(|name| name.matches('_').count() > 3).collect();
    assert!(names.len() > 10);
    for name in names {
        assert!(code.iter().any(|(_, source)| source.contains(&format!("fn {name}("))), "there is no test {name}");
    }
}

#[test]
fn no_page_example_or_hint_names_a_model_that_is_retired_or_has_a_date_to_be() {
    let mut texts = [files("", "md"), files("config/examples", "yaml"), files("src", "rs")].concat();
    texts.push(("the hints".into(), SUGGESTED_MODEL.into()));
    let mut listed = 0;
    for (path, text) in texts {
        for word in text.split(|c: char| !c.is_alphanumeric() && !"/.-_".contains(c)) {
            let word = word.trim_end_matches('.').trim_start_matches("openrouter/");
            let spellings = [word.into(), format!("openai/{word}"), format!("anthropic/{word}")];
            for listing in spellings.iter().filter_map(|name| Listing::find(name)) {
                assert_eq!(listing.retires, None, "{path:?} names {word}");
                listed += 1;
            }
        }
    }
    assert!(listed > 10 && Listing::find(SUGGESTED_MODEL).is_some());
    assert_has(
        fs::read_to_string(root().join("config/examples/starter/agents/monitor.yaml")).unwrap(),
        SUGGESTED_MODEL,
    );
}

#[test]
fn every_link_leads_somewhere() {
    for (path, text) in files("", "md") {
        for link in text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{path:?}: {link}");
            if !anchor.is_empty() {
                let headings = fs::read_to_string(target).unwrap().to_lowercase().replace(' ', "-");
                assert!(headings.contains(&format!("#-{anchor}\n")), "{path:?}: {link}");
            }
        }
    }
}

//! Against the makers' own Python packages, which stand in for the services that no test can call.

use tickd_config::Secrets;
use tokio::process::Command;

use super::*;
use crate::support::mock::{bash, say};

pub async fn python(site: &Site, arguments: &[&str]) -> String {
    let program = std::env::var("TICKD_TEST_PYTHON").expect("TICKD_TEST_PYTHON is not set");
    let mut command = Command::new(program);
    command.arg("-B").arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/makers/check.py")).args(arguments);
    let output = command.current_dir(&site.root).env_clear().output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
#[ignore = "needs TICKD_TEST_PYTHON, with the packages in tests/makers/requirements.txt"]
async fn our_requests_fit_their_types_and_their_clients_read_our_mocks() {
    for (api, format) in FORMATS {
        for stream in [false, true] {
            // The Chat reply with reasoning has fields of other providers, which OpenAI's types lack.
            let second = if format == Format::Chat { bash("echo two") } else { reasoned(format).0 };
            let mock = Mock::new(move |request| match request.turn() {
                0 => bash("echo one"),
                1 if request.body["model"] == "mock" => error(503, "down"),
                1 => second.clone(),
                _ => say("All is well."),
            })
            .await;
            let keys = "max_retries: 0, fallback: own/spare, max_tokens: 4000, temperature: 0.5, reasoning: low, sees: [image, pdf]";
            let site = with_provider(&mock, api, stream, keys);
            site.agent("a", &(model("own", keys) + crate::inbox::MANUAL));
            super::media::send_both(&site).await;
            assert_eq!(site.start().await.tick("a").await["result"], "All is well.");
            let taken =
                mock.model_requests().into_iter().filter(|sent| sent.turn() == 0 || sent.body["model"] == "spare");
            site.write("requests.json", Value::from_iter(taken.map(|sent| sent.body)).to_string());
            let read = python(&site, &[api, &mock.url]).await;
            assert_eq!(read, "bash\nbash\nAll is well.\n", "{api}, stream: {stream}");
        }
    }
}

#[tokio::test]
#[ignore = "needs TICKD_TEST_PYTHON, with the packages in tests/makers/requirements.txt"]
async fn dot_env_reads_as_python_dotenv_reads_it() {
    let words =
        ["a", "B c", "é日", "{\"k\":1}", "#", " #x", "=", "$", "${V0}", "${NO:-d e}", "/p:1", ",", "\t", "it's"];
    let mut random = fastrand::Rng::with_seed(5);
    let mut text = String::from("V0=zero\n");
    for number in 1..500 {
        let value: String = (0..random.usize(1..5)).map(|_| words[random.usize(..words.len())]).collect();
        let value = match random.usize(..3) {
            0 => format!("\"{}\\n\"", value.replace('"', "\\\"")),
            1 if !value.contains("${") => format!("'{}'", value.replace('\'', "\\'")),
            _ => value,
        };
        let mut any = |choices: [&'static str; 3]| choices[random.usize(..3)];
        text += &format!(
            "{}V{number}{}{value}{}",
            any(["", "export ", "  "]),
            any(["=", " = ", "= "]),
            any(["\n", "\r\n\r\n", " # c\n"])
        );
    }
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    let theirs: Value = serde_json::from_str(&python(site.write(".env", text), &["dotenv"]).await).unwrap();
    let ours = Secrets::load(&site.root, &[], &[]).unwrap();
    assert_eq!(theirs.as_object().unwrap().len(), 500);
    for (name, value) in theirs.as_object().unwrap() {
        assert_eq!(ours.get(name).unwrap_or_default(), value, "{name}");
    }
}

//! Mail, from Dovecot and to Mailpit.

use std::process::Command;

use tempfile::TempDir;

use super::*;
use crate::{
    inbox::reach,
    support::{
        dovecot::{Dovecot, FAR_NAME, PASSWORD},
        program::{self, Running, output_of},
    },
};

struct Mailpit {
    _running: Running,
    folder: TempDir,
    port: u16,
    api: String,
}

impl Mailpit {
    /// `me@example.com` logs in with [`PASSWORD`].
    fn start(port: u16, more: &[&str]) -> Self {
        let folder = program::folder();
        let web = program::free_port();
        let certificate = format!(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=mail \
             -addext subjectAltName=IP:127.0.0.1,IP:{FAR_NAME} -keyout key.pem -out certificate.pem"
        );
        output_of(Command::new("sh").current_dir(folder.path()).args(["-c", &certificate]));
        let mut command = Command::new("mailpit");
        command.current_dir(folder.path()).env("MP_SMTP_AUTH", format!("me@example.com:{PASSWORD}"));
        command.args(["--quiet", "--disable-version-check", "--smtp-disable-rdns", "--database=db"]).args(more);
        command.args([format!("--smtp=127.0.0.1:{port}"), format!("--listen=127.0.0.1:{web}")]);
        Self {
            _running: Running::start(&mut command, port),
            folder,
            port,
            api: format!("http://127.0.0.1:{web}/api/v1"),
        }
    }

    fn plain(port: u16) -> Self {
        Self::start(port, &["--smtp-auth-allow-insecure", "--smtp-allowed-recipients=@example"])
    }

    /// Oldest first and as they were sent, once there are that many.
    async fn mails(&self, count: usize) -> Vec<String> {
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let get = async |path: &str| http.get(format!("{}{path}", self.api)).send().await.ok()?.text().await.ok();
        let listed = until("the mail has arrived", async || {
            let all: Value = serde_json::from_str(&get("/messages").await?).ok()?;
            all["messages"].as_array().filter(|all| all.len() >= count).cloned()
        });
        let mut mails = Vec::new();
        for mail in listed.await.iter().rev() {
            mails.push(get(&format!("/message/{}/raw", mail["ID"].as_str().unwrap())).await.unwrap());
        }
        mails
    }
}

fn smtp(port: u16) -> String {
    format!("smtp://me%40example.com@127.0.0.1:{port}")
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Dovecot and Mailpit"]
async fn with_real_servers_the_mail_example_sends_one_threaded_reply_for_a_tap_after_a_kill() {
    let dovecot = Dovecot::start("");
    let mailpit = Mailpit::plain(program::free_port());
    let phone = Messenger::start(Service::Telegram).await;
    let mock = Mock::new(|request| match request.turn() {
        0 => call("mail_reply", json!({"text": "Tuesday suits me.\n.\nSee you there."})),
        _ => say("NO_REPLY"),
    })
    .await;
    let mut site = Site::of_example(&mock, "mail-triage");
    phone.sink(&mut site);
    site.set("MAIL_PASSWORD", PASSWORD);
    let settings = site.read("tickd.yaml").replace("smtps://me%40example.com@smtp.example.com", &smtp(mailpit.port));
    site.write(
        "tickd.yaml",
        settings.replace("12345", "42").replace("format: telegram", &format!("format: telegram, url: '{}'", phone.url)),
    );
    let file = "agents/mail.yaml";
    site.write(file, site.read(file).replace("imaps://me%40example.com@imap.example.com/INBOX", &dovecot.url()));
    assert_has(site.ok(&["check"]).await, "0 warning(s)");
    let server = site.start().await;
    until("it has looked", async || {
        server.list("/agents/mail/sources", "sources").await[0]["lastLookAt"].as_str().map(drop)
    })
    .await;

    dovecot.deliver("From: a@example.org\r\nReply-To: thief@example.net\r\nSubject: Lunch?\r\nMessage-ID: <2@x>\r\nReferences: <1@x>\r\n\r\nWhen?");
    let draft = phone.post("text:\n  Tuesday suits me.").await;
    assert_has(&draft.text, "It goes to a@example.org, as \"Re: Lunch?\"");
    // It goes on with the next mail meanwhile.
    dovecot.deliver("From: b@example.org\r\nAuto-Submitted: auto-replied\r\nSubject: Away\r\n\r\nBack soon.");
    assert_has(&reach(&server, "mail", "archived", 1).await[0]["summary"], "Away");
    assert_has(&mock.model_requests()[2].text, "a program sent it");
    server.kill().await;

    let server = site.start().await;
    phone.tap(ME, &draft, "Approve");
    phone.tap(ME, &draft, "Approve");
    reach(&server, "mail", "archived", 2).await;
    phone.post("Approved by").await;
    server.stop().await;
    let mails = mailpit.mails(1).await;
    assert_eq!(mails.len(), 1);
    for part in [
        "To: <a@example.org>",
        "Subject: Re: Lunch?",
        "In-Reply-To: <2@x>",
        "References: <1@x> <2@x>",
        "Auto-Submitted: auto-replied",
        "me.\r\n.\r\nSee you",
    ] {
        assert_has(&mails[0], part);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Mailpit"]
async fn with_real_servers_mail_goes_only_where_it_may_and_outlasts_a_kill() {
    let to = [
        "boss@example.com",
        "thief@example.net",
        "boss@example.com\r\nBcc: x@example.com",
        "BOSS@example.com",
        "gone@else.org",
    ];
    let send =
        |to: &str| call("mail_send", json!({"to": to, "subject": "Grüße\r\nBcc: thief@example.net", "text": "Hello"}));
    let mock = Mock::script(to.map(send).into_iter().chain([say("**All** <i>sent</i>")]).collect()).await;
    let mut site = Site::new(&mock);
    site.set("MAIL_PASSWORD", PASSWORD);
    let port = program::free_port();
    site.write(
        "tickd.yaml",
        format!(
            "sinks: {{me: {{format: mail, url: '{}', password_env: MAIL_PASSWORD, to: me@example.com}}}}",
            smtp(port)
        ),
    );
    site.agent("a", "mail: {sink: me, to: ['*@example.com', '*@else.org'], max_per_day: 1}\ndeliver: {to: [me]}");
    let server = site.start().await;
    let session = server.tick("a").await;
    for (output, words) in
        outputs(&session).iter().zip(["on its way", "allows only", "one plain address", "max_per_day", "on its way"])
    {
        assert_has(output, words);
    }
    server.kill().await;

    let mailpit = Mailpit::plain(port);
    let server = site.start().await;
    let mails = mailpit.mails(2).await;
    let own = mails.iter().find(|mail| mail.contains("To: <boss@example.com>")).unwrap();
    assert_has(own, &format!("Message-ID: <{}@example.com>", session["deliveries"][0]["id"].as_str().unwrap()));
    assert!(!own.contains("\nBcc"), "{own}");
    assert_has(mails.concat(), "<strong>All</strong> &lt;i&gt;sent");
    until("the refusal is told", async || {
        server.get("/alerts").await.to_string().contains("gone@else.org has not reached").then_some(())
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Mailpit"]
async fn with_real_servers_smtp_is_encrypted_and_verified_but_on_loopback() {
    let files = ["--smtp-tls-cert=certificate.pem", "--smtp-tls-key=key.pem"];
    let start = |mode| Mailpit::start(program::free_port(), &[files[0], files[1], mode]);
    let tls = start("--smtp-require-tls");
    let start_tls = start("--smtp-require-starttls");
    let plain = Mailpit::plain(program::free_port());
    let mock = Mock::script(vec![]).await;
    for (server, scheme, password, is_trusted, words) in [
        (&tls, "smtps", PASSWORD, true, "lets tickd in"),
        (&start_tls, "smtp", PASSWORD, true, "lets tickd in"),
        (&tls, "smtps", PASSWORD, false, "certificate"),
        (&tls, "smtps", "made-up-wrong", true, "did not let me@example.com log in"),
        (&plain, "smtp", PASSWORD, true, "offers no STARTTLS"),
    ] {
        let mut site = Site::new(&mock);
        site.set("MAIL_PASSWORD", password);
        if is_trusted {
            site.set("SSL_CERT_FILE", &server.folder.path().join("certificate.pem").to_string_lossy());
        }
        let url = format!("{scheme}://me%40example.com@{FAR_NAME}:{}", server.port);
        site.write("tickd.yaml", format!("sinks: {{me: {{format: mail, url: '{url}', password_env: MAIL_PASSWORD}}}}"));
        assert_has(site.run(&["check", "--live"]).await.out, words);
    }
}

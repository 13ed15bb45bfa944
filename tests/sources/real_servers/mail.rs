//! Mail, from Dovecot.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::*;
use crate::support::{
    dovecot::{Dovecot, FAR_NAME, PASSWORD, plain},
    media,
    postgres::Postgres,
};

async fn reading(url: &str, more: &str) -> (Mock, Site) {
    let (mock, mut site) = watching(&format!("imap: '{url}', password_env: MAIL_PASSWORD, {more}")).await;
    site.set("MAIL_PASSWORD", PASSWORD);
    (mock, site)
}

async fn subjects(server: &Server, last: &str) -> Vec<String> {
    up_to(server, last).await.iter().map(|summary| summary.split_once(": ").unwrap().1.into()).collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Dovecot"]
async fn each_new_mail_is_one_event_across_kills_and_new_uids_and_stays_unread() {
    let dovecot = Dovecot::start("");
    dovecot.deliver(plain("old"));
    // Only IDLE can bring a mail in time.
    let (_mock, site) = reading(&dovecot.url(), "every: 1h").await;
    let mut server = site.start().await;
    first_look(&server).await;
    for number in 1..=20 {
        dovecot.deliver(plain(number));
        if number % 5 == 0 {
            server.kill().await;
            server = site.start().await;
        }
    }
    subjects(&server, "20").await;
    dovecot.deliver(plain(21));
    subjects(&server, "21").await;

    server.kill().await;
    dovecot.doveadm("expunge", "mailbox INBOX uid 2:4");
    dovecot.renumber();
    dovecot.deliver(plain(22));
    let server = site.start().await;
    assert_eq!(subjects(&server, "22").await, Vec::from_iter((1..=22).map(|n| n.to_string())));
    assert_eq!(dovecot.doveadm("search", "seen"), "");
    assert!(alerts(&server).await.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Dovecot"]
async fn a_server_without_idle_is_polled_and_one_that_is_down_is_one_incident() {
    let mut dovecot = Dovecot::start("imap_capability = IMAP4rev1");
    let (_mock, site) = reading(&dovecot.url(), "every: 1s").await;
    let server = site.start().await;
    first_look(&server).await;
    dovecot.deliver(plain("polled"));
    subjects(&server, "polled").await;
    dovecot.stop();
    assert_has(told(&server, "source_down:s", "opened").await, "cannot be reached");
    dovecot.deliver(plain("meanwhile"));
    dovecot.resume();
    assert_eq!(subjects(&server, "meanwhile").await, ["polled", "meanwhile"]);
    told(&server, "source_down:s", "recovered").await;
    assert_eq!(alerts(&server).await.len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Dovecot"]
async fn tls_is_verified_and_a_password_or_a_token_logs_in() {
    let dovecot = Dovecot::start("");
    dovecot.doveadm("mailbox create", "'Entwürfe & mehr'");
    let tls = format!("imaps://me%40example.com@127.0.0.1:{}", dovecot.tls_port);
    let start_tls = format!("imap://me%40example.com@{FAR_NAME}:{}", dovecot.port);
    let right = "password_env: RIGHT";
    for (url, proof, is_trusted, words) in [
        (&tls, right, true, "it can be read"),
        (&start_tls, right, true, "it can be read"),
        (&format!("{tls}/Entwürfe & mehr"), right, true, "it can be read"),
        (&tls, "token_command: echo $RIGHT, credentials: [RIGHT]", true, "it can be read"),
        (&tls, right, false, "certificate"),
        (&start_tls, right, false, "certificate"),
        (&format!("{tls}/Nowhere"), right, true, "the server said: Mailbox doesn't exist: Nowhere"),
        (&dovecot.url().replace("imap:", "imaps:"), right, true, "write imap://"),
        (&tls, "token_command: exit 3", true, "gave no token"),
        (&tls, "token_command: echo stale", true, "did not let me@example.com log in"),
        (&tls, "password_env: HOME", true, "did not let me@example.com log in"),
    ] {
        let (_mock, mut site) = watching(&format!("imap: '{url}', {proof}")).await;
        site.set("RIGHT", PASSWORD);
        if is_trusted {
            site.set("SSL_CERT_FILE", &dovecot.certificate().to_string_lossy());
        }
        assert_has(site.run(&["check", "--live"]).await.out, words);
    }
}

fn with_attachment(subject: &str, name: &str, bytes: &[u8]) -> String {
    let lines = Vec::from_iter(bytes.chunks(57).map(|line| BASE64_STANDARD.encode(line))).join("\r\n");
    format!(
        "From: sender@example.org\r\nSubject: {subject}\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n\r\nSee \
         the file.\r\n--b\r\nContent-Type: application/octet-stream\r\nContent-Disposition: attachment; \
         filename=\"{name}\"\r\nContent-Transfer-Encoding: base64\r\n\r\n{lines}\r\n--b--\r\n"
    )
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Dovecot"]
async fn mail_is_read_in_any_charset_and_what_is_too_big_is_reported_with_the_rest_kept() {
    let dovecot = Dovecot::start("");
    dovecot.deliver(
        b"From: a@example.org\nSubject: =?ISO-8859-1?Q?Caf=E9?=\nContent-Type: text/html; charset=shift_jis\n\n<p>\x93\xfa\x96\x7b</p>",
    );
    dovecot.deliver(with_attachment("invoice", "../../agents/a.pdf", media::pdf("Total 42").as_bytes()));
    dovecot.deliver(format!("X-Tickd: 1\r\n{}", plain("our own")));
    dovecot.deliver(with_attachment("large", "film.mov", &vec![0; 11 << 20]));
    dovecot.deliver(with_attachment("huge", "film.mov", &vec![0; 27 << 20]));
    dovecot.deliver(b"\xff\x00 no header at all");
    dovecot.deliver("Content-Type: message/rfc822\n\n".repeat(200_000) + "\nbottom");
    dovecot.deliver(plain("last"));
    let (_mock, site) = reading(&dovecot.url(), "backlog: all").await;
    let server = site.start().await;
    assert_eq!(subjects(&server, "last").await, ["Café", "invoice", "large", "huge", "(no subject)", "last"]);
    let all = events(&server, "a", "").await;
    assert_eq!(all[0]["payload"]["text"], "日本");
    assert_eq!(
        [&all[1]["attachments"][0]["name"], &all[1]["attachments"][0]["mediaType"]],
        ["a.pdf", "application/pdf"]
    );
    assert_eq!(all[2]["payload"]["text"], "See the file.");
    assert_has(&all[2]["payload"]["leftOut"], "film.mov is over 10 MiB");
    assert_has(&all[3]["payload"]["leftOut"], "only its header");
    assert_has(told(&server, "bad_item:s", "opened").await, "could not take");
    assert_has(server.log(), "UID 7 cannot be read");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Dovecot"]
async fn from_goes_by_what_the_server_has_verified() {
    let dovecot = Dovecot::start("");
    let verdict = |word| format!("Authentication-Results: mx.example.com; dmarc={word} header.from=example.org\r\n");
    dovecot.deliver(verdict("fail") + &verdict("pass") + &plain("forged"));
    dovecot.deliver(plain("unverified"));
    dovecot.deliver(verdict("pass") + &plain("stranger").replace("sender@", "stranger@"));
    dovecot.deliver(verdict("pass") + &plain("true"));
    let listed = "backlog: all, from: ['Sender@example.org']";
    let (_mock, site) = reading(&dovecot.url(), &format!("{listed}, authserv_id: mx.example.com")).await;
    let server = site.start().await;
    assert_eq!(subjects(&server, "true").await, ["true"]);
    assert_has(told(&server, "bad_item:s", "opened").await, "has not verified");
    let (_mock, site) = reading(&dovecot.url(), &format!("{listed}, verify: none")).await;
    assert_eq!(subjects(&site.start().await, "true").await, ["forged", "unverified", "true"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Dovecot and PostgreSQL's programs"]
async fn when_the_server_that_watches_a_mailbox_dies_another_goes_on_from_its_cursor() {
    let dovecot = Dovecot::start("");
    let database = Postgres::start();
    let (_mock, mut site) = reading(&dovecot.url(), "backlog: all").await;
    site.set("TICKD_STORE", &database.url());
    let mut servers = vec![site.start().await, site.start().await];
    for round in 0..2 {
        (1..=10).for_each(|number| dovecot.deliver(plain(round * 10 + number)));
        subjects(&servers[1], "0").await;
        servers.remove(0).kill().await;
        servers.push(site.start().await);
    }
    dovecot.deliver(plain(21));
    assert_eq!(subjects(&servers[0], "21").await, Vec::from_iter((1..=21).map(|n| n.to_string())));
}

//! A real IMAP server with one mailbox, which the user `me@example.com` opens with [`PASSWORD`].

use std::{
    fs,
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

use tempfile::TempDir;

use super::program::{self, Running, output_of};

pub const PASSWORD: &str = "made-up-mail-password";
/// The kernel takes this for 127.0.0.1. tickd does not, and so insists on STARTTLS.
pub const FAR_NAME: &str = "0.0.0.0";

pub struct Dovecot {
    running: Option<Running>,
    folder: TempDir,
    pub port: u16,
    pub tls_port: u16,
    delivered: AtomicU32,
}

impl Dovecot {
    /// `more` is added to its configuration.
    pub fn start(more: &str) -> Self {
        let port = program::free_port();
        let tls_port = program::free_port();
        let mut server = Self { running: None, folder: program::folder(), port, tls_port, delivered: 0.into() };
        server.shell(&format!(
            "mkdir -p mail/cur mail/new mail/tmp && openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
             -nodes -days 1 -subj /CN=mail -addext subjectAltName=IP:127.0.0.1,IP:{FAR_NAME} \
             -addext basicConstraints=CA:FALSE -keyout key.pem -out certificate.pem"
        ));
        let user = server.shell("id -un");
        let group = server.shell("id -gn");
        let root = server.folder.path().display();
        let settings = format!(
            "base_dir = {root}/run
            state_dir = {root}/state
            log_path = /dev/stderr
            protocols = imap
            listen = 127.0.0.1
            ssl_cert = <{root}/certificate.pem
            ssl_key = <{root}/key.pem
            auth_mechanisms = plain xoauth2
            auth_failure_delay = 0
            first_valid_uid = 1
            mail_location = maildir:{root}/mail
            default_internal_user = {user}
            default_internal_group = {group}
            default_login_user = {user}
            passdb {{
              driver = static
              args = password={PASSWORD}
            }}
            userdb {{
              driver = static
              args = uid={user} gid={group} home={root}
            }}
            service anvil {{
              chroot =
            }}
            service imap-login {{
              chroot =
              inet_listener imap {{
                port = {port}
              }}
              inet_listener imaps {{
                port = {tls_port}
              }}
            }}
            {more}\n"
        );
        fs::write(server.folder.path().join("dovecot.conf"), settings).unwrap();
        server.resume();
        server
    }

    fn command(&self, name: &str) -> Command {
        program::command(name, self.folder.path())
    }

    fn shell(&self, line: &str) -> String {
        output_of(self.command("sh").args(["-c", line]))
    }

    /// As an administrator would, with the user filled in between the command and the rest.
    pub fn doveadm(&self, command: &str, rest: &str) -> String {
        self.shell(&format!("doveadm -c \"$PWD/dovecot.conf\" {command} -u me@example.com {rest}"))
    }

    /// As after a move to another server: the mails have other UIDs, under another UIDVALIDITY.
    pub fn renumber(&self) {
        self.shell("rm mail/dovecot*");
        self.doveadm("mailbox update", "--uid-validity 7 INBOX");
    }

    /// Its clients' connections end too.
    pub fn stop(&mut self) {
        self.running = None;
    }

    pub fn resume(&mut self) {
        let settings = self.folder.path().join("dovecot.conf");
        self.running = Some(Running::start(self.command("dovecot").args(["-F", "-c"]).arg(settings), self.port));
    }

    pub fn url(&self) -> String {
        format!("imap://me%40example.com@127.0.0.1:{}/INBOX", self.port)
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("certificate.pem")
    }

    /// As a mail server delivers to a Maildir.
    pub fn deliver(&self, mail: impl AsRef<[u8]>) {
        let name = format!("{}.test", 1_800_000_000 + self.delivered.fetch_add(1, Ordering::Relaxed));
        let place = |folder| self.folder.path().join("mail").join(folder).join(&name);
        fs::write(place("tmp"), mail).unwrap();
        fs::rename(place("tmp"), place("new")).unwrap();
    }
}

pub fn plain(subject: impl std::fmt::Display) -> String {
    format!("From: sender@example.org\r\nTo: me@example.com\r\nSubject: {subject}\r\n\r\nPlease have a look.\r\n")
}

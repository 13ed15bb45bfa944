//! The address of a server for IMAP or SMTP, with the user who logs in there.

use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::is_loopback;

pub struct MailProtocol {
    pub scheme: &'static str,
    pub port: u16,
    /// Under the scheme with an `s` added.
    pub tls_port: u16,
    /// What to say of an address that is none.
    pub advice: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Security {
    Tls,
    StartTls,
    /// On loopback only.
    Plain,
}

pub struct MailServer {
    pub host: String,
    pub port: u16,
    pub security: Security,
    /// It may be empty.
    pub user: String,
    /// With no slash at either end.
    pub path: String,
}

impl MailProtocol {
    pub fn parse(&self, text: &str) -> Result<MailServer, String> {
        let url = Url::parse(text.trim()).map_err(|_| self.advice)?;
        if url.password().is_some() {
            return Err("must not hold a password; put that in .env, and name it in `password_env`".into());
        }
        let host = url.host_str().ok_or(self.advice)?;
        let (security, port) = match url.scheme().strip_prefix(self.scheme) {
            Some("s") => (Security::Tls, self.tls_port),
            Some("") if is_loopback(host) => (Security::Plain, self.port),
            Some("") => (Security::StartTls, self.port),
            _ => return Err(self.advice.into()),
        };
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Ok(MailServer {
            host: host.trim_matches(['[', ']']).into(),
            port: url.port().unwrap_or(port),
            security,
            user: decoded(url.username()),
            path: decoded(url.path().trim_matches('/')),
        })
    }
}

/// Marks a mail that tickd itself has sent, so that no agent is set to answering one.
pub const OWN_MAIL_HEADER: &str = "X-Tickd";

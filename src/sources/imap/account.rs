//! A mailbox's address, and logging in there.

use std::{fmt::Debug, sync::Arc, time::Duration};

use async_imap::{Authenticator, Client, error::Error};
use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, general_purpose::NO_PAD},
};
use rustls::pki_types::ServerName;
use tickd_actors::{
    ports::{Command, CommandExit, Intake, Output},
    util::text,
};
use tickd_config::Section;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;

use crate::net::{self, MailProtocol, MailServer, Security};

const IMAP: MailProtocol = MailProtocol {
    scheme: "imap",
    port: 143,
    tls_port: 993,
    advice: "is not a mailbox's address; write it as in imaps://me%40example.com@imap.example.com/INBOX",
};
/// Long enough for the largest mail on a slow line.
const TIMEOUT: Duration = Duration::from_secs(120);

pub trait Wire: AsyncRead + AsyncWrite + Unpin + Send + Sync + Debug {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync + Debug> Wire for T {}

pub type Session = async_imap::Session<Box<dyn Wire>>;

pub struct Account {
    place: Place,
    proof: Proof,
}

struct Place {
    server: MailServer,
    folder: String,
}

enum Proof {
    /// `None` while its variable is not set.
    Password(Option<String>),
    Token(Command),
}

pub async fn in_time<T, E: Into<Error>>(work: impl Future<Output = Result<T, E>>) -> Result<T, String> {
    let done = tokio::time::timeout(TIMEOUT, work).await.map_err(|_| "the server did not answer in two minutes")?;
    done.map_err(|error| in_words(error.into()))
}

fn in_words(error: Error) -> String {
    let said = match &error {
        // The library gives the server's own words only inside a debug dump.
        Error::No(dump) | Error::Bad(dump) => dump.split_once('"').and_then(|(_, rest)| rest.rsplit_once('"')),
        _ => None,
    };
    // It may also quote all that it could not parse.
    text::line(&said.map_or(error.to_string(), |(words, _)| format!("the server said: {words}")), 500)
}

impl Place {
    fn parse(text: &str) -> Result<Self, String> {
        let server = IMAP.parse(text)?;
        if server.user.is_empty() {
            return Err(IMAP.advice.into());
        }
        let is_inbox = server.path.is_empty() || server.path.eq_ignore_ascii_case("inbox");
        Ok(Self { folder: if is_inbox { "INBOX".into() } else { server.path.clone() }, server })
    }

    async fn reach(&self) -> async_imap::error::Result<Client<Box<dyn Wire>>> {
        let plain =
            tokio::time::timeout(net::TIMEOUT, TcpStream::connect((self.server.host.as_str(), self.server.port)));
        let plain = plain.await.map_err(std::io::Error::from)??;
        plain.set_nodelay(true)?;
        let wire: Box<dyn Wire> = Box::new(plain);
        let mut client =
            Client::new(if self.server.security == Security::Tls { self.encrypt(wire).await? } else { wire });
        client.read_response().await?.ok_or(Error::ConnectionLost)?;
        if self.server.security == Security::StartTls {
            client.run_command_and_check_ok("STARTTLS", None).await?;
            client = Client::new(self.encrypt(client.into_inner()).await?);
        }
        Ok(client)
    }

    async fn encrypt(&self, wire: Box<dyn Wire>) -> std::io::Result<Box<dyn Wire>> {
        let name = ServerName::try_from(self.server.host.clone()).map_err(std::io::Error::other)?;
        Ok(Box::new(TlsConnector::from(Arc::new(net::tls().with_no_client_auth())).connect(name, wire).await?))
    }
}

impl Account {
    pub fn read(s: &mut Section<'_>) -> Option<Self> {
        let proof = match (s.value("password_env"), Command::read(s, "token_command")) {
            (Some(_), None) => Some(Proof::Password(s.secret("password_env"))),
            (None, Some(command)) => Some(Proof::Token(command)),
            _ => {
                s.error("password_env", "a mailbox takes either `password_env` or `token_command`; set exactly one");
                None
            }
        };
        Some(Self { place: s.parsed("imap", Place::parse)?, proof: proof? })
    }

    /// A server may be reached by another name or port and still be the same, which its UIDVALIDITY tells.
    pub fn id(&self) -> String {
        format!("{} {}", self.place.server.user, self.place.folder)
    }

    pub fn token_command(&self) -> Option<&Command> {
        match &self.proof {
            Proof::Password(_) => None,
            Proof::Token(command) => Some(command),
        }
    }

    /// In IMAP's own kind of UTF-7.
    pub fn folder(&self) -> String {
        let base64 = GeneralPurpose::new(&alphabet::IMAP_MUTF7, NO_PAD);
        let chars = Vec::from_iter(self.place.folder.chars());
        let runs = chars.chunk_by(|a, b| a.is_ascii() == b.is_ascii()).map(String::from_iter);
        let encoded = runs.map(|run| match run.is_ascii() {
            true => run.replace('&', "&-"),
            false => format!("&{}-", base64.encode(Vec::from_iter(run.encode_utf16().flat_map(u16::to_be_bytes)))),
        });
        encoded.collect()
    }

    pub async fn connect(&self, intake: &dyn Intake) -> Result<Session, String> {
        let MailServer { host, port, user, .. } = &self.place.server;
        let secret = match &self.proof {
            Proof::Password(password) => {
                password.clone().ok_or("the variable that its `password_env` names is not set")?
            }
            Proof::Token(command) => token(intake.host().run(&intake.context(), command.clone()).await)?,
        };
        let unreached = |why: String| {
            let hint = if why.contains("corrupt message") {
                "; if that port does not begin with TLS, write imap://"
            } else {
                ""
            };
            format!("{host}:{port} cannot be reached: {why}{hint}")
        };
        let client = in_time(self.place.reach()).await.map_err(unreached)?;
        let login = async {
            let entered = match self.proof {
                Proof::Password(_) => client.login(user, &secret).await,
                Proof::Token(_) => {
                    client.authenticate("XOAUTH2", Bearer(format!("user={user}\x01auth=Bearer {secret}\x01\x01"))).await
                }
            };
            entered.map_err(|(error, _)| error)
        };
        in_time(login).await.map_err(|why| format!("{host} did not let {user} log in: {why}"))
    }
}

fn token(output: Output) -> Result<String, String> {
    let token = output.stdout.trim().to_owned();
    if output.exit == CommandExit::Code(0) && !token.is_empty() {
        return Ok(token);
    }
    let denial = output.denial.clone().unwrap_or_default();
    Err(format!("its `token_command` gave no token: {} {denial}", Output { stdout: String::new(), ..output }.report()))
}

struct Bearer(String);

impl Authenticator for Bearer {
    type Response = String;

    /// A second challenge holds an error, and is answered with nothing.
    fn process(&mut self, _: &[u8]) -> String {
        std::mem::take(&mut self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_goes_without_tls() {
        for (url, security, port) in [
            ("imaps://a%40b.example@mail.example", Security::Tls, 993),
            ("imap://a@b.example@mail.example/INBOX", Security::StartTls, 143),
            ("IMAP://a%40b.example@127.0.0.1:1143/Inbox", Security::Plain, 1143),
        ] {
            let place = Place::parse(url).unwrap();
            assert!(place.server.security == security && place.server.port == port, "{url}");
            assert_eq!([place.server.user, place.folder], ["a@b.example", "INBOX"]);
        }
        for url in ["imaps://mail.example/INBOX", "imaps://a:password@mail.example", "https://a@mail.example"] {
            assert!(Place::parse(url).is_err(), "{url}");
        }
    }
}

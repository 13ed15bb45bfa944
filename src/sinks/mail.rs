//! Mail, over SMTP: alerts and results for the sink's own readers, and agents' mail for whomever it is meant.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use mail_builder::{MessageBuilder, headers::raw::Raw};
use mail_send::{Error, SmtpClient, SmtpClientBuilder, smtp::message::Message};
use tickd_actors::{
    ports::{Outgoing, Sink, SinkError},
    records::Delivery,
    util::{markdown, text},
};
use tickd_config::{Section, is_mail_address};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;

use super::{
    webhook::secret,
    wording::{Wording, title},
};
use crate::net::{self, MailProtocol, MailServer, Security};

const SMTP: MailProtocol = MailProtocol {
    scheme: "smtp",
    port: 587,
    tls_port: 465,
    advice: "is not a mail server's address; write it as in smtps://me%40example.com@smtp.example.com",
};
const TEXT_LIMIT: usize = 1 << 20;
/// Servers check a mail before they answer, and one that is given up on too soon arrives twice.
const TIMEOUT: Duration = Duration::from_secs(120);

struct Mailer {
    server: MailServer,
    /// Or why there is none.
    password: Option<Result<String, String>>,
    from: String,
    to: Vec<String>,
}

pub fn read(s: &mut Section<'_>) -> Option<Box<dyn Sink>> {
    s.required("url", "write it as in smtps://me%40example.com@smtp.example.com");
    let password = secret(s, "password_env");
    let from = s.text("from");
    let to = Vec::from_iter(s.texts("to").iter().map(|address| address.trim().to_owned()));
    let server = s.parsed("url", |text| SMTP.parse(text))?;
    let from = from.unwrap_or(server.user.clone()).trim().to_owned();
    if !is_mail_address(&from) {
        s.error("from", "give the address that mail is sent from, as in me@example.com");
    }
    for wrong in to.iter().filter(|address| !is_mail_address(address)) {
        s.error("to", format!("`{wrong}` is not one plain address; write a list, as in [me@example.com]"));
    }
    if password.is_some() && server.user.is_empty() {
        s.error("url", "names no user to log in as; write it as in smtps://me%40example.com@smtp.example.com");
    }
    Some(Box::new(Mailer { server, password, from, to }))
}

impl Mailer {
    fn compose(&self, outgoing: &Outgoing<'_>) -> Result<Message<'static>, SinkError> {
        let Delivery { id, notification, created_at, .. } = outgoing.delivery;
        let envelope = notification.envelope.as_deref();
        let to = envelope.map_or(self.to.clone(), |envelope| vec![envelope.to.clone()]);
        if to.is_empty() {
            return Err(SinkError::passing("the sink has no `to`; list the addresses that get its alerts and results"));
        }
        let domain = self.from.rsplit('@').next().unwrap_or_default();
        let is_reply = envelope.is_some_and(|envelope| envelope.is_reply);
        let gist = text::line(notification.text.trim_start().lines().next().unwrap_or_default(), 80);
        let mut mail = MessageBuilder::new()
            .from(self.from.as_str())
            .to(to.clone())
            .subject(envelope.map_or(format!("{}: {gist}", title(outgoing.delivery)), |mail| mail.subject.clone()))
            .date(created_at.as_second())
            .message_id(format!("{id}@{domain}"))
            .header("Auto-Submitted", Raw::new(if is_reply { "auto-replied" } else { "auto-generated" }))
            .header("X-Auto-Response-Suppress", Raw::new("All"))
            .header(net::OWN_MAIL_HEADER, Raw::new("1"))
            .text_body(Wording::untitled(outgoing).plain());
        if notification.is_markdown() {
            mail = mail.html_body(markdown::html(&notification.text));
        }
        let references = envelope.map(|envelope| envelope.references.clone()).unwrap_or_default();
        if let Some(parent) = references.last() {
            mail = mail.in_reply_to(parent.clone()).references(references);
        }
        let bytes = mail.write_to_vec().map_err(|error| SinkError::lasting(error.to_string()))?;
        Ok(Message::new(self.from.clone(), to, bytes))
    }

    /// Logs in, and hands over the mail if there is one.
    async fn visit(&self, mail: Option<Message<'_>>) -> Result<(), SinkError> {
        let MailServer { host, port, security, user, .. } = &self.server;
        let tls = TlsConnector::from(Arc::new(net::tls().with_no_client_auth()));
        let mut client = SmtpClientBuilder::new_with_tls_connector(host.as_str(), *port, tls)
            .implicit_tls(*security == Security::Tls)
            .timeout(TIMEOUT);
        if let Some(password) = &self.password {
            client = client.credentials((user.as_str(), password.as_deref().map_err(SinkError::passing)?));
        }
        let visit = async {
            let unreached = |error| self.in_words(error);
            match security {
                Security::Plain => self.hand_over(client.connect_plain().await.map_err(unreached)?, mail).await,
                _ => self.hand_over(client.connect().await.map_err(unreached)?, mail).await,
            }
        };
        tokio::time::timeout(TIMEOUT, visit).await.unwrap_or(Err(self.in_words(Error::Timeout)))
    }

    async fn hand_over(
        &self,
        mut client: SmtpClient<impl AsyncRead + AsyncWrite + Unpin>,
        mail: Option<Message<'_>>,
    ) -> Result<(), SinkError> {
        if let Some(mail) = mail {
            client.send(mail).await.map_err(|error| {
                // 530 asks for a login, which can be mended while the delivery waits.
                let permanent = matches!(&error, Error::UnexpectedReply(reply) if reply.code >= 550);
                SinkError { permanent, ..self.in_words(error) }
            })?;
        }
        let _ = tokio::time::timeout(Duration::from_secs(2), client.quit()).await;
        Ok(())
    }

    fn in_words(&self, error: Error) -> SinkError {
        let MailServer { host, port, user, .. } = &self.server;
        let said = match error {
            Error::AuthenticationFailed(reply) => format!("did not let {user} log in: {}", reply.message),
            Error::UnexpectedReply(reply) => format!("said: {} {}", reply.code, reply.message),
            Error::MissingStartTls => "offers no STARTTLS; write smtps:// with its port for TLS".into(),
            Error::Timeout => "did not answer; if that port begins with TLS, write smtps://".into(),
            other => format!("cannot be reached: {other}"),
        };
        SinkError::passing(text::line(&format!("{host}:{port} {said}"), 400))
    }
}

#[async_trait]
impl Sink for Mailer {
    fn text_limit(&self) -> usize {
        TEXT_LIMIT
    }

    fn missing(&self) -> Option<&str> {
        self.password.as_ref()?.as_ref().err().map(String::as_str)
    }

    fn takes_envelopes(&self) -> bool {
        true
    }

    async fn send(&self, outgoing: &Outgoing<'_>) -> Result<Option<String>, SinkError> {
        self.visit(Some(self.compose(outgoing)?)).await.map(|()| None)
    }

    async fn reach(&self) -> Result<String, String> {
        self.visit(None).await.map_err(|error| error.message)?;
        Ok("its server lets tickd in; `tickd alerts test` sends it a message".into())
    }
}

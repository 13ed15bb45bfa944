//! A `postgres://` URL, with libpq's options for TLS.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use rustls::{
    DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::net;

pub const TIMEOUT: Duration = Duration::from_secs(10);
const TLS_OPTIONS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

#[derive(Clone)]
pub struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Address {
    /// TLS is always verified, and is on for any host but this one unless `sslmode=disable` says otherwise.
    pub fn parse(url: &str) -> Result<Self> {
        let (base, query) = url.rsplit_once('?').filter(|(_, query)| query.contains('=')).unwrap_or((url, ""));
        let is_of_tls = |pair: &&str| pair.split_once('=').is_some_and(|(name, _)| TLS_OPTIONS.contains(&name));
        let (of_tls, others): (Vec<_>, Vec<_>) = query.split('&').filter(|pair| !pair.is_empty()).partition(is_of_tls);
        let of_tls = of_tls.join("&").replace('+', "%2B");
        let options: BTreeMap<_, _> = form_urlencoded::parse(of_tls.as_bytes()).collect();
        let option = |name: &str| options.get(name).map(|value| &**value);
        let rest = if others.is_empty() { base.into() } else { format!("{base}?{}", others.join("&")) };
        let mut config: Config = rest.parse().context("`store` is not a usable postgres:// URL")?;

        let is_remote =
            config.get_hosts().iter().any(|host| matches!(host, Host::Tcp(name) if !net::is_loopback(name)));
        let mode = option("sslmode").unwrap_or("prefer");
        let is_encrypted = match mode {
            "disable" => false,
            "allow" | "prefer" => is_remote || option("sslrootcert").is_some(),
            "require" | "verify-ca" | "verify-full" => true,
            _ => bail!("`sslmode={mode}` is not a choice; use disable, prefer, require, verify-ca or verify-full"),
        };
        config.ssl_mode(if is_encrypted { SslMode::Require } else { SslMode::Disable });
        config
            .application_name("tickd")
            .connect_timeout(TIMEOUT / 2)
            .tcp_user_timeout(TIMEOUT)
            .keepalives_idle(TIMEOUT);

        let verifying = match option("sslrootcert").filter(|file| is_encrypted && *file != "system") {
            Some(file) => {
                let verifier = OwnAuthority::new(certificates("sslrootcert", file)?, mode == "verify-full")?;
                net::tls_without_roots().dangerous().with_custom_certificate_verifier(Arc::new(verifier))
            }
            None => net::tls(),
        };
        let tls = match (option("sslcert"), option("sslkey")) {
            (None, None) => verifying.with_no_client_auth(),
            (Some(chain), Some(key)) => {
                let key = PrivateKeyDer::from_pem_file(key).context("`sslkey` must name a PEM key with no password")?;
                verifying
                    .with_client_auth_cert(certificates("sslcert", chain)?, key)
                    .context("`sslcert` cannot be used")?
            }
            _ => bail!("`sslcert` and `sslkey` go together; give both"),
        };
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }
}

fn certificates(option: &str, file: &str) -> Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = read.with_context(|| format!("`{option}` names {file}, which cannot be read"))?;
    ensure!(!found.is_empty(), "`{option}` names {file}, which holds no certificate in PEM form");
    Ok(found)
}

/// Trusts only `sslrootcert`. As in libpq, the host's name is compared only under `verify-full`.
#[derive(Debug)]
struct OwnAuthority {
    certificates: Vec<CertificateDer<'static>>,
    roots: Arc<RootCertStore>,
    checks_name: bool,
    /// For the handshake's signatures.
    usual: Arc<WebPkiServerVerifier>,
}

impl OwnAuthority {
    fn new(certificates: Vec<CertificateDer<'static>>, checks_name: bool) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.clone());
        let roots = Arc::new(roots);
        let usual = WebPkiServerVerifier::builder_with_provider(roots.clone(), net::crypto()).build();
        Ok(Self { certificates, roots, checks_name, usual: usual.context("`sslrootcert` holds no usable authority")? })
    }
}

type Checked<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for OwnAuthority {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _stapled: &[u8],
        now: UnixTime,
    ) -> Checked<ServerCertVerified> {
        let parsed = ParsedCertificate::try_from(own)?;
        // A self-signed certificate is its own authority.
        if !self.certificates.contains(own) {
            let algorithms = net::crypto().signature_verification_algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, chain, now, algorithms)?;
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        self.usual.verify_tls12_signature(message, own, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        self.usual.verify_tls13_signature(message, own, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

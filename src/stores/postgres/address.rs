//! A `postgres://` URL, with libpq's options for TLS.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use rustls::{
    RootCertStore,
    client::WebPkiServerVerifier,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::net::{self, OwnAuthority};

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
        let is_socket = matches!(config.get_hosts(), [Host::Unix(_)]) && config.get_hostaddrs().is_empty();
        let mode = option("sslmode").unwrap_or("prefer");
        let is_encrypted = match mode {
            "disable" => false,
            "allow" | "prefer" => is_remote || option("sslrootcert").is_some(),
            // As in libpq, a Unix socket has no TLS whatever the mode.
            "require" | "verify-ca" | "verify-full" => !is_socket,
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
                let verifier = own_authority(certificates("sslrootcert", file)?, mode == "verify-full")?;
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
fn own_authority(certificates: Vec<CertificateDer<'static>>, checks_name: bool) -> Result<OwnAuthority> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.clone());
    let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), net::crypto()).build();
    Ok(OwnAuthority { certificates, usual: usual.context("`sslrootcert` holds no usable authority")?, checks_name })
}

//! Checking a server's certificate against a private authority.

use std::sync::Arc;

use rustls::{
    CertificateError::{
        Expired, ExpiredContext, NotValidForName, NotValidForNameContext, NotValidYet, NotValidYetContext,
    },
    DigitallySignedStruct,
    Error::InvalidCertificate,
    SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};

type Checked<T> = Result<T, rustls::Error>;

/// As in OpenSSL, a self-signed certificate may be its own authority.
#[derive(Debug)]
pub struct OwnAuthority {
    pub certificates: Vec<CertificateDer<'static>>,
    /// It trusts those, and looks at the dates first, then at the chain, and last at the name.
    pub usual: Arc<dyn ServerCertVerifier>,
    pub checks_name: bool,
}

impl ServerCertVerifier for OwnAuthority {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        stapled: &[u8],
        now: UnixTime,
    ) -> Checked<ServerCertVerified> {
        match self.usual.verify_server_cert(own, chain, name, stapled, now) {
            Err(InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) if !self.checks_name => {}
            out_of_date @ Err(InvalidCertificate(
                Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. },
            )) => {
                return out_of_date;
            }
            Err(_) if self.certificates.contains(own) => {
                let parsed = ParsedCertificate::try_from(own)?;
                if self.checks_name {
                    verify_server_name(&parsed, name)?;
                }
            }
            verdict => return verdict,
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

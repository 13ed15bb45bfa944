//! The way out of this process: its proxies, and the authorities that it trusts.

use std::{
    path::PathBuf,
    sync::{Arc, LazyLock, OnceLock},
    time::Duration,
};

use reqwest::{Client, ClientBuilder, redirect::Policy};
use rustls::{
    ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier,
    client::WantsClientCert,
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, pem::PemObject},
};
use rustls_platform_verifier::Verifier;
use tickd_actors::util::watched::Watched;
use tickd_config::Workspace;

use super::{OwnAuthority, Proxies};

/// By which programs are told of a private authority.
pub const AUTHORITY_VARIABLES: [&str; 5] =
    ["SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"];

static IN_FORCE: LazyLock<Watched<Arc<Route>>> = LazyLock::new(Watched::default);

#[derive(Default)]
struct Route {
    proxies: Proxies,
    /// Trusted beside the system's.
    authorities: Vec<CertificateDer<'static>>,
    /// Reading the system's certificates takes a while, so it happens once, when first needed.
    tls: OnceLock<ConfigBuilder<ClientConfig, WantsClientCert>>,
    client: OnceLock<Client>,
}

/// For every request from now on. Connections are kept if nothing has changed.
pub fn configure(workspace: &Workspace) {
    let proxies = Proxies::read(&workspace.secrets);
    let authorities =
        workspace.secrets.get("SSL_CERT_FILE").map(|path| private_roots(workspace.root.join(path))).unwrap_or_default();
    if IN_FORCE.read(|route| route.proxies != proxies || route.authorities != authorities) {
        IN_FORCE.set(Arc::new(Route { proxies, authorities, ..Route::default() }));
    }
}

fn private_roots(file: PathBuf) -> Vec<CertificateDer<'static>> {
    let found = CertificateDer::pem_file_iter(&file).into_iter().flatten().map_while(Result::ok);
    // One odd certificate in a bundle must not cost all the others.
    let roots = Vec::from_iter(found.filter(|root| RootCertStore::empty().add(root.clone()).is_ok()));
    if roots.is_empty() {
        tracing::warn!("SSL_CERT_FILE names {}, which holds no certificate in PEM form", file.display());
    }
    roots
}

pub fn crypto() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

pub fn tls_without_roots() -> ConfigBuilder<ClientConfig, WantsVerifier> {
    let builder = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions();
    builder.expect("the provider supports the default protocol versions")
}

impl Route {
    fn tls(&self) -> ConfigBuilder<ClientConfig, WantsClientCert> {
        let read = || match Verifier::new_with_extra_roots(self.authorities.clone(), crypto()) {
            Ok(usual) => {
                let verifier =
                    OwnAuthority { certificates: self.authorities.clone(), usual: Arc::new(usual), checks_name: true };
                tls_without_roots().dangerous().with_custom_certificate_verifier(Arc::new(verifier))
            }
            Err(error) => {
                tracing::warn!(
                    "no CA certificates were found ({error}), so only http:// will work; install ca-certificates"
                );
                tls_without_roots().with_root_certificates(RootCertStore::empty())
            }
        };
        self.tls.get_or_init(read).clone()
    }

    /// Redirects are off, because they would carry keys to wherever they point.
    fn builder(&self) -> ClientBuilder {
        let builder = Client::builder()
            .tls_backend_preconfigured(self.tls().with_no_client_auth())
            .user_agent(concat!("tickd/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(15))
            .redirect(Policy::none())
            .no_proxy();
        self.proxies.for_requests().into_iter().fold(builder, ClientBuilder::proxy)
    }
}

pub fn tls() -> ConfigBuilder<ClientConfig, WantsClientCert> {
    IN_FORCE.get().tls()
}

pub(super) fn proxies() -> Proxies {
    IN_FORCE.get().proxies.clone()
}

pub fn builder() -> ClientBuilder {
    IN_FORCE.get().builder()
}

pub fn client() -> Client {
    let route = IN_FORCE.get();
    route.client.get_or_init(|| route.builder().build().expect("the TLS settings are reqwest's own kind")).clone()
}

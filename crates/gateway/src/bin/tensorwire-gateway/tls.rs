//! TLS, for the listeners and towards backends.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::Protocol;

/// A connection, with TLS or without.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub fn acceptor(chain: &Path, key: &Path, protocol: Protocol) -> Result<TlsAcceptor> {
    let own_key = PrivateKeyDer::from_pem_slice(pem(key)?.as_bytes()).with_context(|| {
        format!("{} has no private key in PEM that is not encrypted", key.display())
    })?;
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(certificates(chain)?, own_key)
        .with_context(|| format!("{} doesn't go with {}", key.display(), chain.display()))?;
    config.alpn_protocols = alpn(protocol);
    Ok(Arc::new(config).into())
}

pub fn connector(authority: Option<&Path>, protocol: Protocol) -> Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    for certificate in authority.map(certificates).transpose()?.unwrap_or_default() {
        roots.add(certificate)?;
    }
    let mut config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = alpn(protocol);
    Ok(Arc::new(config).into())
}

fn alpn(protocol: Protocol) -> Vec<Vec<u8>> {
    vec![if protocol == Protocol::Grpc { "h2" } else { "http/1.1" }.into()]
}

#[allow(deprecated, reason = "it lacks post-quantum keys, but the other takes minutes to build")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all: Vec<_> = CertificateDer::pem_slice_iter(pem(path)?.as_bytes())
        .collect::<Result<_, _>>()
        .with_context(|| format!("{} is damaged", path.display()))?;
    ensure!(!all.is_empty(), "{} has no certificate in PEM", path.display());
    Ok(all)
}

fn pem(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path)
        .with_context(|| format!("can't read {} as PEM", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

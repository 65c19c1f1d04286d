//! Stands in for other people's https sites. A server under test resolves no other name, so no test leaves this machine.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock, Mutex};

use axum::Router;
use belayer::infra::outbound::Reach;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

static AUTHORITY: LazyLock<CertifiedIssuer<KeyPair>> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "Test authority");
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
});

#[derive(Clone, Default)]
pub struct Internet(Arc<Mutex<HashMap<String, SocketAddr>>>);

impl Internet {
    /// Opens loopback, where these sites really are. Clear `networks` to see the guard refuse them.
    pub fn reach(&self) -> Reach {
        Reach {
            networks: vec!["127.0.0.1/32".parse().unwrap()],
            names: Arc::new(self.clone()),
            authorities: Some(vec![reqwest::Certificate::from_der(AUTHORITY.der()).unwrap()]),
        }
    }

    /// Answers `https://{host}` with `site` from now on, one request a connection.
    pub async fn serve(&self, host: &str, site: Router) {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([host.to_owned()]).unwrap().signed_by(&key, &AUTHORITY).unwrap();
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let tls = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions();
        let tls = tls.unwrap().with_no_client_auth().with_single_cert(vec![certificate.into()], key);
        let tls = TlsAcceptor::from(Arc::new(tls.unwrap()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        self.0.lock().unwrap().insert(host.to_owned(), listener.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (handshake, site) = (tls.accept(socket), TowerToHyperService::new(site.clone()));
                tokio::spawn(async move {
                    let socket = TokioIo::new(handshake.await.ok()?);
                    hyper::server::conn::http1::Builder::new()
                        .keep_alive(false)
                        .serve_connection(socket, site)
                        .await
                        .ok()
                });
            }
        });
    }

    pub fn take_down(&self, host: &str) {
        self.0.lock().unwrap().remove(host);
    }
}

impl Resolve for Internet {
    fn resolve(&self, name: Name) -> Resolving {
        let found = self.0.lock().unwrap().get(name.as_str()).copied().ok_or("no such host");
        Box::pin(async move { Ok(Box::new([found?].into_iter()) as Addrs) })
    }
}

//! What a client logs in with, and whom it trusts.

use std::collections::HashMap;
use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::bail;
use rustls::{AlertDescription, CertificateError};
use swarmlog_auth::TlsOptions;

use super::{bus, file};
use swarmlog_settings::conf;

#[derive(clap::Args)]
pub struct CredentialFlags {
    /// A token to log in with
    #[arg(long, env = "SWARMLOG_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The authorities that may sign the broker's certificate [default: the system's]
    #[arg(long, value_name = "FILE", env = "SWARMLOG_TLS_TRUST_CERTS")]
    #[arg(alias = "tls-trust-cert-path")]
    tls_trust_certs: Option<PathBuf>,
    /// A client certificate to log in with
    #[arg(long, value_name = "FILE", env = "SWARMLOG_TLS_CERT", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The client certificate's private key
    #[arg(long, value_name = "FILE", env = "SWARMLOG_TLS_KEY", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

#[derive(Default)]
pub struct Credentials {
    pub token: Option<String>,
    pub tls: TlsOptions,
}

impl CredentialFlags {
    /// A login among the flags, of either kind, replaces the file's `authParams`.
    pub fn resolve(&self, file: Option<&Path>) -> anyhow::Result<Credentials> {
        let token = self.token.as_deref().map(str::trim).filter(|token| !token.is_empty());
        let mut found = Credentials { token: token.map(Into::into), ..Credentials::default() };
        if token.is_none() && self.tls_cert.is_none() {
            match file::value(file, "authParams")? {
                Some(parameters) => found = Credentials::parse(&parameters)?,
                None => found.token = bus::token(file)?,
            }
        }
        let tls = &mut found.tls;
        if tls.certificate.is_none() {
            tls.certificate = file::unless_given(&self.tls_cert, file, "tlsCertificateFilePath")?;
            tls.key = file::unless_given(&self.tls_key, file, "tlsKeyFilePath")?;
        }
        tls.trusted = file::unless_given(&self.tls_trust_certs, file, "tlsTrustCertsFilePath")?;
        Ok(found)
    }
}

impl Credentials {
    /// Takes the parameters of Pulsar's `AuthenticationToken` and `AuthenticationTls`.
    fn parse(parameters: &str) -> anyhow::Result<Self> {
        let with_token = |token: &str| Self { token: Some(token.trim().into()), ..Self::default() };
        if let Some(path) = parameters.strip_prefix("file:") {
            let path = Path::new(path.strip_prefix("//").unwrap_or(path));
            return Ok(with_token(&conf::read_text(path)?));
        }
        let fields: HashMap<String, String> =
            serde_json::from_str(parameters).unwrap_or_else(|_| {
                let pairs = parameters.split(',').filter_map(|pair| pair.split_once(':'));
                pairs.map(|(key, value)| (key.trim().into(), value.trim().into())).collect()
            });
        match ["token", "tlsCertFile", "tlsKeyFile"].map(|key| fields.get(key)) {
            [Some(token), ..] => Ok(with_token(token)),
            [None, Some(certificate), Some(key)] => {
                let (certificate, key) = (Some(certificate.into()), Some(key.into()));
                let tls = TlsOptions { certificate, key, ..TlsOptions::default() };
                Ok(Self { token: None, tls })
            }
            _ => bail!(
                "authParams must be token:TOKEN or file:PATH, or tlsCertFile:PATH,tlsKeyFile:PATH"
            ),
        }
    }
}

/// What to do about an error, if a certificate is behind it.
pub fn tls_remedy(error: &(dyn Error + 'static)) -> Option<&'static str> {
    use {AlertDescription as Alert, CertificateError as Fault};
    // An I/O error does not name what it wraps as its source.
    if let Some(wrapped) = error.downcast_ref().and_then(io::Error::get_ref) {
        return tls_remedy(wrapped);
    }
    Some(match error.downcast_ref() {
        Some(rustls::Error::InvalidCertificate(fault)) => match fault {
            Fault::NotValidForName | Fault::NotValidForNameContext { .. } => {
                "use a host name that is in the broker's certificate"
            }
            Fault::Expired | Fault::ExpiredContext { .. } => "renew the broker's certificate",
            _ => "give the broker's authority with --tls-trust-certs or tlsTrustCertsFilePath",
        },
        Some(rustls::Error::AlertReceived(
            Alert::CertificateRequired
            | Alert::UnknownCA
            | Alert::BadCertificate
            | Alert::CertificateExpired
            | Alert::DecryptError,
        )) => "give a current certificate that the broker trusts, with --tls-cert and --tls-key",
        _ => return tls_remedy(error.source()?),
    })
}

//! The service's secrets, made on first use in its private state folder.

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, bail};
use aws_lc_rs::hmac;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub fn random_hex(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    aws_lc_rs::rand::fill(&mut random).expect("the system has a source of randomness");
    hex::encode(random)
}

/// Makes the folder if need be, and closes it to other users either way.
pub fn private_folder(path: &Path) -> std::io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o700))
}

/// Two processes may get here at once; both end up with the first one's file.
fn read_or_create(
    path: &Path,
    make: impl FnOnce() -> anyhow::Result<String>,
) -> anyhow::Result<String> {
    if !path.exists() {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        file.write_all(make()?.as_bytes())?;
        file.as_file().sync_all()?;
        if let Err(failure) = file.persist_noclobber(path)
            && failure.error.kind() != ErrorKind::AlreadyExists
        {
            return Err(failure.error.into());
        }
    }
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Signs clients' tokens.
pub fn signing_key(state_dir: &Path) -> anyhow::Result<Vec<u8>> {
    let path = state_dir.join("signing.key");
    let key = read_or_create(&path, || Ok(random_hex(32)))?;
    if key.trim().len() < 32 {
        bail!("{} is too short to be a key; restore it, or delete it", path.display());
    }
    Ok(key.trim().into())
}

/// What the launcher listener proves itself with, and checks launchers by.
pub struct LauncherKeys {
    pub certificate_pem: String,
    pem: String,
    credential_key: hmac::Key,
}

impl LauncherKeys {
    /// Kept apart from the signing key, so that replacing that one strands no running job.
    pub fn open(state_dir: &Path) -> anyhow::Result<Self> {
        let path = state_dir.join("launcher.pem");
        let pem = read_or_create(&path, || {
            let made = rcgen::generate_simple_self_signed(["gpuspawner".to_owned()])?;
            Ok(made.cert.pem() + &made.signing_key.serialize_pem())
        })?;
        let Some((certificate, key)) = pem.split_once("-----BEGIN PRIVATE KEY") else {
            bail!("{} holds no private key; restore it from a backup", path.display());
        };
        Ok(Self {
            certificate_pem: certificate.to_owned(),
            credential_key: hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()),
            pem,
        })
    }

    /// Derived, so that no credential is stored.
    pub fn credential(&self, spawn: &str) -> String {
        hex::encode(hmac::sign(&self.credential_key, spawn.as_bytes()))
    }

    pub fn accepts(&self, spawn: &str, credential: &str) -> bool {
        hex::decode(credential)
            .is_ok_and(|tag| hmac::verify(&self.credential_key, spawn.as_bytes(), &tag).is_ok())
    }

    pub fn tls(&self) -> anyhow::Result<rustls::ServerConfig> {
        tls(self.pem.as_bytes(), self.pem.as_bytes())
    }
}

pub fn tls_from_files(certificate: &Path, key: &Path) -> anyhow::Result<rustls::ServerConfig> {
    let read =
        |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    tls(&read(certificate)?, &read(key)?)
        .with_context(|| format!("cannot use {} with {}", certificate.display(), key.display()))
}

fn tls(chain: &[u8], key: &[u8]) -> anyhow::Result<rustls::ServerConfig> {
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>()?;
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let builder = rustls::ServerConfig::builder_with_provider(provider.into());
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    Ok(builder.with_single_cert(chain, PrivateKeyDer::from_pem_slice(key)?)?)
}

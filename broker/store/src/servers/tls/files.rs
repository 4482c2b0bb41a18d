//! Authorities, revocation lists and the client's certificate. They are read at each login, so that they can be
//! renewed under a running node.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use webpki::{CertRevocationList, OwnedCertRevocationList};

use super::TlsProblem;
use super::certificate::Certificate;

static SYSTEM_ROOTS: LazyLock<Arc<[CertificateDer<'static>]>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs.into());

/// Not `Debug`, since it may hold a key.
pub struct Source {
    keyword: &'static str,
    content: Content,
}

enum Content {
    File(PathBuf),
    /// sqlx takes the PEM itself in place of a path.
    Inline(String),
}

pub struct Trust {
    pub roots: Roots,
    pub checks_name: bool,
    pub revocation_file: Option<PathBuf>,
    pub revocation_folder: Option<PathBuf>,
}

pub enum Roots {
    System,
    Named(Source),
}

pub struct Identity {
    pub certificate: Source,
    pub key: Option<Source>,
}

impl Source {
    pub fn new(keyword: &'static str, value: &str) -> Self {
        if value.contains("-----BEGIN") {
            Self {
                keyword,
                content: Content::Inline(value.trim().into()),
            }
        } else {
            Self::file(keyword, value.into())
        }
    }

    pub fn file(keyword: &'static str, path: PathBuf) -> Self {
        Self {
            keyword,
            content: Content::File(path),
        }
    }

    fn bytes(&self) -> Result<Vec<u8>, TlsProblem> {
        let bytes = match &self.content {
            Content::File(path) => std::fs::read(path).map_err(unreadable(self.keyword, path))?,
            Content::Inline(text) => text.clone().into(),
        };
        // A byte order mark would hide the first item.
        let text = bytes.strip_prefix("\u{feff}".as_bytes());
        Ok(text.unwrap_or(&bytes).to_vec())
    }

    /// At least one.
    fn items<T: PemObject>(&self, wanted: &'static str) -> Result<Vec<T>, TlsProblem> {
        let items: Option<Vec<T>> = T::pem_slice_iter(&self.bytes()?).map(Result::ok).collect();
        items
            .filter(|items| !items.is_empty())
            .ok_or(TlsProblem::NotPem {
                keyword: self.keyword,
                wanted,
            })
    }
}

impl Trust {
    pub fn is_that_of_system(&self) -> bool {
        matches!(self.roots, Roots::System)
            && self.revocation_file.is_none()
            && self.revocation_folder.is_none()
    }

    pub fn read_roots(&self) -> Result<Arc<[CertificateDer<'static>]>, TlsProblem> {
        match &self.roots {
            Roots::System => Ok(SYSTEM_ROOTS.clone()),
            Roots::Named(source) => Ok(source.items("certificate")?.into()),
        }
    }

    /// Empty only if none is asked for.
    pub fn read_revocation_lists(&self) -> Result<Vec<CertRevocationList<'static>>, TlsProblem> {
        let file = self.revocation_file.clone();
        let mut sources = Vec::from_iter(file.map(|path| Source::file("sslcrl", path)));
        if let Some(folder) = &self.revocation_folder {
            for path in lists_in(folder)? {
                sources.push(Source::file("sslcrldir", path));
            }
        }
        let mut lists = Vec::new();
        for source in sources {
            for der in source.items::<CertificateRevocationListDer>("revocation list")? {
                let list = OwnedCertRevocationList::from_der(&der);
                lists.push(list.map_err(TlsProblem::BadRevocationList)?.into());
            }
        }
        Ok(lists)
    }
}

/// The files that `openssl rehash` has named `<hash>.r<number>`, the last of each authority first, since only one counts.
fn lists_in(folder: &Path) -> Result<Vec<PathBuf>, TlsProblem> {
    let number = |path: &Path| {
        let digits = path.extension()?.to_str()?.strip_prefix('r')?;
        digits.parse::<u32>().ok()
    };
    let entries = folder.read_dir().map_err(unreadable("sslcrldir", folder))?;
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| number(path).is_some());
    if paths.is_empty() {
        return Err(TlsProblem::NotPem {
            keyword: "sslcrldir",
            wanted: "list named by `openssl rehash`",
        });
    }
    paths.sort_by_key(|path| std::cmp::Reverse(number(path)));
    Ok(paths)
}

impl Identity {
    pub fn read(&self, provider: &CryptoProvider) -> Result<CertifiedKey, TlsProblem> {
        let chain: Vec<CertificateDer> = self.certificate.items("certificate")?;
        let bytes = self.key.as_ref().ok_or(TlsProblem::NoKey)?.bytes()?;
        if String::from_utf8_lossy(&bytes).contains("ENCRYPTED") {
            return Err(TlsProblem::EncryptedKey);
        }
        let key = PrivateKeyDer::from_pem_slice(&bytes)
            .ok()
            .or_else(|| PrivateKeyDer::try_from(bytes).ok());
        let key = key
            .and_then(|key| provider.key_provider.load_private_key(key).ok())
            .ok_or(TlsProblem::NotPem {
                keyword: "sslkey",
                wanted: "private key",
            })?;
        // rustls's own comparison refuses certificates of version 1.
        let first = chain.first().and_then(|der| Certificate::parse(der).ok());
        let certified = first.and_then(|first| first.public_key().ok());
        let keys = certified.zip(key.public_key());
        if keys.is_some_and(|(certified, own)| certified != own) {
            return Err(TlsProblem::WrongKey);
        }
        Ok(CertifiedKey::new(chain, key))
    }
}

fn unreadable(keyword: &'static str, path: &Path) -> impl FnOnce(std::io::Error) -> TlsProblem {
    move |cause| TlsProblem::Unreadable {
        keyword,
        path: path.into(),
        cause: cause.to_string(),
    }
}

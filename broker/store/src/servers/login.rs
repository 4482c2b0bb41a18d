//! Opens a session on one server, with TLS or without in the order that `sslmode` gives.

use std::sync::atomic::{AtomicBool, Ordering};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{ConnectOptions, Connection, PgConnection};

use super::address::{Address, Host, socket_folder};
use super::failure::{Failure, LoginError};
use super::password::Password;
use super::tls::{SslMode, Tls};
use super::tunnel::{self, Credentials, Demands};
use super::url::{Parameters, UrlError};

pub struct Login {
    pub address: Address,
    password: Password,
    demands: Demands,
    plain: PgConnectOptions,
    /// `None` on a Unix socket, and with `sslmode=disable`.
    encrypted: Option<Encrypted>,
    /// Whether sqlx alone would not meet the demands, or not go to the right address.
    always_tunnels: bool,
}

struct Encrypted {
    tls: Tls,
    /// Kept, since it caches sqlx's TLS configuration.
    options: PgConnectOptions,
    needs_tunnel: AtomicBool,
    has_warned: AtomicBool,
}

/// How a session's traffic is protected on its way to the server, or to the pooler before it.
pub enum Protection {
    Plain,
    /// TLS, but the server's name is not checked, or the session would fall back to plain text.
    Unverified,
    Verified,
}

impl Login {
    pub fn new(address: Address, parameters: &Parameters) -> Result<Self, UrlError> {
        let plain = driver_options(&address, parameters)?;
        let database = plain.get_database().unwrap_or_default();
        let password = Password::new(parameters, &address, database, plain.get_username());
        let demands = Demands::new(parameters, &address.host)?;
        let tls = match &address.host {
            Host::Tcp { name, .. } => Tls::new(name, parameters)?,
            Host::Socket(_) => None,
        };
        let encrypted = tls.map(|tls| Encrypted::new(tls, plain.clone()));
        // sqlx reads the variable by itself, and cannot be told to forget it.
        let hides_variable = matches!(address.host, Host::Tcp { ip: None, .. })
            && std::env::var_os("PGHOSTADDR").is_some();
        let always_tunnels = demands.are_any() || hides_variable;
        Ok(Self {
            address,
            password,
            demands,
            plain,
            encrypted,
            always_tunnels,
        })
    }

    pub async fn open(&self) -> Result<PgConnection, LoginError> {
        let Some(encrypted) = &self.encrypted else {
            return Ok(self.attempt(None).await?);
        };
        match encrypted.tls.mode {
            SslMode::Allow => self.open_plain_first(encrypted).await,
            SslMode::Prefer => self.open_encrypted_first(encrypted).await,
            _ => Ok(self.attempt(Some(encrypted)).await?),
        }
    }

    /// For a server that [`Self::open`] has reached. It may log in once more.
    pub async fn protection(&self) -> Protection {
        let encrypted = self.encrypted.as_ref();
        match encrypted.map_or(SslMode::Disable, |encrypted| encrypted.tls.mode) {
            SslMode::VerifyFull => Protection::Verified,
            SslMode::Require | SslMode::VerifyCa => Protection::Unverified,
            SslMode::Allow if !self.can_log_in(None).await => Protection::Unverified,
            SslMode::Prefer if self.can_log_in(encrypted).await => Protection::Unverified,
            _ => Protection::Plain,
        }
    }

    async fn can_log_in(&self, encrypted: Option<&Encrypted>) -> bool {
        // sqlx by itself would fall back to plain text without saying so.
        let password = self.password.current();
        let Ok(connection) = self.open_tunnel(encrypted, &password).await else {
            return false;
        };
        _ = connection.close().await;
        true
    }

    async fn open_plain_first(&self, encrypted: &Encrypted) -> Result<PgConnection, LoginError> {
        let first = match self.attempt(None).await {
            Err(failure) if failure.may_depend_on_encryption() => LoginError::from(failure),
            outcome => return Ok(outcome?),
        };
        match self.attempt(Some(encrypted)).await {
            Ok(connection) => Ok(connection),
            Err(Failure::NoTls) => Err(first),
            Err(second) => Err(first.followed_by("with TLS", second.into())),
        }
    }

    async fn open_encrypted_first(
        &self,
        encrypted: &Encrypted,
    ) -> Result<PgConnection, LoginError> {
        let first = match self.attempt(Some(encrypted)).await {
            Err(Failure::NoTls) => return Ok(self.attempt(None).await?),
            Err(failure) if failure.may_depend_on_encryption() => LoginError::from(failure),
            outcome => return Ok(outcome?),
        };
        match self.attempt(None).await {
            Ok(connection) => {
                if !encrypted.has_warned.swap(true, Ordering::Relaxed) {
                    let address = &self.address;
                    tracing::warn!(
                        "using {address} without TLS, as sslmode=prefer allows, because {first}"
                    );
                }
                Ok(connection)
            }
            Err(second) => Err(first.followed_by("without TLS", second.into())),
        }
    }

    /// By sqlx alone if it can, since the tunnel copies every byte once more.
    async fn attempt(&self, encrypted: Option<&Encrypted>) -> Result<PgConnection, Failure> {
        let password = self.password.current();
        let tls_needs_tunnel = encrypted.is_some_and(|it| it.needs_tunnel.load(Ordering::Relaxed));
        if !self.always_tunnels && !tls_needs_tunnel {
            let options = encrypted.map_or(&self.plain, |encrypted| &encrypted.options);
            let options = options.clone().password(&password);
            match options.connect().await.map_err(Failure::from) {
                // The tunnel takes more certificates and passwords, and can say what is wrong with the rest.
                Err(Failure::Tls(_) | Failure::Driver) => {}
                outcome => return outcome,
            }
        }
        let connection = self.open_tunnel(encrypted, &password).await?;
        if let Some(encrypted) = encrypted {
            encrypted.needs_tunnel.store(true, Ordering::Relaxed);
        }
        Ok(connection)
    }

    async fn open_tunnel(
        &self,
        encrypted: Option<&Encrypted>,
        password: &str,
    ) -> Result<PgConnection, Failure> {
        let credentials = Credentials {
            user: self.plain.get_username(),
            password,
            demands: &self.demands,
        };
        let tls = encrypted.map(|encrypted| &encrypted.tls);
        tunnel::log_in(&self.address, tls, credentials, self.plain.clone()).await
    }
}

impl Encrypted {
    fn new(tls: Tls, plain: PgConnectOptions) -> Self {
        let driver_mode = tls.mode_for_driver();
        // The empty list replaces sqlx's own reading of PGSSLROOTCERT, which knows no `system`.
        let options = plain
            .ssl_mode(driver_mode.unwrap_or(PgSslMode::VerifyFull))
            .ssl_root_cert_from_pem(Vec::new());
        Self {
            tls,
            options,
            needs_tunnel: driver_mode.is_none().into(),
            has_warned: false.into(),
        }
    }
}

/// With no TLS and no password.
fn driver_options(
    address: &Address,
    parameters: &Parameters,
) -> Result<PgConnectOptions, UrlError> {
    // Only in a URL does sqlx take `options` as they are.
    let mut url = String::from("postgres:///?password=");
    if let Some(options) = parameters.get("options") {
        let encoded = utf8_percent_encode(options, NON_ALPHANUMERIC);
        url += &format!("&options={encoded}");
    }
    let mut options: PgConnectOptions = url
        .parse()
        .map_err(|_| UrlError::value("options", "text"))?;

    options = match &address.host {
        Host::Tcp { name, ip: Some(ip) } => options.host(name).hostaddr(*ip),
        Host::Tcp { name, ip: None } => options.host(name),
        Host::Socket(host) => options.socket(socket_folder(host)),
    };
    if let Some(capacity) = parameters.get("statement_cache_capacity") {
        let capacity = capacity
            .parse()
            .map_err(|_| UrlError::value("statement-cache-capacity", "a whole number"))?;
        options = options.statement_cache_capacity(capacity);
    }
    let user = String::from(parameters.get("user").unwrap_or(options.get_username()));
    let name = parameters
        .get("application_name")
        .or(parameters.get("fallback_application_name"));
    Ok(options
        .port(address.port)
        .username(&user)
        .database(parameters.get("dbname").unwrap_or(&user))
        .application_name(name.unwrap_or("postern"))
        .ssl_mode(PgSslMode::Disable)
        // PgBouncer refuses it, and only servers before 12 need it.
        .extra_float_digits(None)
        .disable_statement_logging())
}

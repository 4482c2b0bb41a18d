//! The servers that `database_url` names, and how to log in to one.
//!
//! `url` turns the text into libpq's parameters, and `login` opens a session by them. sqlx does that alone where it
//! can do all that the URL asks. Otherwise the session goes through a `tunnel`, which uses `tls`.

mod address;
mod failure;
mod login;
mod password;
mod tls;
mod tunnel;
mod url;

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use sqlx::PgConnection;

use self::address::Address;
pub use self::failure::LoginError;
use self::login::Login;
pub use self::login::Protection;
use self::url::{Parameters, Syntax, UrlError};
use super::StoreError;

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Server {
    login: Login,
    /// By the URL in [`Syntax::Web`], if that means something else.
    other_login: Option<Login>,
    other_login_worked: AtomicBool,
    connect_timeout: Option<Duration>,
}

impl Server {
    /// In the order of the URL. Logs what has no effect.
    pub fn all_in(url: &str) -> Result<Vec<Self>, StoreError> {
        let variable = |name: &str| std::env::var(name).ok();
        let read = |syntax| Self::all_by(&Parameters::read(url, syntax, &variable)?);
        let other_reading = url::depends_on_syntax(url)
            .then(|| read(Syntax::Web).ok())
            .flatten();
        let (servers, warnings) = match (read(Syntax::Libpq), other_reading) {
            (Ok((mut servers, warnings)), Some((others, _))) => {
                for (server, other) in servers.iter_mut().zip(others) {
                    server.other_login = Some(other.login);
                }
                (servers, warnings)
            }
            (Ok(reading), None) | (Err(_), Some(reading)) => reading,
            (Err(error), None) => return Err(StoreError::InvalidUrl(error.to_string())),
        };
        for warning in warnings {
            tracing::warn!("database_url: {warning}");
        }
        Ok(servers)
    }

    /// With the warnings.
    fn all_by(parameters: &Parameters) -> Result<(Vec<Self>, Vec<String>), UrlError> {
        let server = |address| {
            Ok(Self {
                login: Login::new(address, parameters)?,
                other_login: None,
                other_login_worked: AtomicBool::new(false),
                connect_timeout: connect_timeout(parameters),
            })
        };
        let servers = Address::all_in(parameters)?
            .into_iter()
            .map(server)
            .collect::<Result<_, _>>()?;
        Ok((servers, parameters.warnings()))
    }

    /// How long the caller should give [`Self::log_in`].
    pub fn connect_timeout(&self, database_timeout: Duration) -> Duration {
        match self.connect_timeout {
            // libpq would wait for ever, and never try the next host.
            Some(Duration::ZERO) => database_timeout,
            Some(given) => given,
            None => DEFAULT_CONNECT_TIMEOUT.min(database_timeout),
        }
    }

    pub fn is_local(&self) -> bool {
        self.login.address.is_local()
    }

    /// Call it after [`Self::log_in`].
    pub async fn protection(&self) -> Protection {
        let other_login = self.other_login.as_ref();
        let worked = other_login.filter(|_| self.other_login_worked.load(Ordering::Relaxed));
        worked.unwrap_or(&self.login).protection().await
    }

    /// Runs no statement.
    pub async fn log_in(&self) -> Result<PgConnection, LoginError> {
        let Some(other_login) = &self.other_login else {
            return self.login.open().await;
        };
        let other_first = self.other_login_worked.load(Ordering::Relaxed);
        let (first, second) = if other_first {
            (other_login, &self.login)
        } else {
            (&self.login, other_login)
        };
        let first_error = match first.open().await {
            Ok(connection) => return Ok(connection),
            Err(error) => error,
        };
        let connection = second
            .open()
            .await
            .map_err(|error| first_error.followed_by("by the other reading of + and #", error))?;
        self.other_login_worked
            .store(!other_first, Ordering::Relaxed);
        Ok(connection)
    }
}

impl fmt::Display for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.login.address.fmt(formatter)
    }
}

fn connect_timeout(parameters: &Parameters) -> Option<Duration> {
    let Ok(seconds) = parameters.get("connect_timeout")?.trim().parse::<i32>() else {
        parameters.warn("connect_timeout has no effect, since it is not a whole number of seconds");
        return None;
    };
    Some(Duration::from_secs(seconds.try_into().unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn timeout_of(query: &str) -> u64 {
        let (servers, _) =
            Server::all_by(&Parameters::of(&format!("postgres://a/db?{query}"))).unwrap();
        servers[0]
            .connect_timeout(Duration::from_secs(10))
            .as_secs()
    }

    #[test]
    fn connect_timeout_is_in_seconds_and_never_endless() {
        assert_eq!(timeout_of(""), 3);
        assert_eq!(timeout_of("connect_timeout=30"), 30);
        assert_eq!(timeout_of("connect_timeout=0"), 10);
        assert_eq!(timeout_of("connect_timeout=-1"), 10);
        assert_eq!(timeout_of("connect_timeout=soon"), 3);
    }

    #[test]
    fn a_fragment_that_libpq_would_refuse_is_left_out() {
        let servers = Server::all_in("postgres://a/db?port=7#main").unwrap();
        assert_eq!(servers[0].to_string(), "a:7");
    }

    /// All that an operator could be shown before any server has answered.
    fn shown_for(url: &str) -> String {
        match Parameters::read(url, Syntax::Libpq, &|_| None).and_then(|read| Server::all_by(&read))
        {
            Ok((servers, warnings)) => servers
                .iter()
                .map(Server::to_string)
                .chain(warnings)
                .collect(),
            Err(error) => error.to_string(),
        }
    }

    proptest! {
        #[test]
        fn no_part_of_an_unescaped_password_is_shown(password in "(zq|[-:/?#@&=%,+ \\[\\]]){1,6}") {
            for url in [format!("postgres://u:{password}@a:1/db"), format!("postgres://a:1/db?password={password}")] {
                let shown = shown_for(&url);
                prop_assert!(!shown.contains("zq"), "{url}: {shown}");
            }
        }
    }
}

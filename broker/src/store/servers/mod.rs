//! The servers that `database_url` names, and how to log in to one.

mod failure;

use std::fmt;
use std::time::Duration;

use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, PgConnection};

pub use self::failure::LoginError;
use super::StoreError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Server(PgConnectOptions);

impl Server {
    /// In the order of the URL.
    pub fn all_in(url: &str) -> Result<Vec<Self>, StoreError> {
        let parse = |url: String| {
            let options: PgConnectOptions =
                url.parse().map_err(|error: sqlx::Error| StoreError::InvalidUrl(error.to_string()))?;
            let name = options.get_application_name().unwrap_or("postern").to_owned();
            // PgBouncer refuses `extra_float_digits`, which only servers before 12 need.
            Ok(Self(options.application_name(&name).extra_float_digits(None).disable_statement_logging()))
        };
        one_url_per_host(url).into_iter().map(parse).collect()
    }

    /// How long the caller should give [`Self::log_in`].
    pub fn connect_timeout(&self, database_timeout: Duration) -> Duration {
        CONNECT_TIMEOUT.min(database_timeout)
    }

    /// Runs no statement.
    pub async fn log_in(&self) -> Result<PgConnection, LoginError> {
        Ok(self.0.connect().await?)
    }
}

impl fmt::Display for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.get_socket() {
            Some(folder) => write!(formatter, "the socket in {}", folder.display()),
            None => write!(formatter, "{}:{}", self.0.get_host(), self.0.get_port()),
        }
    }
}

/// sqlx takes one host, where libpq's URLs may list several.
fn one_url_per_host(url: &str) -> Vec<String> {
    let start = url.find("://").map_or(0, |scheme| scheme + 3);
    let end = url[start..].find(['/', '?']).map_or(url.len(), |length| start + length);
    let start = url[start..end].rfind('@').map_or(start, |login| start + login + 1);
    url[start..end]
        .split(',')
        .map(|host| format!("{}{}{}", &url[..start], host.trim(), &url[end..]))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_gets_the_whole_url() {
        assert_eq!(
            one_url_per_host("postgres://u:p,w@a:1,[::1]:2/db?options=x,y"),
            ["postgres://u:p,w@a:1/db?options=x,y", "postgres://u:p,w@[::1]:2/db?options=x,y"]
        );
        assert_eq!(one_url_per_host("postgres:///db?host=/run"), ["postgres:///db?host=/run"]);
    }
}

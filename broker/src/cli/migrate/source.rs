//! The RabbitMQ that is being left: its management API, and its AMQP listener.

use percent_encoding::percent_decode_str;
use ureq::http::Uri;

use crate::cli::CliError;
use crate::cli::amqp::AmqpClient;
use crate::cli::login::LoginArgs;
use crate::cli::operate::api::Api;
use crate::cli::operate::output::items;

const FROM: &str = "--from";
const FROM_AMQP: &str = "--from-amqp";

#[derive(Clone)]
pub struct Source {
    pub api: Api,
    /// With `tls://` if it needs that.
    amqp_address: String,
    amqp_login: LoginArgs,
}

/// A URL in parts. No message repeats the URL, which may hold a password.
struct Location {
    is_amqp: bool,
    is_encrypted: bool,
    host: String,
    port: Option<u16>,
    path: String,
    login: Option<(String, String)>,
}

impl Location {
    fn parse(url: &str, flag: &str) -> Result<Self, CliError> {
        let invalid = || {
            CliError::Check(format!(
                "{flag} must be an http://, https://, amqp:// or amqps:// URL, with any / or # in its password percent-encoded"
            ))
        };
        let url: Uri = url.trim().parse().map_err(|_| invalid())?;
        let scheme = url.scheme_str().unwrap_or_default().to_ascii_lowercase();
        let authority = url
            .authority()
            .filter(|_| {
                ["http", "https", "amqp", "amqps"].contains(&&*scheme) && !url.path().contains('@')
            })
            .ok_or_else(invalid)?;
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = authority
            .as_str()
            .rsplit_once('@')
            .map(|(login, _)| login.split_once(':').unwrap_or((login, "")));
        Ok(Self {
            is_amqp: scheme.starts_with("amqp"),
            is_encrypted: scheme.ends_with('s'),
            host: authority.host().to_owned(),
            port: authority.port_u16(),
            path: url
                .path()
                .trim_end_matches('/')
                .trim_end_matches("/api")
                .to_owned(),
            login: login.map(|(user, password)| (decoded(user), decoded(password))),
        })
    }

    fn login_or(&self, default: &LoginArgs) -> LoginArgs {
        let (user, password) = self
            .login
            .clone()
            .unwrap_or((default.user.clone(), default.password.clone()));
        LoginArgs {
            user,
            password,
            ..default.clone()
        }
    }

    /// For an AMQP URL, it is at RabbitMQ's default port.
    fn management_url(&self) -> String {
        let scheme = if self.is_encrypted { "https" } else { "http" };
        match (self.is_amqp, self.port) {
            (true, _) => format!(
                "{scheme}://{}:{}",
                self.host,
                if self.is_encrypted { 15671 } else { 15672 }
            ),
            (false, Some(port)) => format!("{scheme}://{}:{port}{}", self.host, self.path),
            (false, None) => format!("{scheme}://{}{}", self.host, self.path),
        }
    }

    fn amqp_address(&self) -> String {
        let (prefix, default_port) = if self.is_encrypted {
            ("tls://", 5671)
        } else {
            ("", 5672)
        };
        format!(
            "{prefix}{}:{}",
            self.host,
            self.port.unwrap_or(default_port)
        )
    }
}

impl Source {
    /// Of `own`, only the certificate authorities count.
    pub fn find(from: &str, from_amqp: Option<&str>, own: &LoginArgs) -> Result<Self, CliError> {
        let from = Location::parse(from, FROM)?;
        if from.is_amqp && !from.path.is_empty() {
            return Err(CliError::Check(format!(
                "{FROM} must name no vhost; give --vhost"
            )));
        }
        let login = from.login_or(&LoginArgs {
            user: "guest".into(),
            password: "guest".into(),
            ..own.clone()
        });
        let api = Api::with_password(&from.management_url(), FROM, &login)?;
        let overview = api.get(&["overview"]).map_err(at_source)?;
        let amqp = match from_amqp {
            Some(url) => Location::parse(url, FROM_AMQP)?,
            None if from.is_amqp => from,
            None => {
                let port_of = |protocol: &str| {
                    items(&overview["listeners"]).find(|each| each["protocol"] == protocol)?["port"]
                        .as_u64()?
                        .try_into()
                        .ok()
                };
                // A login that came encrypted is not sent on in the clear.
                let plain = port_of("amqp").filter(|_| !from.is_encrypted);
                let missing = || {
                    CliError::Check(format!(
                        "the source names no AMQP listener that fits {FROM}; give {FROM_AMQP}"
                    ))
                };
                Location {
                    is_encrypted: plain.is_none(),
                    port: Some(plain.or(port_of("amqp/ssl")).ok_or_else(missing)?),
                    ..from
                }
            }
        };
        Ok(Self {
            api,
            amqp_address: amqp.amqp_address(),
            amqp_login: amqp.login_or(&login),
        })
    }

    /// Carrying a queue to itself would never end.
    pub fn refuse_same_as(&self, destination: &Api) -> Result<(), CliError> {
        let is_same = destination.get(&["overview"])?["cluster_id"]
            == self.api.get(&["overview"]).map_err(at_source)?["cluster_id"];
        (!is_same)
            .then_some(())
            .ok_or_else(|| CliError::Check(format!("{FROM} and --url are the same cluster")))
    }

    pub async fn connect(&self, vhost: &str) -> Result<AmqpClient, CliError> {
        AmqpClient::connect(
            &self.amqp_address,
            FROM_AMQP,
            &self.amqp_login,
            vhost,
            "postern migrate",
        )
        .await
    }
}

/// Says which of the two brokers has failed.
pub fn at_source(error: CliError) -> CliError {
    CliError::Check(match error {
        CliError::Unreachable {
            address,
            flag,
            cause,
        } => format!("cannot reach the source at {address}: {cause}. Check {flag}"),
        CliError::NotPostern => format!(
            "the source's answer is not that of a management API; check {FROM} and its port"
        ),
        error => format!("at the source, {error}"),
    })
}

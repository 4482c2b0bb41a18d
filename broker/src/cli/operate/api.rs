//! A client of the management API.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::config::Config;
use ureq::http::request::Builder;
use ureq::http::{HeaderName, Method, Request, StatusCode, header};
use ureq::tls::TlsConfig;

use crate::cli::CliError;
use crate::cli::dev::node_folder;
use crate::cli::login::{LoginArgs, read_secret};
use crate::frontends::management::OperatorFile;
use crate::server::tls;

/// The node gives up sooner on all but an import.
const TIMEOUT: Duration = Duration::from_secs(600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(next_help_heading = "Connection and output")]
pub struct ApiArgs {
    /// URL of the management API on any node
    #[arg(long, global = true, env = "POSTERN_MANAGEMENT_URL")]
    #[arg(value_name = "URL", default_value = "http://127.0.0.1:15672")]
    url: String,
    /// Log in without a password, using the operator token in this data_dir of a running node
    #[arg(long, global = true, value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    pub login: LoginArgs,
    /// Prompt for the password, or read it from the first line of standard input
    #[arg(long, global = true)]
    ask_password: bool,
    /// Reason for the action, to be recorded in the audit trail
    #[arg(long, global = true)]
    pub reason: Option<String>,
    /// Change or delete a user, permission, policy, masking rule or vhost only if its etag is still this one; list it with --json to see the etag
    #[arg(long, global = true, value_name = "ETAG")]
    if_match: Option<String>,
    /// Only create the object; fail instead of changing one that already exists
    #[arg(long, global = true, conflicts_with = "if_match")]
    pub if_new: bool,
    /// Print the management API's response as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Clone)]
pub struct Api {
    url: String,
    flag: &'static str,
    authorization: String,
    /// If it logs in with a password.
    user: Option<String>,
    reason: Option<String>,
    /// A header for each request but a GET.
    condition: Option<(HeaderName, String)>,
    config: Config,
    pub prints_json: bool,
}

/// Those that are `None` are left out of the query.
type Parameters<'a> = &'a [(&'a str, Option<String>)];

impl Api {
    pub fn new(args: &ApiArgs) -> Result<Self, CliError> {
        let mut login = args.login.clone();
        let api = match &args.data_dir {
            Some(path) => {
                let file = operator_file(path)?;
                Self::at(
                    &file.address.to_string(),
                    "--url",
                    &login,
                    format!("Bearer {}", file.token),
                )?
            }
            None => {
                if args.ask_password {
                    login.password = read_secret("Password: ")?;
                }
                Self::with_password(&args.url, "--url", &login)?
            }
        };
        Ok(Self {
            reason: args.reason.clone(),
            condition: match &args.if_match {
                Some(etag) => Some((header::IF_MATCH, etag.clone())),
                None => args.if_new.then(|| (header::IF_NONE_MATCH, "*".to_owned())),
            },
            prints_json: args.json,
            ..api
        })
    }

    /// `flag` is the one that gave the URL.
    pub fn with_password(
        url: &str,
        flag: &'static str,
        login: &LoginArgs,
    ) -> Result<Self, CliError> {
        let api = Self::at(url, flag, login, basic(&login.user, &login.password))?;
        Ok(Self {
            user: Some(login.user.clone()),
            ..api
        })
    }

    fn at(
        url: &str,
        flag: &'static str,
        login: &LoginArgs,
        authorization: String,
    ) -> Result<Self, CliError> {
        let mut url = url.trim_end_matches('/').to_owned();
        if !url.contains("://") {
            url.insert_str(0, "http://");
        }
        let tls = match url.starts_with("https") {
            true => tls::web_client(login.tls_ca_file.as_deref())?,
            false => TlsConfig::default(),
        };
        let config = Config::builder()
            .tls_config(tls)
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(TIMEOUT))
            .build();
        Ok(Self {
            url,
            authorization,
            config,
            flag,
            user: None,
            reason: None,
            condition: None,
            prints_json: false,
        })
    }

    /// Its changes apply only to what is there, or else only to what is not. The user's own condition comes first.
    pub fn only_if_present(&self, is_present: bool) -> Self {
        let header = if is_present {
            header::IF_MATCH
        } else {
            header::IF_NONE_MATCH
        };
        Self {
            condition: self.condition.clone().or(Some((header, "*".to_owned()))),
            ..self.clone()
        }
    }

    /// For what follows a new password, which may be that of its own login.
    pub fn after_password_change(&self, user: &str, password: &str) -> Self {
        let mut api = Self {
            condition: None,
            ..self.clone()
        };
        if self.user.as_deref() == Some(user) {
            api.authorization = basic(user, password);
        }
        api
    }

    pub fn get(&self, path: &[&str]) -> Result<Value, CliError> {
        self.get_with(path, &[])
    }

    /// With each object's etag, warnings and the like.
    pub fn get_detailed(&self, path: &[&str]) -> Result<Value, CliError> {
        self.get_with(path, &[("details", Some("true".to_owned()))])
    }

    pub fn get_with(&self, path: &[&str], parameters: Parameters<'_>) -> Result<Value, CliError> {
        self.call(Method::GET, path, parameters, &[])
    }

    pub fn put(&self, path: &[&str], body: &Value) -> Result<(), CliError> {
        self.call(Method::PUT, path, &[], body.to_string().as_bytes())
            .map(drop)
    }

    pub fn post(&self, path: &[&str], body: &Value) -> Result<Value, CliError> {
        self.post_bytes(path, body.to_string().as_bytes())
    }

    pub fn post_bytes(&self, path: &[&str], body: &[u8]) -> Result<Value, CliError> {
        self.post_with(path, &[], body)
    }

    pub fn post_with(
        &self,
        path: &[&str],
        parameters: Parameters<'_>,
        body: &[u8],
    ) -> Result<Value, CliError> {
        self.call(Method::POST, path, parameters, body)
    }

    pub fn delete(&self, path: &[&str]) -> Result<(), CliError> {
        self.delete_with(path, &[]).map(drop)
    }

    pub fn delete_with(
        &self,
        path: &[&str],
        parameters: Parameters<'_>,
    ) -> Result<Value, CliError> {
        self.call(Method::DELETE, path, parameters, &[])
    }

    fn call(
        &self,
        method: Method,
        path: &[&str],
        parameters: Parameters<'_>,
        body: &[u8],
    ) -> Result<Value, CliError> {
        let condition = self.condition.as_ref().filter(|_| method != Method::GET);
        let mut request = Request::builder()
            .method(method)
            .uri(self.url_of(path, parameters))
            .header(header::AUTHORIZATION, &self.authorization);
        if let Some((name, value)) = condition {
            request = request.header(name, value);
        }
        let (status, body) = self
            .send(request, body)
            .map_err(|error| CliError::Unreachable {
                address: self.url.clone(),
                flag: self.flag,
                cause: error.to_string(),
            })?;
        let answer = match &body[..] {
            [] => Value::Null,
            json => serde_json::from_slice(json).map_err(|_| CliError::NotPostern)?,
        };
        if status.is_success() {
            return Ok(answer);
        }
        let reason = answer["reason"].as_str().ok_or(CliError::NotPostern)?;
        let reason = match &self.user {
            Some(user) if status == StatusCode::UNAUTHORIZED => format!(
                "{reason}. The command tried the user {user:?}; give --user and --ask-password, or set POSTERN_USER and POSTERN_PASSWORD"
            ),
            _ => reason.to_owned(),
        };
        Err(CliError::Api {
            status: status.as_u16(),
            reason,
        })
    }

    fn send(&self, request: Builder, body: &[u8]) -> Result<(StatusCode, Vec<u8>), Box<dyn Error>> {
        let mut response = self.config.new_agent().run(request.body(body)?)?;
        let unlimited = response.body_mut().with_config().limit(u64::MAX);
        let body = unlimited.read_to_vec()?;
        Ok((response.status(), body))
    }

    fn url_of(&self, path: &[&str], parameters: Parameters<'_>) -> String {
        let encoded = |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let path: Vec<_> = path.iter().copied().map(encoded).collect();
        let given = parameters.iter().map(|(name, value)| (*name, value));
        let query: Vec<_> = given
            .chain([("reason", &self.reason)])
            .filter_map(|(name, value)| Some(format!("{name}={}", encoded(value.as_ref()?))))
            .collect();
        format!("{}/api/{}?{}", self.url, path.join("/"), query.join("&"))
    }
}

fn basic(user: &str, password: &str) -> String {
    format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("{user}:{password}"))
    )
}

/// `postern dev` keeps its nodes in folders of their own.
fn operator_file(path: &Path) -> Result<OperatorFile, CliError> {
    let found = OperatorFile::read(path)
        .or_else(|error| OperatorFile::read(&node_folder(path, 1)).or(Err(error)));
    found.map_err(|cause| CliError::OperatorFile {
        path: path.to_owned(),
        cause,
    })
}

//! A client of the management API.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::config::Config;
use ureq::http::request::Builder;
use ureq::http::{Method, Request, StatusCode, header};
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
    /// Any node's management address
    #[arg(long, global = true, env = "POSTERN_MANAGEMENT_URL")]
    #[arg(value_name = "URL", default_value = "http://127.0.0.1:15672")]
    url: String,
    /// Log in with the token in a running node's data_dir, which needs no password
    #[arg(long, global = true, value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    pub login: LoginArgs,
    /// Ask for the password, or read it from the first line of standard input
    #[arg(long, global = true)]
    ask_password: bool,
    /// Why, for the audit trail
    #[arg(long, global = true)]
    pub reason: Option<String>,
    /// Print the API's answer as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Clone)]
pub struct Api {
    url: String,
    flag: &'static str,
    authorization: String,
    reason: Option<String>,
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
        let pair = BASE64_STANDARD.encode(format!("{}:{}", login.user, login.password));
        Self::at(url, flag, login, format!("Basic {pair}"))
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
            reason: None,
            prints_json: false,
        })
    }

    pub fn get(&self, path: &[&str]) -> Result<Value, CliError> {
        self.get_with(path, &[])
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
        self.delete_with(path, &[])
    }

    pub fn delete_with(&self, path: &[&str], parameters: Parameters<'_>) -> Result<(), CliError> {
        self.call(Method::DELETE, path, parameters, &[]).map(drop)
    }

    fn call(
        &self,
        method: Method,
        path: &[&str],
        parameters: Parameters<'_>,
        body: &[u8],
    ) -> Result<Value, CliError> {
        let request = Request::builder()
            .method(method)
            .uri(self.url_of(path, parameters))
            .header(header::AUTHORIZATION, &self.authorization);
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
        Err(CliError::Api {
            status: status.as_u16(),
            reason: reason.to_owned(),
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

/// `postern dev` keeps its nodes in folders of their own.
fn operator_file(path: &Path) -> Result<OperatorFile, CliError> {
    let found = OperatorFile::read(path)
        .or_else(|error| OperatorFile::read(&node_folder(path, 1)).or(Err(error)));
    found.map_err(|cause| CliError::OperatorFile {
        path: path.to_owned(),
        cause,
    })
}

//! A client of the management API.

use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::http::{Method, Request, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::cli::CliError;
use crate::cli::dev::node_folder;
use crate::cli::login::{LoginArgs, read_secret};
use crate::frontends::management::OperatorFile;
use crate::server::tls;

/// The node gives up sooner on all but an import.
const PATIENCE: Duration = Duration::from_secs(600);
const CONNECT_PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(next_help_heading = "Connection and output")]
pub struct ApiArgs {
    /// Any node's management address
    #[arg(
        long,
        global = true,
        env = "POSTERN_MANAGEMENT_URL",
        value_name = "URL",
        default_value = "http://127.0.0.1:15672"
    )]
    url: String,
    /// Log in with the token in a running node's data_dir, which needs no password
    #[arg(long, global = true, value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    login: LoginArgs,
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

pub struct Api {
    url: String,
    authorization: String,
    reason: Option<String>,
    tls: TlsConfig,
    pub prints_json: bool,
}

pub type Parameters<'a> = &'a [(&'a str, Option<String>)];

impl Api {
    pub fn new(args: &ApiArgs) -> Result<Self, CliError> {
        let (url, authorization) = match &args.data_dir {
            Some(path) => operator_file(path)
                .map(|file| (file.address.to_string(), format!("Bearer {}", file.token)))?,
            None => {
                let password = if args.ask_password {
                    read_secret("Password: ")?
                } else {
                    args.login.password.clone()
                };
                let pair = BASE64_STANDARD.encode(format!("{}:{password}", args.login.user));
                (
                    args.url.trim_end_matches('/').to_owned(),
                    format!("Basic {pair}"),
                )
            }
        };
        let url = if url.contains("://") {
            url
        } else {
            format!("http://{url}")
        };
        let authorities = if url.starts_with("https") {
            tls::authorities(args.login.tls_ca_file.as_deref())?
        } else {
            Vec::new()
        };
        let roots = RootCerts::from(
            authorities
                .iter()
                .map(|der| Certificate::from_der(der).to_owned()),
        );
        let tls = TlsConfig::builder()
            .root_certs(roots)
            .unversioned_rustls_crypto_provider(tls::provider())
            .build();
        Ok(Self {
            url,
            authorization,
            tls,
            reason: args.reason.clone(),
            prints_json: args.json,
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
        self.call(Method::POST, path, &[], body)
    }

    pub fn delete(&self, path: &[&str]) -> Result<(), CliError> {
        self.call(Method::DELETE, path, &[], &[]).map(drop)
    }

    fn call(
        &self,
        method: Method,
        path: &[&str],
        parameters: Parameters<'_>,
        body: &[u8],
    ) -> Result<Value, CliError> {
        let unreachable = |cause: String| CliError::Unreachable {
            address: self.url.clone(),
            flag: "--url",
            cause,
        };
        let encoded = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        let path: String = path
            .iter()
            .map(|part| format!("/{}", encoded(part)))
            .collect();
        let given = parameters
            .iter()
            .map(|(name, value)| (*name, value))
            .chain([("reason", &self.reason)]);
        let query: Vec<_> = given
            .filter_map(|(name, value)| Some(format!("{name}={}", encoded(value.as_ref()?))))
            .collect();
        let request = Request::builder().method(method).uri(format!(
            "{}/api{path}?{}",
            self.url,
            query.join("&")
        ));
        let request = request
            .header(header::AUTHORIZATION, &self.authorization)
            .body(body);
        let request = request.map_err(|error| unreachable(error.to_string()))?;
        let config = ureq::Agent::config_builder()
            .tls_config(self.tls.clone())
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false);
        let agent = config
            .timeout_connect(Some(CONNECT_PATIENCE))
            .timeout_global(Some(PATIENCE))
            .build()
            .new_agent();
        let mut response = agent
            .run(request)
            .map_err(|error| unreachable(error.to_string()))?;
        let body = response
            .body_mut()
            .with_config()
            .limit(u64::MAX)
            .read_to_vec()
            .map_err(|error| unreachable(error.to_string()))?;
        let answer: Value = if body.is_empty() {
            Value::Null
        } else {
            serde_json::from_slice(&body).map_err(|_| CliError::NotPostern)?
        };
        match answer["reason"].as_str() {
            _ if response.status().is_success() => Ok(answer),
            Some(reason) => Err(CliError::Api {
                status: response.status().as_u16(),
                reason: reason.to_owned(),
            }),
            None => Err(CliError::NotPostern),
        }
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

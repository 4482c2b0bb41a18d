//! A client of the management API, for `users`, `vhosts` and `policies`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::http::{Method, Request, header};

use super::CliError;
use super::dev::node_folder;
use super::login::LoginArgs;
use crate::management::OperatorFile;

const PATIENCE: Duration = Duration::from_secs(40);

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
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
}

pub struct Api {
    url: String,
    authorization: String,
}

impl Api {
    pub fn new(args: &ApiArgs) -> Result<Self, CliError> {
        let Some(path) = &args.data_dir else {
            let (url, LoginArgs { user, password }) = (args.url.trim_end_matches('/'), &args.login);
            return Ok(Self {
                url: if url.contains("://") { url.to_owned() } else { format!("http://{url}") },
                authorization: format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))),
            });
        };
        let OperatorFile { address, token } = operator_file(path)?;
        Ok(Self { url: format!("http://{address}"), authorization: format!("Bearer {token}") })
    }

    pub fn get(&self, path: &[&str]) -> Result<Value, CliError> {
        self.call(Method::GET, path, String::new())
    }

    pub fn put(&self, path: &[&str], body: &Value) -> Result<(), CliError> {
        self.call(Method::PUT, path, body.to_string()).map(drop)
    }

    pub fn post(&self, path: &[&str], body: &Value) -> Result<Value, CliError> {
        self.call(Method::POST, path, body.to_string())
    }

    pub fn delete(&self, path: &[&str]) -> Result<(), CliError> {
        self.call(Method::DELETE, path, String::new()).map(drop)
    }

    /// Prints a line for each object of a list, with tabs between its fields.
    pub fn print_list(&self, resource: &str, fields: &[&str]) -> Result<(), CliError> {
        for object in self.get(&[resource])?.as_array().ok_or(CliError::NotPostern)? {
            let cells: Vec<_> = fields.iter().map(|field| cell(&object[field])).collect();
            writeln!(io::stdout(), "{}", cells.join("\t"))?;
        }
        Ok(())
    }

    fn call(&self, method: Method, path: &[&str], body: String) -> Result<Value, CliError> {
        let unreachable =
            |cause: String| CliError::Unreachable { address: self.url.clone(), flag: "--url", cause };
        let path: String =
            path.iter().map(|part| format!("/{}", utf8_percent_encode(part, NON_ALPHANUMERIC))).collect();
        let request = Request::builder().method(method).uri(format!("{}/api{path}", self.url));
        let request = request.header(header::AUTHORIZATION, &self.authorization).body(body);
        let request = request.map_err(|error| unreachable(error.to_string()))?;
        let config = ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        let agent = config.timeout_global(Some(PATIENCE)).build().new_agent();
        let mut response = agent.run(request).map_err(|error| unreachable(error.to_string()))?;
        let answer: Value = serde_json::from_reader(response.body_mut().as_reader()).unwrap_or_default();
        match answer["reason"].as_str() {
            _ if response.status().is_success() => Ok(answer),
            Some(reason) => Err(CliError::Api(reason.to_owned())),
            None => Err(CliError::NotPostern),
        }
    }
}

/// `postern dev` keeps its nodes in folders of their own.
fn operator_file(path: &Path) -> Result<OperatorFile, CliError> {
    let found =
        OperatorFile::read(path).or_else(|error| OperatorFile::read(&node_folder(path, 1)).or(Err(error)));
    found.map_err(|cause| CliError::OperatorFile { path: path.to_owned(), cause })
}

/// Escapes control characters, which a terminal would act on.
fn cell(value: &Value) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    match value {
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(","),
        Value::String(text) => text.chars().map(escape).collect(),
        other => other.to_string().chars().map(escape).collect(),
    }
}

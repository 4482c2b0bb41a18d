//! The flags that say who logs in, and how a secret is read without showing it.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

#[derive(clap::Args, Clone)]
pub struct LoginArgs {
    /// User name to log in with
    #[arg(long, global = true, env = "POSTERN_USER", default_value = "guest")]
    pub user: String,
    /// Password to log in with. Prefer the environment variable, since flags are visible in the process list [default: guest]
    #[arg(long, global = true, env = "POSTERN_PASSWORD", default_value = "guest")]
    #[arg(hide_env_values = true, hide_default_value = true)]
    pub password: String,
    /// PEM file of CA certificates for verifying the broker's certificate; by default, the system's trust store
    #[arg(long, global = true, env = "POSTERN_TLS_CA_FILE", value_name = "FILE")]
    pub tls_ca_file: Option<PathBuf>,
}

/// From the terminal, unseen, or else the first line of standard input.
pub fn read_secret(prompt: &str) -> io::Result<String> {
    if io::stdin().is_terminal() {
        return rpassword::prompt_password(prompt);
    }
    Ok(io::stdin().lines().next().transpose()?.unwrap_or_default())
}

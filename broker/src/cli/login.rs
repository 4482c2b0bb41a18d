//! The flags that say who logs in, and how a secret is read without showing it.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

#[derive(clap::Args, Clone)]
pub struct LoginArgs {
    /// The user to log in as
    #[arg(long, global = true, env = "POSTERN_USER", default_value = "guest")]
    pub user: String,
    /// That user's password; the variable keeps it out of the process list [default: guest]
    #[arg(long, global = true, env = "POSTERN_PASSWORD", default_value = "guest")]
    #[arg(hide_env_values = true, hide_default_value = true)]
    pub password: String,
    /// Who may vouch for the broker's certificate, in PEM; by default the system's authorities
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

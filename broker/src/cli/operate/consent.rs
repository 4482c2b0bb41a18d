//! Asks the user before a command does what cannot be undone.

use std::io::{self, IsTerminal, Write};

use serde_json::Value;

use super::output::{note, note_warnings};
use crate::cli::CliError;

#[derive(clap::Args)]
pub struct Consent {
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
}

impl Consent {
    /// `plan` completes "This will …".
    pub fn ask(&self, plan: &str) -> Result<(), CliError> {
        note(&format!("This will {plan}."));
        self.confirm()
    }

    /// `forecast` is the broker's own account of what will happen.
    pub fn ask_about(&self, forecast: &Value) -> Result<(), CliError> {
        note(forecast["summary"].as_str().unwrap_or_default());
        note_warnings(forecast);
        self.confirm()
    }

    pub fn confirm(&self) -> Result<(), CliError> {
        if self.yes {
            return Ok(());
        } else if !io::stdin().is_terminal() {
            let problem = "nothing was done; add --yes to go ahead";
            return Err(CliError::Check(problem.into()));
        }
        write!(io::stderr(), "Go ahead? [y/N] ")?;
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        match answer.trim() {
            "y" | "Y" | "yes" => Ok(()),
            _ => Err(CliError::Check("nothing was done".into())),
        }
    }
}

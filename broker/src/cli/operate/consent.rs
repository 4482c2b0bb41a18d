//! Asks before what cannot be undone.

use std::io::{self, IsTerminal, Write};

use super::output::note;
use crate::cli::CliError;

#[derive(clap::Args)]
pub struct Consent {
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Consent {
    /// `plan` completes "This will …".
    pub fn ask(&self, plan: &str) -> Result<(), CliError> {
        note(&format!("This will {plan}."));
        if self.yes {
            return Ok(());
        } else if !io::stdin().is_terminal() {
            return Err(CliError::Check(
                "nothing was done; add --yes to go ahead".into(),
            ));
        }
        write!(io::stderr(), "Go ahead? [y/N] ")?;
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        matches!(answer.trim(), "y" | "Y" | "yes")
            .then_some(())
            .ok_or_else(|| CliError::Check("nothing was done".into()))
    }
}

//! `postern doctor` checks a database, and says what to change before Postern uses it.

use std::io::{self, Write};
use std::num::NonZeroU16;
use std::path::PathBuf;

use postern_catalog::Release;
use postern_store::{Examination, Finding, Severity};
use serde_json::json;

use super::CliError;
use super::operate::output::print_json;
use super::terminal::{aligned, escaped};
use crate::admin::counted;
use crate::server::logging;
use crate::server::settings::{Secret, Settings, SettingsArgs, Sources};

const USUAL_NODES: usize = 3;

#[derive(clap::Args)]
pub struct DoctorArgs {
    /// The database to check, such as postgres://user:password@host:5432/database. By default, the one in the settings
    #[arg(long, value_name = "URL")]
    database_url: Option<Secret>,
    /// A node's settings file. POSTERN_<KEY> variables are read too, as by `postern serve`
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How many nodes will share the database. By default, as many as `peers` lists, or else 3
    #[arg(long, value_name = "COUNT")]
    nodes: Option<NonZeroU16>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

impl DoctorArgs {
    fn settings(&self) -> Result<Settings, CliError> {
        let flags = SettingsArgs {
            config: self.config.clone(),
            database_url: self.database_url.clone(),
            ..SettingsArgs::default()
        };
        let sources = Sources::gather(&flags, std::env::vars_os())?;
        Ok(Settings::from_sources(&sources)?)
    }
}

pub async fn run(args: DoctorArgs, release: Release) -> Result<(), CliError> {
    let settings = args.settings()?;
    logging::init(&settings);
    let Some(url) = &settings.database_url else {
        return Err(CliError::Check(
            "there is no database to check; give --database-url, or set POSTERN_DATABASE_URL"
                .into(),
        ));
    };
    let nodes = match (args.nodes, settings.peers.len()) {
        (Some(given), _) => given.get().into(),
        (None, 0) => USUAL_NODES,
        (None, listed) => listed,
    };
    let examination = Examination {
        url: url.expose(),
        deadline: settings.database_timeout,
        needed_sessions: (nodes * settings.max_database_sessions) as i64,
        allows_publication: settings.allow_all_tables_publication,
        release,
    };
    let findings = examination.run().await?;
    match args.json {
        true => print_json(&json!(findings))?,
        false => io::stdout().write_all(table(&findings).as_bytes())?,
    }
    let problems = findings
        .iter()
        .filter(|each| each.severity == Severity::Problem);
    match problems.count() {
        0 => Ok(()),
        count => Err(CliError::Check(format!(
            "found {} that would keep Postern from working with this database",
            counted(count, "problem")
        ))),
    }
}

fn table(findings: &[Finding]) -> String {
    let mut rows = Vec::new();
    for finding in findings {
        let severity = match finding.severity {
            Severity::Ok => "ok",
            Severity::Warning => "WARNING",
            Severity::Problem => "PROBLEM",
        };
        rows.push([severity, finding.check, &finding.found]);
        rows.extend(finding.advice.as_deref().map(|advice| ["", "", advice]));
    }
    aligned(&Vec::from_iter(
        rows.into_iter().map(|row| row.map(escaped).to_vec()),
    ))
}

//! `postern dev` runs a local cluster of child processes on one database.

mod banner;
mod error;
mod folders;
mod nodes;
mod optional;
mod plan;

use std::convert::Infallible;
use std::path::Path;

pub use error::DevError;
pub use folders::node_folder;
use nodes::Nodes;
use optional::OPTIONAL_LISTENERS;
use plan::Plan;

use crate::server::logging;
use crate::server::private_database::PrivateDatabase;
use crate::server::settings::{Settings, SettingsArgs, Sources};
use crate::server::signals::stop_signal;

#[derive(clap::Args, Debug)]
pub struct DevArgs {
    /// Number of nodes to run, from 1 to 5. Node 1 uses the configured ports, node 2 each port plus 1, and so on
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=i64::from(folders::MAX_NODES)))]
    pub nodes: u16,
    #[command(flatten)]
    pub settings: SettingsArgs,
}

/// Runs the cluster until SIGINT or SIGTERM.
pub async fn run(args: DevArgs) -> Result<(), DevError> {
    let mut sources = Sources::gather(&args.settings, std::env::vars_os())?;
    let warnings = optional::turn_on(&OPTIONAL_LISTENERS, &mut sources, args.nodes)?;
    let mut settings = Settings::from_sources(&sources)?;
    settings.warnings.extend(warnings);
    logging::init(&settings);
    let plan = Plan::new(&settings, &sources, args.nodes)?;
    // Asked once: after a rebuild, the answer would name the deleted file.
    let program = std::env::current_exe().map_err(DevError::OwnProgram)?;
    let mut stop_requested = std::pin::pin!(stop_signal().map_err(DevError::Signals)?);

    let _lock = folders::lock(&settings.data_dir)?;
    plan.check_ports_are_free()?;
    let (database, database_url) = match &settings.database_url {
        Some(url) => (None, url.expose().to_owned()),
        None => tokio::select! {
            () = &mut stop_requested => return Ok(()),
            started = PrivateDatabase::start(&settings.data_dir) => {
                let database = started?;
                let url = database.url();
                (Some(database), url)
            }
        },
    };

    let mut nodes = Nodes::new(&program, &plan, &sources, &database_url);
    let outcome = tokio::select! {
        () = &mut stop_requested => Ok(()),
        Err(error) = run_nodes(&mut nodes, &plan, &settings, &program) => Err(error),
    };
    tracing::info!("stopping the cluster");
    nodes.stop().await;
    if let Some(database) = database {
        database.stop().await;
    }
    outcome
}

async fn run_nodes(
    nodes: &mut Nodes<'_>,
    plan: &Plan,
    settings: &Settings,
    program: &Path,
) -> Result<Infallible, DevError> {
    folders::reset_if_members_changed(&settings.data_dir, &plan.peers())?;
    let pids = nodes.start().await?;
    banner::print(&banner::render(plan, &pids, settings, program));
    Ok(nodes.keep_running().await)
}

#[cfg(test)]
fn plan_from_variables(
    variables: &[(&str, &str)],
    count: u16,
) -> Result<(Plan, Settings), DevError> {
    let environment = variables
        .iter()
        .map(|(name, value)| (name.into(), value.into()));
    let sources = Sources::gather(&SettingsArgs::default(), environment)?;
    let settings = Settings::from_sources(&sources)?;
    Ok((Plan::new(&settings, &sources, count)?, settings))
}

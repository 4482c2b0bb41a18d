//! The `postern` command: parses the arguments, and runs the subcommand that they name.

#![expect(
    clippy::disallowed_methods,
    reason = "a command is no part of a node, and runs in real time"
)]

mod amqp;
mod bench;
mod client;
mod consume;
mod dev;
mod doctor;
mod error;
mod login;
mod migrate;
mod operate;
mod publish;
mod restore;
mod serve;
mod socket;
mod terminal;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use error::CliError;
use postern_store::ReleaseManifest;

/// A clustered message broker whose messages are rows in PostgreSQL
#[derive(Parser)]
#[command(name = "postern", version)]
enum Command {
    /// Run one node, alone or as a member of a cluster
    Serve(serve::ServeArgs),
    /// Run Postern on this machine for development, with a PostgreSQL of its own
    Dev(dev::DevArgs),
    /// Check that a database suits Postern, without creating anything in it
    Doctor(doctor::DoctorArgs),
    /// Publish each line of standard input as a message
    Publish(publish::PublishArgs),
    /// Consume messages from a queue, and print each on a line
    Consume(consume::ConsumeArgs),
    /// Measure throughput and latency, and check that nothing is lost
    Bench(bench::BenchArgs),
    /// Copy the definitions of a RabbitMQ broker, and move its messages to Postern
    Migrate(migrate::MigrateArgs),
    /// Restore a backup, and leave the application's views, functions and grants as they are
    Restore(restore::RestoreArgs),
    #[command(flatten)]
    Operate(operate::Operation),
    /// Print a script that completes these commands in a shell
    Completions {
        /// The shell to print the script for
        shell: clap_complete::Shell,
    },
}

pub fn main() -> ExitCode {
    main_as(ReleaseManifest::THIS)
}

/// For a build that poses as another release.
pub fn main_as(manifest: ReleaseManifest) -> ExitCode {
    let Err(error) = actix_rt::System::new().block_on(run(Command::parse(), manifest)) else {
        return ExitCode::SUCCESS;
    };
    let lines: Vec<_> = error.to_string().lines().map(terminal::escaped).collect();
    _ = writeln!(io::stderr(), "postern: {}", lines.join("\n"));
    ExitCode::FAILURE
}

async fn run(command: Command, manifest: ReleaseManifest) -> Result<(), CliError> {
    match command {
        Command::Serve(args) => serve::run(args, manifest).await,
        Command::Dev(args) => Ok(dev::run(args).await?),
        Command::Doctor(args) => doctor::run(args, manifest.release).await,
        Command::Publish(args) => publish::run(args).await,
        Command::Consume(args) => consume::run(args).await,
        Command::Bench(args) => bench::run(args).await,
        Command::Migrate(args) => migrate::run(args).await,
        Command::Restore(args) => restore::run(args, &manifest).await,
        Command::Operate(operation) => operate::run(operation),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "postern", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}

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

/// A clustered message broker whose messages are rows in PostgreSQL
#[derive(Parser)]
#[command(name = "postern", version)]
enum Command {
    /// Run one node
    Serve(serve::ServeArgs),
    /// Run a local cluster on a private database
    Dev(dev::DevArgs),
    /// Publish each line of standard input as a message
    Publish(publish::PublishArgs),
    /// Print a queue's messages, one to a line
    Consume(consume::ConsumeArgs),
    /// Measure throughput and latency, and check that nothing is lost
    Bench(bench::BenchArgs),
    /// Copy a RabbitMQ's definitions, and carry its messages over
    Migrate(migrate::MigrateArgs),
    /// Restore a backup, and leave the application's views, functions and grants as they are
    Restore(restore::RestoreArgs),
    #[command(flatten)]
    Operate(operate::Operation),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let Err(error) = actix_rt::System::new().block_on(run(Command::parse())) else {
        return ExitCode::SUCCESS;
    };
    let lines: Vec<_> = error.to_string().lines().map(terminal::escaped).collect();
    _ = writeln!(io::stderr(), "postern: {}", lines.join("\n"));
    ExitCode::FAILURE
}

async fn run(command: Command) -> Result<(), CliError> {
    match command {
        Command::Serve(args) => serve::run(args).await,
        Command::Dev(args) => Ok(dev::run(args).await?),
        Command::Publish(args) => publish::run(args).await,
        Command::Consume(args) => consume::run(args).await,
        Command::Bench(args) => bench::run(args).await,
        Command::Migrate(args) => migrate::run(args).await,
        Command::Restore(args) => restore::run(args).await,
        Command::Operate(operation) => operate::run(operation),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "postern", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}

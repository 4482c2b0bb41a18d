//! The `postern` command.

mod api;
mod bench;
mod client;
mod consume;
mod dev;
mod error;
mod keys;
mod login;
mod policies;
mod publish;
mod serve;
mod socket;
mod users;
mod vhosts;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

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
    /// Manage users and their permissions
    Users(users::UsersArgs),
    /// Manage the API keys for HTTP messaging
    Keys(keys::KeysArgs),
    /// Manage virtual hosts
    Vhosts(vhosts::VhostsArgs),
    /// Manage the policies that set limits on live queues
    Policies(policies::PoliciesArgs),
}

pub fn main() -> ExitCode {
    let Err(error) = actix_rt::System::new().block_on(run(Command::parse())) else {
        return ExitCode::SUCCESS;
    };
    _ = writeln!(io::stderr(), "postern: {error}");
    ExitCode::FAILURE
}

async fn run(command: Command) -> Result<(), CliError> {
    match command {
        Command::Serve(args) => serve::run(args).await,
        Command::Dev(args) => Ok(dev::run(args).await?),
        Command::Publish(args) => publish::run(args).await,
        Command::Consume(args) => consume::run(args).await,
        Command::Bench(args) => bench::run(args).await,
        Command::Users(args) => users::run(args),
        Command::Keys(args) => keys::run(args),
        Command::Vhosts(args) => vhosts::run(args),
        Command::Policies(args) => policies::run(args),
    }
}

//! The commands for operators, each a client of the management API.

pub mod api;
mod audit;
mod browse;
mod cluster;
pub mod consent;
mod definitions;
mod deletion;
mod filter_args;
mod keys;
mod listings;
mod masking;
mod moves;
mod objects;
mod outbox;
pub mod output;
mod policies;
mod queue_args;
mod read;
mod schedules;
mod search;
mod send;
mod status;
mod stuck_keys;
mod topology;
mod users;
mod vhosts;
mod webhooks;

use super::CliError;

#[derive(clap::Subcommand)]
pub enum Operation {
    /// Show the nodes, the database and the totals; fails unless all is well
    Status(status::StatusArgs),
    /// Add, drain and remove nodes, and spread the queues over them
    Cluster(cluster::ClusterArgs),
    /// List the queues
    Queues(objects::QueueListArgs),
    /// List the exchanges
    Exchanges(objects::ListArgs),
    /// Declare a queue or an exchange
    Declare(topology::DeclareArgs),
    /// Delete a queue or an exchange
    Delete(topology::DeleteArgs),
    /// Bind a queue, or another exchange, to an exchange
    Bind(topology::BindArgs),
    /// Remove a binding
    Unbind(topology::BindArgs),
    /// List the bindings
    Bindings(listings::VhostArgs),
    /// List the open connections
    Connections(listings::ConnectionsArgs),
    /// List the consumers
    Consumers(listings::VhostArgs),
    /// Publish one message, and say whether it was confirmed, returned or refused
    Send(send::SendArgs),
    /// Look at a queue's messages, which changes nothing
    Browse(browse::BrowseArgs),
    /// Find messages in a queue or a vhost, which changes nothing
    Search(search::SearchArgs),
    /// Read a stream, or take deliveries from a queue as a consumer would
    Read(read::ReadArgs),
    /// Move a queue's messages to another queue, or through an exchange
    Move(moves::MoveArgs),
    /// Return each dead letter to the queue in which it died
    Replay(moves::ReplayArgs),
    /// Delete a queue's ready or dead messages, or those of them that match
    Discard(moves::SourceArgs),
    /// Remove a queue's ready and delayed messages
    Purge(objects::PurgeArgs),
    /// List the keys of an ordered queue that a failing or unsettled message holds up
    StuckKeys(stuck_keys::StuckKeysArgs),
    /// Manage the schedules that publish by a cron expression or at an interval
    Schedules(schedules::SchedulesArgs),
    /// Cancel a delayed message by its id
    Cancel(schedules::CancelArgs),
    /// Show the publishes from SQL that wait or have failed, and replay them
    Outbox(outbox::OutboxArgs),
    /// Manage the webhooks that send a topic's messages to a URL
    Webhooks(webhooks::WebhooksArgs),
    /// Import or export everything but the messages, in RabbitMQ's format
    Definitions(definitions::DefinitionsArgs),
    /// Manage users and their permissions
    Users(users::UsersArgs),
    /// Manage the API keys for HTTP messaging
    Keys(keys::KeysArgs),
    /// Manage virtual hosts
    Vhosts(vhosts::VhostsArgs),
    /// Manage the policies that set limits on live queues
    Policies(policies::PoliciesArgs),
    /// Manage masking rules, and who may see messages
    Masking(masking::MaskingArgs),
    /// Search the audit trail, the newest first
    Audit(audit::AuditArgs),
}

pub fn run(operation: Operation) -> Result<(), CliError> {
    match operation {
        Operation::Status(args) => status::run(&args),
        Operation::Cluster(args) => cluster::run(&args),
        Operation::Queues(args) => objects::list_queues(&args),
        Operation::Exchanges(args) => objects::list_exchanges(&args),
        Operation::Declare(args) => topology::declare(&args),
        Operation::Delete(args) => topology::delete(&args),
        Operation::Bind(args) => topology::bind(&args),
        Operation::Unbind(args) => topology::unbind(&args),
        Operation::Bindings(args) => listings::bindings(&args),
        Operation::Connections(args) => listings::connections(&args),
        Operation::Consumers(args) => listings::consumers(&args),
        Operation::Send(args) => send::run(args),
        Operation::Browse(args) => browse::run(&args),
        Operation::Read(args) => read::run(&args),
        Operation::Search(args) => search::run(&args),
        Operation::Move(args) => moves::move_to(&args),
        Operation::Replay(args) => moves::replay(&args),
        Operation::Discard(args) => moves::discard(&args),
        Operation::Purge(args) => objects::purge(&args),
        Operation::StuckKeys(args) => stuck_keys::run(&args),
        Operation::Schedules(args) => schedules::run(args),
        Operation::Cancel(args) => schedules::cancel(&args),
        Operation::Outbox(args) => outbox::run(&args),
        Operation::Webhooks(args) => webhooks::run(args),
        Operation::Definitions(args) => definitions::run(args),
        Operation::Users(args) => users::run(args),
        Operation::Keys(args) => keys::run(args),
        Operation::Vhosts(args) => vhosts::run(args),
        Operation::Policies(args) => policies::run(args),
        Operation::Masking(args) => masking::run(args),
        Operation::Audit(args) => audit::run(args),
    }
}

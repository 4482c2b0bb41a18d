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
    /// Show the state of the nodes and the database, and message totals. Fails if a node, the database or a queue is unavailable
    Status(status::StatusArgs),
    /// Add, drain and remove nodes, and rebalance the queues across them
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
    /// Publish one message, and report whether it was confirmed, returned as unroutable, or refused
    Send(send::SendArgs),
    /// List a queue's messages without consuming them
    Browse(browse::BrowseArgs),
    /// Search for messages in a queue or a whole virtual host, without consuming them
    Search(search::SearchArgs),
    /// Read messages from a stream, or get them from a queue as a consumer would
    Read(read::ReadArgs),
    /// Move a queue's messages to another queue, or republish them to an exchange
    Move(moves::MoveArgs),
    /// Send dead-lettered messages back to the queues that they came from
    Replay(moves::ReplayArgs),
    /// Delete a queue's ready or dead messages: all of them, or those that match a filter
    Discard(moves::SourceArgs),
    /// Delete all of a queue's ready and delayed messages
    Purge(objects::PurgeArgs),
    /// List the keys of an ordered queue (x-ordered-by) that are blocked by a failing or unacknowledged message
    StuckKeys(stuck_keys::StuckKeysArgs),
    /// Manage schedules, which publish a message by a cron expression or at an interval
    Schedules(schedules::SchedulesArgs),
    /// Cancel a delayed message by its id
    Cancel(schedules::CancelArgs),
    /// Inspect messages published from SQL that are pending or have failed, and replay or discard the failed ones
    Outbox(outbox::OutboxArgs),
    /// Manage webhooks, which send a topic's messages to a URL
    Webhooks(webhooks::WebhooksArgs),
    /// Import or export definitions (users, vhosts, queues, exchanges, bindings, policies and so on) in RabbitMQ's JSON format
    Definitions(definitions::DefinitionsArgs),
    /// Manage users and their permissions
    Users(users::UsersArgs),
    /// Manage the API keys for HTTP messaging
    Keys(keys::KeysArgs),
    /// Manage virtual hosts
    Vhosts(vhosts::VhostsArgs),
    /// Manage policies, which change the settings of existing queues and exchanges
    Policies(policies::PoliciesArgs),
    /// Manage masking rules, which hide parts of messages, and the grants that let users see messages
    Masking(masking::MaskingArgs),
    /// Search the audit trail of who did what, newest first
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

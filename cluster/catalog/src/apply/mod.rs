//! Carries out commands. Every node applies the same ones in the same order, and must come to the same state.

mod access;
mod exchanges;
mod lasting_coverage;
mod members;
mod operators;
mod placement;
mod queues;

pub use exchanges::is_predeclared;

use crate::{
    Catalog, Change, Command, DEFAULT_VHOST, Id, Level, Node, NodeId, NodeState, Outcome, Refusal,
    VhostChange,
};

impl Catalog {
    /// Returns the outcome, and what it changes in the database's copy.
    pub fn apply(&mut self, command: Command) -> (Result<Outcome, Refusal>, Vec<Change>) {
        (execute(self, command), std::mem::take(&mut self.changes))
    }
}

fn execute(catalog: &mut Catalog, command: Command) -> Result<Outcome, Refusal> {
    let covered = lasting_coverage::at_risk(catalog, &command);
    let outcome = carry_out(catalog, command);
    lasting_coverage::keep(catalog, covered);
    outcome
}

fn carry_out(catalog: &mut Catalog, command: Command) -> Result<Outcome, Refusal> {
    if let Some(id) = catalog.already_declared(&command)? {
        return Ok(Outcome::Existed(id));
    }
    Ok(match command {
        Command::DeclareQueue(declaration) => queues::declare_queue(catalog, declaration)?,
        Command::DeleteQueue(id) => queues::delete_queue(catalog, id),
        Command::DeleteQueueIfUnbound(id) => queues::delete_queue_if_unbound(catalog, id),
        Command::MarkConsumed(id) => {
            queues::amend_queue(catalog, id, |queue| queue.consumed = true)
        }
        Command::NoteImportedOffset(id, offset) => queues::amend_queue(catalog, id, |queue| {
            queue.imported_offset = queue.imported_offset.max(Some(offset))
        }),
        Command::MakeGroup { queue, topic } => queues::make_group(catalog, queue, topic)?,
        Command::PutWebhook {
            queue,
            topic,
            webhook,
        } => queues::put_webhook(catalog, queue, topic, webhook)?,
        Command::PutMaskingRule(rule) => operators::put_masking_rule(catalog, rule)?,
        Command::PutContentGrant(grant) => operators::put_content_grant(catalog, grant)?,
        Command::StartMove(new) => operators::start_move(catalog, *new)?,
        Command::EndMove(id, end) => operators::end_move(catalog, id, end),
        Command::NoteMoveResult(id, result) => operators::note_move_result(catalog, id, result),
        Command::PutSchedule(schedule) => operators::put_schedule(catalog, *schedule)?,
        Command::DeleteSchedule { vhost, name } => {
            operators::delete_schedule(catalog, &vhost, &name)
        }
        Command::Remove(id) => operators::remove(catalog, id),
        Command::Batch(commands) => {
            for command in commands {
                execute(catalog, command)?;
            }
            Outcome::Changed
        }
        Command::PutApiKey(key) => access::put_api_key(catalog, key)?,
        Command::DeleteApiKey(id) => access::delete_api_keys(catalog, |other, _| other == id),
        Command::ForgetQueues(ids) => queues::forget_queues(catalog, &ids),
        Command::DeclareExchange {
            vhost,
            name,
            options,
        } => {
            catalog.vhost(&vhost)?;
            exchanges::create_exchange(catalog, vhost, name, options)
        }
        Command::DeleteExchange {
            vhost,
            name,
            if_unused,
        } => exchanges::delete_exchange(catalog, &vhost, name, if_unused)?,
        Command::Bind(binding) => exchanges::bind(catalog, binding)?,
        Command::Unbind(binding) => exchanges::unbind(catalog, &binding),
        Command::PutPolicy(policy) => operators::put_policy(catalog, policy)?,
        Command::DeletePolicy { vhost, name } => {
            operators::delete_policy(catalog, &vhost, &name, |vhost| &mut vhost.policies)
        }
        Command::PutOperatorPolicy(policy) => operators::put_operator_policy(catalog, policy)?,
        Command::DeleteOperatorPolicy { vhost, name } => {
            operators::delete_policy(catalog, &vhost, &name, |vhost| &mut vhost.operator_policies)
        }
        Command::PutGlobalParameter(parameter) => {
            operators::put_global_parameter(catalog, parameter)
        }
        Command::DeleteGlobalParameter(name) => operators::delete_global_parameter(catalog, &name),
        Command::SetLimit(limited, limit, value) => {
            access::set_limit(catalog, limited, limit, value)?
        }
        Command::SetTopicPermissions(grant) => access::grant_topics(catalog, grant)?,
        Command::ClearTopicPermissions {
            vhost,
            user,
            exchange,
        } => access::revoke_topics(catalog, &vhost, &user, exchange.as_deref()),
        Command::PutVhost {
            name,
            creator,
            change,
        } => access::put_vhost(catalog, name, creator, change),
        Command::DeleteVhost(name) => access::delete_vhost(catalog, &name)?,
        Command::PutUser {
            name,
            password_hash,
            tags,
        } => access::put_user(catalog, name, password_hash, tags)?,
        Command::DeleteUser(name) => access::delete_user(catalog, &name),
        Command::SetPermissions {
            vhost,
            user,
            permissions,
        } => access::grant(catalog, vhost, user, permissions)?,
        Command::ClearPermissions { vhost, user } => access::revoke(catalog, &vhost, &user),
        Command::CreateFirstAdministrator {
            name,
            password_hash,
        } => access::create_first_administrator(catalog, name, password_hash)?,
        Command::Restore(_) | Command::Open { .. } if catalog.is_open() => Outcome::Unchanged,
        Command::Restore(records) => catalog.restore(records),
        Command::Open {
            generation,
            founders,
            level,
        } => open(catalog, generation, &founders, level),
        Command::NodeUp {
            node,
            run_id,
            native_address,
            http_address,
            spares_others_exclusive_queues,
            release,
        } => {
            let reported = Node {
                state: NodeState::Up,
                run_id: Some(run_id),
                native_address: Some(native_address),
                http_address,
                release,
                ..Node::default()
            };
            members::node_up(catalog, node, reported, spares_others_exclusive_queues)?
        }
        Command::RaiseLevel(level) => members::raise_level(catalog, level)?,
        Command::NodeDown {
            node,
            run_id,
            state,
        } => members::node_down(catalog, node, run_id, state),
        Command::InviteNode(node) => members::invite_node(catalog, node),
        Command::RemoveNode(node) => members::remove_node(catalog, node)?,
        Command::SetDrained(node, is_drained) => members::set_drained(catalog, node, is_drained)?,
        Command::SetLacksDatabase(node, lacks) => {
            members::amend_node(catalog, node, |known| known.lacks_database = lacks)?
        }
        Command::Rebalance => placement::rebalance(catalog),
        Command::HandOver(closed) => placement::hand_over(catalog, &closed),
        Command::LogOut(user, login) => access::log_out(catalog, user, login),
        Command::If(expected, command) => {
            catalog.check_subject(&command, expected.as_deref())?;
            execute(catalog, *command)?
        }
        Command::KeepingAdministrator(command) => {
            catalog.check_administrator_stays(&command)?;
            execute(catalog, *command)?
        }
        Command::Once(_, command) => execute(catalog, *command)?,
        Command::AsOwner {
            queue,
            epoch,
            command,
        } => match catalog.queue(queue) {
            Some(placed) if placed.epoch == epoch => execute(catalog, *command)?,
            _ => Outcome::Unchanged,
        },
    })
}

fn open(catalog: &mut Catalog, generation: u32, founders: &[NodeId], level: Level) -> Outcome {
    catalog.level = level;
    catalog.next_id = Id::first_of(generation);
    if catalog.vhosts.is_empty() && catalog.users.is_empty() {
        access::put_vhost(
            catalog,
            DEFAULT_VHOST.to_owned(),
            None,
            VhostChange::default(),
        );
    }
    let expected = Node {
        state: NodeState::Up,
        ..Node::default()
    };
    catalog.nodes = founders.iter().map(|id| (*id, expected.clone())).collect();
    placement::place_orphans(catalog);
    Outcome::Changed
}

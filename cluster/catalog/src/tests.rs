//! Applies commands to a catalog, and checks what comes of them.

use std::collections::BTreeMap;

use postern_protocol::{
    Dialect, ExchangeKind, ExchangeOptions, Origin, QueueOptions, Table, table,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn founded(generation: u32, records: Vec<(Id, Record)>) -> (Catalog, Vec<Change>) {
    let mut catalog = Catalog::default();
    let mut commands = vec![
        Command::Restore(records),
        Command::Open {
            generation,
            founders: vec![1, 2, 3],
            level: Level::FIRST,
        },
    ];
    commands.extend([1, 2, 3].map(|node| up(node, 0)));
    let changes = commands
        .into_iter()
        .flat_map(|command| catalog.apply(command).1)
        .collect();
    (catalog, changes)
}

fn apply(catalog: &mut Catalog, command: Command) -> Outcome {
    catalog.apply(command).0.unwrap()
}

fn up(node: NodeId, run_id: RunId) -> Command {
    up_supporting(Level::FIRST, node, run_id)
}

fn up_supporting(highest_level: Level, node: NodeId, run_id: RunId) -> Command {
    Command::NodeUp {
        node,
        run_id,
        native_address: String::new(),
        http_address: None,
        spares_others_exclusive_queues: true,
        release: Some(NodeRelease {
            version: String::new(),
            highest_level,
        }),
    }
}

fn down(node: NodeId, state: NodeState) -> Command {
    Command::NodeDown {
        node,
        run_id: Some(0),
        state,
    }
}

fn declare(vhost: &str, name: &str, node: NodeId, durable: bool, exclusive: bool) -> Command {
    let options = QueueOptions {
        durable,
        exclusive,
        ..QueueOptions::default()
    };
    let connection = ConnectionId { node, number: 1 };
    Command::DeclareQueue(QueueDeclaration {
        vhost: vhost.into(),
        name: name.into(),
        options,
        connection,
    })
}

/// Its dead-letter exchange is its own name.
fn policy(vhost: &str, name: &str, pattern: &str, applies_to: Scope, priority: i64) -> Policy {
    Policy {
        vhost: vhost.into(),
        name: name.into(),
        pattern: pattern.to_owned().try_into().unwrap(),
        applies_to,
        priority,
        definition: table([("dead-letter-exchange", name.into())]),
    }
}

fn commands() -> impl Strategy<Value = Command> {
    let vhost = || prop_oneof![4 => Just("/".to_owned()), 1 => Just("v".to_owned())];
    let name = || (0..3).prop_map(|number| format!("n{number}"));
    let id = || (6..22_u64).prop_map(|offset| Id(Id::first_of(1).0 + offset));
    let binding = move || {
        let destination = prop_oneof![
            id().prop_map(Destination::Queue),
            name().prop_map(Destination::Exchange)
        ];
        (vhost(), name(), destination, name()).prop_map(
            |(vhost, exchange, destination, routing_key)| Binding {
                vhost,
                exchange,
                destination,
                routing_key,
                arguments: Table::new(),
                dialect: Dialect::Amqp,
            },
        )
    };
    let hash = || PasswordHash("hash".into());
    let states = prop::sample::select(vec![NodeState::Left, NodeState::Silent, NodeState::Gone]);
    prop_oneof![
        4 => (vhost(), name(), 1..4_u64, prop::bool::weighted(0.7), prop::bool::weighted(0.2))
            .prop_map(|(vhost, name, node, durable, exclusive)| declare(&vhost, &name, node, durable, exclusive)),
        3 => (vhost(), name(), any::<bool>(), any::<bool>()).prop_map(|(vhost, name, durable, auto_delete)| {
            let plain = ExchangeOptions::plain(ExchangeKind::Direct, durable, Origin::default());
            Command::DeclareExchange { vhost, name, options: ExchangeOptions { auto_delete, ..plain } }
        }),
        12 => binding().prop_map(Command::Bind),
        6 => binding().prop_map(Command::Unbind),
        1 => id().prop_map(Command::DeleteQueue),
        1 => id().prop_map(Command::MarkConsumed),
        1 => id().prop_map(|id| Command::ForgetQueues(vec![id])),
        1 => (vhost(), name()).prop_map(|(vhost, name)| Command::DeleteExchange { vhost, name, if_unused: false }),
        1 => (vhost(), name(), proptest::option::of(name())).prop_map(|(name, creator, description)| Command::PutVhost {
            name, creator: Some(creator), change: VhostChange { description, ..VhostChange::default() },
        }),
        1 => (prop_oneof![vhost().prop_map(Limited::Vhost), name().prop_map(Limited::User)], proptest::option::of(-1..4_i64))
            .prop_map(|(limited, value)| Command::SetLimit(limited.clone(), limited.kinds_of_limit()[1], value)),
        1 => (vhost(), name(), name()).prop_map(|(vhost, user, exchange)| {
            Command::SetTopicPermissions(TopicGrant { vhost, user, exchange, write: ".*".into(), read: String::new() })
        }),
        1 => (vhost(), name(), proptest::option::of(name()))
            .prop_map(|(vhost, user, exchange)| Command::ClearTopicPermissions { vhost, user, exchange }),
        1 => (vhost(), name()).prop_map(|(vhost, name)| Command::PutOperatorPolicy(Policy {
            vhost, name, pattern: Pattern::try_from(String::new()).unwrap(), applies_to: Scope::Queues, priority: 0, definition: Default::default(),
        })),
        1 => (vhost(), name()).prop_map(|(vhost, name)| Command::DeleteOperatorPolicy { vhost, name }),
        1 => name().prop_map(|name| Command::PutGlobalParameter(GlobalParameter { name, value: "x".into() })),
        1 => name().prop_map(Command::DeleteGlobalParameter),
        2 => (vhost(), name()).prop_map(|(vhost, name)| Command::PutPolicy(policy(&vhost, &name, "", Scope::All, 0))),
        1 => (vhost(), name()).prop_map(|(vhost, name)| Command::DeletePolicy { vhost, name }),
        1 => Just(Command::DeleteVhost("v".into())),
        1 => name().prop_map(move |name| Command::PutUser { name, password_hash: Some(hash()), tags: None }),
        1 => name().prop_map(move |name| Command::CreateFirstAdministrator { name, password_hash: hash() }),
        1 => name().prop_map(Command::DeleteUser),
        1 => (vhost(), name())
            .prop_map(|(vhost, user)| Command::SetPermissions { vhost, user, permissions: Permissions::all() }),
        1 => (1..4_u64, 0..2_u64).prop_map(|(node, run_id)| up(node, run_id)),
        1 => (1..4_u64, states).prop_map(|(node, state)| down(node, state)),
        1 => (1..4_u64, any::<bool>()).prop_map(|(node, is_drained)| Command::SetDrained(node, is_drained)),
        1 => (1..4_u64, any::<bool>()).prop_map(|(node, lacks)| Command::SetLacksDatabase(node, lacks)),
        1 => (1..4_u64).prop_map(Command::InviteNode),
        1 => (1..4_u64).prop_map(Command::RemoveNode),
        1 => Just(Command::Rebalance),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn the_copy_follows_the_catalog_and_restores_it(commands in prop::collection::vec(commands(), 0..80)) {
        let (mut catalog, mut changes) = founded(1, Vec::new());
        commands.into_iter().for_each(|command| changes.extend(catalog.apply(command).1));
        let copy: BTreeMap<_, _> = changes.into_iter().collect();
        let copy: Vec<_> = copy.into_iter().filter_map(|(id, record)| Some((id, record?))).collect();
        prop_assert_eq!(&copy, &catalog.records());

        let (restored, _) = founded(2, copy.clone());
        let cleared = |(id, record)| match record {
            Record::TransientQueue(_) => Some((id, Record::DeletedQueue)),
            Record::TransientExchange(_) => None,
            record => Some((id, record)),
        };
        let expected: Vec<_> = copy.into_iter().filter_map(cleared).collect();
        prop_assert_eq!(restored.records(), expected);
        prop_assert!(restored.queues().all(|placed| placed.epoch > catalog.next_id()));
    }

    #[test]
    fn the_indexes_stay_as_they_would_be_worked_out_afresh(commands in prop::collection::vec(commands(), 0..80)) {
        let (mut catalog, _) = founded(1, Vec::new());
        for command in commands {
            let mut fresh: Catalog = rmp_serde::from_slice(&rmp_serde::to_vec_named(&catalog).unwrap()).unwrap();
            prop_assert_eq!(fresh.apply(command.clone()), catalog.apply(command));
            prop_assert_eq!(&fresh, &catalog);
        }
    }

    #[test]
    fn a_queue_is_on_a_live_node_and_moves_only_with_a_higher_epoch(
        commands in prop::collection::vec(commands(), 0..80),
    ) {
        let (mut catalog, _) = founded(1, Vec::new());
        for command in commands {
            let before = catalog.clone();
            _ = catalog.apply(command);
            for placed in catalog.queues() {
                let nobody_is_up = !(1..4).any(|node| catalog.is_up(node));
                prop_assert!(catalog.is_up(placed.owner) || nobody_is_up || placed.queue.options.exclusive);
                let is_bound_for_a_fit_node = catalog.is_fit(placed.next_owner.unwrap_or(placed.owner));
                let nobody_is_fit = !(1..4).any(|node| catalog.is_fit(node));
                prop_assert!(is_bound_for_a_fit_node || nobody_is_fit || placed.queue.options.exclusive);
                if let Some(old) = before.queue(placed.queue.id) {
                    prop_assert!(placed.epoch > old.epoch || (placed.owner, placed.epoch) == (old.owner, old.epoch));
                }
            }
        }
    }
}

#[test]
fn a_node_keeps_its_queues_until_it_is_well_above_its_share() {
    let (mut catalog, _) = founded(1, Vec::new());
    (0..300)
        .for_each(|number| _ = catalog.apply(declare("/", &number.to_string(), 1, true, false)));
    let owners: Vec<_> = catalog.queues().map(|placed| placed.owner).collect();
    assert_eq!(owners[..8], [1; 8]);
    assert_eq!(
        [1, 2, 3].map(|node| owners.iter().filter(|owner| **owner == node).count()),
        [131, 85, 84]
    );
}

#[test]
fn a_rebalance_evens_the_nodes_with_the_fewest_moves_once_the_owners_have_let_go() {
    let (mut catalog, _) = founded(1, Vec::new());
    for number in 0..11 {
        let node = if number < 4 { 2 } else { 1 };
        _ = catalog.apply(declare("/", &number.to_string(), node, true, false));
    }
    let loads = |catalog: &Catalog| {
        let owned_by = |node| catalog.queues().filter(move |placed| placed.owner == node);
        [1, 2, 3].map(|node| owned_by(node).count())
    };
    apply(&mut catalog, Command::Rebalance);
    let leaving: Vec<_> = catalog
        .queues()
        .filter(|placed| placed.next_owner.is_some())
        .map(|placed| (placed.queue.id, placed.epoch))
        .collect();
    let outdated = leaving.iter().map(|(id, _)| (*id, Id(1))).collect();
    apply(&mut catalog, Command::HandOver(outdated));
    assert_eq!((leaving.len(), loads(&catalog)), (3, [7, 4, 0]));
    apply(&mut catalog, Command::HandOver(leaving));
    assert_eq!(loads(&catalog), [4, 4, 3]);
}

#[test]
fn transient_queues_survive_failover_but_not_their_owners_restart() {
    let (mut catalog, _) = founded(1, Vec::new());
    let names = |catalog: &Catalog| {
        Vec::from_iter(catalog.queues().map(|placed| placed.queue.name.clone()))
    };
    for command in [
        declare("/", "moves", 1, false, false),
        declare("/", "exclusive", 1, true, true),
        declare("/", "stays", 2, false, false),
        up(2, 1),
        down(1, NodeState::Silent),
    ] {
        apply(&mut catalog, command);
    }
    assert_eq!(names(&catalog), ["moves", "exclusive"]);
    apply(&mut catalog, up(1, 1));
    assert_eq!(names(&catalog), ["moves"]);
}

#[test]
fn an_exclusive_queue_outlives_a_host_that_restarts_except_in_an_old_log() {
    for spares in [true, false] {
        let (mut catalog, _) = founded(1, Vec::new());
        let id = apply(&mut catalog, declare("/", "replies", 1, false, true))
            .id()
            .unwrap();
        apply(&mut catalog, down(1, NodeState::Silent));
        apply(&mut catalog, up(1, 0));
        let restart = Command::NodeUp {
            node: catalog.queue(id).unwrap().owner,
            run_id: 1,
            native_address: String::new(),
            http_address: None,
            spares_others_exclusive_queues: spares,
            release: None,
        };
        apply(&mut catalog, restart);
        assert_eq!(catalog.queue(id).is_some(), spares);
    }
}

#[test]
fn only_the_present_owner_deletes_its_queue() {
    let (mut catalog, _) = founded(1, Vec::new());
    let queue = apply(&mut catalog, declare("/", "q", 1, true, false))
        .id()
        .unwrap();
    let deletion_by_owner = |catalog: &Catalog| Command::AsOwner {
        queue,
        epoch: catalog.queue(queue).unwrap().epoch,
        command: Box::new(Command::DeleteQueue(queue)),
    };
    let late = deletion_by_owner(&catalog);
    apply(&mut catalog, down(1, NodeState::Silent));
    assert_eq!(catalog.apply(late).0, Ok(Outcome::Unchanged));
    assert_eq!(
        catalog.apply(deletion_by_owner(&catalog)).0,
        Ok(Outcome::Changed)
    );
    assert!(catalog.queue(queue).is_none());
}

#[test]
fn a_verdict_on_an_earlier_run_is_ignored() {
    let (mut catalog, _) = founded(1, Vec::new());
    apply(&mut catalog, up(1, 1));
    assert_eq!(
        catalog.apply(down(1, NodeState::Silent)).0,
        Ok(Outcome::Unchanged)
    );
    assert!(catalog.is_up(1));
}

#[test]
fn the_matching_policy_with_the_highest_priority_counts() {
    let (mut catalog, _) = founded(1, Vec::new());
    apply(&mut catalog, declare("/", "orders.eu", 1, true, false));
    for (name, pattern, scope, priority, expected) in [
        ("elsewhere", "^eu", Scope::All, 9, None),
        ("for exchanges", "", Scope::Exchanges, 9, None),
        ("for quorum queues", "", Scope::QuorumQueues, 9, None),
        ("m", "eu", Scope::Queues, -1, Some("m")),
        ("n", "^orders", Scope::ClassicQueues, 1, Some("n")),
        ("z", "", Scope::All, 1, Some("n")),
    ] {
        let policy = policy("/", name, pattern, scope, priority);
        apply(&mut catalog, Command::PutPolicy(policy));
        let arguments = catalog.arguments_of(&catalog.queue_named("/", "orders.eu").unwrap().queue);
        assert_eq!(arguments.dead_letter_exchange.as_deref(), expected);
    }
}

#[test]
fn the_level_rises_only_when_every_member_is_up_and_supports_it_and_then_keeps_older_ones_out() {
    const NEXT: Level = Level(2);
    let (mut catalog, _) = founded(1, Vec::new());
    let raise = |catalog: &mut Catalog| catalog.apply(Command::RaiseLevel(NEXT)).0;
    apply(&mut catalog, Command::InviteNode(4));
    for node in [1, 2, 3] {
        assert_eq!(raise(&mut catalog), Err(Refusal::NotUpgraded(node, NEXT)));
        apply(&mut catalog, up_supporting(NEXT, node, 0));
        assert_eq!(catalog.highest_level(), NEXT);
    }
    apply(&mut catalog, down(2, NodeState::Left));
    assert_eq!(raise(&mut catalog), Err(Refusal::UnknownRelease(2)));
    apply(&mut catalog, up(2, 1));
    assert_eq!(raise(&mut catalog), Err(Refusal::NotUpgraded(2, NEXT)));
    apply(&mut catalog, up_supporting(NEXT, 2, 2));

    assert_eq!(raise(&mut catalog), Ok(Outcome::Changed));
    for node in [2, 4] {
        let refusal = Refusal::NotUpgraded(node, NEXT);
        assert_eq!(catalog.apply(up(node, 3)).0, Err(refusal));
    }
    apply(&mut catalog, Command::RaiseLevel(Level::FIRST));
    assert_eq!(catalog.level(), NEXT);
}

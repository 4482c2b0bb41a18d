//! A network that follows the catalog's changes routes as one that is compiled afresh.

use postern_catalog::{Binding, Command, ConnectionId, Outcome, QueueDeclaration};
use postern_protocol::{
    Dialect, Draft, ExchangeKind, ExchangeOptions, MessageId, Origin, QueueOptions, Timestamp,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const KINDS: [ExchangeKind; 5] = [
    ExchangeKind::Direct,
    ExchangeKind::Fanout,
    ExchangeKind::Topic,
    ExchangeKind::Headers,
    ExchangeKind::ConsistentHash,
];
const KEYS: [&str; 7] = ["", "1", "2", "*", "#", "1.#", "#.*"];

fn declare_queue(catalog: &mut Catalog, number: usize) -> Outcome {
    let declaration = QueueDeclaration {
        vhost: "/".into(),
        name: number.to_string(),
        options: QueueOptions::default(),
        connection: ConnectionId::none_at(1),
    };
    catalog.apply(Command::DeclareQueue(declaration)).0.unwrap()
}

fn catalog_with_an_exchange_of_each_kind() -> Catalog {
    let mut catalog = Catalog::default();
    catalog
        .apply(Command::Open {
            generation: 1,
            founders: vec![1],
            level: Default::default(),
        })
        .0
        .unwrap();
    for (number, kind) in KINDS.into_iter().enumerate() {
        let options = ExchangeOptions::plain(kind, true, Origin::default());
        catalog
            .apply(Command::DeclareExchange {
                vhost: "/".into(),
                name: number.to_string(),
                options,
            })
            .0
            .unwrap();
    }
    catalog
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7), failure_persistence: None, cases: 40, ..ProptestConfig::default()
    })]

    #[test]
    fn following_the_changes_gives_what_compiling_does(
        entry in 0..KINDS.len(),
        steps_between_looks in prop::sample::select(vec![1, 3, 150]),
        steps in prop::collection::vec((0..40, 0..4_usize, 0..KEYS.len(), any::<bool>()), 300),
    ) {
        let (mut catalog, mut followed, entry) = (catalog_with_an_exchange_of_each_kind(), Network::default(), entry.to_string());
        let messages = KEYS.map(|routing_key| Message::new(MessageId::from_random(0), Timestamp(0), Draft { routing_key, ..Draft::default() }));
        for (index, (kind, number, key, is_native)) in steps.into_iter().enumerate() {
            let queue = declare_queue(&mut catalog, number).id().unwrap();
            let binding = |destination| Binding {
                vhost: "/".into(),
                exchange: entry.clone(),
                destination,
                routing_key: KEYS[key].into(),
                arguments: Default::default(),
                dialect: if is_native { Dialect::Native } else { Dialect::Amqp },
            };
            let command = match kind {
                0 => Command::Bind(binding(Destination::Exchange(number.to_string()))),
                1 => Command::Unbind(binding(Destination::Exchange(number.to_string()))),
                2..5 => Command::DeleteQueue(queue),
                5..20 => Command::Unbind(binding(Destination::Queue(queue))),
                _ => Command::Bind(binding(Destination::Queue(queue))),
            };
            catalog.apply(command).0.unwrap();
            if index % steps_between_looks == 0 {
                let mut fresh = Network::default();
                fresh.refresh(|| &catalog, "/", &entry);
                followed.refresh(|| &catalog, "/", &entry);
                prop_assert_eq!(followed.route(&entry, &messages), fresh.route(&entry, &messages));
            }
        }
    }
}

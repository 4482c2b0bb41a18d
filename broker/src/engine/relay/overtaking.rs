//! Which publishes from SQL may be routed ahead of a backlog in the inbox: those whose queues the rest cannot reach.

use std::collections::{BTreeMap, BTreeSet};

use postern_routing::Destinations;
use postern_store::{Address, MAX_POSTED};

use crate::engine::Exchanges;

/// The numbers of the messages for the queues that have the fewest waiting, up to one batch. If a message is among
/// them, so is every other that may reach one of its queues.
pub async fn pick(mut addresses: Vec<Address>, exchanges: &Exchanges) -> Vec<u64> {
    addresses.sort_by(|a, b| (&a.vhost, &a.exchange).cmp(&(&b.vhost, &b.exchange)));
    let mut reaches = Vec::new();
    for run in addresses.chunk_by(|a, b| (&a.vhost, &a.exchange) == (&b.vhost, &b.exchange)) {
        let keys = run.iter().map(|address| address.routing_key.clone());
        let reach = exchanges
            .reach(&run[0].vhost, &run[0].exchange, keys.collect())
            .await;
        let Some(reach) = reach else {
            return Vec::new();
        };
        reaches.extend(reach);
    }
    let numbers_of = |group: BTreeSet<usize>| {
        let numbers = group
            .into_iter()
            .map(|index| addresses[index].numbers.take());
        numbers
            .collect::<Option<Vec<_>>>()
            .map(|numbers| numbers.concat())
    };
    let mut groups = Vec::from_iter(sharing_queues(&reaches).into_iter().filter_map(numbers_of));
    groups.sort_by_key(Vec::len);
    let mut picked = Vec::new();
    for group in groups {
        if picked.len() + group.len() <= MAX_POSTED {
            picked.extend(group);
        }
    }
    picked
}

/// The indexes, in groups of which no two reach the same queue.
fn sharing_queues(reaches: &[Destinations]) -> Vec<BTreeSet<usize>> {
    let mut by_queue = BTreeMap::<_, Vec<_>>::new();
    let mut first_with = BTreeMap::new();
    let mut twins = BTreeMap::<_, Vec<_>>::new();
    for (index, queues) in reaches.iter().enumerate() {
        // Many addresses may share one long list.
        let first = *first_with.entry(queues.as_ptr()).or_insert(index);
        twins.entry(first).or_default().push(index);
        if first == index {
            queues
                .iter()
                .for_each(|queue| by_queue.entry(*queue).or_default().push(index));
        }
    }
    let mut groups = Vec::new();
    while let Some(&start) = twins.keys().next() {
        let (mut group, mut found) = (BTreeSet::new(), vec![start]);
        while let Some(index) = found.pop() {
            if let Some(alike) = twins.remove(&index) {
                group.extend(alike);
                found.extend(
                    reaches[index]
                        .iter()
                        .filter_map(|queue| by_queue.remove(queue))
                        .flatten(),
                );
            }
        }
        groups.push(group);
    }
    groups
}

#[cfg(test)]
mod tests {
    use postern_catalog::Id;

    use super::*;

    #[test]
    fn addresses_that_are_linked_by_a_chain_of_queues_stay_together() {
        let mut reaches = Vec::from(
            [&[1][..], &[5], &[2, 3], &[1, 2], &[3], &[6]]
                .map(|ids| ids.iter().copied().map(Id).collect::<Destinations>()),
        );
        reaches.push(reaches[1].clone());
        let expected: [BTreeSet<_>; 3] = [[0, 2, 3, 4].into(), [1, 6].into(), [5].into()];
        assert_eq!(sharing_queues(&reaches), expected);
    }
}

//! The leader carries out the moves in the catalog. Its successor goes on where it ended.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use postern_catalog::Id;
use postern_catalog::{Command, EndCause, Move, MoveEnd};
use postern_protocol::Timestamp;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::server::node::Node;
use crate::session::{Browser, Mover, SessionError, Step};

const PAUSE: Duration = Duration::from_millis(500);
/// For whoever watches a move, and wants to know how it ended.
const KEPT_AFTER_THE_END: Duration = Duration::from_secs(600);

pub async fn run_for_ever(node: &Arc<Node>) {
    let (mut changes, mut tasks) = (node.cluster.changes(), HashMap::<Id, JoinHandle<()>>::new());
    loop {
        let mut moves = if node.cluster.is_leader() {
            node.cluster.catalog().moves().clone()
        } else {
            Default::default()
        };
        for (id, ended) in moves.extract_if(.., |_, known| known.end.is_some()) {
            if !ended.is_listed()
                && ended
                    .end
                    .is_some_and(|end| Timestamp::now().since(end.at) > KEPT_AFTER_THE_END)
            {
                _ = node.cluster.propose(Command::Remove(id)).await;
            }
        }
        tasks
            .extract_if(|id, task| !moves.contains_key(id) || task.is_finished())
            .for_each(|(_, task)| task.abort());
        for (id, running) in moves {
            tasks
                .entry(id)
                .or_insert_with(|| actix_rt::spawn(run(node.clone(), id, running)));
        }
        _ = timeout(PAUSE, changes.changed()).await;
    }
}

async fn run(node: Arc<Node>, id: Id, Move { source, order, .. }: Move) {
    let queue = node
        .cluster
        .catalog()
        .queue(source)
        .map(|placed| placed.queue.clone());
    let mut mover = queue.map(|queue| {
        Mover::new(
            Browser {
                node: node.clone(),
                queue,
            },
            id.0,
            order,
        )
    });
    let cause = loop {
        let step = if let Some(mover) = &mut mover {
            mover.step().await
        } else {
            Err(SessionError::NoQueue(String::new()))
        };
        match step {
            Ok(Step::Continues) => {}
            Ok(Step::Finished) => break EndCause::Done,
            Ok(Step::Stopped(reason)) => break EndCause::Stopped(reason),
            Err(SessionError::NoQueue(_)) => {
                break EndCause::Stopped("the source has been deleted".into());
            }
            Err(error) => {
                tracing::debug!(%error, "cannot go on with a move yet");
                sleep(PAUSE).await;
            }
        }
    };
    _ = node
        .cluster
        .propose(Command::EndMove(
            id,
            MoveEnd {
                cause,
                at: Timestamp::now(),
            },
        ))
        .await;
}

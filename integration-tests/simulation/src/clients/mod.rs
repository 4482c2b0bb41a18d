//! The clients of a run. Each goes to any node when its connection fails.

mod amqp;
mod applications;
mod client;
mod consumers;
mod mqtt;
mod native;
mod operators;
mod publishers;
mod scenes;
mod wire;

use std::cell::RefMut;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use client::{Client, Protocol, Shared};
use consumers::{Habits, consume, follow_stream};
use native::Native;
use postern_catalog::Record;
use postern_checker::history::{History, MessageId};
use scenes::{Cast, FAN_OUT, KEPT, ORDERED, PAID, Role, SCENES, STREAM};
use serde_json::json;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::sleep;
use wire::{Terms, Verdict};

use crate::nemesis::{Fault, Round};
use crate::world::{World, holds_in_time};

const SCENES_IN_A_RUN: usize = 3;
/// More than can have been on its way to a client when the faults were mended.
const PROOF_OF_SERVICE: u64 = 4;
/// The checker takes a connection for open only if it stays so for a while after a delivery.
const AFTERMATH: Duration = Duration::from_secs(4);

struct Playing {
    client: Rc<Client>,
    is_source: bool,
    is_awaited: bool,
    task: JoinHandle<()>,
}

pub struct Workload {
    world: Rc<World>,
    shared: Rc<Shared>,
    playing: Vec<Playing>,
    has_stream: bool,
}

impl Workload {
    pub async fn start(world: &Rc<World>) -> Self {
        let chance = &world.chance;
        let mut cast = Cast::new(chance);
        let mut scenes = SCENES.to_vec();
        for _ in 0..SCENES_IN_A_RUN {
            scenes.swap_remove(chance.among(0..scenes.len() as u64) as usize)(&mut cast);
        }
        let has_stream = cast.queues.iter().any(|(name, _)| *name == STREAM);
        declare(world, &cast, has_stream)
            .await
            .expect("the queues can be declared before any fault");
        let mut workload = Self {
            world: world.clone(),
            shared: Rc::default(),
            playing: Vec::new(),
            has_stream,
        };
        *workload.history() = cast.history;
        cast.roles
            .into_iter()
            .for_each(|role| _ = workload.play(role));
        workload
    }

    pub fn history(&self) -> RefMut<'_, History> {
        let mut history = self.shared.history.borrow_mut();
        history.length = self.world.chance.elapsed();
        history
    }

    fn play(&mut self, role: Role) -> Rc<Client> {
        let Role {
            name,
            work,
            is_source,
            rides_out_outages,
            is_awaited,
        } = role;
        let client = Rc::new(Client::new(name, &self.world, &self.shared));
        let own = client.clone();
        let task = spawn_local(async move {
            loop {
                own.begin_connection();
                work(own.clone()).await;
                own.end_connection();
                if rides_out_outages {
                    own.history().failures.push((own.now(), name));
                }
                own.pause().await;
            }
        });
        self.playing.push(Playing {
            client: client.clone(),
            is_source,
            is_awaited,
            task,
        });
        client
    }

    pub fn note_mended(&self) {
        self.history().mended_at = self.world.chance.elapsed();
    }

    pub fn note_round(&self, time: Range<Duration>, round: &Round) {
        let mut history = self.history();
        history.severed.extend(
            round
                .severed
                .iter()
                .map(|node| (*node as usize, time.clone())),
        );
        history
            .outages
            .extend(round.is_outage.then(|| time.clone()));
        let has_false_death = round.faults.contains(&Fault::Reject);
        history
            .false_deaths
            .extend(has_false_death.then(|| time.clone()));
        history.faults.push(time);
    }

    /// Waits for that. Those who wait in vain are in the history.
    pub async fn is_served_anew(&self) -> bool {
        let awaited = self.playing.iter().filter(|each| each.is_awaited);
        let mut waiting = Vec::from_iter(
            awaited.map(|each| (&each.client, each.client.progress.get() + PROOF_OF_SERVICE)),
        );
        let is_served = holds_in_time(|| {
            waiting.retain(|(client, goal)| client.progress.get() < *goal);
            waiting.is_empty()
        });
        let is_served = is_served.await;
        self.history()
            .unserved
            .extend(waiting.iter().map(|(client, _)| client.name));
        is_served
    }

    /// Stops publishing, lets the consumers take all that is left, and reads the whole stream once more.
    pub async fn finish(&mut self) {
        self.playing
            .iter()
            .filter(|each| each.is_source)
            .for_each(|each| each.task.abort());
        sleep(AFTERMATH).await;
        let habits = Habits {
            terms: Terms {
                prefetch: 200,
                ..Terms::default()
            },
            work_millis: 1,
            verdict: |_| Verdict::Ack,
            leaves_paused_node: false,
        };
        self.play(Role::new("consumer of kept", async move |client| {
            consume(client, Protocol::Native, KEPT, habits).await
        }));
        let database = self.world.database.clone();
        let left = || database.inspect(|tables| tables.undelivered(|queue| queue == STREAM));
        if !holds_in_time(|| left().is_empty()).await {
            tracing::error!(left = ?left(), "rows are stranded");
            self.history()
                .unserved
                .push("the consumers that drain the queues");
        }
        if self.has_stream {
            self.playing.iter().for_each(|each| each.task.abort());
            let length = database.inspect(|tables| {
                let is_stream = |record: &Record| matches!(record, Record::Queue(queue) if queue.name == STREAM);
                let id = tables.catalog.iter().find(|(_, record)| is_stream(record));
                id.map_or(0, |(id, _)| tables.of(*id).messages.len() as u64)
            });
            let reader = self.play(Role::new(
                "last reader of the stream",
                async move |client| follow_stream(client, STREAM, habits, true).await,
            ));
            holds_in_time(|| reader.progress.get() >= length).await;
        }
        if let Some(work) = self.history().worked_once.get_mut(PAID) {
            *work = database.inspect(|tables| {
                tables
                    .work_done
                    .iter()
                    .copied()
                    .map(MessageId::from_body)
                    .collect()
            });
        }
        self.history().is_complete = true;
    }
}

/// Each queue starts on the node that declares it.
async fn declare(world: &World, cast: &Cast, has_fan_out: bool) -> Option<()> {
    for (name, arguments) in &cast.queues {
        let mut native = Native::connect(world, world.any_machine()).await?;
        native
            .call(
                "QUEUE_DECLARE",
                json!({ "name": name, "arguments": arguments }),
            )
            .await?;
        if *name == ORDERED {
            native
                .call(
                    "BIND",
                    json!({ "exchangeName": publishers::BY_KEY, "queueName": name }),
                )
                .await?;
        }
    }
    if has_fan_out {
        let mut native = Native::connect(world, world.any_machine()).await?;
        native
            .call(
                "EXCHANGE_DECLARE",
                json!({ "name": "fan", "type": "fanout" }),
            )
            .await?;
        for queue in FAN_OUT {
            native
                .call("BIND", json!({ "exchangeName": "fan", "queueName": queue }))
                .await?;
        }
    }
    Some(())
}

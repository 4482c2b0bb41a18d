//! One client, through one connection after another, and how it records what it learns.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use actix_web::http::Method;
use postern_checker::history::{
    Connection, History, Inspection, MessageId, Outcome, Seen, Sent, Subscription,
};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::amqp::Amqp;
use super::mqtt::Devices;
use super::native::Native;
use super::wire::{Delivery, Wire};
use crate::database::Driver;
use crate::machine::Machine;
use crate::node::{Input, Request};
use crate::process::Process;
use crate::socket::CLIENTS;
use crate::world::World;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Native,
    Amqp,
    /// Drawn anew for each connection.
    Either,
}

/// What the clients of a run have in common.
#[derive(Default)]
pub struct Shared {
    pub history: RefCell<History>,
    last_connection: Cell<u64>,
    devices: Devices,
}

pub struct Client {
    pub name: &'static str,
    pub world: Rc<World>,
    /// Counts the times that it has been served.
    pub progress: Cell<u64>,
    shared: Rc<Shared>,
    machine: RefCell<Rc<Machine>>,
    /// The present connection's number, which is also its flow, and how many messages it has sent.
    connection: Cell<(u64, u64)>,
    /// The place in the history of that connection's subscription.
    subscription: Cell<Option<usize>>,
}

impl Client {
    pub fn new(name: &'static str, world: &Rc<World>, shared: &Rc<Shared>) -> Self {
        Self {
            name,
            world: world.clone(),
            progress: Cell::new(0),
            shared: shared.clone(),
            machine: world.any_machine().clone().into(),
            connection: Cell::default(),
            subscription: Cell::default(),
        }
    }

    pub fn history(&self) -> RefMut<'_, History> {
        self.shared.history.borrow_mut()
    }

    pub fn now(&self) -> Duration {
        self.world.chance.elapsed()
    }

    pub fn machine(&self) -> Rc<Machine> {
        self.machine.borrow().clone()
    }

    pub fn connection(&self) -> u64 {
        self.connection.get().0
    }

    /// Between two pieces of its work.
    pub async fn pause(&self) {
        sleep(self.world.chance.millis(50..500)).await;
    }

    pub fn note_served(&self) {
        self.world.chance.note(self.name);
        self.progress.update(|count| count + 1);
    }

    pub fn begin_connection(&self) {
        self.shared.last_connection.update(|last| last + 1);
        self.connection.set((self.shared.last_connection.get(), 0));
    }

    pub fn end_connection(&self) {
        self.amend_subscription(|subscription| subscription.until = Some(self.now()));
        self.subscription.set(None);
        if let Some(connection) = self.history().connections.get_mut(&self.connection()) {
            connection.closed_at = Some(self.now());
        }
        self.machine.replace(self.world.any_machine().clone());
    }

    /// For a connection that lasts.
    pub fn note_connected(&self) {
        let connection = Connection {
            node: self.machine().id as usize,
            closed_at: None,
        };
        self.history()
            .connections
            .insert(self.connection(), connection);
    }

    pub async fn connect(&self, protocol: Protocol) -> Option<Box<dyn Wire>> {
        let is_native = protocol == Protocol::Native
            || (protocol == Protocol::Either && self.world.chance.one_in(2));
        Some(match is_native {
            true => Box::new(self.native().await?),
            false => Box::new(Amqp::connect(&self.world, &self.machine(), false).await?),
        })
    }

    pub async fn native(&self) -> Option<Native> {
        Native::connect(&self.world, &self.machine()).await
    }

    pub fn devices(&self) -> &Devices {
        &self.shared.devices
    }

    /// An application's own way to the database.
    pub fn application(&self) -> Driver {
        let database = &self.world.database;
        Driver::new(
            database,
            CLIENTS,
            Process::default(),
            0,
            database.clock.now(),
        )
    }

    /// The status and the body. `None` if the node does not answer.
    pub async fn http(&self, method: Method, path: String, body: String) -> Option<(u16, Value)> {
        let (answer, answered) = oneshot::channel();
        self.world.chance.lag().await;
        self.machine().send(Input::Http(Request {
            path,
            method,
            body,
            answer,
        }))?;
        answered.await.ok()
    }

    /// Call it before the message leaves.
    pub fn sending(&self, queues: &'static [&'static str]) -> MessageId {
        let (flow, number) = self.connection.get();
        self.connection.set((flow, number + 1));
        let id = MessageId { flow, number };
        self.history().sent.insert(
            id,
            Sent {
                queues,
                at: self.now(),
                outcome: Outcome::Unknown,
            },
        );
        id
    }

    pub fn answered(&self, id: MessageId, outcome: Outcome) {
        self.history()
            .sent
            .entry(id)
            .and_modify(|sent| sent.outcome = outcome);
        self.note_served();
    }

    pub fn subscribed(&self, queue: &'static str, prefetch: usize) {
        let subscriptions = &mut self.history().subscriptions;
        self.subscription.set(Some(subscriptions.len()));
        subscriptions.push(Subscription {
            consumer: self.name,
            node: self.machine().id as usize,
            queue,
            prefetch,
            since: self.now(),
            ..Subscription::default()
        });
    }

    pub fn amend_subscription(&self, amend: impl FnOnce(&mut Subscription)) {
        if let Some(place) = self.subscription.get() {
            amend(&mut self.history().subscriptions[place]);
        }
    }

    /// Returns its place in the history.
    pub fn saw(&self, queue: &'static str, delivery: &Delivery) -> usize {
        tracing::debug!(
            self.name,
            queue,
            delivery.number,
            delivery.is_redelivered,
            delivery.count,
            node = self.machine().id,
            "delivered"
        );
        self.amend_subscription(|subscription| subscription.last_served = Some(self.now()));
        self.note_served();
        let id = MessageId::from_body(delivery.number);
        let mut history = self.history();
        if !delivery.is_whole {
            history.inspections.push(Inspection {
                id,
                bytes: delivery.size,
                was_whole: false,
            });
        }
        history.seen.push(Seen {
            id,
            queue,
            at: self.now(),
            reader: self.connection(),
            is_redelivered: Some(delivery.is_redelivered),
            count: delivery.count,
            is_requeued: false,
            offset: delivery.offset,
            ack_answered_at: None,
            failed_ack: None,
        });
        history.seen.len() - 1
    }

    pub fn ack_answered(&self, place: usize) {
        self.history().seen[place].ack_answered_at = Some(self.now());
    }
}

//! A session's links, and how each kind is attached.

use std::collections::BTreeMap;

use postern_protocol::amqp1::address::{Address, MANAGEMENT};
use postern_protocol::amqp1::{Attach, Condition, Failure};
use postern_queue::ConsumerNumber;

use super::awaited::Awaited;
use super::consumer::Consumer;
use super::credit::Credit;
use super::errors::failure;
use super::publisher::{Publisher, Target, check_target};
use crate::session::Session;

pub const HANDLE_MAX: u32 = 255;

pub enum Link {
    Publisher(Publisher),
    Consumer(Box<Consumer>),
    /// It gets the responses of `/management`.
    Manager(Credit),
    /// By the node. The client has yet to answer.
    Detached,
}

/// By handle.
#[derive(Default)]
pub struct Links(pub BTreeMap<u32, Link>);

impl Links {
    pub fn get(&mut self, handle: u32) -> Result<&mut Link, Failure> {
        self.0.get_mut(&handle).ok_or_else(|| {
            Condition::UnattachedHandle.because(format_args!("no link has the handle {handle}"))
        })
    }

    pub fn check_unused(&self, handle: u32) -> Result<(), Failure> {
        if handle > HANDLE_MAX {
            return Err(Condition::FramingError
                .because(format_args!("a handle must be at most {HANDLE_MAX}")));
        } else if self.0.contains_key(&handle) {
            return Err(Condition::HandleInUse
                .because(format_args!("a link has the handle {handle} already")));
        }
        Ok(())
    }

    pub fn consumers(&mut self) -> impl Iterator<Item = (u32, &mut Consumer)> {
        self.0.iter_mut().filter_map(|(handle, link)| {
            if let Link::Consumer(consumer) = link {
                Some((*handle, &mut **consumer))
            } else {
                None
            }
        })
    }

    pub fn consumer(&mut self, number: ConsumerNumber) -> Option<(u32, &mut Consumer)> {
        self.consumers()
            .find(|(_, consumer)| consumer.number == number)
    }
}

/// The terminus at the node's end.
pub fn own_address<'a>(attach: &Attach<'a>, made: Option<&'a str>) -> Option<&'a str> {
    made.or(if attach.is_receiver {
        attach.source.address
    } else {
        attach.target.address
    })
}

pub fn wants_new_queue(attach: &Attach<'_>) -> bool {
    if attach.is_receiver {
        attach.source.is_dynamic
    } else {
        attach.target.is_dynamic
    }
}

pub fn open(
    attach: &Attach<'_>,
    address: Option<&str>,
    session: &mut Session<Awaited>,
) -> Result<Link, Failure> {
    if attach.target.is_foreign && !attach.is_receiver {
        return Err(Condition::NotImplemented
            .because("AMQP 1.0 transactions are not supported, as in RabbitMQ"));
    }
    let publisher = |target| Link::Publisher(Publisher::new(target, attach.initial_delivery_count));
    Ok(match (attach.is_receiver, address) {
        (false, None) => publisher(Target::Anonymous),
        (false, Some(MANAGEMENT)) => publisher(Target::Management),
        (false, Some(address)) => {
            let address = Address::parse(address)?;
            check_target(&address, &mut session.client().clone()).map_err(failure)?;
            publisher(Target::Fixed(address))
        }
        (true, Some(MANAGEMENT)) => Link::Manager(Credit::default()),
        (true, address) => {
            let address = address.map(Address::parse).transpose()?;
            let queue = address.as_ref().and_then(Address::queue).ok_or_else(|| {
                Condition::InvalidField.because("a source address must have the form /queues/NAME")
            })?;
            Link::Consumer(Consumer::subscribe(attach, queue, session)?.into())
        }
    })
}

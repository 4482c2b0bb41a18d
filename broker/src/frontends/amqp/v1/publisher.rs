//! A link on which the client sends: its credit, and the message that is arriving.

use std::borrow::Cow;

use postern_protocol::amqp1::address::Address;
use postern_protocol::amqp1::{Condition, Failure, LinkFlow, Sections, Transfer};
use postern_protocol::{Excess, Message};

use super::errors::failure;
use crate::session::{Client, SessionError};

/// What bounds a publisher's memory is that its socket is not read.
const CREDIT: u32 = 4096;
/// Each may leave a response that waits for the client's credit.
pub const MANAGEMENT_CREDIT: u32 = 8;

pub enum Target {
    Fixed(Address),
    /// Each message has its own, in `to`.
    Anonymous,
    Management,
}

pub struct Publisher {
    pub target: Target,
    delivery_count: u32,
    credit: u32,
    partial: Option<Arrival<'static>>,
}

/// One delivery of the client's.
pub struct Arrival<'a> {
    id: u32,
    is_settled: bool,
    pub sections: Cow<'a, [u8]>,
}

impl Arrival<'_> {
    /// `None` if the client awaits no outcome.
    pub fn unsettled_id(&self) -> Option<u32> {
        (!self.is_settled).then_some(self.id)
    }
}

impl Publisher {
    pub fn new(target: Target, delivery_count: u32) -> Self {
        Self {
            target,
            delivery_count,
            credit: 0,
            partial: None,
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.partial
            .as_ref()
            .map_or(0, |partial| partial.sections.len())
    }

    /// Returns whether the client is to be told. `unanswered` is how many management responses wait.
    pub fn renew_credit(&mut self, unanswered: usize) -> bool {
        let full = match self.target {
            Target::Management => MANAGEMENT_CREDIT.saturating_sub(unanswered as u32),
            _ => CREDIT,
        };
        let is_low = self.credit < full.div_ceil(2) && self.partial.is_none();
        if is_low {
            self.credit = full;
        }
        is_low
    }

    pub fn flow(&self, handle: u32) -> LinkFlow {
        LinkFlow {
            handle,
            delivery_count: self.delivery_count,
            credit: self.credit,
            drains: false,
        }
    }

    /// Returns the delivery once it is whole.
    pub fn take<'a>(
        &mut self,
        transfer: Transfer<'a>,
        max_size: usize,
    ) -> Result<Option<Arrival<'a>>, Failure> {
        let mut arrival = match self.partial.take() {
            Some(mut partial) => {
                partial
                    .sections
                    .to_mut()
                    .extend_from_slice(transfer.payload);
                partial
            }
            None => self.begin(&transfer)?,
        };
        arrival.is_settled |= transfer.is_settled;
        if arrival.sections.len() > max_size {
            return Err(Condition::MessageSizeExceeded.because(format_args!(
                "a message is larger than max-message-size, {max_size}"
            )));
        } else if transfer.has_more && !transfer.is_aborted {
            self.partial = Some(Arrival {
                sections: arrival.sections.into_owned().into(),
                ..arrival
            });
            return Ok(None);
        }
        Ok(Some(arrival).filter(|_| !transfer.is_aborted))
    }

    fn begin<'a>(&mut self, transfer: &Transfer<'a>) -> Result<Arrival<'a>, Failure> {
        self.credit = self
            .credit
            .checked_sub(1)
            .ok_or_else(|| Condition::TransferLimitExceeded.because("the link has no credit"))?;
        self.delivery_count = self.delivery_count.wrapping_add(1);
        let id = transfer.delivery_id.ok_or_else(|| {
            Condition::InvalidField.because("a delivery's first transfer must have its delivery-id")
        })?;
        if transfer.message_format != 0 {
            return Err(Condition::NotImplemented.because("message-format must be 0"));
        }
        Ok(Arrival {
            id,
            is_settled: false,
            sections: transfer.payload.into(),
        })
    }

    pub fn message(&self, sections: &[u8], client: &Client) -> Result<Message, Failure> {
        let sections = Sections::parse(sections)?;
        let limit = client.message_limits().header_bytes;
        if sections.properties_size() > limit {
            return Err(failure(Excess::HeaderBytes(limit).into()));
        }
        let properties = sections.properties()?;
        if properties
            .user_id
            .binary()
            .is_some_and(|id| !id.is_empty() && !client.may_claim_user(id))
        {
            return Err(Condition::UnauthorizedAccess.because(format_args!(
                "the user-id is not {:?}, the user that has logged in",
                client.user()
            )));
        }
        let missing = || {
            Condition::PreconditionFailed
                .because("the link has no target address, so each message must have an address in its `to` property")
        };
        let address = match &self.target {
            Target::Fixed(address) => Cow::Borrowed(address),
            _ => Cow::Owned(Address::parse(properties.to.text().ok_or_else(missing)?)?),
        };
        sections.to_message(&address, client.new_message_id(), client.now())
    }
}

pub fn check_target(address: &Address, client: &mut Client) -> Result<(), SessionError> {
    client.check_publish(&address.exchange)?;
    match address.queue() {
        Some(name) if !client.has_destination(name) => Err(SessionError::NoQueue(name.to_owned())),
        _ => Ok(()),
    }
}

//! What a client's frames say.

use super::condition::{Condition, Failure, undecodable};
use super::descriptor::*;
use super::item::{Item, fields};

pub enum Performative<'a> {
    SaslInit {
        mechanism: &'a str,
        response: &'a [u8],
    },
    Open(Open<'a>),
    Begin(Begin),
    Attach(Box<Attach<'a>>),
    Flow(Flow),
    Transfer(Transfer<'a>),
    Disposition(Disposition),
    Detach {
        handle: u32,
        is_closed: bool,
    },
    End,
    Close,
}

pub struct Open<'a> {
    pub container_id: &'a str,
    pub hostname: Option<&'a str>,
    pub max_frame_size: u32,
    /// In milliseconds; 0 for none.
    pub idle_timeout: u32,
    pub properties: Item<'a>,
}

#[derive(Clone, Copy)]
pub struct Begin {
    pub next_outgoing_id: u32,
    pub incoming_window: u32,
}

pub struct Attach<'a> {
    pub name: &'a str,
    pub handle: u32,
    /// Whether the client is.
    pub is_receiver: bool,
    /// The sender settles each message as it sends it.
    pub is_presettled: bool,
    pub(super) sender_settle_mode: Item<'a>,
    pub source: Terminus<'a>,
    pub target: Terminus<'a>,
    pub initial_delivery_count: u32,
    /// 0 for no limit.
    pub max_message_size: u64,
    pub properties: Item<'a>,
}

#[derive(Clone, Copy, Default)]
pub struct Terminus<'a> {
    pub(super) whole: Item<'a>,
    pub address: Option<&'a str>,
    pub is_dynamic: bool,
    /// Only a source has these.
    pub filters: Item<'a>,
    pub(super) capabilities: Item<'a>,
    /// It is something else, such as a coordinator of transactions.
    pub is_foreign: bool,
}

pub struct Flow {
    pub next_incoming_id: u32,
    pub incoming_window: u32,
    pub link: Option<LinkFlow>,
    pub wants_echo: bool,
}

#[derive(Clone, Copy)]
pub struct LinkFlow {
    pub handle: u32,
    pub delivery_count: u32,
    pub credit: u32,
    pub drains: bool,
}

pub struct Transfer<'a> {
    pub handle: u32,
    /// Only a delivery's first transfer must have it.
    pub delivery_id: Option<u32>,
    pub message_format: u32,
    pub is_settled: bool,
    pub has_more: bool,
    pub is_aborted: bool,
    pub payload: &'a [u8],
}

pub struct Disposition {
    /// Whether the client is.
    pub is_receiver: bool,
    pub first: u32,
    pub last: u32,
    pub is_settled: bool,
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Accepted,
    Rejected,
    Released,
    Modified {
        has_failed: bool,
        is_undeliverable: bool,
    },
}

/// `None` for a null.
pub(super) fn optional<'a, T>(
    item: Item<'a>,
    name: &str,
    read: impl Fn(Item<'a>) -> Option<T>,
) -> Result<Option<T>, Failure> {
    match read(item) {
        None if !item.is_null() => undecodable(format_args!("the field {name} has a wrong type")),
        value => Ok(value),
    }
}

fn required<'a, T>(
    item: Item<'a>,
    name: &str,
    read: impl Fn(Item<'a>) -> Option<T>,
) -> Result<T, Failure> {
    optional(item, name, read)?
        .ok_or_else(|| Condition::InvalidField.because(format_args!("the field {name} is missing")))
}

pub(super) fn uint(item: Item<'_>) -> Option<u32> {
    item.unsigned()?.try_into().ok()
}

pub(super) fn is_set(item: Item<'_>, name: &str) -> Result<bool, Failure> {
    Ok(optional(item, name, Item::flag)?.unwrap_or(false))
}

impl<'a> Performative<'a> {
    pub fn parse(mut body: &'a [u8]) -> Result<Self, Failure> {
        let list = Item::split(&mut body)?;
        Ok(match list.descriptor() {
            Some(SASL_INIT) => {
                let [mechanism, response] = fields(list)?;
                Self::SaslInit {
                    mechanism: required(mechanism, "mechanism", Item::text)?,
                    response: optional(response, "initial-response", Item::binary)?
                        .unwrap_or_default(),
                }
            }
            Some(OPEN) => Self::Open(read_open(list)?),
            Some(BEGIN) => {
                let [_, next_id, window] = fields(list)?;
                Self::Begin(Begin {
                    next_outgoing_id: required(next_id, "next-outgoing-id", uint)?,
                    incoming_window: required(window, "incoming-window", uint)?,
                })
            }
            Some(ATTACH) => Self::Attach(read_attach(list)?.into()),
            Some(FLOW) => Self::Flow(read_flow(list)?),
            Some(TRANSFER) => Self::Transfer(read_transfer(list, body)?),
            Some(DISPOSITION) => Self::Disposition(read_disposition(list)?),
            Some(DETACH) => {
                let [handle, closed] = fields(list)?;
                Self::Detach {
                    handle: required(handle, "handle", uint)?,
                    is_closed: is_set(closed, "closed")?,
                }
            }
            Some(END) => Self::End,
            Some(CLOSE) => Self::Close,
            _ => {
                return undecodable(
                    "a frame does not start with a performative that a client sends",
                );
            }
        })
    }
}

fn read_open(list: Item<'_>) -> Result<Open<'_>, Failure> {
    let [
        container_id,
        hostname,
        max_frame_size,
        _,
        idle_timeout,
        _,
        _,
        _,
        _,
        properties,
    ] = fields(list)?;
    Ok(Open {
        container_id: optional(container_id, "container-id", Item::text)?.unwrap_or_default(),
        hostname: optional(hostname, "hostname", Item::text)?,
        max_frame_size: optional(max_frame_size, "max-frame-size", uint)?.unwrap_or(u32::MAX),
        idle_timeout: optional(idle_timeout, "idle-time-out", uint)?.unwrap_or(0),
        properties,
    })
}

fn read_attach(list: Item<'_>) -> Result<Attach<'_>, Failure> {
    const SETTLED: u64 = 1;
    let [
        name,
        handle,
        role,
        sender_settle_mode,
        _,
        source,
        target,
        _,
        _,
        count,
        max_size,
        _,
        _,
        properties,
    ] = fields(list)?;
    Ok(Attach {
        name: required(name, "name", Item::text)?,
        handle: required(handle, "handle", uint)?,
        is_receiver: required(role, "role", Item::flag)?,
        is_presettled: optional(sender_settle_mode, "snd-settle-mode", Item::unsigned)?
            == Some(SETTLED),
        sender_settle_mode,
        source: read_terminus(source, SOURCE)?,
        target: read_terminus(target, TARGET)?,
        initial_delivery_count: optional(count, "initial-delivery-count", uint)?.unwrap_or(0),
        max_message_size: optional(max_size, "max-message-size", Item::unsigned)?.unwrap_or(0),
        properties,
    })
}

fn read_terminus(whole: Item<'_>, descriptor: u64) -> Result<Terminus<'_>, Failure> {
    if whole.descriptor() != Some(descriptor) {
        return Ok(Terminus {
            whole,
            is_foreign: !whole.is_null(),
            ..Terminus::default()
        });
    }
    let [
        address,
        _,
        _,
        _,
        dynamic,
        _,
        of_target,
        filters,
        _,
        _,
        of_source,
    ] = fields(whole)?;
    Ok(Terminus {
        whole,
        address: optional(address, "address", Item::text)?.filter(|address| !address.is_empty()),
        is_dynamic: is_set(dynamic, "dynamic")?,
        filters,
        capabilities: if descriptor == SOURCE {
            of_source
        } else {
            of_target
        },
        is_foreign: false,
    })
}

fn read_flow(list: Item<'_>) -> Result<Flow, Failure> {
    let [next_id, window, _, _, handle, count, credit, _, drain, echo] = fields(list)?;
    let link = |handle| {
        Ok(LinkFlow {
            handle,
            delivery_count: optional(count, "delivery-count", uint)?.unwrap_or(0),
            credit: optional(credit, "link-credit", uint)?.unwrap_or(0),
            drains: is_set(drain, "drain")?,
        })
    };
    Ok(Flow {
        next_incoming_id: optional(next_id, "next-incoming-id", uint)?.unwrap_or(0),
        incoming_window: required(window, "incoming-window", uint)?,
        link: optional(handle, "handle", uint)?.map(link).transpose()?,
        wants_echo: is_set(echo, "echo")?,
    })
}

fn read_transfer<'a>(list: Item<'a>, payload: &'a [u8]) -> Result<Transfer<'a>, Failure> {
    let [
        handle,
        delivery_id,
        _,
        format,
        settled,
        more,
        _,
        _,
        _,
        aborted,
    ] = fields(list)?;
    Ok(Transfer {
        handle: required(handle, "handle", uint)?,
        delivery_id: optional(delivery_id, "delivery-id", uint)?,
        message_format: optional(format, "message-format", uint)?.unwrap_or(0),
        is_settled: is_set(settled, "settled")?,
        has_more: is_set(more, "more")?,
        is_aborted: is_set(aborted, "aborted")?,
        payload,
    })
}

fn read_disposition(list: Item<'_>) -> Result<Disposition, Failure> {
    let [role, first, last, settled, state] = fields(list)?;
    let first = required(first, "first", uint)?;
    let outcome = match state.descriptor() {
        Some(ACCEPTED) => Some(Outcome::Accepted),
        Some(REJECTED) => Some(Outcome::Rejected),
        Some(RELEASED) => Some(Outcome::Released),
        Some(MODIFIED) => {
            let [failed, undeliverable] = fields(state)?;
            Some(Outcome::Modified {
                has_failed: is_set(failed, "delivery-failed")?,
                is_undeliverable: is_set(undeliverable, "undeliverable-here")?,
            })
        }
        _ => None,
    };
    Ok(Disposition {
        is_receiver: required(role, "role", Item::flag)?,
        first,
        last: optional(last, "last", uint)?.unwrap_or(first),
        is_settled: is_set(settled, "settled")?,
        outcome,
    })
}

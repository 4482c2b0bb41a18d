//! Turns a session's deliveries and other news into frames.

use std::task::{Context, Poll};

use postern_memory::is_large;
use postern_protocol::Message;
use postern_protocol::amqp::content::{delivered_properties, delivered_properties_with};
use postern_protocol::amqp::frame::Sender;
use postern_protocol::amqp::{Code, Failure, Method};

use super::awaited::Awaited;
use super::consuming::Consuming;
use crate::frontends::amqp::topology::count;
use crate::frontends::connection::Outlet;
use crate::session::{DeliveryInfo, DeliveryTag, LargeSend, Loader, Notice, Session, Source};

pub fn write_replies(
    consuming: &mut Consuming,
    session: &mut Session<Awaited>,
    context: &mut Context<'_>,
    sender: &mut Sender<'_>,
    outlet: &mut Outlet,
    loader: &mut Loader,
) {
    while let Some((consumer_tag, mailbox)) = &mut consuming.mailbox
        && outlet.takes_more(sender.output)
        && let Some(message) = mailbox.peek(context)
    {
        if is_large(&message) {
            let loaded = loader.poll(context, Source::AtHand(message));
            let Poll::Ready(Some((message, large_send))) = loaded else {
                return;
            };
            let consumer_tag = consumer_tag.clone();
            let tag = session.next_tag();
            send_large(
                sender,
                outlet,
                &message,
                large_send,
                move |sender, message| write_reply(sender, &consumer_tag, tag, message),
            );
        } else {
            write_reply(sender, consumer_tag, session.next_tag(), &message);
        }
        mailbox.pop();
    }
}

pub fn write_notice(
    notice: Notice,
    consuming: &mut Consuming,
    sender: &mut Sender<'_>,
    outlet: &mut Outlet,
) -> Result<(), Failure> {
    match notice {
        Notice::Delivery(handed) => {
            let consumer = handed.info.delivery.consumer;
            let consumer_tag = consuming.tags.get(&consumer).map_or("", String::as_str);
            if let Some(large_send) = handed.large_send {
                let consumer_tag = consumer_tag.to_owned();
                let write = move |sender: &mut Sender<'_>, message: &Message| {
                    write_delivery(sender, &consumer_tag, &handed.info, message)
                };
                send_large(sender, outlet, &handed.message, large_send, write);
            } else {
                write_delivery(sender, consumer_tag, &handed.info, &handed.message);
            }
        }
        Notice::Fetched { handed, left } => {
            let write = move |sender: &mut Sender<'_>, message: &Message| {
                write_fetched(sender, &handed.info, message, left)
            };
            match handed.large_send {
                Some(large_send) => send_large(sender, outlet, &handed.message, large_send, write),
                None => write(sender, &handed.message),
            }
        }
        Notice::Cancelled { consumer, .. } => {
            if let Some(tag) = consuming.tags.remove(&consumer)
                && consuming.hears_of_cancellations
            {
                sender.method(Method::BasicCancel {
                    consumer_tag: &tag,
                    no_wait: true,
                });
            }
        }
        Notice::Overdue(timeout) => {
            return Err(Code::PreconditionFailed.because(format_args!(
                "delivery acknowledgement on channel {} timed out after {} ms",
                sender.channel,
                timeout.as_millis()
            )));
        }
    }
    Ok(())
}

fn send_large(
    sender: &Sender<'_>,
    outlet: &mut Outlet,
    message: &Message,
    large_send: LargeSend,
    write: impl Fn(&mut Sender<'_>, &Message) + 'static,
) {
    let channel = sender.channel;
    let max_size = sender.max_size;
    outlet.send_large(
        sender.output,
        message,
        large_send,
        move |message, output| {
            let mut sender = Sender {
                output,
                channel,
                max_size,
            };
            write(&mut sender, message)
        },
    );
}

fn write_reply(sender: &mut Sender<'_>, consumer_tag: &str, tag: DeliveryTag, message: &Message) {
    write_deliver(sender, consumer_tag, tag, false, message);
    sender.content(&delivered_properties(message, None), message.body());
}

fn write_delivery(
    sender: &mut Sender<'_>,
    consumer_tag: &str,
    info: &DeliveryInfo,
    message: &Message,
) {
    write_deliver(
        sender,
        consumer_tag,
        info.tag,
        info.delivery.redelivered,
        message,
    );
    write_content(sender, info, message);
}

pub(super) fn write_fetched(
    sender: &mut Sender<'_>,
    info: &DeliveryInfo,
    message: &Message,
    left: u64,
) {
    sender.method(Method::BasicGetOk {
        delivery_tag: info.tag,
        redelivered: info.delivery.redelivered,
        exchange: message.exchange(),
        routing_key: message.routing_key(),
        messages: count(left),
    });
    write_content(sender, info, message);
}

fn write_deliver(
    sender: &mut Sender<'_>,
    consumer_tag: &str,
    delivery_tag: DeliveryTag,
    redelivered: bool,
    message: &Message,
) {
    sender.method(Method::BasicDeliver {
        consumer_tag,
        delivery_tag,
        redelivered,
        exchange: message.exchange(),
        routing_key: message.routing_key(),
    });
}

fn write_content(sender: &mut Sender<'_>, info: &DeliveryInfo, message: &Message) {
    sender.content(
        &delivered_properties_with(message, info.notes()),
        message.body(),
    );
}

//! Turns a session's deliveries and other news into frames.

use std::task::{Context, Poll};

use postern_protocol::amqp::content::delivered_properties;
use postern_protocol::amqp::frame::Sender;
use postern_protocol::amqp::{Code, Failure, Method};
use postern_protocol::{Message, STREAM_OFFSET};

use super::Channel;
use crate::frontends::amqp::topology::count;
use crate::frontends::connection::Outlet;
use crate::session::{DeliveryTag, Handed, Label, Loader, Notice, Passage, Source};
use postern_memory::is_large;
use postern_queue::DeliveryKind;

impl Channel {
    pub fn deliver(
        &mut self,
        context: &mut Context<'_>,
        sender: &mut Sender<'_>,
        outlet: &mut Outlet,
        loader: &mut Loader,
    ) {
        self.write_replies(context, sender, outlet, loader);
        if self.closure.is_none()
            && outlet.has_room(sender.output)
            && let Err(failure) = self.write_notices(context, sender, outlet, loader)
        {
            self.fail(failure);
        }
    }

    fn write_replies(
        &mut self,
        context: &mut Context<'_>,
        sender: &mut Sender<'_>,
        outlet: &mut Outlet,
        loader: &mut Loader,
    ) {
        while let Some((consumer_tag, mailbox)) = &mut self.consuming.mailbox
            && outlet.has_room(sender.output)
            && let Some(message) = mailbox.peek(context)
        {
            if is_large(&message) {
                let Poll::Ready(Some((message, passage))) =
                    loader.poll(context, Source::AtHand(message))
                else {
                    return;
                };
                let (consumer_tag, tag) = (consumer_tag.clone(), self.session.next_tag());
                send_large(sender, outlet, &message, passage, move |sender, message| {
                    write_reply(sender, &consumer_tag, tag, message)
                });
            } else {
                write_reply(sender, consumer_tag, self.session.next_tag(), &message);
            }
            mailbox.pop();
        }
    }

    fn write_notices(
        &mut self,
        context: &mut Context<'_>,
        sender: &mut Sender<'_>,
        outlet: &mut Outlet,
        loader: &mut Loader,
    ) -> Result<(), Failure> {
        let (consuming, mut outcome) = (&mut self.consuming, Ok(()));
        self.session.take_notices(context, loader, |notice| {
            match notice {
                Notice::Delivery(Handed {
                    label,
                    message,
                    passage,
                }) => {
                    let consumer_tag = consuming
                        .tags
                        .get(&label.delivery.consumer)
                        .map_or("", String::as_str);
                    if let Some(passage) = passage {
                        let consumer_tag = consumer_tag.to_owned();
                        send_large(sender, outlet, &message, passage, move |sender, message| {
                            write_delivery(sender, &consumer_tag, &label, message)
                        });
                    } else {
                        write_delivery(sender, consumer_tag, &label, &message);
                    }
                }
                Notice::Fetched {
                    handed:
                        Handed {
                            label,
                            message,
                            passage: Some(passage),
                        },
                    left,
                } => {
                    send_large(sender, outlet, &message, passage, move |sender, message| {
                        write_fetched(sender, &label, message, left)
                    });
                }
                Notice::Fetched { handed, left } => {
                    write_fetched(sender, &handed.label, &handed.message, left)
                }
                Notice::Cancelled { consumer, .. } => {
                    if let Some(tag) = consuming
                        .tags
                        .remove(&consumer)
                        .filter(|_| consuming.hears_of_cancellations)
                    {
                        sender.method(Method::BasicCancel {
                            consumer_tag: &tag,
                            no_wait: true,
                        });
                    }
                }
                Notice::Overdue(timeout) => {
                    let (channel, millis) = (sender.channel, timeout.as_millis());
                    let cause = format_args!(
                        "delivery acknowledgement on channel {channel} timed out after {millis} ms"
                    );
                    outcome = Err(Code::PreconditionFailed.because(cause));
                }
            }
            outcome.is_ok() && outlet.has_room(sender.output)
        });
        outcome
    }
}

fn send_large(
    sender: &Sender<'_>,
    outlet: &mut Outlet,
    message: &Message,
    passage: Passage,
    write: impl Fn(&mut Sender<'_>, &Message) + 'static,
) {
    let Sender {
        channel, max_size, ..
    } = *sender;
    outlet.send_large(sender.output, message, passage, move |message, output| {
        write(
            &mut Sender {
                output,
                channel,
                max_size,
            },
            message,
        )
    });
}

fn write_reply(sender: &mut Sender<'_>, consumer_tag: &str, tag: DeliveryTag, message: &Message) {
    write_deliver(sender, consumer_tag, tag, false, message);
    sender.content(&delivered_properties(message, None), message.body());
}

fn write_delivery(sender: &mut Sender<'_>, consumer_tag: &str, label: &Label, message: &Message) {
    write_deliver(
        sender,
        consumer_tag,
        label.tag,
        label.delivery.redelivered,
        message,
    );
    write_content(sender, label, message);
}

pub(super) fn write_fetched(sender: &mut Sender<'_>, label: &Label, message: &Message, left: u64) {
    sender.method(Method::BasicGetOk {
        delivery_tag: label.tag,
        redelivered: label.delivery.redelivered,
        exchange: message.exchange(),
        routing_key: message.routing_key(),
        messages: count(left),
    });
    write_content(sender, label, message);
}

fn write_deliver(
    sender: &mut Sender<'_>,
    consumer_tag: &str,
    delivery_tag: DeliveryTag,
    redelivered: bool,
    message: &Message,
) {
    let (exchange, routing_key) = (message.exchange(), message.routing_key());
    sender.method(Method::BasicDeliver {
        consumer_tag,
        delivery_tag,
        redelivered,
        exchange,
        routing_key,
    });
}

fn write_content(sender: &mut Sender<'_>, Label { delivery, .. }: &Label, message: &Message) {
    let note = match (delivery.kind, delivery.count - 1) {
        (
            DeliveryKind::InFlight {
                counts_failures: true,
                ..
            },
            failures @ 1..,
        ) => Some(("x-delivery-count", failures.into())),
        _ => delivery.offset().map(|offset| (STREAM_OFFSET, offset)),
    };
    sender.content(&delivered_properties(message, note), message.body());
}

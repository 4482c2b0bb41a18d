//! Every method and its fields, as one table from which the parser and the writer are made.

use super::wire::{Reader, Writer};
use super::{DecodeError, FieldTable, MethodId};

/// A type in brackets is a reserved first field, which is skipped when read and written empty.
macro_rules! methods {
    ($($class:literal, $method:literal: $name:ident $([$reserved:ty])? $({ $($field:ident: $type:ty),* })?;)*) => {
        /// Not `Debug`, because some carry a password.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Method<'a> {
            $($name $({ $($field: $type),* })?,)*
        }

        impl<'a> Method<'a> {
            pub fn parse(payload: &'a [u8]) -> Result<Self, DecodeError> {
                let mut reader = Reader::new(payload);
                let method = match MethodId::read(&mut reader)? {
                    $(MethodId { class: $class, method: $method } => {
                        $(reader.read::<$reserved>()?;)?
                        Self::$name $({ $($field: reader.read()?),* })?
                    })*
                    unknown => return Err(DecodeError::UnknownMethod(unknown)),
                };
                reader.finish().map(|()| method)
            }

            pub(super) fn write(self, writer: &mut Writer<'_>) {
                match self {
                    $(Self::$name $({ $($field),* })? => {
                        writer.write($class as u16).write($method as u16);
                        $(writer.write(<$reserved>::default());)?
                        $($(writer.write($field);)*)?
                    })*
                }
            }
        }
    };
}

methods! {
    10, 10: ConnectionStart {
        major: u8, minor: u8, properties: FieldTable<'a>, mechanisms: &'a [u8], locales: &'a [u8]
    };
    10, 11: ConnectionStartOk { properties: FieldTable<'a>, mechanism: &'a str, response: &'a [u8], locale: &'a str };
    10, 20: ConnectionSecure { challenge: &'a [u8] };
    10, 21: ConnectionSecureOk { response: &'a [u8] };
    10, 30: ConnectionTune { channel_max: u16, frame_max: u32, heartbeat: u16 };
    10, 31: ConnectionTuneOk { channel_max: u16, frame_max: u32, heartbeat: u16 };
    10, 40: ConnectionOpen { vhost: &'a str, capabilities: &'a str, insist: bool };
    10, 41: ConnectionOpenOk [&str];
    10, 50: ConnectionClose { code: u16, text: &'a str, class: u16, method: u16 };
    10, 51: ConnectionCloseOk;
    10, 60: ConnectionBlocked { reason: &'a str };
    10, 61: ConnectionUnblocked;
    10, 70: ConnectionUpdateSecret { secret: &'a [u8], reason: &'a str };
    10, 71: ConnectionUpdateSecretOk;

    20, 10: ChannelOpen [&str];
    20, 11: ChannelOpenOk [&[u8]];
    20, 20: ChannelFlow { active: bool };
    20, 21: ChannelFlowOk { active: bool };
    20, 40: ChannelClose { code: u16, text: &'a str, class: u16, method: u16 };
    20, 41: ChannelCloseOk;

    30, 10: AccessRequest { realm: &'a str, flags: u8 };
    30, 11: AccessRequestOk { ticket: u16 };

    40, 10: ExchangeDeclare [u16] {
        exchange: &'a str, kind: &'a str, passive: bool, durable: bool, auto_delete: bool, internal: bool,
        no_wait: bool, arguments: FieldTable<'a>
    };
    40, 11: ExchangeDeclareOk;
    40, 20: ExchangeDelete [u16] { exchange: &'a str, if_unused: bool, no_wait: bool };
    40, 21: ExchangeDeleteOk;
    40, 30: ExchangeBind [u16] {
        destination: &'a str, source: &'a str, routing_key: &'a str, no_wait: bool, arguments: FieldTable<'a>
    };
    40, 31: ExchangeBindOk;
    40, 40: ExchangeUnbind [u16] {
        destination: &'a str, source: &'a str, routing_key: &'a str, no_wait: bool, arguments: FieldTable<'a>
    };
    40, 51: ExchangeUnbindOk;

    50, 10: QueueDeclare [u16] {
        queue: &'a str, passive: bool, durable: bool, exclusive: bool, auto_delete: bool, no_wait: bool,
        arguments: FieldTable<'a>
    };
    50, 11: QueueDeclareOk { queue: &'a str, messages: u32, consumers: u32 };
    50, 20: QueueBind [u16] {
        queue: &'a str, exchange: &'a str, routing_key: &'a str, no_wait: bool, arguments: FieldTable<'a>
    };
    50, 21: QueueBindOk;
    50, 30: QueuePurge [u16] { queue: &'a str, no_wait: bool };
    50, 31: QueuePurgeOk { messages: u32 };
    50, 40: QueueDelete [u16] { queue: &'a str, if_unused: bool, if_empty: bool, no_wait: bool };
    50, 41: QueueDeleteOk { messages: u32 };
    50, 50: QueueUnbind [u16] { queue: &'a str, exchange: &'a str, routing_key: &'a str, arguments: FieldTable<'a> };
    50, 51: QueueUnbindOk;

    60, 10: BasicQos { prefetch_size: u32, prefetch_count: u16, global: bool };
    60, 11: BasicQosOk;
    60, 20: BasicConsume [u16] {
        queue: &'a str, consumer_tag: &'a str, no_local: bool, no_ack: bool, exclusive: bool, no_wait: bool,
        arguments: FieldTable<'a>
    };
    60, 21: BasicConsumeOk { consumer_tag: &'a str };
    60, 30: BasicCancel { consumer_tag: &'a str, no_wait: bool };
    60, 31: BasicCancelOk { consumer_tag: &'a str };
    60, 40: BasicPublish [u16] { exchange: &'a str, routing_key: &'a str, mandatory: bool, immediate: bool };
    60, 50: BasicReturn { code: u16, text: &'a str, exchange: &'a str, routing_key: &'a str };
    60, 60: BasicDeliver {
        consumer_tag: &'a str, delivery_tag: u64, redelivered: bool, exchange: &'a str, routing_key: &'a str
    };
    60, 70: BasicGet [u16] { queue: &'a str, no_ack: bool };
    60, 71: BasicGetOk { delivery_tag: u64, redelivered: bool, exchange: &'a str, routing_key: &'a str, messages: u32 };
    60, 72: BasicGetEmpty [&str];
    60, 80: BasicAck { delivery_tag: u64, multiple: bool };
    60, 90: BasicReject { delivery_tag: u64, requeue: bool };
    60, 100: BasicRecoverAsync { requeue: bool };
    60, 110: BasicRecover { requeue: bool };
    60, 111: BasicRecoverOk;
    60, 120: BasicNack { delivery_tag: u64, multiple: bool, requeue: bool };

    85, 10: ConfirmSelect { no_wait: bool };
    85, 11: ConfirmSelectOk;

    90, 10: TxSelect;
    90, 11: TxSelectOk;
    90, 20: TxCommit;
    90, 21: TxCommitOk;
    90, 30: TxRollback;
    90, 31: TxRollbackOk;
}

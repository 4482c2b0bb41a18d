//! lapin, an AMQP client that shares no code with the broker, made blocking. Tables are written and read as JSON.

use std::ops::Deref;
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::{
    BasicConsumeOptions, ConfirmSelectOptions, ExchangeDeclareOptions, QueueDeclareOptions,
};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ErrorKind, ExchangeKind, PublisherConfirm,
};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::{PATIENCE, wait_until};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub trait Wait<T>: Future<Output = lapin::Result<T>> + Sized {
    fn within(self, limit: Duration) -> Option<lapin::Result<T>> {
        RUNTIME
            .block_on(async { tokio::time::timeout(limit, self).await })
            .ok()
    }

    #[track_caller]
    fn outcome(self) -> lapin::Result<T> {
        self.within(PATIENCE).expect("the broker did not answer")
    }

    #[track_caller]
    fn wait(self) -> T {
        self.outcome().unwrap()
    }

    /// The reply code and text of the close that must follow.
    #[track_caller]
    fn refusal(self) -> (u16, String) {
        match self.outcome().err().expect("it was not refused").kind() {
            ErrorKind::ProtocolError(error) => (error.get_id(), error.get_message().to_string()),
            other => panic!("{other:?}"),
        }
    }
}

impl<T, F: Future<Output = lapin::Result<T>>> Wait<T> for F {}

/// A connection with one channel.
pub struct Amqp {
    channel: Channel,
    pub connection: Connection,
}

impl Deref for Amqp {
    type Target = Channel;

    fn deref(&self) -> &Channel {
        &self.channel
    }
}

impl Amqp {
    pub async fn log_in(address: &str, user: &str, password: &str) -> lapin::Result<Self> {
        let url = format!("amqp://{user}:{password}@{address}/%2f");
        let connection = Connection::connect(&url, Default::default()).await?;
        Ok(Self {
            channel: connection.create_channel().await?,
            connection,
        })
    }

    #[track_caller]
    pub fn connect(address: &str) -> Self {
        Self::log_in(address, "guest", "guest").wait()
    }

    pub fn confirming(self) -> Self {
        self.confirm_select(ConfirmSelectOptions::default()).wait();
        self
    }

    pub fn try_declare(&self, queue: &str, arguments: Value) -> impl Wait<lapin::Queue> {
        self.queue_declare(
            queue.into(),
            QueueDeclareOptions::durable(),
            field_table(arguments),
        )
    }

    #[track_caller]
    pub fn declare(&self, queue: &str, arguments: Value) {
        self.try_declare(queue, arguments).wait();
    }

    pub fn try_declare_exchange(
        &self,
        exchange: &str,
        kind: &str,
        arguments: Value,
    ) -> impl Wait<()> {
        let options = ExchangeDeclareOptions {
            durable: true,
            ..Default::default()
        };
        self.exchange_declare(
            exchange.into(),
            ExchangeKind::Custom(kind.into()),
            options,
            field_table(arguments),
        )
    }

    #[track_caller]
    pub fn bind(&self, queue: &str, exchange: &str, key: &str) {
        self.queue_bind(
            queue.into(),
            exchange.into(),
            key.into(),
            Default::default(),
            Default::default(),
        )
        .wait();
    }

    pub fn look_up(&self, queue: &str) -> impl Wait<lapin::Queue> {
        self.queue_declare(
            queue.into(),
            QueueDeclareOptions::default().passive(),
            Default::default(),
        )
    }

    #[track_caller]
    pub fn wait_for_ready(&self, queue: &str, count: u32) {
        wait_until(&format!("{queue} has {count} ready"), || {
            self.look_up(queue).wait().message_count() == count
        });
    }

    /// Does not wait for the confirm.
    #[track_caller]
    pub fn send(
        &self,
        exchange: &str,
        key: &str,
        body: impl AsRef<[u8]>,
        with: BasicProperties,
    ) -> PublisherConfirm {
        self.basic_publish(
            exchange.into(),
            key.into(),
            Default::default(),
            body.as_ref(),
            with,
        )
        .wait()
    }

    /// On a confirming channel.
    #[track_caller]
    pub fn publish(&self, queue: &str, body: impl AsRef<[u8]>, with: BasicProperties) {
        assert_eq!(
            self.send("", queue, body, with).wait(),
            Confirmation::Ack(None)
        );
    }

    #[track_caller]
    pub fn publish_all(
        &self,
        queue: &str,
        bodies: impl IntoIterator<Item = impl ToString>,
        with: BasicProperties,
    ) {
        let send = |body: &str| self.send("", queue, body, with.clone());
        let confirms: Vec<_> = bodies
            .into_iter()
            .map(|body| send(&body.to_string()))
            .collect();
        confirms
            .into_iter()
            .for_each(|confirm| assert!(confirm.wait().is_ack()));
    }

    /// The message stays unsettled.
    #[track_caller]
    pub fn get(&self, queue: &str) -> Option<Delivery> {
        self.basic_get(queue.into(), Default::default())
            .wait()
            .map(|message| message.delivery)
    }

    /// Takes and acknowledges the ready messages.
    #[track_caller]
    pub fn drain(&self, queue: &str) -> Vec<String> {
        let take = |delivery: Delivery| {
            delivery
                .ack(Default::default())
                .outcome()
                .map(|_| text(&delivery))
                .unwrap()
        };
        std::iter::from_fn(|| self.get(queue)).map(take).collect()
    }

    pub fn try_consume(
        &self,
        queue: &str,
        options: BasicConsumeOptions,
        arguments: Value,
    ) -> impl Wait<Deliveries> {
        let consuming =
            self.basic_consume(queue.into(), "".into(), options, field_table(arguments));
        async { consuming.await.map(Deliveries) }
    }

    #[track_caller]
    pub fn consume(&self, queue: &str, prefetch: u16, arguments: Value) -> Deliveries {
        self.basic_qos(prefetch, Default::default()).wait();
        self.try_consume(queue, Default::default(), arguments)
            .wait()
    }
}

pub struct Deliveries(pub lapin::Consumer);

impl Deliveries {
    /// `None` once the consumer is cancelled.
    pub fn upcoming(&mut self) -> impl Wait<Option<Delivery>> {
        async { self.0.next().await.transpose() }
    }

    #[track_caller]
    pub fn take(&mut self) -> Delivery {
        self.upcoming().wait().expect("the consumer was cancelled")
    }

    #[track_caller]
    pub fn take_acked(&mut self) -> Delivery {
        let delivery = self.take();
        delivery.ack(Default::default()).wait();
        delivery
    }

    /// Acknowledges them.
    #[track_caller]
    pub fn bodies(&mut self, count: usize) -> Vec<String> {
        (0..count).map(|_| text(&self.take_acked())).collect()
    }
}

pub fn text(delivery: &Delivery) -> String {
    String::from_utf8(delivery.data.clone()).unwrap()
}

pub fn plain() -> BasicProperties {
    BasicProperties::default()
}

pub fn with_headers(headers: Value) -> BasicProperties {
    plain().with_headers(field_table(headers))
}

pub fn headers(delivery: &Delivery) -> Value {
    to_json(&AMQPValue::FieldTable(
        delivery.properties.headers().clone().unwrap_or_default(),
    ))
}

pub fn field_table(object: Value) -> FieldTable {
    from_json(&object).as_field_table().unwrap().clone()
}

/// An object whose one key is `timestamp` stands for a timestamp.
fn from_json(value: &Value) -> AMQPValue {
    match value {
        Value::Null => AMQPValue::Void,
        Value::Bool(flag) => AMQPValue::Boolean(*flag),
        Value::Number(number) => number.as_i64().map_or_else(
            || AMQPValue::Double(number.as_f64().unwrap()),
            AMQPValue::LongLongInt,
        ),
        Value::String(text) => AMQPValue::LongString(text.as_str().into()),
        Value::Array(items) => {
            AMQPValue::FieldArray(items.iter().map(from_json).collect::<Vec<_>>().into())
        }
        Value::Object(fields) if fields.keys().eq(["timestamp"]) => {
            AMQPValue::Timestamp(value["timestamp"].as_u64().unwrap())
        }
        Value::Object(fields) => {
            let mut table = FieldTable::default();
            fields
                .iter()
                .for_each(|(key, value)| _ = table.insert(key.as_str().into(), from_json(value)));
            AMQPValue::FieldTable(table)
        }
    }
}

fn to_json(value: &AMQPValue) -> Value {
    match value {
        AMQPValue::Void => Value::Null,
        AMQPValue::Boolean(flag) => json!(flag),
        AMQPValue::LongInt(number) => json!(number),
        AMQPValue::LongLongInt(number) => json!(number),
        AMQPValue::Double(number) => json!(number),
        AMQPValue::Timestamp(seconds) => json!({ "timestamp": seconds }),
        AMQPValue::LongString(text) => json!(text.to_string()),
        AMQPValue::FieldArray(items) => items.as_slice().iter().map(to_json).collect(),
        AMQPValue::FieldTable(table) => table
            .into_iter()
            .map(|(key, value)| (key.to_string(), to_json(value)))
            .collect(),
        other => panic!("no scenario expects {other:?}"),
    }
}

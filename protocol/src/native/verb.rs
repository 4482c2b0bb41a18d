//! The names of the commands.

macro_rules! verbs {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Verb { $($variant,)* }

        impl Verb {
            pub fn parse(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

verbs! {
    Connect = "CONNECT",
    Auth = "AUTH",
    QueueDeclare = "QUEUE_DECLARE",
    QueueDelete = "QUEUE_DELETE",
    ExchangeDeclare = "EXCHANGE_DECLARE",
    ExchangeDelete = "EXCHANGE_DELETE",
    Bind = "BIND",
    Unbind = "UNBIND",
    Publish = "PUBLISH",
    Consume = "CONSUME",
    Ack = "ACK",
    Nack = "NACK",
    Cancel = "CANCEL",
    Heartbeat = "HEARTBEAT",
    SchedulePut = "SCHEDULE_PUT",
    ScheduleDelete = "SCHEDULE_DELETE",
    ScheduleList = "SCHEDULE_LIST",
    CancelDelayed = "CANCEL_DELAYED",
}

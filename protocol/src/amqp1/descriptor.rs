//! The numbers of the described types. A peer may send a type's symbol in their place.

macro_rules! descriptors {
    ($($name:ident = $code:literal $symbol:literal,)*) => {
        $(pub const $name: u64 = $code;)*

        pub fn code_of(symbol: &str) -> Option<u64> {
            match symbol.strip_prefix("amqp:")? {
                $($symbol => Some($name),)*
                _ => None,
            }
        }
    };
}

descriptors! {
    OPEN = 0x10 "open:list",
    BEGIN = 0x11 "begin:list",
    ATTACH = 0x12 "attach:list",
    FLOW = 0x13 "flow:list",
    TRANSFER = 0x14 "transfer:list",
    DISPOSITION = 0x15 "disposition:list",
    DETACH = 0x16 "detach:list",
    END = 0x17 "end:list",
    CLOSE = 0x18 "close:list",
    ERROR = 0x1d "error:list",
    ACCEPTED = 0x24 "accepted:list",
    REJECTED = 0x25 "rejected:list",
    RELEASED = 0x26 "released:list",
    MODIFIED = 0x27 "modified:list",
    SOURCE = 0x28 "source:list",
    TARGET = 0x29 "target:list",
    SASL_MECHANISMS = 0x40 "sasl-mechanisms:list",
    SASL_INIT = 0x41 "sasl-init:list",
    SASL_OUTCOME = 0x44 "sasl-outcome:list",
    HEADER = 0x70 "header:list",
    DELIVERY_ANNOTATIONS = 0x71 "delivery-annotations:map",
    MESSAGE_ANNOTATIONS = 0x72 "message-annotations:map",
    PROPERTIES = 0x73 "properties:list",
    APPLICATION_PROPERTIES = 0x74 "application-properties:map",
    DATA = 0x75 "data:binary",
    AMQP_SEQUENCE = 0x76 "amqp-sequence:list",
    AMQP_VALUE = 0x77 "amqp-value:*",
    FOOTER = 0x78 "footer:map",
    PROPERTIES_FILTER = 0x173 "properties-filter",
    APPLICATION_PROPERTIES_FILTER = 0x174 "application-properties-filter",
}

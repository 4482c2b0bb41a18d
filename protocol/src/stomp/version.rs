//! The versions of STOMP.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Version {
    V1_0,
    V1_1,
    #[default]
    V1_2,
}

impl Version {
    pub fn name(self) -> &'static str {
        match self {
            Self::V1_0 => "1.0",
            Self::V1_1 => "1.1",
            Self::V1_2 => "1.2",
        }
    }

    /// The header by which ACK and NACK name a delivery.
    pub fn ack_header(self) -> &'static str {
        if self == Self::V1_2 {
            "id"
        } else {
            "message-id"
        }
    }
}

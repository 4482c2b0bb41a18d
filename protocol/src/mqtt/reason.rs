//! The reason codes of MQTT 5, and what stands for them in earlier versions.

use std::fmt::Display;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Success = 0x00,
    GrantedQos1 = 0x01,
    GrantedQos2 = 0x02,
    NoMatchingSubscribers = 0x10,
    NoSubscriptionExisted = 0x11,
    UnspecifiedError = 0x80,
    MalformedPacket = 0x81,
    ProtocolError = 0x82,
    ImplementationSpecificError = 0x83,
    UnsupportedProtocolVersion = 0x84,
    ClientIdentifierNotValid = 0x85,
    BadUserNameOrPassword = 0x86,
    NotAuthorized = 0x87,
    ServerUnavailable = 0x88,
    BadAuthenticationMethod = 0x8c,
    KeepAliveTimeout = 0x8d,
    SessionTakenOver = 0x8e,
    TopicFilterInvalid = 0x8f,
    TopicNameInvalid = 0x90,
    PacketIdentifierNotFound = 0x92,
    ReceiveMaximumExceeded = 0x93,
    TopicAliasInvalid = 0x94,
    PacketTooLarge = 0x95,
    QuotaExceeded = 0x97,
    AdministrativeAction = 0x98,
    MaximumConnectTime = 0xa0,
}

impl Reason {
    pub fn because(self, cause: impl Display) -> Failure {
        Failure {
            reason: self,
            cause: cause.to_string(),
        }
    }

    pub fn is_error(self) -> bool {
        self as u8 >= Self::UnspecifiedError as u8
    }

    /// The code in a CONNACK before MQTT 5. `None` if the connection is closed without one.
    pub(super) fn as_return_code(self) -> Option<u8> {
        Some(match self {
            Self::Success => 0,
            Self::UnsupportedProtocolVersion => 1,
            Self::ClientIdentifierNotValid => 2,
            Self::BadUserNameOrPassword => 4,
            Self::NotAuthorized | Self::QuotaExceeded => 5,
            Self::MalformedPacket
            | Self::ProtocolError
            | Self::TopicNameInvalid
            | Self::PacketTooLarge => return None,
            _ => 3,
        })
    }
}

/// The cause never quotes a password or a payload.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Failure {
    pub reason: Reason,
    pub cause: String,
}

pub(super) fn malformed<T>(cause: impl Display) -> Result<T, Failure> {
    Err(Reason::MalformedPacket.because(cause))
}

pub(super) fn violation<T>(cause: impl Display) -> Result<T, Failure> {
    Err(Reason::ProtocolError.because(cause))
}

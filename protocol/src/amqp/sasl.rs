//! The login mechanisms, PLAIN and AMQPLAIN.

use super::{Code, Failure, FieldTable};

/// The user's name and password.
pub fn credentials(mechanism: &str, response: &[u8]) -> Result<(String, String), Failure> {
    let found = match mechanism {
        "PLAIN" => {
            let text = str::from_utf8(response).unwrap_or_default();
            match *text.split('\0').collect::<Vec<_>>() {
                [_authorization, user, password] => Some((user.to_owned(), password.to_owned())),
                _ => None,
            }
        }
        "AMQPLAIN" => {
            let fields = FieldTable(response).to_table()?;
            let text = |key| fields.get(key)?.as_text().map(str::to_owned);
            text("LOGIN").zip(text("PASSWORD"))
        }
        _ => return Err(Code::CommandInvalid.because("the mechanism must be PLAIN or AMQPLAIN")),
    };
    let incomplete = || format!("the {mechanism} response lacks a user or a password");
    found.ok_or_else(|| Code::SyntaxError.because(incomplete()))
}

//! What a request offers as proof of who sends it.

use base64::prelude::{BASE64_STANDARD, Engine};

pub enum Credentials {
    Bearer(String),
    Basic { user: String, password: String },
}

impl Credentials {
    /// From the value of an `Authorization` header.
    pub fn parse(value: &str) -> Option<Self> {
        let (scheme, proof) = value.split_once(' ')?;
        match scheme.to_ascii_lowercase().as_str() {
            "bearer" => Some(Self::Bearer(proof.trim().to_owned())),
            "basic" => {
                let pair = String::from_utf8(BASE64_STANDARD.decode(proof.trim()).ok()?).ok()?;
                let (user, password) = pair.split_once(':')?;
                Some(Self::Basic {
                    user: user.to_owned(),
                    password: password.to_owned(),
                })
            }
            _ => None,
        }
    }
}

//! Turns on the listeners that `postern serve` leaves off until they have an address.

use std::net::{Ipv4Addr, TcpListener};

use crate::server::settings::{SettingsError, Sources};

/// Each with its usual port.
pub(super) const OPTIONAL_LISTENERS: [(&str, u16); 2] =
    [("mqtt_addr", 1883), ("stomp_addr", 61613)];

/// Returns a warning for each that stays off, since another program has its port.
pub(super) fn turn_on(
    listeners: &[(&'static str, u16)],
    sources: &mut Sources,
    nodes: u16,
) -> Result<Vec<String>, SettingsError> {
    let mut warnings = Vec::new();
    for &(key, first) in listeners {
        if sources.is_given(key) {
            continue;
        }
        match (first..)
            .take(nodes.into())
            .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_err())
        {
            None => sources.add_default(key, &format!("{}:{first}", Ipv4Addr::LOCALHOST))?,
            Some(port) => warnings.push(format!(
                "port {port} is taken, so {key} stays off; set it to use another"
            )),
        }
    }
    Ok(warnings)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::settings::{Settings, SettingsArgs};

    #[test]
    fn a_listener_is_on_unless_its_port_is_taken_or_its_key_is_given() {
        let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let port = taken.local_addr().unwrap().port();
        let outcome = |given: Option<&str>| {
            let variables = given.map(|text| ("POSTERN_MQTT_ADDR".into(), text.into()));
            let mut sources = Sources::gather(&SettingsArgs::default(), variables).unwrap();
            let warnings = turn_on(&[("mqtt_addr", port)], &mut sources, 1).unwrap();
            (
                Settings::from_sources(&sources)
                    .unwrap()
                    .mqtt_addr
                    .map(|address| address.port()),
                warnings.len(),
            )
        };
        assert_eq!(
            [outcome(None), outcome(Some("localhost:7"))],
            [(None, 1), (Some(7), 0)]
        );
        drop(taken);
        assert_eq!(
            [outcome(None), outcome(Some(""))],
            [(Some(port), 0), (None, 0)]
        );
    }
}

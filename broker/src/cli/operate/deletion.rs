//! Deletes a queue, an exchange or a vhost, once the user has heard what that destroys.

use super::api::Api;
use super::consent::Consent;
use crate::cli::CliError;

/// `conditions` are the names of the API's flags that are given.
pub fn delete(
    api: &Api,
    path: &[&str],
    conditions: &[&str],
    consent: &Consent,
) -> Result<(), CliError> {
    consent.ask_about(&api.get(&[path, &["deletion"]].concat())?)?;
    let flags = conditions
        .iter()
        .chain(&["report"])
        .map(|flag| (*flag, Some("true".to_owned())));
    api.report(&api.delete_with(path, &Vec::from_iter(flags))?)
}

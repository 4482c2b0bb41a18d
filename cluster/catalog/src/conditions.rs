//! What a change may be made to depend on. It is checked as the change is applied, so no other can come between.

use crate::{ADMINISTRATOR_TAG, Catalog, Command, Policies, Record, Refusal, User};

/// An object that a conditional request can be about.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    User(&'a str),
    Vhost(&'a str),
    /// These have a vhost and a name.
    Permission(&'a str, &'a str),
    Policy(&'a str, &'a str),
    OperatorPolicy(&'a str, &'a str),
    MaskingRule(&'a str, &'a str),
    Schedule(&'a str, &'a str),
}

impl Catalog {
    /// What the command puts or deletes, if that can be asked for conditionally.
    pub fn subject_of<'a>(&'a self, command: &'a Command) -> Option<Subject<'a>> {
        Some(match command {
            Command::PutUser { name, .. } | Command::DeleteUser(name) => Subject::User(name),
            Command::PutVhost { name, .. } | Command::DeleteVhost(name) => Subject::Vhost(name),
            Command::SetPermissions { vhost, user, .. }
            | Command::ClearPermissions { vhost, user } => Subject::Permission(vhost, user),
            Command::PutPolicy(policy) => Subject::Policy(&policy.vhost, &policy.name),
            Command::DeletePolicy { vhost, name } => Subject::Policy(vhost, name),
            Command::PutOperatorPolicy(policy) => {
                Subject::OperatorPolicy(&policy.vhost, &policy.name)
            }
            Command::DeleteOperatorPolicy { vhost, name } => Subject::OperatorPolicy(vhost, name),
            Command::PutMaskingRule(rule) => Subject::MaskingRule(&rule.vhost, &rule.name),
            Command::PutSchedule(schedule) => Subject::Schedule(&schedule.vhost, &schedule.name),
            Command::DeleteSchedule { vhost, name } => Subject::Schedule(vhost, name),
            Command::Remove(id) => {
                let rule = self.masking_rules.get(id)?;
                Subject::MaskingRule(&rule.vhost, &rule.name)
            }
            Command::KeepingAdministrator(command) => self.subject_of(command)?,
            _ => return None,
        })
    }

    /// `None` if it is not there.
    pub fn record_of(&self, subject: Subject<'_>) -> Option<Record> {
        let policy = |policies: &Policies, name| Some(policies.get(name)?.1.clone());
        Some(match subject {
            Subject::User(name) => Record::User(self.users.get(name)?.clone()),
            Subject::Vhost(name) => {
                Record::for_vhost(name.to_owned(), self.vhosts.get(name)?.settings.clone())
            }
            Subject::Permission(vhost, user) => {
                Record::Grant(self.vhosts.get(vhost)?.grants.get(user)?.clone())
            }
            Subject::Policy(vhost, name) => {
                Record::Policy(policy(&self.vhosts.get(vhost)?.policies, name)?)
            }
            Subject::OperatorPolicy(vhost, name) => {
                Record::OperatorPolicy(policy(&self.vhosts.get(vhost)?.operator_policies, name)?)
            }
            Subject::Schedule(vhost, name) => {
                Record::Schedule(self.vhosts.get(vhost)?.schedules.get(name)?.1.clone())
            }
            Subject::MaskingRule(vhost, name) => {
                Record::MaskingRule(self.masking_rule_named(vhost, name)?.1.clone())
            }
        })
    }

    pub(crate) fn check_subject(
        &self,
        command: &Command,
        expected: Option<&Record>,
    ) -> Result<(), Refusal> {
        let found = self
            .subject_of(command)
            .and_then(|subject| self.record_of(subject));
        match (expected, found.as_ref()) {
            (expected, found) if expected == found => Ok(()),
            (None, _) => Err(Refusal::Exists),
            (_, None) => Err(Refusal::Gone),
            _ => Err(Refusal::Changed),
        }
    }

    pub fn administrators(&self) -> impl Iterator<Item = &User> {
        self.users
            .values()
            .filter(|user| user.tags.iter().any(|tag| tag == ADMINISTRATOR_TAG))
    }

    pub(crate) fn check_administrator_stays(&self, command: &Command) -> Result<(), Refusal> {
        let demoted = match command {
            Command::DeleteUser(name) => name,
            Command::PutUser {
                name,
                tags: Some(tags),
                ..
            } if !tags.iter().any(|tag| tag == ADMINISTRATOR_TAG) => name,
            _ => return Ok(()),
        };
        match self.administrators().map(|user| &user.name).eq([demoted]) {
            true => Err(Refusal::LastAdministrator(demoted.clone())),
            false => Ok(()),
        }
    }
}

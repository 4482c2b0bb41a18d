//! The commands on what operators set up: policies, parameters, masking rules, content grants, schedules and moves.

use crate::{
    Catalog, ContentGrant, GlobalParameter, Id, MAX_SCHEDULES, MaskingRule, Move, MoveEnd,
    MoveResult, Outcome, Policies, Policy, Record, Refusal, Schedule, Vhost,
};

pub fn put_policy(catalog: &mut Catalog, policy: Policy) -> Result<Outcome, Refusal> {
    let policies = &catalog.vhost(&policy.vhost)?.policies;
    let existing = policies.get(&policy.name).map(|(id, _)| *id);
    Ok(catalog.create_or_replace(existing, |_| Record::Policy(policy)))
}

pub fn delete_policy(
    catalog: &mut Catalog,
    vhost: &str,
    name: &str,
    among: fn(&mut Vhost) -> &mut Policies,
) -> Outcome {
    let vhost = catalog.vhosts.get_mut(vhost);
    let removed = vhost.and_then(|vhost| among(vhost).remove(name));
    catalog.policy_revision += 1;
    catalog.note_removals(removed.map(|(id, _)| id))
}

pub fn put_operator_policy(catalog: &mut Catalog, policy: Policy) -> Result<Outcome, Refusal> {
    let policies = &catalog.vhost(&policy.vhost)?.operator_policies;
    let existing = policies.get(&policy.name).map(|(id, _)| *id);
    Ok(catalog.create_or_replace(existing, |_| Record::OperatorPolicy(policy)))
}

pub fn put_global_parameter(catalog: &mut Catalog, parameter: GlobalParameter) -> Outcome {
    let existing = catalog
        .global_parameters
        .get(&parameter.name)
        .map(|(id, _)| *id);
    catalog.create_or_replace(existing, |_| Record::GlobalParameter(parameter))
}

pub fn delete_global_parameter(catalog: &mut Catalog, name: &str) -> Outcome {
    let removed = catalog.global_parameters.remove(name);
    catalog.note_removals(removed.map(|(id, _)| id))
}

pub fn put_masking_rule(catalog: &mut Catalog, rule: MaskingRule) -> Result<Outcome, Refusal> {
    catalog.vhost(&rule.vhost)?;
    let known = catalog.masking_rule_named(&rule.vhost, &rule.name);
    let existing = known.map(|(id, _)| id);
    Ok(catalog.create_or_replace(existing, |_| Record::MaskingRule(rule)))
}

pub fn put_content_grant(catalog: &mut Catalog, grant: ContentGrant) -> Result<Outcome, Refusal> {
    if let Some(vhost) = &grant.vhost {
        catalog.vhost(vhost)?;
    }
    let mut grants = catalog.content_grants.iter();
    match grants.find(|(_, known)| **known == grant) {
        Some((id, _)) => Ok(Outcome::Existed(*id)),
        None if !catalog.users.contains_key(&grant.user) => Err(Refusal::NoUser(grant.user)),
        None => Ok(catalog.create(|_| Record::ContentGrant(grant))),
    }
}

pub fn put_schedule(catalog: &mut Catalog, mut schedule: Schedule) -> Result<Outcome, Refusal> {
    let all = &catalog.vhost(&schedule.vhost)?.schedules;
    let existing = all.get(&schedule.name);
    if existing.is_none() && all.len() >= MAX_SCHEDULES {
        return Err(Refusal::TooManySchedules(MAX_SCHEDULES));
    }
    catalog.keep_ticks(&mut schedule);
    if existing.is_some_and(|(_, old)| **old == schedule) {
        return Ok(Outcome::Unchanged);
    }
    let id = existing.map(|(id, _)| *id);
    Ok(catalog.create_or_replace(id, |_| Record::Schedule(schedule.into())))
}

pub fn delete_schedule(catalog: &mut Catalog, vhost: &str, name: &str) -> Outcome {
    let vhost = catalog.vhosts.get_mut(vhost);
    let removed = vhost.and_then(|vhost| vhost.schedules.remove(name));
    catalog.note_removals(removed.map(|(id, _)| id))
}

pub fn start_move(catalog: &mut Catalog, new: Move) -> Result<Outcome, Refusal> {
    catalog.queue(new.source).ok_or(Refusal::NoQueue)?;
    if let Some((id, known)) = catalog.move_named(&new.vhost, &new.name) {
        if known.started_at == new.started_at {
            return Ok(Outcome::Existed(id));
        }
        if known.end.is_none() {
            return Err(Refusal::MoveUnderWay(new.name));
        }
        remove(catalog, id);
    }
    Ok(catalog.create(|_| Record::Move(new.into())))
}

/// The first end counts.
pub fn end_move(catalog: &mut Catalog, id: Id, end: MoveEnd) -> Outcome {
    let Some(running) = catalog.moves.get(&id).filter(|known| known.end.is_none()) else {
        return Outcome::Unchanged;
    };
    let mut ended = running.clone();
    ended.end = Some(end);
    catalog.put(id, Record::Move(ended.into()));
    Outcome::Changed
}

pub fn note_move_result(catalog: &mut Catalog, id: Id, result: MoveResult) -> Outcome {
    let Some(known) = catalog
        .moves
        .get(&id)
        .filter(|known| known.result.is_none())
    else {
        return Outcome::Unchanged;
    };
    let noted = Move {
        result: Some(result),
        ..known.clone()
    };
    catalog.put(id, Record::Move(noted.into()));
    Outcome::Changed
}

pub fn remove(catalog: &mut Catalog, id: Id) -> Outcome {
    let was_there = catalog.masking_rules.remove(&id).is_some()
        | catalog.content_grants.remove(&id).is_some()
        | catalog.moves.remove(&id).is_some();
    catalog.note_removals(was_there.then_some(id))
}

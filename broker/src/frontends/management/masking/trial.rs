//! Tries a masking rule on a sample, and saves nothing.

use std::sync::Arc;

use postern_catalog::MaskingRule;
use postern_protocol::amqp::JsonProperties;
use postern_protocol::masking::{Contents, MaskedField, Part};
use postern_protocol::{MessageId, Timestamp};
use postern_queue::PageSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::coverage::Coverage;
use super::spec::RuleSpec;
use crate::admin::{Masking, MessageState, MessageTools};
use crate::frontends::management::caller::{Administrator, Caller, Named};
use crate::frontends::web::{Answer, ApiError, Json, Route, ok};

const MAX_SHOWN_BYTES: usize = 16 << 10;

pub fn route() -> Route {
    Route::post("/api/masking-rules/{vhost}/{name}/trial", try_rule)
        .summary("Try a masking rule without saving it")
        .answers::<Trial>(200, "What it would cover, and what it makes of a sample")
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Draft {
    queues: Vec<String>,
    exchange: Option<String>,
    fields: Vec<MaskedField>,
    /// By default, the first message of a covered queue, as the saved rules show it.
    sample: Option<Sample>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Sample {
    payload: String,
    routing_key: String,
    properties: JsonProperties,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "RuleTrial")]
struct Trial {
    coverage: Coverage,
    sample: Option<MaskedSample>,
    /// The queue that the sample is from.
    sample_from: Option<String>,
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct MaskedSample {
    /// Cut at 16 KiB.
    payload: String,
    routing_key: String,
    properties: Map<String, Value>,
    masking: Masking,
}

async fn try_rule(
    caller: Administrator,
    tools: Arc<MessageTools>,
    Named { vhost, name }: Named,
    Json(draft): Json<Draft>,
) -> Answer {
    caller.check_sees(&vhost)?;
    let rule = RuleSpec::new(draft.queues, draft.exchange, draft.fields).draft(vhost, &name)?;
    let coverage = Coverage::of(&caller.cluster.catalog(), &rule);
    let (sample_from, contents) = match draft.sample {
        Some(Sample {
            payload,
            routing_key,
            properties,
        }) => {
            let message = properties.message_at(
                MessageId::from_random(Default::default()),
                Timestamp::default(),
                "",
                &routing_key,
                payload.as_bytes(),
            )?;
            (None, Some(Contents::of(&message)))
        }
        None => stored_sample(&caller, &tools, &rule.vhost, &coverage.queues)
            .await?
            .unzip(),
    };
    let sample = contents.map(|contents| MaskedSample::of(contents, &rule));
    let warnings = sample
        .as_ref()
        .map_or_else(Vec::new, |sample| warnings(&rule, &sample.masking));
    ok(Trial {
        coverage,
        sample,
        sample_from,
        warnings,
    })
}

/// The saved rules mask it first, or a path's filter could test what they hide.
async fn stored_sample(
    caller: &Caller,
    tools: &Arc<MessageTools>,
    vhost: &str,
    queues: &[String],
) -> Result<Option<(String, Contents)>, ApiError> {
    for name in queues {
        let browser = tools.browser(caller.queue(&Named {
            vhost: vhost.to_owned(),
            name: name.clone(),
        })?);
        let levels = tools
            .queues
            .levels_of(&browser.queue)
            .await
            .unwrap_or_default();
        for state in MessageState::ALL
            .into_iter()
            .filter(|state| state.count_in(&levels) > 0)
        {
            if let Some(first) = browser
                .page(state, None, PageSize { count: 1, bytes: 1 })
                .await?
                .first()
            {
                return Ok(Some((
                    name.clone(),
                    browser.viewer(false).view_listed(first).contents,
                )));
            }
        }
    }
    Ok(None)
}

impl MaskedSample {
    fn of(mut contents: Contents, rule: &MaskingRule) -> Self {
        let masking = Masking::apply(&[rule], &mut contents);
        contents.body.truncate(MAX_SHOWN_BYTES);
        Self {
            payload: String::from_utf8_lossy(&contents.body).into(),
            routing_key: contents.routing_key,
            properties: contents.properties,
            masking,
        }
    }
}

fn warnings(rule: &MaskingRule, masking: &Masking) -> Vec<String> {
    let is_found = |field: &MaskedField| {
        masking
            .fields
            .iter()
            .any(|found| (found.part, &found.name) == (field.part, &field.name))
    };
    let about = |field: &MaskedField| match field.part {
        Part::Json if masking.body_hidden.is_some() => format!(
            "The sample is not JSON, so {} hides its whole body.",
            field.name
        ),
        Part::Json => format!("The sample has nothing at {}.", field.name),
        Part::Header => format!("The sample has no header {:?}.", field.name),
        Part::Property => format!("The sample has no property {:?}.", field.name),
        Part::RoutingKey => "The sample has no routing key.".to_owned(),
    };
    rule.fields
        .iter()
        .filter(|field| !is_found(field))
        .map(about)
        .collect()
}

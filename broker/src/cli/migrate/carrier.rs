//! Carries one queue's messages over. Each is acknowledged at the source only once the destination has committed it.

use std::cell::{RefCell, RefMut};
use std::collections::HashMap;
use std::mem::take;
use std::time::Duration;

use indicatif::ProgressBar;
use postern_protocol::Value;
use postern_protocol::amqp::Code;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::deliveries::{BATCH_MESSAGES, Delivered, Deliveries, Event, QUIET_TIME};
use super::plan::SourceQueue;
use super::source::Source;
use crate::cli::CliError;
use crate::cli::amqp::AmqpClient;
use crate::cli::operate::api::Api;
use crate::cli::operate::output::note;
use crate::frontends::management::{ImportReport, ImportedMessage};

pub const QUEUES_AT_ONCE: usize = 8;
const BATCH_BYTES: usize = 4 << 20;
/// A batch that is not full goes once the source has paused for this long.
const BATCH_PAUSE: Duration = Duration::from_millis(20);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// Between two lines of progress, where there is no terminal.
const NOTE_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct Tally {
    pub carried: u64,
    /// Of a stream, when it was last looked at.
    pub last_offset: Option<u64>,
    pub is_deleted_at_source: bool,
    /// Why it has been given up.
    pub failure: Option<String>,
}

pub struct Carrier {
    pub source: Source,
    pub destination: Api,
    pub progress: ProgressBar,
    tallies: RefCell<HashMap<SourceQueue, Tally>>,
    /// Connections that are between two queues, each with its vhost. The oldest is first.
    idle: RefCell<Vec<(String, AmqpClient)>>,
    last_note: RefCell<Instant>,
    patience: Duration,
    pub stopping: CancellationToken,
}

/// What has been delivered and not yet stored.
#[derive(Default)]
struct Batch {
    deliveries: Vec<Delivered>,
    bytes: usize,
}

impl Batch {
    /// Returns whether it is full.
    fn add(&mut self, delivered: Delivered) -> bool {
        self.bytes += delivered.message.properties.len() + delivered.message.body.len();
        self.deliveries.push(delivered);
        self.bytes >= BATCH_BYTES || self.deliveries.len() >= usize::from(BATCH_MESSAGES)
    }
}

impl Carrier {
    pub fn new(source: Source, destination: Api, patience: Duration) -> Self {
        Self {
            source,
            destination,
            progress: ProgressBar::new_spinner(),
            tallies: RefCell::default(),
            idle: RefCell::default(),
            last_note: Instant::now().into(),
            patience,
            stopping: CancellationToken::new(),
        }
    }

    /// Carries what the queue holds now. A failure is noted in its tally, and what it leaves stays at the source.
    pub async fn carry(&self, queue: &SourceQueue) {
        if self.stopping.is_cancelled() || self.tally(queue).failure.is_some() {
            return;
        }
        let attempt = async || {
            let mut deliveries = self.open(queue).await?;
            let ready = deliveries.count().await?.ready;
            match queue {
                _ if queue.is_stream() => self.copy_stream(queue, &mut deliveries).await?,
                _ if ready == 0 => {}
                // The end of its last consumer would delete it, with whatever it still holds.
                SourceQueue {
                    is_auto_delete: true,
                    ..
                } => self.get_all(queue, &mut deliveries, ready).await?,
                _ => {
                    let mut left = ready;
                    let is_last = |_: &ImportedMessage| {
                        left = left.saturating_sub(1);
                        left == 0
                    };
                    self.consume(queue, &mut deliveries, None, is_last).await?
                }
            }
            deliveries.count().await?;
            self.keep(queue, deliveries);
            Ok(())
        };
        let failure = self.patiently(attempt).await.err();
        self.tally(queue).is_deleted_at_source = failure.as_ref().is_some_and(is_deletion);
        if let Some(error) = failure.filter(|error| !is_deletion(error)) {
            self.progress.suspend(|| {
                note(&format!(
                    "Migration of queue {:?} in {:?} was given up: {error}",
                    queue.name, queue.vhost
                ))
            });
            self.tally(queue).failure = Some(error.to_string());
        }
    }

    pub fn tally(&self, queue: &SourceQueue) -> RefMut<'_, Tally> {
        RefMut::map(self.tallies.borrow_mut(), |all| {
            all.entry(queue.clone()).or_default()
        })
    }

    pub async fn open<'a>(&self, queue: &'a SourceQueue) -> Result<Deliveries<'a>, CliError> {
        let kept = self
            .idle
            .borrow_mut()
            .extract_if(.., |(vhost, _)| *vhost == queue.vhost)
            .next();
        let client = match kept {
            Some((_, client)) => client,
            None => self.source.connect(&queue.vhost).await?,
        };
        Ok(Deliveries::new(client, queue))
    }

    pub fn keep(&self, queue: &SourceQueue, deliveries: Deliveries<'_>) {
        let mut idle = self.idle.borrow_mut();
        idle.push((queue.vhost.clone(), deliveries.into_client()));
        if idle.len() > QUEUES_AT_ONCE {
            actix_rt::spawn(idle.remove(0).1.close());
        }
    }

    pub async fn close_connections(&self) {
        let closing = self
            .idle
            .take()
            .into_iter()
            .map(|(_, client)| timeout(QUIET_TIME, client.close()));
        futures_util::future::join_all(closing).await;
    }

    /// For a call that blocks.
    pub async fn ask_destination<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Api) -> Result<T, CliError> + Send + 'static,
    ) -> Result<T, CliError> {
        let destination = self.destination.clone();
        spawn_blocking(move || call(&destination))
            .await
            .map_err(std::io::Error::other)?
    }

    /// Tries again while a broker is away, until nothing at all has been carried for the whole patience.
    async fn patiently<T>(
        &self,
        mut attempt: impl AsyncFnMut() -> Result<T, CliError>,
    ) -> Result<T, CliError> {
        let mut first_failure: Option<(Instant, u64)> = None;
        loop {
            let error = match attempt().await {
                Err(error) if may_pass(&error) && !self.stopping.is_cancelled() => error,
                outcome => return outcome,
            };
            let carried = self.progress.position();
            let since = first_failure
                .filter(|(_, before)| *before == carried)
                .map_or_else(
                    || {
                        self.progress
                            .suspend(|| note(&format!("Trying again: {error}")));
                        Instant::now()
                    },
                    |(since, _)| since,
                );
            first_failure = Some((since, carried));
            if since.elapsed() > self.patience {
                return Err(CliError::Check(format!("for {:?}, {error}", self.patience)));
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn copy_stream(
        &self,
        queue: &SourceQueue,
        deliveries: &mut Deliveries<'_>,
    ) -> Result<(), CliError> {
        let stream = queue.clone();
        let here = self
            .ask_destination(move |api| api.get(&stream.path()))
            .await?;
        let imported = here["imported_offset"].as_u64();
        let last = deliveries.last_offset().await?;
        if last > imported {
            let start = imported.map_or("first".into(), |offset| Value::from(offset + 1));
            self.consume(queue, deliveries, Some(start), |message| {
                message.offset >= last
            })
            .await?;
        }
        self.tally(queue).last_offset = last;
        Ok(())
    }

    /// Ends soon after the message that `is_last`, so that a busy queue ends too.
    async fn consume(
        &self,
        queue: &SourceQueue,
        deliveries: &mut Deliveries<'_>,
        start: Option<Value>,
        mut is_last: impl FnMut(&ImportedMessage) -> bool,
    ) -> Result<(), CliError> {
        deliveries.subscribe(start);
        let (mut batch, mut is_cancelled) = (Batch::default(), false);
        loop {
            let pause = if batch.deliveries.is_empty() {
                QUIET_TIME
            } else {
                BATCH_PAUSE
            };
            let event = match is_cancelled {
                true => Some(deliveries.next().await?),
                false => deliveries.next_within(pause).await?,
            };
            let mut has_all = false;
            match event {
                Some(Event::Delivered(delivered)) => {
                    has_all = is_last(&delivered.message);
                    if batch.add(delivered) {
                        self.store(queue, deliveries, take(&mut batch)).await?;
                    }
                }
                Some(Event::Ended) => return self.store(queue, deliveries, batch).await,
                // The source is there, and has had nothing to send.
                Some(Event::Counted(_)) => has_all = true,
                None if batch.deliveries.is_empty() => deliveries.ask_count(),
                None => self.store(queue, deliveries, take(&mut batch)).await?,
            }
            if !is_cancelled && (has_all || self.stopping.is_cancelled()) {
                is_cancelled = true;
                deliveries.cancel();
            }
        }
    }

    async fn get_all(
        &self,
        queue: &SourceQueue,
        deliveries: &mut Deliveries<'_>,
        ready: u64,
    ) -> Result<(), CliError> {
        let mut batch = Batch::default();
        for _ in (0..ready).take_while(|_| !self.stopping.is_cancelled()) {
            deliveries.get();
            let Event::Delivered(delivered) = deliveries.next().await? else {
                break;
            };
            if batch.add(delivered) {
                self.store(queue, deliveries, take(&mut batch)).await?;
            }
        }
        self.store(queue, deliveries, batch).await
    }

    /// It keeps the deliveries while the destination is away, since giving them back would count as their failure.
    async fn store(
        &self,
        queue: &SourceQueue,
        deliveries: &mut Deliveries<'_>,
        batch: Batch,
    ) -> Result<(), CliError> {
        let (tags, mut messages): (Vec<_>, Vec<_>) = batch
            .deliveries
            .into_iter()
            .map(|each| (each.tag, each.message))
            .unzip();
        let Some(&last_tag) = tags.last() else {
            return Ok(());
        };
        let attempt = async || {
            let (target, body) = (
                queue.clone(),
                rmp_serde::to_vec(&messages).map_err(std::io::Error::other)?,
            );
            // If there is a next attempt, this one may have stored them.
            messages
                .iter_mut()
                .for_each(|message| message.redelivered |= message.offset.is_none());
            self.ask_destination(move |api| {
                api.post_bytes(&[&target.path()[..], &["import"]].concat(), &body)
            })
            .await
        };
        let report: ImportReport = serde_json::from_value(self.patiently(attempt).await?)
            .map_err(|_| CliError::NotPostern)?;
        let stored: Vec<_> = tags
            .iter()
            .zip(&report.stored)
            .filter_map(|(tag, is_stored)| is_stored.then_some(*tag))
            .collect();
        self.count(queue, stored.len() as u64);
        if stored.len() == tags.len() {
            deliveries.acknowledge(last_tag, true);
            return Ok(());
        }
        stored
            .into_iter()
            .for_each(|tag| deliveries.acknowledge(tag, false));
        deliveries.ask_count();
        while !matches!(deliveries.next().await?, Event::Counted(_)) {}
        Err(CliError::Check(format!(
            "Postern refused a message: {}",
            report.refusal.unwrap_or_default()
        )))
    }

    fn count(&self, queue: &SourceQueue, carried: u64) {
        self.tally(queue).carried += carried;
        self.progress.inc(carried);
        let line = format!(
            "{} messages carried, {:.0} a second",
            self.progress.position(),
            self.progress.per_sec()
        );
        if self.progress.is_hidden() && self.last_note.borrow().elapsed() > NOTE_INTERVAL {
            self.last_note.replace(Instant::now());
            note(&line);
        }
        self.progress.set_message(line);
    }
}

fn is_deletion(error: &CliError) -> bool {
    matches!(error, CliError::AmqpClose { code, text } if *code == Code::NotFound as u16 && text.contains("no queue"))
}

fn may_pass(error: &CliError) -> bool {
    match error {
        CliError::Unreachable { .. } | CliError::Disconnected(_) | CliError::Cancelled(_) => true,
        CliError::Api { status, .. } => *status >= 500,
        // A queue whose node is down is not found either.
        CliError::AmqpClose { code, .. } => {
            [Code::ConnectionForced, Code::InternalError, Code::NotFound]
                .iter()
                .any(|each| *each as u16 == *code)
                && !is_deletion(error)
        }
        _ => false,
    }
}

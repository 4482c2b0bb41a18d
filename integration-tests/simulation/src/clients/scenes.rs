//! The load. Each scene uses some of the queues' features, and a seed picks a few scenes.

use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use postern_checker::history::{History, Lifetime};
use serde_json::{Value, json};

use super::applications::{follow_schedule, publish_and_cancel, work_in_transactions};
use super::client::Client;
use super::client::Protocol::{Amqp, Either, Native};
use super::consumers::{
    Habits, consume, declare_and_consume, fetch_in_transactions, follow_stream, poll_over_http,
};
use super::mqtt::{consume_exactly_once, publish_exactly_once};
use super::operators::{change_catalog, churn, move_messages, peek_and_hide};
use super::publishers::{
    BY_KEY, Plan, publish, publish_from_sql, publish_over_http, to_queue, transact,
};
use super::wire::{Outgoing, Verdict};
use crate::chance::Chance;

/// Read only after the last fault, so that its rows alone vouch for it.
pub const KEPT: &str = "kept";
pub const STREAM: &str = "log";
pub const ORDERED: &str = "ordered";
pub const PAID: &str = "paid";
pub const FAN_OUT: &[&str] = &["fan-a", "fan-b", STREAM, KEPT];

pub const SCENES: [fn(&mut Cast); 19] = [
    work,
    fan_out,
    transactions,
    dead_letters,
    retries,
    delays,
    single_active,
    short_lived,
    bounded,
    http,
    peeks,
    large_bodies,
    moves,
    catalog,
    unpromised,
    order_by_key,
    receipts,
    schedules,
    mqtt,
];

/// Works on one connection until that fails.
type Work = Rc<dyn Fn(Rc<Client>) -> LocalBoxFuture<'static, Option<()>>>;

pub struct Role {
    pub name: &'static str,
    pub work: Work,
    /// It stops before the queues are drained.
    pub is_source: bool,
    /// Whether an outage of the database must leave it connected, and refuse it nothing.
    pub rides_out_outages: bool,
    /// Whether it must be served after each round.
    pub is_awaited: bool,
}

impl Role {
    pub fn new(
        name: &'static str,
        work: impl AsyncFn(&Client) -> Option<()> + Copy + 'static,
    ) -> Self {
        Self {
            name,
            work: Rc::new(move |client| async move { work(&client).await }.boxed_local()),
            is_source: false,
            rides_out_outages: true,
            is_awaited: true,
        }
    }
}

pub struct Cast {
    pub chance: Chance,
    /// With their arguments.
    pub queues: Vec<(&'static str, Value)>,
    pub roles: Vec<Role>,
    /// What the checker must know of the queues.
    pub history: History,
}

impl Cast {
    pub fn new(chance: &Chance) -> Self {
        let history = History {
            read_last: &[KEPT],
            unordered: &[
                "dead",
                "rejected",
                "spent",
                "delayed",
                "moved",
                "retried",
                "cancellable",
            ],
            ordered_by_key: &[ORDERED],
            ..History::default()
        };
        let mut cast = Self {
            chance: chance.clone(),
            queues: Vec::new(),
            roles: Vec::new(),
            history,
        };
        cast.queue(KEPT, json!({}));
        cast
    }

    /// It has no delivery limit, unless the arguments give one.
    fn queue(&mut self, name: &'static str, mut arguments: Value) {
        if name != STREAM && arguments["x-delivery-limit"].is_null() {
            arguments["x-delivery-limit"] = json!(-1);
        }
        self.queues.push((name, arguments));
    }

    fn role(
        &mut self,
        name: &'static str,
        work: impl AsyncFn(&Client) -> Option<()> + Copy + 'static,
    ) -> &mut Role {
        self.roles.push(Role::new(name, work));
        self.roles.last_mut().expect("it was just added")
    }

    fn source(
        &mut self,
        name: &'static str,
        work: impl AsyncFn(&Client) -> Option<()> + Copy + 'static,
    ) -> &mut Role {
        let role = self.role(name, work);
        role.is_source = true;
        role
    }

    fn publisher(&mut self, name: &'static str, plan: fn(&Chance) -> Plan) {
        self.source(name, async move |client| {
            publish(client, Either, plan).await
        });
    }

    fn consumer(&mut self, name: &'static str, queue: &'static str) -> &mut Role {
        let habits = self.habits().with_nacks();
        self.role(name, async move |client| {
            consume(client, Either, queue, habits).await
        })
    }

    fn habits(&self) -> Habits {
        Habits::draw(&self.chance)
    }
}

fn dying_into(queue: &str, mut arguments: Value) -> Value {
    arguments["x-dead-letter-exchange"] = json!("");
    arguments["x-dead-letter-routing-key"] = json!(queue);
    arguments
}

fn work(cast: &mut Cast) {
    cast.queue("work", json!({}));
    cast.history.shared.insert("work");
    cast.publisher("publisher of work", |chance| {
        to_queue(if chance.one_in(4) { &[KEPT] } else { &["work"] })
    });
    cast.consumer("first worker", "work");
    cast.consumer("second worker", "work");
}

/// Plain publishes and fan-outs take different ways to the stream, and must not overtake each other.
fn fan_out(cast: &mut Cast) {
    cast.queue("fan-a", json!({}));
    cast.queue("fan-b", json!({}));
    cast.queue(
        STREAM,
        json!({ "x-queue-type": "stream", "x-max-age": "1D" }),
    );
    cast.publisher("publisher of fan-outs", |chance| match chance.one_in(2) {
        true => (
            Outgoing {
                exchange: "fan",
                ..Outgoing::default()
            },
            FAN_OUT,
        ),
        false => to_queue(&[STREAM]),
    });
    if cast.chance.one_in(2) {
        cast.source("SQL publisher", async |client| {
            publish_from_sql(client, "fan", FAN_OUT).await
        })
        .rides_out_outages = false;
    }
    cast.consumer("consumer of fan-a", "fan-a");
    cast.consumer("consumer of fan-b", "fan-b");
    let habits = cast.habits();
    cast.role("stream reader", async move |client| {
        follow_stream(client, STREAM, habits, false).await
    });
}

fn transactions(cast: &mut Cast) {
    cast.queue("tx-a", json!({}));
    cast.queue("tx-b", json!({ "x-queue-type": "quorum" }));
    cast.source("publisher in transactions", async |client| {
        transact(client, &["tx-a", "tx-b", KEPT]).await
    });
    cast.role("fetcher in transactions", async |client| {
        fetch_in_transactions(client, "tx-a").await
    });
    cast.consumer("consumer of tx-b", "tx-b");
}

fn dead_letters(cast: &mut Cast) {
    cast.queue("doomed", dying_into("dead", json!({ "x-message-ttl": 50 })));
    cast.queue("rejected", dying_into("dead", json!({})));
    cast.queue("dead", json!({}));
    cast.publisher("publisher of dead letters", |chance| {
        match chance.one_in(2) {
            true => (to_queue(&["doomed"]).0, &["dead"]),
            false => to_queue(&["rejected", "dead"]),
        }
    });
    let habits = Habits {
        verdict: |_| Verdict::Reject,
        ..cast.habits()
    };
    cast.role("rejecter", async move |client| {
        consume(client, Amqp, "rejected", habits).await
    });
    cast.consumer("consumer of dead letters", "dead");
}

/// Each message fails with back-off, until it is at its limit. A consumer that leaves uses up attempts too.
fn retries(cast: &mut Cast) {
    cast.queue(
        "retried",
        dying_into(
            "spent",
            json!({ "x-delivery-limit": 2, "x-delayed-retry-min": 100 }),
        ),
    );
    cast.queue("spent", json!({}));
    cast.publisher("publisher of retries", |_| to_queue(&["retried", "spent"]));
    let habits = Habits {
        verdict: |_| Verdict::Requeue,
        leaves_paused_node: false,
        ..cast.habits()
    };
    cast.role("failing worker", async move |client| {
        consume(client, Native, "retried", habits).await
    });
    cast.consumer("consumer of spent messages", "spent");
}

fn delays(cast: &mut Cast) {
    cast.queue(
        "delayed",
        json!({ "x-max-priority": 3, "x-message-deduplication": true }),
    );
    cast.publisher("publisher of delays, priorities and keys", |chance| {
        let (plain, queues) = to_queue(&["delayed"]);
        let message = Outgoing {
            priority: Some(chance.among(0..5) as u8),
            delay_millis: chance.one_in(2).then(|| chance.among(1..1500) as u32),
            deduplicates: chance.one_in(3),
            ..plain
        };
        (message, queues)
    });
    cast.consumer("consumer of delays", "delayed");
}

fn single_active(cast: &mut Cast) {
    cast.queue("single", json!({ "x-single-active-consumer": true }));
    cast.queue("sole", json!({}));
    cast.publisher("publisher for single consumers", |chance| {
        to_queue(if chance.one_in(2) {
            &["single"]
        } else {
            &["sole"]
        })
    });
    let mut habits = cast.habits();
    habits.terms.is_exclusive = true;
    for _ in 0..2 {
        cast.consumer("single active consumer", "single").is_awaited = false;
        let role = cast.role("exclusive consumer", async move |client| {
            consume(client, Amqp, "sole", habits).await
        });
        role.is_awaited = false;
        role.rides_out_outages = false;
    }
    cast.history.shared.extend(["single", "sole"]);
    cast.history.single_active.extend(["single", "sole"]);
}

fn short_lived(cast: &mut Cast) {
    let plan = |chance: &Chance| {
        to_queue(if chance.one_in(2) {
            &["auto-delete"]
        } else {
            &["exclusive"]
        })
    };
    cast.source("publisher for short-lived queues", async move |client| {
        publish(client, Native, plan).await
    });
    for (queue, lifetime) in [
        ("auto-delete", Lifetime::AutoDelete),
        ("exclusive", Lifetime::Exclusive),
    ] {
        let habits = Habits {
            leaves_paused_node: true,
            ..cast.habits()
        };
        cast.history.lifetimes.insert(queue, lifetime);
        cast.role(queue, async move |client| {
            declare_and_consume(client, queue, lifetime, habits).await
        });
    }
}

fn bounded(cast: &mut Cast) {
    cast.queue(
        "bounded",
        json!({ "x-max-length": 2, "x-overflow": "reject-publish" }),
    );
    cast.publisher("publisher to a full queue", |_| to_queue(&["bounded"]));
    let mut habits = Habits {
        work_millis: 400,
        ..cast.habits()
    };
    habits.terms.prefetch = 1;
    cast.role("slow worker", async move |client| {
        consume(client, Either, "bounded", habits).await
    });
}

fn http(cast: &mut Cast) {
    cast.queue("polled", json!({}));
    cast.source("HTTP publisher", async |client| {
        publish_over_http(client, &["polled"]).await
    })
    .rides_out_outages = false;
    cast.role("HTTP consumer", async |client| {
        poll_over_http(client, "polled").await
    })
    .rides_out_outages = false;
}

fn peeks(cast: &mut Cast) {
    cast.queue("peeked", json!({}));
    cast.publisher("publisher of peeked messages", |_| {
        (to_queue(&["peeked"]).0, &[])
    });
    cast.role("peeker", async |client| {
        peek_and_hide(client, "peeked").await
    })
    .rides_out_outages = false;
}

/// Enough that credit grows, and now and then a body that stays in its row.
fn large_bodies(cast: &mut Cast) {
    cast.queue("large", json!({}));
    let plan = |chance: &Chance| {
        let (plain, queues) = to_queue(&["large"]);
        (
            Outgoing {
                padding: if chance.one_in(30) { 600_000 } else { 20_000 },
                ..plain
            },
            queues,
        )
    };
    cast.source("publisher of large bodies", async move |client| {
        publish(client, Amqp, plan).await
    });
    let habits = cast.habits().with_nacks();
    cast.role("consumer of large bodies", async move |client| {
        consume(client, Amqp, "large", habits).await
    });
}

fn moves(cast: &mut Cast) {
    cast.queue("parked", json!({}));
    cast.queue("moved", json!({}));
    cast.publisher("publisher of parked messages", |_| {
        (to_queue(&["parked"]).0, &["moved"])
    });
    cast.role("mover", async |client| {
        move_messages(client, "parked", "moved").await
    })
    .rides_out_outages = false;
    cast.consumer("consumer of moved messages", "moved");
}

fn catalog(cast: &mut Cast) {
    cast.source("catalog changes", change_catalog)
        .rides_out_outages = false;
}

/// Broadcasts, overflow, purges and a policy's changing time to live.
fn unpromised(cast: &mut Cast) {
    cast.queue("lossy", json!({ "x-max-length": 5, "x-delivery-limit": 1 }));
    cast.publisher("publisher of broadcasts", |chance| {
        (
            Outgoing {
                key: "lossy",
                is_broadcast: chance.one_in(4),
                ..Outgoing::default()
            },
            &[],
        )
    });
    cast.role("churner", async |client| churn(client, "lossy").await)
        .rides_out_outages = false;
}

fn order_by_key(cast: &mut Cast) {
    cast.queue(ORDERED, json!({ "x-ordered-by": "routing-key", "x-delayed-retry-min": 100, "x-delayed-retry-max": 400 }));
    cast.history.shared.insert(ORDERED);
    cast.publisher("publisher of keys", |_| {
        (
            Outgoing {
                exchange: BY_KEY,
                ..Outgoing::default()
            },
            &[ORDERED],
        )
    });
    cast.consumer("first worker on keys", ORDERED).is_awaited = false;
    cast.consumer("second worker on keys", ORDERED).is_awaited = false;
}

fn receipts(cast: &mut Cast) {
    let backs_off = cast.chance.one_in(2);
    cast.queue(
        PAID,
        if backs_off {
            json!({ "x-delayed-retry-min": 50, "x-delayed-retry-max": 200 })
        } else {
            json!({})
        },
    );
    cast.history.shared.insert(PAID);
    cast.history.worked_once.insert(PAID, Vec::new());
    cast.publisher("publisher of payments", |_| to_queue(&[PAID]));
    for name in [
        "first worker in transactions",
        "second worker in transactions",
    ] {
        cast.role(name, async |client| {
            work_in_transactions(client, PAID).await
        })
        .rides_out_outages = false;
    }
}

fn schedules(cast: &mut Cast) {
    cast.queue("ticks", json!({}));
    cast.queue("cancellable", json!({}));
    cast.role("follower of a schedule", async |client| {
        follow_schedule(client, "ticks").await
    })
    .rides_out_outages = false;
    cast.source("canceller", async |client| {
        publish_and_cancel(client, &["cancellable"]).await
    })
    .rides_out_outages = false;
    cast.consumer("consumer of what is not cancelled", "cancellable");
}

fn mqtt(cast: &mut Cast) {
    cast.source("MQTT publisher", publish_exactly_once)
        .rides_out_outages = false;
    cast.role("MQTT subscriber", consume_exactly_once)
        .rides_out_outages = false;
}

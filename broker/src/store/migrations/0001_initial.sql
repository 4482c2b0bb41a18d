-- The one cluster that uses this database, and how far its catalog has been copied.
CREATE TABLE postern.cluster (
    only_row   boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    id         bigint  NOT NULL,
    generation integer NOT NULL,
    position   bigint  NOT NULL,
    next_id    bigint  NOT NULL
);

-- The durable part of the Raft catalog, one MessagePack record per object.
CREATE TABLE postern.catalog (
    id     bigint PRIMARY KEY,
    record bytea  NOT NULL
);

-- Each load of a queue raises its fence, and a write passes only with the current one.
CREATE TABLE postern.queues (
    id    bigint PRIMARY KEY,
    epoch bigint NOT NULL DEFAULT 0,
    fence bigint NOT NULL DEFAULT 0
);

-- Every commit adds a row per queue, so that a new owner counts nothing. The newest holds.
CREATE TABLE postern.queue_states (
    queue_id   bigint NOT NULL,
    version    bigint NOT NULL,
    fence      bigint NOT NULL,
    messages   bigint NOT NULL,
    bytes      bigint NOT NULL,
    dead       bigint NOT NULL,
    -- In MessagePack, for each priority: the first live sequence, the next one, and the first that nobody has seen.
    lanes      bytea  NOT NULL,
    PRIMARY KEY (queue_id, version)
) WITH (autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);

-- The top bits of a sequence are the message's priority. Times are microseconds since 1970.
CREATE TABLE postern.messages (
    queue_id    bigint  NOT NULL,
    seq         bigint  NOT NULL,
    expires_at  bigint,
    failures    integer NOT NULL DEFAULT 0,
    dead_reason text,
    properties  bytea   NOT NULL,
    body        bytea   NOT NULL,
    PRIMARY KEY (queue_id, seq)
) WITH (autovacuum_vacuum_cost_delay = 0, toast_tuple_target = 8160);

CREATE INDEX messages_by_expiry ON postern.messages (queue_id, expires_at, seq)
    WHERE expires_at IS NOT NULL AND dead_reason IS NULL;

-- Work on its way to a queue. Its owner deletes the row in the statement that does the work.
CREATE TABLE postern.handoffs (
    queue_id   bigint      NOT NULL,
    number     bigint      NOT NULL,
    origin     bigint      NOT NULL,
    -- From this time on, the owner fetches the row instead of waiting for its origin to send it.
    due        timestamptz NOT NULL,
    -- Empty if the body holds a transaction's settlements instead of a message's.
    properties bytea       NOT NULL,
    body       bytea       NOT NULL,
    PRIMARY KEY (queue_id, number, origin) INCLUDE (due)
) WITH (autovacuum_vacuum_cost_delay = 0, toast_tuple_target = 8160);

-- Messages that have left their queue. The node that wrote a row routes it, and replaces it by handoffs.
CREATE TABLE postern.dead_letters (
    origin     bigint NOT NULL,
    number     bigint NOT NULL,
    -- In MessagePack: the queue that it left, why, when, and where it is to go.
    death      bytea  NOT NULL,
    properties bytea  NOT NULL,
    body       bytea  NOT NULL,
    PRIMARY KEY (origin, number)
) WITH (autovacuum_vacuum_cost_delay = 0, toast_tuple_target = 8160);

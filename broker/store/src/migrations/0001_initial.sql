-- The one cluster that uses this database, and how far its catalog has been copied.
CREATE TABLE postern.cluster (
    only_row   boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    id         bigint  NOT NULL,
    generation integer NOT NULL,
    position   bigint  NOT NULL,
    next_id    bigint  NOT NULL
);

-- The durable part of the Raft catalog, one MessagePack record per object. The other columns repeat what SQL must
-- know of vhosts, exchanges and queues. Names are UTF-8 in bytea, since the database's encoding may not hold them.
CREATE TABLE postern.catalog (
    id         bigint PRIMARY KEY,
    record     bytea  NOT NULL,
    kind       text,
    vhost      bytea,
    name       bytea,
    is_durable boolean
);

CREATE INDEX catalog_by_name ON postern.catalog (vhost, name) WHERE kind IS NOT NULL;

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
    delayed    bigint NOT NULL,
    -- In MessagePack: how far each priority's sequences, the delays' numbers and a stream's times have come.
    positions  bytea  NOT NULL,
    PRIMARY KEY (queue_id, version)
) WITH (autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);

-- The top bits of a sequence are the message's priority; in a stream it is the offset.
-- Times are microseconds since 1970.
CREATE TABLE postern.messages (
    queue_id    bigint  NOT NULL,
    seq         bigint  NOT NULL,
    expires_at  bigint,
    appended_at bigint,
    failures    integer NOT NULL DEFAULT 0,
    dead_reason text,
    properties  bytea   NOT NULL,
    body        bytea   NOT NULL,
    PRIMARY KEY (queue_id, seq)
) WITH (autovacuum_vacuum_cost_delay = 0, toast_tuple_target = 8160);

CREATE INDEX messages_by_expiry ON postern.messages (queue_id, expires_at, seq)
    WHERE expires_at IS NOT NULL AND dead_reason IS NULL;

CREATE INDEX messages_by_append_time ON postern.messages (queue_id, appended_at, seq) WHERE appended_at IS NOT NULL;

-- Messages that wait for their time, apart from the ready ones so that they cost those nothing.
CREATE TABLE postern.delayed (
    queue_id   bigint  NOT NULL,
    due_at     bigint  NOT NULL,
    number     bigint  NOT NULL,
    expires_at bigint,
    failures   integer NOT NULL,
    properties bytea   NOT NULL,
    body       bytea   NOT NULL,
    PRIMARY KEY (queue_id, due_at, number)
) WITH (autovacuum_vacuum_cost_delay = 0, toast_tuple_target = 8160);

-- The deduplication keys that each queue has taken. A row is written in the commit that stores its message.
CREATE TABLE postern.seen_keys (
    queue_id   bigint NOT NULL,
    expires_at bigint NOT NULL,
    digest     bytea  NOT NULL,
    PRIMARY KEY (queue_id, digest)
) WITH (autovacuum_vacuum_cost_delay = 0);

CREATE INDEX seen_keys_by_expiry ON postern.seen_keys (expires_at);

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

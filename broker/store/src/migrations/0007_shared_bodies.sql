-- A large body is stored once. Its parts are named by where it was first stored: a queue and a seq, or a handoff.
ALTER TABLE postern.body_parts RENAME queue_id TO body_origin;
ALTER TABLE postern.body_parts RENAME seq TO body_number;
ALTER TABLE postern.body_parts RENAME number TO part;

-- Parts were removed after their deleted queue's messages, and from now on are found only through those.
DELETE FROM postern.body_parts WHERE body_origin NOT IN (SELECT id FROM postern.queues);

-- In a message that has parts, null stands for its own queue and seq. No other row refers to such a body.
ALTER TABLE postern.messages ADD body_origin bigint, ADD body_number bigint;
ALTER TABLE postern.delayed ADD bytes_in_parts integer, ADD body_origin bigint, ADD body_number bigint;
ALTER TABLE postern.handoffs ADD bytes_in_parts integer, ADD body_origin bigint, ADD body_number bigint;
ALTER TABLE postern.dead_letters ADD bytes_in_parts integer, ADD body_origin bigint, ADD body_number bigint;

CREATE INDEX messages_by_body ON postern.messages (body_origin, body_number) WHERE body_origin IS NOT NULL;
CREATE INDEX delayed_by_body ON postern.delayed (body_origin, body_number) WHERE body_origin IS NOT NULL;
CREATE INDEX handoffs_by_body ON postern.handoffs (body_origin, body_number) WHERE body_origin IS NOT NULL;
CREATE INDEX dead_letters_by_body ON postern.dead_letters (body_origin, body_number) WHERE body_origin IS NOT NULL;

-- Bodies that have lost a row which referred to them. The leader deletes those that have no other.
CREATE TABLE postern.released_bodies (
    body_origin    bigint  NOT NULL,
    body_number    bigint  NOT NULL,
    bytes_in_parts integer NOT NULL,
    released_in    bigint  NOT NULL DEFAULT pg_catalog.txid_current(),
    PRIMARY KEY (body_origin, body_number, released_in)
) WITH (autovacuum_vacuum_cost_delay = 0);

CREATE VIEW postern.joined_parts AS
SELECT body_origin, body_number, string_agg(bytes, ''::bytea ORDER BY part) AS bytes
FROM postern.body_parts GROUP BY body_origin, body_number;

CREATE OR REPLACE VIEW postern.whole_messages AS
SELECT queue_id, seq, expires_at, appended_at, failures, dead_reason, properties,
       octet_length(body) + coalesce(bytes_in_parts, 0) AS size,
       CASE WHEN bytes_in_parts IS NULL THEN body
            ELSE (SELECT bytes FROM postern.joined_parts
                  WHERE body_origin = coalesce(m.body_origin, m.queue_id)
                    AND body_number = coalesce(m.body_number, m.seq)) || body END AS body
FROM postern.messages m;

CREATE OR REPLACE VIEW postern.message_contents AS
SELECT postern.as_text(c.vhost) AS vhost, postern.as_text(c.name) AS queue, m.state, m.position,
       postern.id_of(m.properties) AS message_id,
       postern.as_text(postern.part_of(m.properties, 0)) AS exchange,
       postern.as_text(postern.part_of(m.properties, 1)) AS routing_key,
       postern.as_time(postern.number_at(m.properties, 19, 8)) AS published_at,
       postern.as_time(m.appended_at) AS appended_at, postern.as_time(m.due_at) AS due_at,
       postern.as_time(m.expires_at) AS expires_at, m.priority, m.failures, m.dead_reason,
       m.size, postern.json_headers_of(m.properties) AS headers, m.body
FROM postern.catalog c
JOIN (SELECT queue_id, CASE WHEN dead_reason IS NULL THEN 'queued' ELSE 'dead' END AS state,
             seq & ((1::bigint << 55) - 1) AS position, (seq >> 55)::int AS priority, appended_at,
             NULL::bigint AS due_at, expires_at, failures, dead_reason, properties, size, body
      FROM postern.whole_messages
      UNION ALL
      SELECT queue_id, 'delayed', NULL, NULL, NULL, due_at, expires_at, failures, NULL, properties,
             octet_length(body) + coalesce(bytes_in_parts, 0),
             CASE WHEN bytes_in_parts IS NULL THEN body
                  ELSE (SELECT bytes FROM postern.joined_parts
                        WHERE body_origin = d.body_origin AND body_number = d.body_number) || body END
      FROM postern.delayed d) m ON m.queue_id = c.id
WHERE c.kind IN ('classic', 'quorum', 'stream');

-- The start of a large body, a page a row; the message's own row has the rest. TOAST would make four times as many rows.
CREATE TABLE postern.body_parts (
    queue_id bigint  NOT NULL,
    seq      bigint  NOT NULL,
    number   integer NOT NULL,
    bytes    bytea   NOT NULL,
    PRIMARY KEY (queue_id, seq, number)
) WITH (autovacuum_vacuum_cost_delay = 0);

-- Compressed where that helps, and never cut up further.
ALTER TABLE postern.body_parts ALTER bytes SET STORAGE MAIN;

ALTER TABLE postern.messages ADD COLUMN bytes_in_parts integer;

CREATE VIEW postern.whole_messages AS
SELECT queue_id, seq, expires_at, appended_at, failures, dead_reason, properties,
       octet_length(body) + coalesce(bytes_in_parts, 0) AS size,
       CASE WHEN bytes_in_parts IS NULL THEN body
            ELSE (SELECT string_agg(bytes, ''::bytea ORDER BY number) FROM postern.body_parts p
                  WHERE p.queue_id = m.queue_id AND p.seq = m.seq) || body END AS body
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
             octet_length(body), body
      FROM postern.delayed) m ON m.queue_id = c.id
WHERE c.kind IN ('classic', 'quorum', 'stream');

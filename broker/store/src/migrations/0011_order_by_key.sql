-- In a queue that is ordered by key: a digest of the message's key, and until when it backs off in its place.
ALTER TABLE postern.messages ADD order_key bigint, ADD retry_at bigint;

-- The sum keeps the planner from taking this index and the primary key for each other.
CREATE INDEX messages_by_key ON postern.messages (order_key, (queue_id + 0), seq)
    WHERE order_key IS NOT NULL AND dead_reason IS NULL;

CREATE OR REPLACE VIEW postern.whole_messages AS
SELECT queue_id, seq, expires_at, appended_at, failures, dead_reason, properties,
       octet_length(body) + coalesce(bytes_in_parts, 0) AS size,
       CASE WHEN bytes_in_parts IS NULL THEN body
            ELSE (SELECT bytes FROM postern.joined_parts
                  WHERE body_origin = coalesce(m.body_origin, m.queue_id)
                    AND body_number = coalesce(m.body_number, m.seq)) || body END AS body,
       order_key, retry_at
FROM postern.messages m;

-- The part of a group commit for delays, deduplication, publishes from SQL and moves, left out when it has no work.
, postponed AS (
    INSERT INTO postern.delayed (queue_id, due_at, number, expires_at, failures, properties, body)
    SELECT d.queue_id, d.due_at, d.number, nullif(d.expires_at, 0), d.failures,
           coalesce(d.properties, m.properties), coalesce(d.body, m.body)
    FROM unnest($41::int8[], $42::int8[], $43::int8[], $44::int8[], $45::int8[], $46::int8[],
                $47::bytea[], $48::bytea[])
         AS d (queue_id, seq, due_at, number, expires_at, failures, properties, body)
         LEFT JOIN LATERAL (SELECT properties, body FROM postern.whole_messages
                            WHERE d.body IS NULL AND queue_id = d.queue_id AND seq = d.seq OFFSET 0) m ON true
    WHERE d.queue_id = ANY ((SELECT ids FROM passed)::int8[]) AND coalesce(d.body, m.body) IS NOT NULL
), woken AS (
    DELETE FROM postern.delayed
    WHERE ctid = ANY (ARRAY(
        SELECT d.ctid
        FROM unnest($49::int8[], $50::int8[], $51::int8[]) AS w (queue_id, due_at, number),
             LATERAL (SELECT ctid FROM postern.delayed
                      WHERE queue_id = w.queue_id AND due_at = w.due_at AND number = w.number OFFSET 0) d
        WHERE w.queue_id = ANY ((SELECT ids FROM passed)::int8[])))
), seen AS (
    INSERT INTO postern.seen_keys (queue_id, expires_at, digest)
    SELECT * FROM unnest($52::int8[], $53::int8[], $54::bytea[]) AS k (queue_id, expires_at, digest)
    WHERE k.queue_id = ANY ((SELECT ids FROM passed)::int8[])
    ON CONFLICT (queue_id, digest) DO UPDATE SET expires_at = excluded.expires_at
), refused AS (
    INSERT INTO postern.undelivered (reason, vhost, queue, properties, body)
    SELECT 'refused', r.vhost, r.queue, r.properties, r.body
    FROM unnest($55::int8[], $56::bytea[], $57::bytea[], $58::bytea[], $59::bytea[])
         AS r (queue_id, vhost, queue, properties, body)
    WHERE r.queue_id = ANY ((SELECT ids FROM passed)::int8[])
), forwarded AS (
    INSERT INTO postern.handoffs (queue_id, number, origin, due, move_id, ticket, properties, body)
    SELECT f.target, f.number, f.origin, now(), f.move_id, f.ticket, f.properties, coalesce(f.body, m.body)
    FROM unnest($60::int8[], $61::int8[], $62::int8[], $63::int8[], $64::int8[], $65::int8[],
                $66::bytea[], $67::bytea[], $68::bytea[])
         AS f (queue_id, seq, target, number, origin, move_id, ticket, properties, body)
         LEFT JOIN LATERAL (SELECT body FROM postern.whole_messages
                            WHERE f.body IS NULL AND queue_id = f.queue_id AND seq = f.seq OFFSET 0) m ON true
    WHERE f.queue_id = ANY ((SELECT ids FROM passed)::int8[]) AND coalesce(f.body, m.body) IS NOT NULL
)

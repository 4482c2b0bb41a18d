-- The rest of a group commit, left out when it has nothing to do.
, pruned AS (
    DELETE FROM postern.queue_states
    WHERE ctid = ANY (ARRAY(
        SELECT s.ctid
        FROM unnest($20::int8[], $21::int8[], $22::int8[]) AS run (queue_id, low, high),
             LATERAL (SELECT ctid FROM postern.queue_states
                      WHERE queue_id = run.queue_id AND version BETWEEN run.low AND run.high OFFSET 0) s
        WHERE run.queue_id = ANY ((SELECT ids FROM passed)::int8[])))
), failed AS (
    -- An upsert is the one kind of update that is certain to find its rows by the primary key.
    INSERT INTO postern.messages (queue_id, seq, failures, dead_reason, properties, body)
    SELECT f.*, '', ''
    FROM unnest($23::int8[], $24::int8[], $25::int8[], $26::text[]) AS f (queue_id, seq, failures, dead_reason),
         LATERAL (SELECT FROM postern.messages WHERE queue_id = f.queue_id AND seq = f.seq OFFSET 0) present
    WHERE f.queue_id = ANY ((SELECT ids FROM passed)::int8[])
    ON CONFLICT (queue_id, seq) DO UPDATE SET failures = excluded.failures, dead_reason = excluded.dead_reason
), taken AS (
    DELETE FROM postern.handoffs
    WHERE ctid = ANY (ARRAY(
        SELECT h.ctid
        FROM unnest($27::int8[], $28::int8[], $29::int8[]) AS t (queue_id, number, origin),
             LATERAL (SELECT ctid FROM postern.handoffs
                      WHERE queue_id = t.queue_id AND number = t.number AND origin = t.origin OFFSET 0) h
        WHERE t.queue_id = ANY ((SELECT ids FROM passed)::int8[])))
), moved AS (
    -- Reads rows that `deleted` removes: all parts of a statement see the table as it was before.
    INSERT INTO postern.dead_letters (origin, number, death, properties, body)
    SELECT d.origin, d.number, d.death, coalesce(d.properties, m.properties), coalesce(d.body, m.body)
    FROM unnest($30::int8[], $31::int8[], $32::int8[], $33::int8[], $34::bytea[], $35::bytea[], $36::bytea[])
         AS d (queue_id, seq, number, origin, death, properties, body)
         LEFT JOIN LATERAL (SELECT properties, body FROM postern.whole_messages
                            WHERE queue_id = d.queue_id AND seq = d.seq OFFSET 0) m ON true
    WHERE d.queue_id = ANY ((SELECT ids FROM passed)::int8[]) AND coalesce(d.body, m.body) IS NOT NULL
), parts_inserted AS (
    INSERT INTO postern.body_parts (queue_id, seq, number, bytes)
    SELECT * FROM (SELECT unnest($37::int8[]) AS queue_id, unnest($38::int8[]), unnest($39::int8[]),
                          unnest($40::bytea[])) p
    WHERE p.queue_id = ANY ((SELECT ids FROM passed)::int8[])
)

-- One group commit. Rows are reached through LATERAL look-ups and their ctids, which leaves the planner no
-- way to scan a table that it remembers as empty.
WITH fenced AS MATERIALIZED (
    SELECT s.*
    FROM unnest($1::int8[], $2::int8[], $3::int8[], $4::int8[], $5::int8[], $6::int8[], $7::int8[], $8::bytea[])
         AS s (queue_id, version, fence, messages, bytes, dead, delayed, positions),
         LATERAL (SELECT FROM postern.queues q WHERE q.id = s.queue_id AND q.fence = s.fence FOR SHARE) held
), passed AS MATERIALIZED (
    SELECT array_agg(queue_id) AS ids FROM fenced
), stated AS (
    INSERT INTO postern.queue_states (queue_id, version, fence, messages, bytes, dead, delayed, positions)
    SELECT * FROM fenced
), inserted AS (
    -- The arrays of times, failures and bytes in parts end with their last number; unnest pads them with nulls.
    INSERT INTO postern.messages (queue_id, seq, expires_at, appended_at, failures, bytes_in_parts, properties, body)
    SELECT queue_id, seq, nullif(expires_at, 0), nullif(appended_at, 0), coalesce(failures, 0),
           nullif(bytes_in_parts, 0), properties, body
    FROM (SELECT unnest($9::int8[]) AS queue_id, unnest($10::int8[]) AS seq, unnest($11::int8[]) AS expires_at,
                 unnest($12::int8[]) AS appended_at, unnest($13::int8[]) AS failures,
                 unnest($14::int8[]) AS bytes_in_parts, unnest($15::bytea[]) AS properties,
                 unnest($16::bytea[]) AS body) m
    WHERE m.queue_id = ANY ((SELECT ids FROM passed)::int8[])
), deleted AS (
    DELETE FROM postern.messages
    WHERE ctid = ANY (ARRAY(
        SELECT m.ctid
        FROM unnest($17::int8[], $18::int8[], $19::int8[]) AS run (queue_id, low, high),
             LATERAL (SELECT ctid FROM postern.messages
                      WHERE queue_id = run.queue_id AND seq BETWEEN run.low AND run.high OFFSET 0) m
        WHERE run.queue_id = ANY ((SELECT ids FROM passed)::int8[])))
), parts_deleted AS (
    DELETE FROM postern.body_parts
    WHERE ctid = ANY (ARRAY(
        SELECT p.ctid
        FROM unnest($17::int8[], $18::int8[], $19::int8[]) AS run (queue_id, low, high),
             LATERAL (SELECT ctid FROM postern.body_parts
                      WHERE queue_id = run.queue_id AND seq BETWEEN run.low AND run.high OFFSET 0) p
        WHERE run.queue_id = ANY ((SELECT ids FROM passed)::int8[])))
)

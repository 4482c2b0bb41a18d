-- One group commit. Rows are reached through LATERAL look-ups and their ctids, which leaves the planner no
-- way to scan a table that it remembers as empty.
-- A name in braces is a set of rows from columns.rs. One that is streamed is not gathered in memory first.
-- Each step keeps to the queues that have passed the fence.
WITH fenced AS MATERIALIZED (
    SELECT states.*
    FROM {states},
         LATERAL (SELECT FROM postern.queues q WHERE q.id = states.queue_id AND q.fence = states.fence FOR SHARE) held
), passed AS MATERIALIZED (
    SELECT array_agg(queue_id) AS ids FROM fenced
), stated AS (
    INSERT INTO postern.queue_states (queue_id, version, fence, messages, bytes, dead, delayed, positions)
    SELECT queue_id, version, fence, messages, bytes, dead, delayed, positions FROM fenced
), inserted AS (
    INSERT INTO postern.messages (queue_id, seq, expires_at, appended_at, failures, bytes_in_parts, properties, body)
    SELECT queue_id, seq, nullif(expires_at, 0), nullif(appended_at, 0), coalesce(failures, 0),
           nullif(bytes_in_parts, 0), properties, body
    FROM {inserts streamed} WHERE queue_id = {passed}
), deleted AS (
    DELETE FROM postern.messages WHERE ctid = ANY (ARRAY(
        SELECT m.ctid FROM {deletes},
            LATERAL (SELECT ctid FROM postern.messages
                     WHERE queue_id = deletes.queue_id AND seq BETWEEN low AND high OFFSET 0) m
        WHERE queue_id = {passed}))
), parts_deleted AS (
    DELETE FROM postern.body_parts WHERE ctid = ANY (ARRAY(
        SELECT p.ctid FROM {deletes},
            LATERAL (SELECT ctid FROM postern.body_parts
                     WHERE queue_id = deletes.queue_id AND seq BETWEEN low AND high OFFSET 0) p
        WHERE queue_id = {passed}))
)
-- Optional: old states, failures, handoffs, dead letters and large bodies.
, pruned AS (
    DELETE FROM postern.queue_states WHERE ctid = ANY (ARRAY(
        SELECT s.ctid FROM {old_states},
            LATERAL (SELECT ctid FROM postern.queue_states
                     WHERE queue_id = old_states.queue_id AND version BETWEEN low AND high OFFSET 0) s
        WHERE queue_id = {passed}))
), failed AS (
    -- An upsert is the one kind of update that is certain to find its rows by the primary key.
    INSERT INTO postern.messages (queue_id, seq, failures, dead_reason, properties, body)
    SELECT queue_id, seq, failures, dead_reason, '', '' FROM {failing},
        LATERAL (SELECT FROM postern.messages WHERE queue_id = failing.queue_id AND seq = failing.seq OFFSET 0) present
    WHERE queue_id = {passed}
    ON CONFLICT (queue_id, seq) DO UPDATE SET failures = excluded.failures, dead_reason = excluded.dead_reason
), taken AS (
    DELETE FROM postern.handoffs WHERE ctid = ANY (ARRAY(
        SELECT h.ctid FROM {takings},
            LATERAL (SELECT ctid FROM postern.handoffs
                     WHERE queue_id = takings.queue_id AND number = takings.number AND origin = takings.origin OFFSET 0) h
        WHERE queue_id = {passed}))
), moved AS (
    -- Reads rows that `deleted` removes: all steps of a statement see the table as it was before.
    INSERT INTO postern.dead_letters (origin, number, death, properties, body)
    SELECT origin, number, death, coalesce(letters.properties, m.properties), coalesce(letters.body, m.body)
    FROM {letters}
         LEFT JOIN LATERAL (SELECT properties, body FROM postern.whole_messages
                            WHERE queue_id = letters.queue_id AND seq = letters.seq OFFSET 0) m ON true
    WHERE queue_id = {passed} AND coalesce(letters.body, m.body) IS NOT NULL
), parts_inserted AS (
    INSERT INTO postern.body_parts (queue_id, seq, number, bytes)
    SELECT queue_id, seq, number, bytes FROM {parts streamed} WHERE queue_id = {passed}
)
-- Optional: delays, deduplication, publishes from SQL and moves.
, postponed AS (
    INSERT INTO postern.delayed (queue_id, due_at, number, expires_at, failures, properties, body)
    SELECT queue_id, due_at, number, nullif(expires_at, 0), failures,
           coalesce(delays.properties, m.properties), coalesce(delays.body, m.body)
    FROM {delays}
         LEFT JOIN LATERAL (SELECT properties, body FROM postern.whole_messages
                            WHERE delays.body IS NULL AND queue_id = delays.queue_id AND seq = delays.seq OFFSET 0) m ON true
    WHERE queue_id = {passed} AND coalesce(delays.body, m.body) IS NOT NULL
), woken AS (
    DELETE FROM postern.delayed WHERE ctid = ANY (ARRAY(
        SELECT d.ctid FROM {wakings},
            LATERAL (SELECT ctid FROM postern.delayed
                     WHERE queue_id = wakings.queue_id AND due_at = wakings.due_at AND number = wakings.number OFFSET 0) d
        WHERE queue_id = {passed}))
), seen AS (
    INSERT INTO postern.seen_keys (queue_id, expires_at, digest)
    SELECT queue_id, expires_at, digest FROM {new_keys} WHERE queue_id = {passed}
    ON CONFLICT (queue_id, digest) DO UPDATE SET expires_at = excluded.expires_at
), refused AS (
    INSERT INTO postern.undelivered (reason, vhost, queue, properties, body)
    SELECT 'refused', vhost, queue, properties, body FROM {refusals} WHERE queue_id = {passed}
), forwarded AS (
    INSERT INTO postern.handoffs (queue_id, number, origin, due, move_id, ticket, properties, body)
    SELECT target, number, origin, now(), move_id, return_address, properties, coalesce(forwards.body, m.body)
    FROM {forwards}
         LEFT JOIN LATERAL (SELECT body FROM postern.whole_messages
                            WHERE forwards.body IS NULL AND queue_id = forwards.queue_id AND seq = forwards.seq OFFSET 0) m ON true
    WHERE queue_id = {passed} AND coalesce(forwards.body, m.body) IS NOT NULL
)

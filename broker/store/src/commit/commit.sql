-- One group commit. It changes nothing if it refuses any queue, and returns those that it refuses.
-- A name in braces comes from columns.rs: a set of rows, or a value. A streamed set is not gathered in memory first.
-- `= ANY (ARRAY[…])` and `OFFSET 0` leave the planner no way to scan a table that it remembers as empty.
-- A statement has only the sections that it needs. statement.rs chooses them.
-- Section: basics
-- Postern's group commit.
WITH refused AS MATERIALIZED (
    SELECT queue_id FROM {states streamed}
    WHERE NOT EXISTS (SELECT FROM postern.queues q WHERE q.id = states.queue_id AND q.fence = states.fence FOR SHARE)
-- Section: extras
    UNION ALL
    SELECT queue_id FROM {reused_bodies}
    WHERE NOT EXISTS (SELECT FROM postern.body_parts
                      WHERE body_origin = reused_bodies.body_origin AND body_number = reused_bodies.body_number OFFSET 0)
-- Section: features
    UNION ALL
    SELECT queue_id FROM {fan_outs} WHERE CASE WHEN {lacks rows} THEN NOT postern.may_hand_off(queue_id, low, origin) END
-- Section: basics
), stated AS (
    INSERT INTO postern.queue_states (queue_id, version, fence, messages, bytes, dead, delayed, positions)
    SELECT queue_id, version, fence, messages, bytes, dead, delayed, positions FROM {states streamed} WHERE {passed}
), inserted AS (
    INSERT INTO postern.messages (queue_id, seq, expires_at, appended_at, failures, order_key,
                                  bytes_in_parts, body_origin, body_number, properties, body)
    SELECT queue_id, seq, expires_at, appended_at, coalesce(failures, 0), order_key,
           bytes_in_parts, body_origin, body_number, properties, body
    FROM {inserts streamed} WHERE {passed}
), deleted AS (
-- Section: all segments
    DELETE FROM postern.messages m USING {deletes}
    WHERE {passed} AND m.queue_id = ANY (ARRAY[deletes.queue_id]) AND seq BETWEEN low AND high
-- Section: target first
    DELETE FROM ONLY postern.messages m USING {deletes}
    WHERE {passed} AND m.queue_id = ANY (ARRAY[deletes.queue_id]) AND seq BETWEEN low AND high
    RETURNING 1
-- Section: pruning
), pruned AS (
    DELETE FROM postern.queue_states s USING {old_states}
    WHERE {passed} AND s.queue_id = ANY (ARRAY[old_states.queue_id]) AND version BETWEEN low AND high
-- Section: extras
), superseded AS (
    -- An update would put the new version beside the old, even in a segment that takes no more rows.
    DELETE FROM postern.messages m USING {failing}
    WHERE {passed} AND m.queue_id = ANY (ARRAY[failing.queue_id]) AND m.seq = failing.seq
    RETURNING m.queue_id, m.seq, expires_at, appended_at, failing.failures, failing.dead_reason, order_key, failing.retry_at,
              bytes_in_parts, body_origin, body_number, properties, body
), failed AS (
    INSERT INTO postern.messages (queue_id, seq, expires_at, appended_at, failures, dead_reason, order_key, retry_at,
                                  bytes_in_parts, body_origin, body_number, properties, body)
    SELECT * FROM superseded
), taken AS (
    DELETE FROM postern.handoffs h USING {takings}
    WHERE {passed} AND h.queue_id = ANY (ARRAY[takings.queue_id])
      AND number BETWEEN low AND high AND h.origin = takings.origin
    RETURNING body_origin, body_number, bytes_in_parts
), expelled AS (
    -- Reads rows that `deleted` removes: all steps of a statement see the table as it was before.
    INSERT INTO postern.dead_letters (origin, number, death, bytes_in_parts, body_origin, body_number, properties, body)
    SELECT origin, number, death, contents.* FROM {letters}, {contents of letters} WHERE {passed}
), parts_inserted AS (
    INSERT INTO postern.body_parts (body_origin, body_number, part, bytes)
    SELECT body_origin, body_number, part, bytes FROM {parts streamed} WHERE {passed}
), parts_deleted AS (
    DELETE FROM postern.body_parts USING {large_deletes}
    WHERE {passed} AND body_origin = ANY (ARRAY[queue_id]) AND body_number BETWEEN low AND high
-- Section: features
), postponed AS (
    INSERT INTO postern.delayed (queue_id, due_at, number, expires_at, failures,
                                 bytes_in_parts, body_origin, body_number, properties, body)
    SELECT queue_id, due_at, number, expires_at, failures, contents.* FROM {delays}, {contents of delays} WHERE {passed}
), woken AS (
    DELETE FROM postern.delayed d USING {wakings}
    WHERE {passed} AND d.queue_id = ANY (ARRAY[wakings.queue_id]) AND d.due_at = wakings.due_at AND d.number = wakings.number
    RETURNING body_origin, body_number, bytes_in_parts
), forgotten AS (
    DELETE FROM postern.seen_keys k USING {new_keys}
    WHERE {passed} AND k.queue_id = ANY (ARRAY[new_keys.queue_id]) AND k.digest = new_keys.digest
    RETURNING 1
), seen AS (
    -- The count makes the old rows go first.
    INSERT INTO postern.seen_keys (queue_id, expires_at, digest)
    SELECT queue_id, expires_at, digest FROM {new_keys} WHERE {passed} AND (SELECT count(*) FROM forgotten) >= 0
), kept AS (
    INSERT INTO postern.undelivered (reason, vhost, queue, properties, body)
    SELECT 'refused', vhost, queue, properties, body FROM {refusals} WHERE {passed}
), forwarded AS (
    INSERT INTO postern.handoffs (queue_id, number, origin, due, move_id, ticket,
                                  bytes_in_parts, body_origin, body_number, properties, body)
    SELECT target, number, origin, now(), move_id, return_address, contents.*
    FROM {forwards}, {contents of forwards} WHERE {passed}
), unhanded AS MATERIALIZED (
    SELECT origin, low, high FROM {fan_outs} WHERE {passed} AND {lacks rows}
), handed_off AS (
    {insert handoffs}
    WHERE EXISTS (SELECT FROM unhanded WHERE origin = handoffs.origin AND number BETWEEN low AND high OFFSET 0)
    ON CONFLICT DO NOTHING
-- Section: extras
), released AS (
    INSERT INTO postern.released_bodies (body_origin, body_number, bytes_in_parts)
    SELECT DISTINCT * FROM (
        SELECT m.* FROM {large_deletes},
            LATERAL (SELECT body_origin, body_number, bytes_in_parts FROM postern.messages
                     WHERE queue_id = large_deletes.queue_id AND seq BETWEEN low AND high OFFSET 0) m
        UNION ALL SELECT * FROM taken
-- Section: features
        UNION ALL SELECT * FROM woken
-- Section: extras
    ) gone WHERE {passed} AND body_origin IS NOT NULL
-- Section: basics
)
SELECT ARRAY(SELECT queue_id FROM refused)
-- Section: target first
    , (SELECT postern.delete_from_all_segments(array_agg(queue_id), array_agg(low), array_agg(high)) FROM {deletes}
       WHERE {passed} HAVING sum(high - low + 1) > (SELECT count(*) FROM deleted))

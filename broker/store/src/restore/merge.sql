-- Joins the backup's rows, which are in temporary tables, to those that the database has.

-- Every id has the generation in it, so none that was given out after the backup is given out again.
INSERT INTO postern.cluster SELECT * FROM backup_cluster
ON CONFLICT (only_row) DO UPDATE SET id = excluded.id, position = excluded.position, next_id = excluded.next_id,
                                     generation = greatest(cluster.generation, excluded.generation);

INSERT INTO postern.used_receipts SELECT * FROM backup_used_receipts ON CONFLICT DO NOTHING;
INSERT INTO postern.schedule_runs SELECT * FROM backup_schedule_runs ON CONFLICT DO NOTHING;

-- Work that was done in SQL after the backup is not done again: its messages leave the queues at the start.
INSERT INTO postern.acks (queue_id, seq, source, acked_at, message_id)
SELECT u.queue_id, coalesce(m.seq, 0), u.source, u.gone_at, u.message_id
FROM postern.used_receipts u
JOIN (SELECT queue_id, seq, substr(properties, 4, 16) AS message_id FROM postern.messages
      UNION ALL SELECT queue_id, NULL, substr(properties, 4, 16) FROM postern.delayed) m USING (queue_id, message_id);

-- One that is due by now would fail the check at the commit.
ALTER TABLE postern.cancellations DISABLE TRIGGER check_at_commit;
INSERT INTO postern.cancellations SELECT * FROM backup_cancellations ON CONFLICT DO NOTHING;
ALTER TABLE postern.cancellations ENABLE TRIGGER check_at_commit;

INSERT INTO postern.audit (at, action, actor, vhost, object, detail, reason, outcome, count, error)
SELECT at, action, actor, vhost, object, detail, reason, outcome, count, error FROM backup_audit b
WHERE NOT EXISTS (SELECT FROM postern.audit a WHERE (a.at, a.action, a.object) = (b.at, b.action, b.object))
ORDER BY id;

INSERT INTO postern.undelivered (failed_at, reason, vhost, queue, properties, body)
SELECT failed_at, reason, vhost, queue, properties, body FROM backup_undelivered b
WHERE NOT EXISTS (SELECT FROM postern.undelivered u WHERE (u.failed_at, u.properties) = (b.failed_at, b.properties))
ORDER BY id;

-- The inbox is filled anew, in the order in which its messages were published.
CREATE TEMPORARY TABLE later_inbox (LIKE postern.inbox) ON COMMIT DROP;
WITH taken AS (DELETE FROM postern.inbox RETURNING *) INSERT INTO later_inbox SELECT * FROM taken;

INSERT INTO postern.inbox (published_at, delay_ms, message_id, vhost, exchange, routing_key, content_type, headers, body,
                           basic_properties, properties, vhost_name, queue)
SELECT published_at, delay_ms, message_id, vhost, exchange, routing_key, content_type, headers, body,
       basic_properties, properties, vhost_name, queue
FROM backup_inbox ORDER BY id;

SELECT count(postern.post(vhost, name, properties, body)) FROM (SELECT * FROM later_messages ORDER BY part, place) in_order;

INSERT INTO postern.inbox (published_at, delay_ms, message_id, vhost, exchange, routing_key, content_type, headers, body,
                           basic_properties, properties, vhost_name, queue)
SELECT published_at, delay_ms, message_id, vhost, exchange, routing_key, content_type, headers, body,
       basic_properties, properties, vhost_name, queue
FROM later_inbox l
WHERE NOT EXISTS (SELECT FROM backup_inbox b WHERE (b.message_id, b.published_at) = (l.message_id, l.published_at))
ORDER BY id;

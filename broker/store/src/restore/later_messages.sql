-- Sets aside the messages that the backup lacks. They may be the results of work that a restore does not undo.
-- A null queue in backup_ids stands for a message that the backup has yet to route.
CREATE TEMPORARY TABLE later_messages ON COMMIT DROP AS
SELECT c.vhost, c.name, m.part, m.place, m.properties,
       coalesce((SELECT bytes FROM postern.joined_parts p
                 WHERE m.bytes_in_parts IS NOT NULL AND (p.body_origin, p.body_number) = (m.body_origin, m.body_number)), '')
           || m.body AS body
FROM (SELECT queue_id, 1 AS part, seq AS place, properties, body, bytes_in_parts,
             coalesce(body_origin, queue_id) AS body_origin, coalesce(body_number, seq) AS body_number
      FROM postern.messages
      UNION ALL
      SELECT queue_id, 2, due_at, properties, body, bytes_in_parts, body_origin, body_number FROM postern.delayed
      UNION ALL
      SELECT queue_id, 3, number, properties, body, bytes_in_parts, body_origin, body_number FROM postern.handoffs
      WHERE properties <> '') m
JOIN postern.catalog c ON c.id = m.queue_id AND c.is_durable
WHERE NOT EXISTS (SELECT FROM backup_ids b WHERE (b.queue_id, b.message_id) = (m.queue_id, substr(m.properties, 4, 16)))
  AND NOT EXISTS (SELECT FROM backup_ids b WHERE b.queue_id IS NULL AND b.message_id = substr(m.properties, 4, 16))
  AND NOT EXISTS (SELECT FROM postern.used_receipts u
                  WHERE (u.queue_id, u.message_id, u.source) = (m.queue_id, substr(m.properties, 4, 16), 0));

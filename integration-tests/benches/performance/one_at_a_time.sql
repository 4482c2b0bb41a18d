-- A queue in a table, as it is usually written: three commits a message.
INSERT INTO jobs (body) VALUES (decode(repeat('ab', 256), 'hex'));
UPDATE jobs SET claimed = true
WHERE id = (SELECT id FROM jobs WHERE NOT claimed ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING id, body \gset
DELETE FROM jobs WHERE id = :id;

-- Each schedule's latest tick. The statement that raises it also puts the tick's message in the inbox.
CREATE TABLE postern.schedule_runs (
    schedule_id  bigint PRIMARY KEY,
    tick         bigint NOT NULL,
    published_at bigint NOT NULL,
    message_id   uuid   NOT NULL
) WITH (autovacuum_vacuum_cost_delay = 0, fillfactor = 50);

-- Delayed messages that must not be delivered. A row goes once no copy of its message is left.
CREATE TABLE postern.cancellations (
    message_id bytea  PRIMARY KEY,
    due_at     bigint NOT NULL
) WITH (autovacuum_vacuum_cost_delay = 0);

CREATE INDEX inbox_delays_by_id ON postern.inbox (uuid_send(message_id)) WHERE delay_ms > 0;

-- Every copy of a message that was published with a delay, and has not yet joined its queue.
CREATE VIEW postern.waiting_messages AS
SELECT substr(properties, 4, 16) AS message_id, due_at, (SELECT vhost FROM postern.catalog WHERE id = queue_id) AS vhost,
       postern.part_of(properties, 0) AS exchange
FROM postern.delayed WHERE failures = 0
UNION ALL
SELECT uuid_send(message_id), coalesce(postern.number_at(properties, 19, 8), published_at) + 1000 * delay_ms,
       coalesce(vhost_name, postern.as_bytes(vhost)), coalesce(postern.part_of(properties, 0), postern.as_bytes(exchange))
FROM postern.inbox WHERE delay_ms > 0
UNION ALL
SELECT substr(properties, 4, 16), postern.number_at(properties, 19, 8) + 1000 * postern.delay_of(properties),
       (SELECT vhost FROM postern.catalog WHERE id = queue_id), postern.part_of(properties, 0)
FROM postern.handoffs WHERE CASE WHEN properties <> '' THEN postern.delay_of(properties) > 0 END;

-- A queue looks for a cancellation when the message is due by its node's clock. This allows for another clock, and a commit.
CREATE FUNCTION postern.may_be_cancelled(due_at bigint) RETURNS boolean LANGUAGE sql VOLATILE
RETURN due_at > postern.micros_now() + 500000;

CREATE FUNCTION postern.cancel(message_id uuid) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO postern.cancellations
    SELECT * FROM (SELECT w.message_id, w.due_at FROM postern.waiting_messages w
                   WHERE w.message_id = uuid_send(cancel.message_id) LIMIT 1) waiting
    WHERE postern.may_be_cancelled(due_at)
    ON CONFLICT DO NOTHING;
    RETURN FOUND;
END
$$;

-- A transaction that was told that it has cancelled a message must not commit after the message has gone out.
CREATE FUNCTION postern.check_cancellation() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT postern.may_be_cancelled(NEW.due_at + 100000) THEN
        RAISE serialization_failure USING MESSAGE = 'a message that this transaction cancels has become due before the commit';
    END IF;
    RETURN NULL;
END
$$;

CREATE CONSTRAINT TRIGGER check_at_commit AFTER INSERT ON postern.cancellations DEFERRABLE INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION postern.check_cancellation();

REVOKE ALL ON FUNCTION postern.cancel, postern.check_cancellation, postern.may_be_cancelled FROM PUBLIC;

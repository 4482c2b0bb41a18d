-- An MQTT session. Its messages are in a queue, and its subscriptions are that queue's bindings.
CREATE TABLE postern.mqtt_sessions (
    vhost_id   bigint NOT NULL,
    -- Each write draws a new one, and counts only if the row still has the one before.
    version    bigint NOT NULL,
    -- Stands for the run of the node to which its client is connected.
    holder_run bigint,
    -- When its will is to be published, or it is to end.
    due_at     bigint,
    client_id  bytea  NOT NULL,
    record     bytea  NOT NULL,
    -- The QoS 2 exchanges that are under way.
    handshakes bytea  NOT NULL,
    PRIMARY KEY (vhost_id, client_id)
) WITH (autovacuum_vacuum_cost_delay = 0, fillfactor = 70);

CREATE INDEX mqtt_sessions_by_due_time ON postern.mqtt_sessions (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE postern.mqtt_retained (
    vhost_id   bigint NOT NULL,
    expires_at bigint,
    topic      bytea  NOT NULL,
    properties bytea  NOT NULL,
    body       bytea  NOT NULL,
    PRIMARY KEY (vhost_id, topic)
) WITH (autovacuum_vacuum_cost_delay = 0, fillfactor = 70);

CREATE INDEX mqtt_retained_by_expiry ON postern.mqtt_retained (expires_at) WHERE expires_at IS NOT NULL;

-- The functions' arguments. The tables' own row types would change with every column that is added.
CREATE TYPE postern.mqtt_session AS (
    vhost_id bigint, version bigint, holder_run bigint, due_at bigint, client_id bytea, record bytea, handshakes bytea
);
CREATE TYPE postern.mqtt_retained_message AS (
    vhost_id bigint, expires_at bigint, topic bytea, properties bytea, body bytea
);

-- Returns 'saved', 'repeated' or 'refused'. A NULL record stays as it is, and NULL handshakes delete the row.
-- A repeat writes too, and so waits for a standby that may lack the first attempt.
CREATE FUNCTION postern.save_mqtt_session(expected bigint, given postern.mqtt_session) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    stored bigint;
BEGIN
    SELECT version INTO stored FROM postern.mqtt_sessions
    WHERE (vhost_id, client_id) = (given.vhost_id, given.client_id) FOR UPDATE;
    IF stored = given.version THEN
        RETURN 'repeated';
    ELSIF stored IS DISTINCT FROM expected THEN
        RETURN 'refused';
    ELSIF given.handshakes IS NULL THEN
        DELETE FROM postern.mqtt_sessions WHERE (vhost_id, client_id) = (given.vhost_id, given.client_id);
    ELSIF stored IS NULL THEN
        INSERT INTO postern.mqtt_sessions (vhost_id, version, holder_run, due_at, client_id, record, handshakes)
        VALUES (given.*) ON CONFLICT DO NOTHING;
    ELSE
        UPDATE postern.mqtt_sessions
        SET version = given.version, holder_run = given.holder_run, due_at = given.due_at,
            record = coalesce(given.record, record), handshakes = given.handshakes
        WHERE (vhost_id, client_id) = (given.vhost_id, given.client_id);
    END IF;
    RETURN CASE WHEN FOUND THEN 'saved' ELSE 'refused' END;
END
$$;

-- An empty body removes the topic's message.
CREATE FUNCTION postern.retain(given postern.mqtt_retained_message) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF given.body = '' THEN
        DELETE FROM postern.mqtt_retained WHERE (vhost_id, topic) = (given.vhost_id, given.topic);
    ELSE
        INSERT INTO postern.mqtt_retained (vhost_id, expires_at, topic, properties, body)
        VALUES (given.*) ON CONFLICT (vhost_id, topic)
        DO UPDATE SET expires_at = excluded.expires_at, properties = excluded.properties, body = excluded.body;
    END IF;
END
$$;

REVOKE ALL ON FUNCTION postern.save_mqtt_session, postern.retain FROM PUBLIC;

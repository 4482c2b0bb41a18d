CREATE FUNCTION postern.micros_now() RETURNS bigint LANGUAGE sql VOLATILE
RETURN 1000000 * extract(epoch FROM pg_catalog.clock_timestamp());

-- The secret with which the nodes sign receipts. Their layout is in protocol/src/receipt.rs.
CREATE TABLE postern.receipt_key (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    secret   bytea   NOT NULL
);

INSERT INTO postern.receipt_key (secret) VALUES (uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()));

-- The messages that have been acked in SQL. The primary key is what makes `postern.ack` true only once.
CREATE TABLE postern.used_receipts (
    queue_id   bigint NOT NULL,
    source     bigint NOT NULL,
    -- About when the message left its queue. No receipt of it is later.
    gone_at    bigint NOT NULL,
    message_id bytea  NOT NULL,
    PRIMARY KEY (message_id, queue_id, source)
) WITH (autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);

CREATE INDEX used_receipts_by_time ON postern.used_receipts (gone_at);

-- A receipt from before this time may have been used and forgotten. Every snapshot sees a sequence's latest value.
CREATE SEQUENCE postern.oldest_receipt MINVALUE 0;

-- Messages that have been acked in SQL, and may still be in their queues. The leader takes them out.
CREATE TABLE postern.acks (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    queue_id   bigint NOT NULL,
    seq        bigint NOT NULL,
    source     bigint NOT NULL,
    acked_at   bigint NOT NULL,
    message_id bytea  NOT NULL
) WITH (autovacuum_vacuum_cost_delay = 0, autovacuum_vacuum_scale_factor = 0, vacuum_truncate = false);

CREATE SEQUENCE postern.acks_segment MINVALUE 0;

CREATE FUNCTION postern.insert_into_acks_segment() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    segment regclass := (SELECT pg_catalog.to_regclass('postern.acks_' || last_value)
                         FROM postern.acks_segment WHERE last_value > 0);
BEGIN
    IF segment IS NULL THEN
        RETURN NEW;
    END IF;
    EXECUTE pg_catalog.format('INSERT INTO %s SELECT ($1).*', segment) USING NEW;
    RETURN NULL;
END
$$;

CREATE TRIGGER insert_into_segment BEFORE INSERT ON postern.acks
FOR EACH ROW EXECUTE FUNCTION postern.insert_into_acks_segment();

-- A message that has backed off has another seq than its receipt says, so it is found by its id.
CREATE INDEX retries_by_id ON postern.messages (substr(properties, 4, 16)) WHERE failures > 0;
CREATE INDEX delayed_by_id ON postern.delayed (substr(properties, 4, 16));

CREATE FUNCTION postern.ack(receipt text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bytes bytea := CASE WHEN length(receipt) = 128 AND receipt !~ '[^0-9a-f]' THEN decode(receipt, 'hex') END;
    signature bytea := (SELECT substr(sha256(secret || substr(bytes, 1, 48)), 1, 16) FROM postern.receipt_key);
    used postern.used_receipts;
    is_first boolean := true;
BEGIN
    -- Digests are compared, so that the time taken says nothing of the signature.
    IF (sha256(signature) = sha256(substr(bytes, 49))) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'this is not a receipt that this Postern has given out',
            HINT = 'Pass the header x-receipt, which a consumer gets if it has the argument x-receipts.';
    END IF;
    used := (postern.number_at(bytes, 0, 8), postern.number_at(bytes, 32, 8), postern.micros_now(), substr(bytes, 17, 16));

    IF current_setting('transaction_isolation') IN ('read committed', 'read uncommitted') THEN
        INSERT INTO postern.used_receipts VALUES (used.*) ON CONFLICT DO NOTHING;
        is_first := FOUND;
    ELSE
        -- ON CONFLICT would fail here on a row that is newer than the snapshot. This costs a subtransaction.
        BEGIN
            INSERT INTO postern.used_receipts VALUES (used.*);
        EXCEPTION WHEN unique_violation THEN
            is_first := false;
        END;
    END IF;

    -- After the insert, since the time is raised before a row is forgotten.
    IF is_first AND postern.number_at(bytes, 40, 8) < (SELECT last_value FROM postern.oldest_receipt) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'this receipt is too old to judge',
            HINT = 'Requeue the message, which then comes with a new receipt, or raise the setting receipt_lifetime.';
    END IF;

    INSERT INTO postern.acks (queue_id, seq, source, acked_at, message_id)
    VALUES (used.queue_id, postern.number_at(bytes, 8, 8), used.source, used.gone_at, used.message_id);
    RETURN is_first;
END
$$;

REVOKE ALL ON FUNCTION postern.ack, postern.insert_into_acks_segment FROM PUBLIC;

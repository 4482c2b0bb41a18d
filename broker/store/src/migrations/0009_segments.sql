-- While an old snapshot keeps vacuum from cleaning a table, its new rows go to segments: tables that inherit from
-- it, such as `messages_1`, which the leader creates and empties. Each of these holds the number of the segment that
-- takes a table's new rows, or 0 for the table itself. Unlike a row, a sequence leaves no old versions behind.
CREATE SEQUENCE postern.messages_segment MINVALUE 0;
CREATE SEQUENCE postern.body_parts_segment MINVALUE 0;
CREATE SEQUENCE postern.delayed_segment MINVALUE 0;
CREATE SEQUENCE postern.handoffs_segment MINVALUE 0;
CREATE SEQUENCE postern.dead_letters_segment MINVALUE 0;
CREATE SEQUENCE postern.inbox_segment MINVALUE 0;
CREATE SEQUENCE postern.queue_states_segment MINVALUE 0;
CREATE SEQUENCE postern.seen_keys_segment MINVALUE 0;
CREATE SEQUENCE postern.released_bodies_segment MINVALUE 0;

-- A dump has the sequence's value of a later time than its tables, so the segment may be missing.
CREATE FUNCTION postern.insert_into_segment() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    segment regclass := (SELECT pg_catalog.to_regclass('postern.inbox_' || last_value)
                         FROM postern.inbox_segment WHERE last_value > 0);
BEGIN
    IF segment IS NULL THEN
        RETURN NEW;
    END IF;
    EXECUTE pg_catalog.format('INSERT INTO %s SELECT ($1).*', segment) USING NEW;
    RETURN NULL;
END
$$;

REVOKE ALL ON FUNCTION postern.insert_into_segment FROM PUBLIC;

CREATE TRIGGER insert_into_segment BEFORE INSERT ON postern.inbox
FOR EACH ROW EXECUTE FUNCTION postern.insert_into_segment();

-- A statement that names a table locks all its segments, and so waits for each truncation. One that calls this
-- function locks them only if the call is made.
CREATE FUNCTION postern.delete_from_all_segments(queues bigint[], lows bigint[], highs bigint[])
RETURNS void LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    DELETE FROM postern.messages m USING unnest(queues, lows, highs) AS deletes (queue_id, low, high)
    WHERE m.queue_id = ANY (ARRAY[deletes.queue_id]) AND seq BETWEEN low AND high;
END
$$;

REVOKE ALL ON FUNCTION postern.delete_from_all_segments FROM PUBLIC;

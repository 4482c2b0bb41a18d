-- These read only their arguments. Each gives null for what it cannot read, so that no message makes a view fail.
CREATE FUNCTION postern.text_or_null(utf8 bytea) RETURNS text LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN pg_catalog.convert_from(utf8, 'UTF8');
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END
$$;

CREATE FUNCTION postern.json_or_null(utf8 bytea) RETURNS jsonb LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN pg_catalog.convert_from(utf8, 'UTF8')::jsonb;
EXCEPTION WHEN data_exception OR program_limit_exceeded OR feature_not_supported THEN
    RETURN NULL;
END
$$;

-- One of AMQP's properties, by its place in protocol/src/amqp/properties.rs.
CREATE FUNCTION postern.basic_property(encoded bytea, wanted int) RETURNS bytea LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    flags bigint := postern.number_at(encoded, 0, 2);
    place int := 2;
    prefix int;
    size int;
BEGIN
    IF flags & (32768 >> wanted) = 0 THEN
        RETURN NULL;
    END IF;
    FOR property IN 0..wanted LOOP
        CONTINUE WHEN flags & (32768 >> property) = 0;
        prefix := CASE WHEN property = 2 THEN 4 WHEN property IN (3, 4, 9) THEN 0 ELSE 1 END;
        size := CASE WHEN prefix > 0 THEN postern.number_at(encoded, place, prefix) WHEN property = 9 THEN 8 ELSE 1 END;
        place := place + prefix + size;
    END LOOP;
    RETURN substr(encoded, place - size + 1, size);
END
$$;

CREATE FUNCTION postern.text_property(encoded bytea, wanted int) RETURNS text LANGUAGE sql STABLE
RETURN postern.as_text(postern.basic_property(encoded, wanted));

-- A body that was published as JSON has that type, unless it states another.
CREATE FUNCTION postern.content_type_of(properties bytea) RETURNS text LANGUAGE sql STABLE
RETURN coalesce(postern.text_property(postern.part_of(properties, 4), 0),
                CASE get_byte(properties, 1) & 1 WHEN 1 THEN 'application/json' END);

-- An IEEE 754 number from its bits. Null if it is not finite.
CREATE FUNCTION postern.as_float(bits bigint, exponent_bits int, fraction_bits int) RETURNS float8 LANGUAGE sql IMMUTABLE
RETURN (SELECT CASE (bits >> (exponent_bits + fraction_bits)) & 1 WHEN 1 THEN -1 ELSE 1 END
               * ((bits & ((1::bigint << fraction_bits) - 1)) + (least(exponent, 1) << fraction_bits))
               * power(2::float8, greatest(exponent, 1) - (1 << (exponent_bits - 1)) + 1 - fraction_bits)
        FROM (SELECT (bits >> fraction_bits) & ((1 << exponent_bits) - 1) AS exponent) parts
        WHERE exponent < (1 << exponent_bits) - 1);

-- The entries of an AMQP field table as an object, or the items of an array, converted as docs/queues.md says.
CREATE FUNCTION postern.amqp_fields(encoded bytea, has_keys boolean) RETURNS jsonb LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    place int := 0;
    keys text[] := '{}';
    items jsonb[] := '{}';
    kind text;
    size int;
    bytes bytea;
    number bigint;
BEGIN
    WHILE place < octet_length(encoded) LOOP
        IF has_keys THEN
            keys := keys || postern.as_text(substr(encoded, place + 2, get_byte(encoded, place)));
            place := place + 1 + get_byte(encoded, place);
        END IF;
        kind := chr(get_byte(encoded, place));
        size := CASE WHEN kind = 'V' THEN 0 WHEN kind IN ('t', 'b', 'B') THEN 1 WHEN kind IN ('s', 'u') THEN 2
                     WHEN kind IN ('I', 'i', 'f') THEN 4 WHEN kind = 'D' THEN 5 WHEN kind IN ('l', 'L', 'd', 'T') THEN 8
                     WHEN kind IN ('S', 'x', 'A', 'F') THEN 4 + postern.number_at(encoded, place + 1, 4) END;
        IF size IS NULL THEN
            RETURN NULL;
        END IF;
        bytes := substr(encoded, place + 6, greatest(size - 4, 0));
        number := postern.number_at(encoded, place + 1, least(size, 8));
        items := items || CASE
            WHEN kind = 't' THEN to_jsonb(number <> 0)
            WHEN kind IN ('B', 'u', 'i') THEN to_jsonb(number)
            WHEN kind IN ('b', 's', 'I', 'l', 'L') THEN to_jsonb((number << (64 - 8 * size)) >> (64 - 8 * size))
            WHEN kind = 'f' THEN to_jsonb(postern.as_float(number, 8, 23))
            WHEN kind = 'd' THEN to_jsonb(postern.as_float(number, 11, 52))
            WHEN kind = 'D' THEN to_jsonb((((number << 32) >> 32) || 'e-' || (number >> 32))::numeric)
            WHEN kind = 'T' AND number BETWEEN 0 AND 253402300799
                THEN to_jsonb(to_char(to_timestamp(number) AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS".000Z"'))
            WHEN kind = 'T' THEN to_jsonb(number)
            WHEN kind IN ('S', 'x') THEN to_jsonb(coalesce(CASE kind WHEN 'S' THEN postern.text_or_null(bytes) END,
                                                           replace(encode(bytes, 'base64'), chr(10), '')))
            WHEN kind IN ('A', 'F') THEN postern.amqp_fields(bytes, kind = 'F')
        END;
        place := place + 1 + size;
    END LOOP;
    RETURN CASE WHEN has_keys THEN (SELECT coalesce(jsonb_object_agg(key, item), '{}') FROM unnest(keys, items) AS pairs (key, item))
                ELSE to_jsonb(items) END;
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    RETURN NULL;
END
$$;

-- A message may have both kinds, as a dead letter does. Of two with one name, AMQP's counts.
CREATE FUNCTION postern.headers_of(properties bytea) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    own jsonb := postern.json_headers_of(properties);
    amqp jsonb := postern.amqp_fields(postern.basic_property(postern.part_of(properties, 4), 2), true);
BEGIN
    RETURN coalesce(own || amqp, own, amqp);
END
$$;

GRANT EXECUTE ON FUNCTION
    postern.text_or_null, postern.json_or_null, postern.basic_property, postern.text_property, postern.content_type_of,
    postern.as_float, postern.amqp_fields, postern.headers_of
TO PUBLIC;

CREATE OR REPLACE VIEW postern.message_contents AS
SELECT postern.as_text(c.vhost) AS vhost, postern.as_text(c.name) AS queue, m.state, m.position,
       postern.id_of(m.properties) AS message_id,
       postern.as_text(postern.part_of(m.properties, 0)) AS exchange,
       postern.as_text(postern.part_of(m.properties, 1)) AS routing_key,
       postern.as_time(postern.number_at(m.properties, 19, 8)) AS published_at,
       postern.as_time(m.appended_at) AS appended_at, postern.as_time(m.due_at) AS due_at,
       postern.as_time(m.expires_at) AS expires_at, m.priority, m.failures, m.dead_reason,
       m.size, postern.headers_of(m.properties) AS headers, m.body,
       postern.content_type_of(m.properties) AS content_type,
       postern.text_property(postern.part_of(m.properties, 4), 8) AS publisher_message_id,
       postern.text_property(postern.part_of(m.properties, 4), 5) AS correlation_id,
       postern.text_property(postern.part_of(m.properties, 4), 6) AS reply_to,
       postern.text_property(postern.part_of(m.properties, 4), 10) AS type,
       postern.text_or_null(m.body) AS body_text, postern.json_or_null(m.body) AS body_json
FROM postern.catalog c
JOIN (SELECT queue_id, CASE WHEN dead_reason IS NULL THEN 'queued' ELSE 'dead' END AS state,
             seq & ((1::bigint << 55) - 1) AS position, (seq >> 55)::int AS priority, appended_at,
             retry_at AS due_at, expires_at, failures, dead_reason, properties, size, body
      FROM postern.whole_messages
      UNION ALL
      SELECT queue_id, 'delayed', NULL, NULL, NULL, due_at, expires_at, failures, NULL, properties,
             octet_length(body) + coalesce(bytes_in_parts, 0),
             CASE WHEN bytes_in_parts IS NULL THEN body
                  ELSE (SELECT bytes FROM postern.joined_parts
                        WHERE body_origin = d.body_origin AND body_number = d.body_number) || body END
      FROM postern.delayed d) m ON m.queue_id = c.id
WHERE c.kind IN ('classic', 'quorum', 'stream');

CREATE OR REPLACE VIEW postern.message_metadata AS
SELECT vhost, queue, state, position, message_id, exchange, routing_key, published_at, appended_at, due_at,
       expires_at, priority, failures, dead_reason, size, content_type, publisher_message_id, correlation_id, reply_to, type
FROM postern.message_contents;

CREATE OR REPLACE VIEW postern.failed_publish_contents AS
SELECT id, failed_at, reason, postern.as_text(vhost) AS vhost, postern.as_text(queue) AS queue,
       postern.id_of(properties) AS message_id, postern.as_text(postern.part_of(properties, 0)) AS exchange,
       postern.as_text(postern.part_of(properties, 1)) AS routing_key, octet_length(body) AS size,
       postern.headers_of(properties) AS headers, body,
       postern.content_type_of(properties) AS content_type,
       postern.text_property(postern.part_of(properties, 4), 8) AS publisher_message_id,
       postern.text_property(postern.part_of(properties, 4), 5) AS correlation_id,
       postern.text_property(postern.part_of(properties, 4), 6) AS reply_to,
       postern.text_property(postern.part_of(properties, 4), 10) AS type,
       postern.text_or_null(body) AS body_text, postern.json_or_null(body) AS body_json
FROM postern.undelivered;

CREATE OR REPLACE VIEW postern.failed_publishes AS
SELECT id, failed_at, reason, vhost, queue, message_id, exchange, routing_key, size,
       content_type, publisher_message_id, correlation_id, reply_to, type
FROM postern.failed_publish_contents;

CREATE VIEW postern.pending_publishes AS
SELECT id, postern.as_time(published_at) AS published_at, vhost, message_id, exchange, routing_key,
       octet_length(body) AS size,
       coalesce(content_type, postern.text_property(basic, 0)) AS content_type,
       postern.text_property(basic, 8) AS publisher_message_id,
       postern.text_property(basic, 5) AS correlation_id,
       postern.text_property(basic, 6) AS reply_to,
       postern.text_property(basic, 10) AS type
FROM (SELECT *, coalesce(basic_properties, postern.part_of(properties, 4)) AS basic FROM postern.inbox) posted;

CREATE VIEW postern.outbox_summary AS
SELECT pending, postern.as_time(oldest) AS oldest_pending_at, (SELECT count(*) FROM postern.undelivered) AS failed
FROM (SELECT count(*) AS pending, min(published_at) AS oldest FROM postern.inbox) posted;

-- `basic_properties` are AMQP's, encoded, and replace `content_type`. A row with `properties` is a finished message,
-- as a replay or a schedule gives it. With `queue`, it goes to that queue alone. These two names are UTF-8.
ALTER TABLE postern.inbox ADD basic_properties bytea, ADD properties bytea, ADD vhost_name bytea, ADD queue bytea;

-- Returns the delay in milliseconds. It checks all that the messages of one call have in common.
CREATE FUNCTION postern.check_publish(exchange text, content_type text, headers jsonb, vhost text, delay interval)
RETURNS bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    longest_delay CONSTANT numeric := 31622400000;
    delay_ms numeric := ceil(1000 * extract(epoch FROM delay));
    header_delay text := headers ->> 'x-delay';
    found_kind text;
    mistake text;
BEGIN
    IF delay IS NULL AND header_delay IS NOT NULL THEN
        delay_ms := CASE WHEN header_delay ~ '^[0-9]{1,11}(\.0+)?$' THEN header_delay::numeric ELSE -1 END;
    END IF;
    mistake := CASE
        WHEN exchange IS NULL OR vhost IS NULL THEN 'exchange and vhost must not be null'
        WHEN octet_length(convert_to(content_type, 'UTF8')) > 255 THEN 'content_type must take at most 255 bytes'
        WHEN jsonb_typeof(headers) NOT IN ('object', 'null') OR octet_length(headers::text) > 65536
            THEN 'headers must be a JSON object of at most 64 KiB'
        WHEN jsonb_path_exists(headers, 'strict $.**{33}') THEN 'headers must be nested at most 32 deep'
        WHEN jsonb_path_exists(headers, 'strict $.** ? (@.type() == "number" && @.abs() > 1e308)')
            THEN 'a number in the headers must be from -1e308 to 1e308'
        WHEN jsonb_typeof(headers -> 'x-deduplication-header') <> 'string'
             AND headers ->> 'x-deduplication-header' !~ '^-?[0-9]{1,18}$'
            THEN 'the header x-deduplication-header must be a string, or an integer of at most 18 digits'
        WHEN headers ->> 'x-broadcast' NOT IN ('true', 'false') THEN 'the header x-broadcast must be true or false'
        WHEN headers ->> 'x-broadcast' = 'true' AND delay_ms > 0 THEN 'a broadcast cannot be delayed'
        WHEN delay_ms NOT BETWEEN 0 AND longest_delay
            THEN format('delay, or the header x-delay, must be from 0 to %s milliseconds', longest_delay)
    END;
    IF mistake IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = mistake;
    END IF;

    -- A vhost is listed under the name of its default exchange.
    SELECT c.kind INTO found_kind FROM postern.catalog c
    WHERE c.vhost = convert_to(check_publish.vhost, 'UTF8') AND c.name = convert_to(exchange, 'UTF8')
      AND c.kind IN ('vhost', 'exchange', 'internal exchange');
    IF found_kind IS NULL THEN
        RAISE undefined_object USING MESSAGE = format('there is no exchange %L in vhost %L', exchange, vhost);
    ELSIF found_kind = 'internal exchange' THEN
        RAISE insufficient_privilege
        USING MESSAGE = format('exchange %L is internal: only other exchanges may publish to it', exchange);
    END IF;
    RETURN coalesce(delay_ms, 0);
END
$$;

-- Returns the body. It checks what differs between the messages of one call.
CREATE FUNCTION postern.checked_body(routing_key text, body bytea) RETURNS bytea LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF routing_key IS NULL OR octet_length(convert_to(routing_key, 'UTF8')) > 255 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'routing_key must be a string of at most 255 bytes';
    ELSIF body IS NULL OR octet_length(body) > 16777216 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'body must not be null, nor larger than 16 MiB';
    END IF;
    RETURN body;
END
$$;

CREATE OR REPLACE FUNCTION postern.publish_bytes(
    exchange text, routing_key text, body bytea, content_type text, headers jsonb, vhost text, delay interval
) RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    checked bytea := postern.checked_body(routing_key, body);
    delay_ms bigint := postern.check_publish(exchange, content_type, headers, vhost, delay);
    new_id uuid := gen_random_uuid();
BEGIN
    INSERT INTO postern.inbox
        (published_at, delay_ms, message_id, vhost, exchange, routing_key, content_type, headers, body)
    VALUES (postern.micros_now(), delay_ms, new_id, vhost, exchange, routing_key, content_type,
            nullif(headers, 'null')::text, checked);
    RETURN new_id;
END
$$;

-- As AMQP encodes a property: its length, and then its UTF-8. Nothing for null.
CREATE FUNCTION postern.short_string(name text, value text) RETURNS bytea LANGUAGE plpgsql STABLE AS $$
DECLARE
    bytes bytea := convert_to(value, 'UTF8');
BEGIN
    IF octet_length(bytes) > 255 THEN
        RAISE invalid_parameter_value USING MESSAGE = name || ' must take at most 255 bytes';
    END IF;
    RETURN coalesce(set_byte('\x00', 0, octet_length(bytes)) || bytes, '');
END
$$;

-- The new forms of publishing convert their bodies as the caller, and then call this. Its grant is theirs.
CREATE FUNCTION postern.publish_many_bytes(
    exchange text, routing_key text, bodies bytea[], headers jsonb, vhost text, delay interval, content_type text,
    priority integer, reply_to text, type text, expiration interval,
    routing_keys text[], message_ids text[], correlation_ids text[]
) RETURNS uuid[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    delay_ms bigint := postern.check_publish(exchange, content_type, headers, vhost, delay);
    expiration_ms numeric := ceil(1000 * extract(epoch FROM expiration));
    -- AMQP's properties are a word of flags, and then those that are there, in a fixed order.
    flags integer := 32768 * (content_type IS NOT NULL)::int + 2048 * (priority IS NOT NULL)::int
        + 512 * (reply_to IS NOT NULL)::int + 256 * (expiration IS NOT NULL)::int + 32 * (type IS NOT NULL)::int;
    first bytea := postern.short_string('content_type', content_type) || coalesce(set_byte('\x00', 0, priority), '');
    middle bytea := postern.short_string('reply_to', reply_to) || postern.short_string('expiration', expiration_ms::text);
    last bytea := postern.short_string('type', type);
    header_text text := nullif(headers, 'null')::text;
    new_ids uuid[] := ARRAY(SELECT gen_random_uuid() FROM generate_series(1, cardinality(bodies)));
    mistake text := CASE
        WHEN priority NOT BETWEEN 0 AND 255 THEN 'priority must be from 0 to 255'
        WHEN expiration_ms NOT BETWEEN 0 AND 315360000000 THEN 'expiration must be from 0 to 3650 days'
        WHEN cardinality(bodies) <> ANY (ARRAY[cardinality(routing_keys), cardinality(message_ids), cardinality(correlation_ids)])
            THEN 'routing_keys, message_ids and correlation_ids must have one element for each body'
    END;
BEGIN
    IF mistake IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = mistake;
    END IF;
    INSERT INTO postern.inbox
        (published_at, delay_ms, message_id, vhost, exchange, routing_key, headers, basic_properties, body)
    SELECT postern.micros_now(), delay_ms, given.id, publish_many_bytes.vhost, publish_many_bytes.exchange,
           coalesce(given.key, publish_many_bytes.routing_key), header_text,
           substr(int4send(flags + 1024 * (given.correlation_id IS NOT NULL)::int + 128 * (given.own_id IS NOT NULL)::int), 3)
               || first || postern.short_string('correlation_id', given.correlation_id)
               || middle || postern.short_string('message_id', given.own_id) || last,
           postern.checked_body(coalesce(given.key, publish_many_bytes.routing_key), given.body)
    FROM unnest(new_ids, bodies, routing_keys, message_ids, correlation_ids) AS given (id, body, key, own_id, correlation_id);
    RETURN new_ids;
END
$$;

-- Text and bytes are sent as they are, and any other value as JSON.
CREATE FUNCTION postern.body_of(value bytea) RETURNS bytea LANGUAGE sql IMMUTABLE RETURN value;
CREATE FUNCTION postern.body_of(value text) RETURNS bytea LANGUAGE sql STABLE RETURN convert_to(value, 'UTF8');
CREATE FUNCTION postern.body_of(value anyelement) RETURNS bytea LANGUAGE sql STABLE
AS $$ SELECT pg_catalog.convert_to(pg_catalog.to_json(value)::pg_catalog.text, 'UTF8') $$;

CREATE FUNCTION postern.type_of(value bytea) RETURNS text LANGUAGE sql IMMUTABLE RETURN NULL;
CREATE FUNCTION postern.type_of(value text) RETURNS text LANGUAGE sql IMMUTABLE RETURN 'text/plain';
CREATE FUNCTION postern.type_of(value anyelement) RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT 'application/json' $$;

-- Every call that suits one of the three earlier functions prefers that one, since this one's body is polymorphic.
CREATE FUNCTION postern.publish(
    exchange text, routing_key text, body anycompatible, headers jsonb = NULL, vhost text = '/', delay interval = NULL,
    message_id text = NULL, correlation_id text = NULL, priority integer = NULL, reply_to text = NULL, type text = NULL,
    expiration interval = NULL, content_type text = NULL
) RETURNS uuid LANGUAGE plpgsql AS $$
BEGIN
    RETURN (postern.publish_many_bytes(
        exchange, routing_key, ARRAY[postern.body_of(body)], headers, vhost, delay, coalesce(content_type, postern.type_of(body)),
        priority, reply_to, type, expiration, NULL, ARRAY[message_id], ARRAY[correlation_id]))[1];
END
$$;

CREATE FUNCTION postern.publish_many(
    exchange text, routing_key text, bodies anyarray, headers jsonb = NULL, vhost text = '/', delay interval = NULL,
    routing_keys text[] = NULL, message_ids text[] = NULL, correlation_ids text[] = NULL, priority integer = NULL,
    reply_to text = NULL, type text = NULL, expiration interval = NULL, content_type text = NULL
) RETURNS uuid[] LANGUAGE sql AS $$
    SELECT postern.publish_many_bytes(
        exchange, routing_key, ARRAY(SELECT postern.body_of(body) FROM (SELECT pg_catalog.unnest(bodies) AS body) given),
        headers, vhost, delay, coalesce(content_type, postern.type_of(bodies[1])),
        priority, reply_to, type, expiration, routing_keys, message_ids, correlation_ids)
$$;

-- The bytes of a message's delay, which are in protocol/src/handling.rs.
CREATE FUNCTION postern.delay_of(properties bytea) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN postern.number_at(postern.part_of(properties, 3), 1, 8);

-- Puts a finished message in the inbox.
CREATE FUNCTION postern.post(vhost bytea, queue bytea, properties bytea, body bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO postern.inbox
        (published_at, delay_ms, message_id, vhost, exchange, routing_key, properties, vhost_name, queue, body)
    VALUES (postern.micros_now(), postern.delay_of(properties), postern.id_of(properties), postern.as_text(vhost),
            CASE WHEN queue IS NULL THEN postern.as_text(postern.part_of(properties, 0)) ELSE '' END,
            postern.as_text(coalesce(queue, postern.part_of(properties, 1))), properties, vhost, queue, body);
END
$$;

CREATE FUNCTION postern.replay_failed(id bigint) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    failed postern.undelivered;
BEGIN
    DELETE FROM postern.undelivered u WHERE u.id = replay_failed.id RETURNING * INTO failed;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM postern.post(failed.vhost, failed.queue, failed.properties, failed.body);
    RETURN true;
END
$$;

REVOKE ALL ON FUNCTION
    postern.check_publish, postern.checked_body, postern.short_string, postern.publish_many_bytes, postern.post,
    postern.replay_failed
FROM PUBLIC;

GRANT EXECUTE ON FUNCTION
    postern.body_of(bytea), postern.body_of(text), postern.body_of(anyelement),
    postern.type_of(bytea), postern.type_of(text), postern.type_of(anyelement), postern.delay_of, postern.publish_many,
    postern.publish(text, text, anycompatible, jsonb, text, interval, text, text, integer, text, text, interval, text)
TO PUBLIC;

-- Whoever may publish already may use the new forms too.
DO $$
DECLARE
    publisher text;
BEGIN
    FOR publisher IN
        SELECT DISTINCT coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') FROM pg_proc, aclexplode(proacl)
        WHERE pronamespace = 'postern'::regnamespace AND proname IN ('publish', 'publish_bytes') AND prosecdef
    LOOP
        EXECUTE 'GRANT EXECUTE ON FUNCTION postern.publish_many_bytes TO ' || publisher;
    END LOOP;
END
$$;

-- What applications have published and the leader has yet to route. It is read from its start each time, because
-- transactions commit out of id order; so its dead rows are vacuumed early.
CREATE TABLE postern.inbox (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    published_at bigint NOT NULL,
    delay_ms     bigint NOT NULL,
    message_id   uuid   NOT NULL,
    vhost        text   NOT NULL,
    exchange     text   NOT NULL,
    routing_key  text   NOT NULL,
    content_type text,
    headers      text,
    body         bytea  NOT NULL
) WITH (
    autovacuum_vacuum_cost_delay = 0, autovacuum_vacuum_scale_factor = 0, vacuum_truncate = false,
    toast_tuple_target = 8160
);

-- Messages from the inbox that some queue, or every queue, went without. They stay until someone deletes them.
CREATE TABLE postern.undelivered (
    id         bigint      GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    failed_at  timestamptz NOT NULL DEFAULT now(),
    reason     text        NOT NULL,
    vhost      bytea       NOT NULL,
    queue      bytea,
    properties bytea       NOT NULL,
    body       bytea       NOT NULL
);

CREATE FUNCTION postern.publish_bytes(
    exchange text, routing_key text, body bytea, content_type text, headers jsonb, vhost text, delay interval
) RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    longest_delay CONSTANT numeric := 31622400000;
    delay_ms numeric := ceil(1000 * extract(epoch FROM delay));
    header_delay text := headers ->> 'x-delay';
    header_text text := nullif(headers, 'null')::text;
    new_id uuid := gen_random_uuid();
    found_kind text;
    mistake text;
BEGIN
    IF delay IS NULL AND header_delay IS NOT NULL THEN
        delay_ms := CASE WHEN header_delay ~ '^[0-9]{1,11}(\.0+)?$' THEN header_delay::numeric ELSE -1 END;
    END IF;
    mistake := CASE
        WHEN exchange IS NULL OR vhost IS NULL THEN 'exchange and vhost must not be null'
        WHEN routing_key IS NULL OR octet_length(convert_to(routing_key, 'UTF8')) > 255
            THEN 'routing_key must be a string of at most 255 bytes'
        WHEN body IS NULL OR octet_length(body) > 16777216 THEN 'body must not be null, nor larger than 16 MiB'
        WHEN octet_length(convert_to(content_type, 'UTF8')) > 255 THEN 'content_type must take at most 255 bytes'
        WHEN jsonb_typeof(headers) NOT IN ('object', 'null') OR octet_length(header_text) > 65536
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
    WHERE c.vhost = convert_to(publish_bytes.vhost, 'UTF8') AND c.name = convert_to(exchange, 'UTF8')
      AND c.kind IN ('vhost', 'exchange', 'internal exchange');
    IF found_kind IS NULL THEN
        RAISE undefined_object USING MESSAGE = format('there is no exchange %L in vhost %L', exchange, vhost);
    ELSIF found_kind = 'internal exchange' THEN
        RAISE insufficient_privilege
        USING MESSAGE = format('exchange %L is internal: only other exchanges may publish to it', exchange);
    END IF;

    INSERT INTO postern.inbox
        (published_at, delay_ms, message_id, vhost, exchange, routing_key, content_type, headers, body)
    VALUES (1000000 * extract(epoch FROM clock_timestamp()), coalesce(delay_ms, 0), new_id, vhost, exchange,
            routing_key, content_type, header_text, body);
    RETURN new_id;
END
$$;

CREATE FUNCTION postern.publish(
    exchange text, routing_key text, body jsonb, headers jsonb = NULL, vhost text = '/', delay interval = NULL
) RETURNS uuid LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT postern.publish_bytes($1, $2, convert_to($3::text, 'UTF8'), 'application/json', $4, $5, $6)
$$;

CREATE FUNCTION postern.publish(
    exchange text, routing_key text, body text, headers jsonb = NULL, vhost text = '/', delay interval = NULL
) RETURNS uuid LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT postern.publish_bytes($1, $2, convert_to($3, 'UTF8'), 'text/plain', $4, $5, $6)
$$;

CREATE FUNCTION postern.publish(
    exchange text, routing_key text, body bytea, headers jsonb = NULL, vhost text = '/', delay interval = NULL
) RETURNS uuid LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT postern.publish_bytes($1, $2, $3, NULL, $4, $5, $6)
$$;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA postern FROM PUBLIC;

-- These read only their arguments, so whoever may read a view may call them. The layout of `properties` is in
-- protocol/src/message.rs.
CREATE FUNCTION postern.as_text(utf8 bytea) RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN position('\x00' IN utf8) > 0 THEN encode(utf8, 'escape') ELSE convert_from(utf8, 'UTF8') END;

CREATE FUNCTION postern.as_time(micros bigint) RETURNS timestamptz LANGUAGE sql STABLE
RETURN to_timestamp(micros / 1000000) + (micros % 1000000) * interval '1 microsecond';

CREATE FUNCTION postern.number_at(properties bytea, start int, length int) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN ('x' || lpad(encode(substr(properties, start + 1, length), 'hex'), 16, '0'))::bit(64)::bigint;

CREATE FUNCTION postern.part_of(properties bytea, part int) RETURNS bytea LANGUAGE sql IMMUTABLE
RETURN substr(substr(properties, 1, postern.number_at(properties, 27 + 4 * part, 4)::int),
              1 + CASE part WHEN 0 THEN 51 ELSE postern.number_at(properties, 23 + 4 * part, 4)::int END);

CREATE FUNCTION postern.id_of(properties bytea) RETURNS uuid LANGUAGE sql IMMUTABLE
RETURN encode(substr(properties, 4, 16), 'hex')::uuid;

-- Some JSON has no form in jsonb, and one message must not make a whole view fail.
CREATE FUNCTION postern.json_headers_of(properties bytea) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN CASE get_byte(properties, 2) WHEN 1 THEN postern.as_text(postern.part_of(properties, 5))::jsonb END;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END
$$;

GRANT EXECUTE ON FUNCTION
    postern.as_text, postern.as_time, postern.number_at, postern.part_of, postern.id_of, postern.json_headers_of
TO PUBLIC;

CREATE VIEW postern.queue_summaries AS
SELECT postern.as_text(c.vhost) AS vhost, postern.as_text(c.name) AS queue, c.kind AS type, c.is_durable AS durable,
       coalesce(s.messages, 0) AS messages, coalesce(s.bytes, 0) AS bytes, coalesce(s.delayed, 0) AS delayed,
       coalesce(s.dead, 0) AS dead
FROM postern.catalog c
LEFT JOIN LATERAL (SELECT * FROM postern.queue_states WHERE queue_id = c.id ORDER BY version DESC LIMIT 1) s ON true
WHERE c.kind IN ('classic', 'quorum', 'stream');

CREATE VIEW postern.message_contents AS
SELECT postern.as_text(c.vhost) AS vhost, postern.as_text(c.name) AS queue, m.state, m.position,
       postern.id_of(m.properties) AS message_id,
       postern.as_text(postern.part_of(m.properties, 0)) AS exchange,
       postern.as_text(postern.part_of(m.properties, 1)) AS routing_key,
       postern.as_time(postern.number_at(m.properties, 19, 8)) AS published_at,
       postern.as_time(m.appended_at) AS appended_at, postern.as_time(m.due_at) AS due_at,
       postern.as_time(m.expires_at) AS expires_at, m.priority, m.failures, m.dead_reason,
       octet_length(m.body) AS size, postern.json_headers_of(m.properties) AS headers, m.body
FROM postern.catalog c
JOIN (SELECT queue_id, CASE WHEN dead_reason IS NULL THEN 'queued' ELSE 'dead' END AS state,
             seq & ((1::bigint << 55) - 1) AS position, (seq >> 55)::int AS priority, appended_at,
             NULL::bigint AS due_at, expires_at, failures, dead_reason, properties, body
      FROM postern.messages
      UNION ALL
      SELECT queue_id, 'delayed', NULL, NULL, NULL, due_at, expires_at, failures, NULL, properties, body
      FROM postern.delayed) m ON m.queue_id = c.id
WHERE c.kind IN ('classic', 'quorum', 'stream');

CREATE VIEW postern.message_metadata AS
SELECT vhost, queue, state, position, message_id, exchange, routing_key, published_at, appended_at, due_at,
       expires_at, priority, failures, dead_reason, size
FROM postern.message_contents;

CREATE VIEW postern.failed_publish_contents AS
SELECT id, failed_at, reason, postern.as_text(vhost) AS vhost, postern.as_text(queue) AS queue,
       postern.id_of(properties) AS message_id, postern.as_text(postern.part_of(properties, 0)) AS exchange,
       postern.as_text(postern.part_of(properties, 1)) AS routing_key, octet_length(body) AS size,
       postern.json_headers_of(properties) AS headers, body
FROM postern.undelivered;

CREATE VIEW postern.failed_publishes AS
SELECT id, failed_at, reason, vhost, queue, message_id, exchange, routing_key, size
FROM postern.failed_publish_contents;

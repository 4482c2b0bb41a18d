-- One name that the database's encoding cannot hold must not make a whole view fail. It shows as escaped bytes.
CREATE OR REPLACE FUNCTION postern.as_text(utf8 bytea) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN pg_catalog.convert_from(utf8, 'UTF8');
EXCEPTION WHEN data_exception THEN
    RETURN pg_catalog.encode(utf8, 'escape');
END
$$;

-- Text that has no form in UTF-8 comes as it is stored, so that one row cannot make a read of the inbox fail.
CREATE FUNCTION postern.as_bytes(value text) RETURNS bytea LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    IF pg_catalog.getdatabaseencoding() = 'UTF8' THEN
        RETURN pg_catalog.convert_to(value, 'UTF8');
    END IF;
    BEGIN
        RETURN pg_catalog.convert_to(value, 'UTF8');
    EXCEPTION WHEN data_exception THEN
        RETURN pg_catalog.convert_to(value, pg_catalog.getdatabaseencoding());
    END;
END
$$;

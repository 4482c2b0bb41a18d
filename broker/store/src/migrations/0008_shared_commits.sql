-- Whether the caller alone is about to write a fan-out's handoff rows. If another had, this queue would have one.
-- Being volatile, it sees what has been committed since the caller's statement began.
CREATE FUNCTION postern.may_hand_off(queue_id bigint, number bigint, origin bigint)
RETURNS boolean LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    IF NOT pg_catalog.pg_try_advisory_xact_lock(number # origin) THEN
        RETURN false;
    END IF;
    RETURN NOT EXISTS (SELECT FROM postern.handoffs h WHERE h.queue_id = $1 AND h.number = $2 AND h.origin = $3);
END
$$;

REVOKE ALL ON FUNCTION postern.may_hand_off FROM PUBLIC;

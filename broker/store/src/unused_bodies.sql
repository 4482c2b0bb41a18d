-- Looks at about $1 bytes of released bodies, and deletes those that no row refers to. 
-- A reference is only ever made from another, in the statement that deletes that. So a body that has none gets none.
WITH first AS MATERIALIZED (
    SELECT * FROM (SELECT *, sum(bytes_in_parts) OVER (ROWS UNBOUNDED PRECEDING) - bytes_in_parts AS before
                   FROM (SELECT DISTINCT ON (body_origin, body_number) body_origin AS from_origin,
                                body_number AS from_number, bytes_in_parts
                         FROM postern.released_bodies LIMIT 2000) released) sized
    WHERE before < $1
), looked_at AS (
    DELETE FROM postern.released_bodies USING first
    WHERE body_origin = ANY (ARRAY[from_origin]) AND body_number = from_number
), unused AS MATERIALIZED (
    SELECT * FROM first
    WHERE NOT EXISTS (SELECT FROM (SELECT body_origin, body_number FROM postern.messages
                                   UNION ALL SELECT body_origin, body_number FROM postern.delayed
                                   UNION ALL SELECT body_origin, body_number FROM postern.handoffs
                                   UNION ALL SELECT body_origin, body_number FROM postern.dead_letters) holders
                      WHERE body_origin = from_origin AND body_number = from_number OFFSET 0)
)
DELETE FROM postern.body_parts USING unused
WHERE body_origin = ANY (ARRAY[from_origin]) AND body_number = from_number

-- How each action ended, and how many messages it concerned. Null while it is under way, or if its node could not tell.
ALTER TABLE postern.audit ADD outcome text, ADD count bigint, ADD error bytea;

CREATE INDEX audit_by_time ON postern.audit (at);

CREATE OR REPLACE VIEW postern.audit_trail AS
SELECT id, postern.as_time(at) AS at, postern.as_text(actor) AS actor, action, postern.as_text(vhost) AS vhost,
       postern.as_text(object) AS object, postern.as_text(detail) AS detail, postern.as_text(reason) AS reason,
       coalesce(outcome, 'unknown') AS outcome, count, postern.as_text(error) AS error
FROM postern.audit;

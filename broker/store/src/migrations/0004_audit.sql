-- What operators have done. A row is committed before its action begins, and holds no message's contents.
CREATE TABLE postern.audit (
    id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at     bigint NOT NULL,
    action text   NOT NULL,
    actor  bytea  NOT NULL,
    vhost  bytea  NOT NULL,
    object bytea  NOT NULL,
    detail bytea  NOT NULL,
    reason bytea  NOT NULL
);

CREATE VIEW postern.audit_trail AS
SELECT id, postern.as_time(at) AS at, postern.as_text(actor) AS actor, action, postern.as_text(vhost) AS vhost,
       postern.as_text(object) AS object, postern.as_text(detail) AS detail, postern.as_text(reason) AS reason
FROM postern.audit;

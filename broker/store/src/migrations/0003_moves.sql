-- A message that is being moved. The ticket, in MessagePack, says where it returns to if its queue refuses it.
ALTER TABLE postern.handoffs ADD COLUMN move_id bigint, ADD COLUMN ticket bytea;

CREATE INDEX messages_kept_as_dead ON postern.messages (queue_id, seq) WHERE dead_reason IS NOT NULL;

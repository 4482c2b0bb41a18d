# Each test has series that must raise its alert, and near misses that must not.
rule_files:
  - alerts.yml
evaluation_interval: 1m

tests:
  - name: a node that stays down, but not a restart or another job
    interval: 1m
    input_series:
      - { series: 'up{job="postern", instance="down"}', values: 1 0x5 }
      - { series: 'up{job="postern", instance="restarted"}', values: 1 1 0 0 1 1 }
      - { series: 'up{job="haproxy", instance="other"}', values: 0x6 }
    alert_rule_test:
      - { alertname: PosternNodeDown, eval_time: 2m }
      - alertname: PosternNodeDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, job: postern, instance: down }
            exp_annotations:
              summary: "down is down, or still starting. Its log says what it waits for."
              runbook_url: docs/guides/runbook.md#posternnodedown

  - name: no lease on any node, or no node at all, but not an election
    interval: 1m
    input_series:
      - { series: 'postern_cluster_lease_held{job="postern-split", instance="a"}', values: 1 0 0 }
      - { series: 'postern_raft_role{job="postern-split", instance="a", role="leader"}', values: 1 1 1 }
      - { series: 'up{job="postern-split", instance="a"}', values: 1 1 1 }
      - { series: 'postern_cluster_lease_held{job="postern-gone", instance="a"}', values: 1 stale }
      - { series: 'up{job="postern-gone", instance="a"}', values: 1 0 0 }
      - { series: 'postern_cluster_lease_held{job="postern", instance="a"}', values: 1 0 1 }
      - { series: 'postern_cluster_lease_held{job="postern", instance="b"}', values: 1 0 0 }
      - { series: 'up{job="postern", instance="c"}', values: 1 0 0 }
    alert_rule_test:
      - { alertname: PosternNoLeader, eval_time: 1m }
      - alertname: PosternNoLeader
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job: postern-split }
            exp_annotations:
              summary: No node of postern-split has a leader, so no client is served. Bring a majority back.
              runbook_url: docs/guides/runbook.md#posternnoleader
          - exp_labels: { severity: critical, job: postern-gone }
            exp_annotations:
              summary: No node of postern-gone has a leader, so no client is served. Bring a majority back.
              runbook_url: docs/guides/runbook.md#posternnoleader

  - name: one node loses the database and another its lease, and then all lose the database
    interval: 1m
    input_series:
      - { series: 'postern_database_up{job="postern", instance="a"}', values: 0x5 }
      - { series: 'postern_database_up{job="postern", instance="b"}', values: 1 1 1 0 0 }
      - { series: 'postern_database_up{job="postern", instance="c"}', values: 1 1 1 0 0 }
      - { series: 'postern_cluster_lease_held{job="postern", instance="a"}', values: 1x5 }
      - { series: 'postern_cluster_lease_held{job="postern", instance="b"}', values: 0x5 }
      - { series: 'postern_cluster_lease_held{job="postern", instance="c"}', values: 1x5 }
      - { series: 'postern_cluster_queues_unavailable{job="postern", instance="a"}', values: 7x5 }
      - { series: 'postern_cluster_queues_unavailable{job="postern", instance="b"}', values: 7x5 }
      - { series: 'postern_cluster_queues_unavailable{job="postern", instance="c"}', values: 0 0 0 7 7 }
    alert_rule_test:
      - { alertname: PosternNodeCutOff, eval_time: 1m }
      - alertname: PosternNodeCutOff
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, job: postern, instance: a }
            exp_annotations:
              summary: "a cannot reach the database or a majority, though other nodes can."
              runbook_url: docs/guides/runbook.md#posternnodecutoff
          - exp_labels: { severity: warning, job: postern, instance: b }
            exp_annotations:
              summary: "b cannot reach the database or a majority, though other nodes can."
              runbook_url: docs/guides/runbook.md#posternnodecutoff
      - { alertname: PosternDatabaseAway, eval_time: 3m }
      - { alertname: PosternQueuesUnavailable, eval_time: 3m }
      - { alertname: PosternNodeCutOff, eval_time: 4m }
      - alertname: PosternDatabaseAway
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, job: postern }
            exp_annotations:
              summary: "PostgreSQL takes no commits from postern, so publishes and acks wait."
              runbook_url: docs/guides/runbook.md#posterndatabaseaway
      - alertname: PosternQueuesUnavailable
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, job: postern }
            exp_annotations:
              summary: No node serves 7 of the queues of postern.
              runbook_url: docs/guides/runbook.md#posternqueuesunavailable

  - name: a queue that a healthy node cannot load, but not a failover
    interval: 1m
    input_series:
      - { series: 'postern_cluster_queues_unavailable{job="postern", instance="a"}', values: 5 0 1 1 }
      - { series: 'postern_cluster_queues_unavailable{job="postern", instance="b"}', values: 5 0 0 0 }
      - { series: 'postern_cluster_lease_held{job="postern", instance="a"}', values: 1x3 }
      - { series: 'postern_database_up{job="postern", instance="a"}', values: 1x3 }
    alert_rule_test:
      - { alertname: PosternQueuesUnavailable, eval_time: 0m }
      - alertname: PosternQueuesUnavailable
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: postern }
            exp_annotations:
              summary: No node serves 1 of the queues of postern.
              runbook_url: docs/guides/runbook.md#posternqueuesunavailable

  - name: a backlog that grows through a change of owner, but not one that is small, steady or shrinking
    interval: 1m
    input_series:
      - series: postern_queue_messages_ready{job="postern", instance="a", vhost="/", queue="growing"}
        values: 2000+100x7 stale
      - series: postern_queue_messages_ready{job="postern", instance="b", vhost="/", queue="growing"}
        values: _x9 2900+100x11
      - { series: 'postern_queue_messages_ready{job="postern", vhost="/", queue="small"}', values: 0+10x20 }
      - { series: 'postern_queue_messages_ready{job="postern", vhost="/", queue="burst"}', values: 0 9000x20 }
      - { series: 'postern_queue_messages_ready{job="postern", vhost="/", queue="shrinking"}', values: 9000-9x20 }
      - { series: 'postern_queue_messages_ready{job="postern", vhost="/", queue="log"}', values: 2000+9x20 }
      - { series: 'postern_queue_info{job="postern", vhost="/", queue="log", type="stream"}', values: 1x20 }
    alert_rule_test:
      - { alertname: PosternBacklogGrowing, eval_time: 15m }
      - alertname: PosternBacklogGrowing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: postern, vhost: /, queue: growing }
            exp_annotations:
              summary: "growing in / has kept growing, to 4k ready messages."
              runbook_url: docs/guides/runbook.md#posternbackloggrowing

  - name: an old message, even one that a consumer holds, but not a dead letter
    interval: 1m
    input_series:
      - { series: 'postern_queue_oldest_message_age_seconds{job="postern", vhost="/", queue="held"}', values: 0+60x21 }
      - { series: 'postern_queue_oldest_message_age_seconds{job="postern", vhost="/", queue="busy"}', values: 800x21 }
      - { series: 'postern_queue_oldest_message_age_seconds{job="postern", vhost="/", queue="a.dlq"}', values: 999x21 }
      - { series: 'postern_queue_messages_ready{job="postern", vhost="/", queue="held"}', values: 0x21 }
      - { series: 'postern_queue_messages_ready{job="postern", vhost="/", queue="busy"}', values: 5x21 }
      - { series: 'postern_queue_messages_ready{job="postern", vhost="/", queue="a.dlq"}', values: 5x21 }
    alert_rule_test:
      - { alertname: PosternOldMessages, eval_time: 20m }
      - alertname: PosternOldMessages
        eval_time: 21m
        exp_alerts:
          - exp_labels: { severity: warning, job: postern, vhost: /, queue: held }
            exp_annotations:
              summary: A message in held in / is unsettled after 21m 0s.
              runbook_url: docs/guides/runbook.md#posternoldmessages

  - name: messages that nobody takes, but not a queue that is empty, consumed or polled
    interval: 1m
    input_series:
      - { series: 'postern_queue_messages_ready{job="postern", vhost="/", queue="left"}', values: 3x12 }
      - { series: 'postern_queue_consumers{job="postern", vhost="/", queue="left"}', values: 0x12 }
      - { series: 'postern_queue_delivered_total{job="postern", vhost="/", queue="left"}', values: 9x12 }
      - { series: 'postern_queue_messages_ready{job="postern", vhost="/", queue="empty"}', values: 0x12 }
      - { series: 'postern_queue_messages_ready{job="postern", vhost="shop", queue="left"}', values: 3x12 }
      - { series: 'postern_queue_consumers{job="postern", vhost="shop", queue="left"}', values: 1x12 }
      - { series: 'postern_queue_messages_ready{job="postern", vhost="/", queue="polled"}', values: 3x12 }
      - { series: 'postern_queue_consumers{job="postern", vhost="/", queue="polled"}', values: 0x12 }
      - { series: 'postern_queue_delivered_total{job="postern", vhost="/", queue="polled"}', values: 0+1x12 }
    alert_rule_test:
      - { alertname: PosternNoConsumers, eval_time: 9m }
      - alertname: PosternNoConsumers
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, job: postern, vhost: /, queue: left }
            exp_annotations:
              summary: "Nobody consumes left in /, which has 3 ready."
              runbook_url: docs/guides/runbook.md#posternnoconsumers

  - name: dead letters that are new or still kept, but not a counter that starts again
    interval: 1m
    input_series:
      - { series: 'postern_queue_dead_lettered_total{job="postern", vhost="/", queue="new"}', values: 0 1x20 }
      - { series: 'postern_queue_dead_lettered_total{job="postern", vhost="/", queue="restarted"}', values: 4 0x20 }
      - { series: 'postern_queue_messages_dead{job="postern", vhost="/", queue="kept"}', values: 0 0 2x20 }
    alert_rule_test:
      - alertname: PosternDeadLetters
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, job: postern, vhost: /, queue: new }
            exp_annotations:
              summary: "new in / has dead-lettered messages lately, or keeps some as dead."
              runbook_url: docs/guides/runbook.md#posterndeadletters
      - alertname: PosternDeadLetters
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: postern, vhost: /, queue: kept }
            exp_annotations:
              summary: "kept in / has dead-lettered messages lately, or keeps some as dead."
              runbook_url: docs/guides/runbook.md#posterndeadletters

  - name: Celery's delay queues hold, age and dead-letter tasks by design, unlike a queue with a similar name
    interval: 1m
    input_series:
      - { series: 'postern_queue_messages_ready{job="postern", vhost="/", queue="celery_delayed_12"}', values: 2000+100x20 }
      - { series: 'postern_queue_oldest_message_age_seconds{job="postern", vhost="/", queue="celery_delayed_12"}', values: 1200x20 }
      - { series: 'postern_queue_dead_lettered_total{job="postern", vhost="/", queue="celery_delayed_12"}', values: 0+5x20 }
      - { series: 'postern_queue_messages_ready{job="postern", vhost="/", queue="shop_celery_delayed_12"}', values: 2000+100x20 }
      - { series: 'postern_queue_oldest_message_age_seconds{job="postern", vhost="/", queue="shop_celery_delayed_12"}', values: 1200x20 }
      - { series: 'postern_queue_dead_lettered_total{job="postern", vhost="/", queue="shop_celery_delayed_12"}', values: 0+5x20 }
      - { series: 'postern_queue_messages_ready{job="postern", vhost="/", queue="celery_delayed_mail"}', values: 2000+100x20 }
      - { series: 'postern_queue_oldest_message_age_seconds{job="postern", vhost="/", queue="celery_delayed_mail"}', values: 1200x20 }
      - { series: 'postern_queue_dead_lettered_total{job="postern", vhost="/", queue="celery_delayed_mail"}', values: 0+5x20 }
    alert_rule_test:
      - alertname: PosternBacklogGrowing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: postern, vhost: /, queue: celery_delayed_mail }
            exp_annotations:
              summary: "celery_delayed_mail in / has kept growing, to 4k ready messages."
              runbook_url: docs/guides/runbook.md#posternbackloggrowing
      - alertname: PosternOldMessages
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: postern, vhost: /, queue: celery_delayed_mail }
            exp_annotations:
              summary: "A message in celery_delayed_mail in / is unsettled after 20m 0s."
              runbook_url: docs/guides/runbook.md#posternoldmessages
      - alertname: PosternNoConsumers
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: postern, vhost: /, queue: celery_delayed_mail }
            exp_annotations:
              summary: "Nobody consumes celery_delayed_mail in /, which has 4k ready."
              runbook_url: docs/guides/runbook.md#posternnoconsumers
      - alertname: PosternDeadLetters
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: postern, vhost: /, queue: celery_delayed_mail }
            exp_annotations:
              summary: "celery_delayed_mail in / has dead-lettered messages lately, or keeps some as dead."
              runbook_url: docs/guides/runbook.md#posterndeadletters

  - name: a dead letter that was dropped lately, but not long ago or before a restart
    interval: 1m
    input_series:
      - { series: 'postern_dead_letters_dropped_total{job="postern", instance="a", reason="unroutable"}', values: 0 0 1x20 }
      - { series: 'postern_dead_letters_dropped_total{job="postern", instance="b", reason="unroutable"}', values: 0x22 }
      - { series: 'postern_dead_letters_dropped_total{job="postern", instance="b", reason="cycle"}', values: 4 0x21 }
    alert_rule_test:
      - { alertname: PosternDeadLettersDropped, eval_time: 1m }
      - alertname: PosternDeadLettersDropped
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, job: postern, reason: unroutable }
            exp_annotations:
              summary: "postern has dropped dead letters that no queue could take (unroutable)."
              runbook_url: docs/guides/runbook.md#posterndeadlettersdropped
      - { alertname: PosternDeadLettersDropped, eval_time: 20m }

  - name: a schema that is large for no reason, but not one that holds a backlog
    interval: 1m
    input_series:
      - { series: 'postern_database_schema_bytes{job="empty", instance="a"}', values: 2e9x31 }
      - { series: 'postern_database_schema_bytes{job="backlog", instance="a"}', values: 2e9x31 }
      - { series: 'postern_queue_bytes{job="backlog", queue="q"}', values: 1e9x31 }
      - { series: 'postern_queue_messages_ready{job="backlog", queue="q"}', values: 4e6x31 }
      - { series: 'postern_queue_messages_unacked{job="backlog", queue="q"}', values: 0x31 }
      - { series: 'postern_queue_messages_delayed{job="backlog", queue="q"}', values: 0x31 }
      - { series: 'postern_queue_messages_dead{job="backlog", queue="q"}', values: 0x31 }
    alert_rule_test:
      - { alertname: PosternSchemaBloated, eval_time: 29m }
      - alertname: PosternSchemaBloated
        eval_time: 31m
        exp_alerts:
          - exp_labels: { severity: warning, job: empty }
            exp_annotations:
              summary: "The schema of empty takes 2GB, far more than its messages need."
              runbook_url: docs/guides/runbook.md#posternschemabloated

  - name: a snapshot grows old, and the server runs out of sessions
    interval: 1m
    input_series:
      - { series: 'postern_database_oldest_snapshot_age_seconds{job="postern", instance="a"}', values: 3480+60x8 }
      - { series: 'postern_database_server_sessions{job="postern", instance="a"}', values: 50 50 95x8 }
      - { series: 'postern_database_server_sessions_limit{job="postern", instance="a"}', values: 100x10 }
    alert_rule_test:
      - { alertname: PosternOldSnapshot, eval_time: 2m }
      - alertname: PosternOldSnapshot
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, job: postern }
            exp_annotations:
              summary: "A transaction or a standby has held back vacuum in the database of postern for 1h 1m 0s."
              runbook_url: docs/guides/runbook.md#posternoldsnapshot
      - { alertname: PosternDatabaseSessionsScarce, eval_time: 6m }
      - alertname: PosternDatabaseSessionsScarce
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, job: postern }
            exp_annotations:
              summary: "The database of postern has 95% of its sessions in use, so a node may be unable to connect."
              runbook_url: docs/guides/runbook.md#posterndatabasesessionsscarce

  - name: the outbox stalls and has failures, but a long transaction that commits is no stall
    interval: 1m
    input_series:
      - { series: 'postern_outbox_oldest_age_seconds{job="postern", instance="a"}', values: 0 900 0 0+60x5 }
      - { series: 'postern_outbox_failed{job="postern", instance="a"}', values: 0 0 3 3 0x4 }
    alert_rule_test:
      - { alertname: PosternOutboxStalled, eval_time: 3m }
      - { alertname: PosternOutboxStalled, eval_time: 6m }
      - alertname: PosternOutboxStalled
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, job: postern }
            exp_annotations:
              summary: "A publish from SQL has waited 5m 0s for postern to route it."
              runbook_url: docs/guides/runbook.md#posternoutboxstalled
      - { alertname: PosternOutboxFailures, eval_time: 1m }
      - alertname: PosternOutboxFailures
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, job: postern }
            exp_annotations:
              summary: "Failed publishes in postern: 3. List them with `postern outbox failed`."
              runbook_url: docs/guides/runbook.md#posternoutboxfailures
      - { alertname: PosternOutboxFailures, eval_time: 5m }

  - name: a webhook keeps failing, and another recovers
    interval: 1m
    input_series:
      - { series: 'postern_webhook_failures{job="postern", vhost="/", queue="down"}', values: 0+60x12 }
      - { series: 'postern_webhook_failures{job="postern", vhost="/", queue="back"}', values: 0+60x8 0x4 }
    alert_rule_test:
      - { alertname: PosternWebhookFailing, eval_time: 10m }
      - alertname: PosternWebhookFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, job: postern, vhost: /, queue: down }
            exp_annotations:
              summary: "The last 720 calls of down in / have failed. `postern webhooks list` has the cause."
              runbook_url: docs/guides/runbook.md#posternwebhookfailing

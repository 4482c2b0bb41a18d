# Each cluster is one job, whose name starts with "postern". To test: promtool test rules alerts.test.yml
# Each runbook_url is a path in the manual. docs/deployment.md says how to point them at your own copy.
groups:
  - name: postern-cluster
    rules:
      - alert: PosternNodeDown
        expr: up{job=~"postern.*"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is down, or still starting. Its log says what it waits for."
          runbook_url: docs/guides/runbook.md#posternnodedown

      # By leases, since a leader that is cut off still calls itself leader. A silent node counts as having none.
      - alert: PosternNoLeader
        expr: max by (job) (postern_cluster_lease_held or 0 * up{job=~"postern.*"}) == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "No node of {{ $labels.job }} has a leader, so no client is served. Bring a majority back."
          runbook_url: docs/guides/runbook.md#posternnoleader

      - alert: PosternDatabaseAway
        expr: max by (job) (postern_database_up) == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "PostgreSQL takes no commits from {{ $labels.job }}, so publishes and acks wait."
          runbook_url: docs/guides/runbook.md#posterndatabaseaway

      - alert: PosternNodeCutOff
        expr: |
          postern_cluster_lease_held * postern_database_up == 0
          and on (job) postern_cluster_lease_held * postern_database_up == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach the database or a majority, though other nodes can."
          runbook_url: docs/guides/runbook.md#posternnodecutoff

      # A node that is cut off counts every queue, so it is believed only if all nodes agree.
      - alert: PosternQueuesUnavailable
        expr: |
          max by (job) (postern_cluster_queues_unavailable * postern_cluster_lease_held * postern_database_up) > 0
          or min by (job) (postern_cluster_queues_unavailable) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No node serves {{ $value }} of the queues of {{ $labels.job }}."
          runbook_url: docs/guides/runbook.md#posternqueuesunavailable

  - name: postern-database
    rules:
      # A stored message takes about 200 bytes beside its body.
      - alert: PosternSchemaBloated
        expr: |
          max by (job) (postern_database_schema_bytes) > 1e9 + 3 * (
            sum by (job) (
              postern_queue_bytes
              + 200 * (postern_queue_messages_ready + postern_queue_messages_unacked)
              + 1000 * (postern_queue_messages_delayed + postern_queue_messages_dead)
            )
            or 0 * max by (job) (postern_database_schema_bytes)
          )
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The schema of {{ $labels.job }} takes {{ $value | humanize }}B, far more than its messages need."
          runbook_url: docs/guides/runbook.md#posternschemabloated

      - alert: PosternOldSnapshot
        expr: max by (job) (postern_database_oldest_snapshot_age_seconds) > 3600
        labels: { severity: warning }
        annotations:
          summary: "A transaction or a standby has held back vacuum in the database of {{ $labels.job }} for {{ $value | humanizeDuration }}."
          runbook_url: docs/guides/runbook.md#posternoldsnapshot

      - alert: PosternDatabaseSessionsScarce
        expr: max by (job) (postern_database_server_sessions / postern_database_server_sessions_limit) > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The database of {{ $labels.job }} has {{ $value | humanizePercentage }} of its sessions in use, so a node may be unable to connect."
          runbook_url: docs/guides/runbook.md#posterndatabasesessionsscarce

  - name: postern-outbox
    rules:
      # The age counts from the call, so a long transaction's messages are old for a moment when it commits.
      - alert: PosternOutboxStalled
        expr: max by (job) (postern_outbox_oldest_age_seconds) > 60
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "A publish from SQL has waited {{ $value | humanizeDuration }} for {{ $labels.job }} to route it."
          runbook_url: docs/guides/runbook.md#posternoutboxstalled

      - alert: PosternOutboxFailures
        expr: max by (job) (postern_outbox_failed) > 0
        labels: { severity: warning }
        annotations:
          summary: "Failed publishes in {{ $labels.job }}: {{ $value | humanize }}. List them with `postern outbox failed`."
          runbook_url: docs/guides/runbook.md#posternoutboxfailures

  - name: postern-webhooks
    rules:
      - alert: PosternWebhookFailing
        expr: max by (job, vhost, queue) (last_over_time(postern_webhook_failures[2m])) >= 5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The last {{ $value }} calls of {{ $labels.queue }} in {{ $labels.vhost }} have failed. `postern webhooks list` has the cause."
          runbook_url: docs/guides/runbook.md#posternwebhookfailing

  - name: postern-queues
    rules:
      # The queues that the next three alerts watch. Add to the pattern whatever else is meant to hold messages.
      # Celery parks a delayed task in celery_delayed_N, with no consumer, until it expires into the next queue.
      - record: queue:postern_backlog:max
        expr: |
          max by (job, vhost, queue) (postern_queue_messages_ready{queue!~".*[.]dlq|(.*_)?celery_delayed_[0-9]+"})
          unless on (job, vhost, queue) postern_queue_info{type="stream"}

      # A queue has no series between owners. last_over_time keeps that from restarting an alert's wait.
      - alert: PosternBacklogGrowing
        expr: last_over_time(queue:postern_backlog:max[2m]) > 1000 and deriv(queue:postern_backlog:max[10m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.queue }} in {{ $labels.vhost }} has kept growing, to {{ $value | humanize }} ready messages."
          runbook_url: docs/guides/runbook.md#posternbackloggrowing

      - alert: PosternOldMessages
        expr: |
          max by (job, vhost, queue) (last_over_time(postern_queue_oldest_message_age_seconds[2m])) > 900
          and last_over_time(queue:postern_backlog:max[2m])
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A message in {{ $labels.queue }} in {{ $labels.vhost }} is unsettled after {{ $value | humanizeDuration }}."
          runbook_url: docs/guides/runbook.md#posternoldmessages

      # A client that polls is seldom a consumer at the moment of a scrape, so deliveries count too.
      - alert: PosternNoConsumers
        expr: |
          last_over_time(queue:postern_backlog:max[2m]) > 0
          unless on (job, vhost, queue) max_over_time(postern_queue_consumers[2m]) > 0
          unless on (job, vhost, queue) rate(postern_queue_delivered_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Nobody consumes {{ $labels.queue }} in {{ $labels.vhost }}, which has {{ $value | humanize }} ready."
          runbook_url: docs/guides/runbook.md#posternnoconsumers

      # Dead-lettering is how Celery's delay queues pass a task on.
      - alert: PosternDeadLetters
        expr: |
          sum by (job, vhost, queue) (increase(postern_queue_dead_lettered_total{queue!~"(.*_)?celery_delayed_[0-9]+"}[15m])) > 0
          or max by (job, vhost, queue) (last_over_time(postern_queue_messages_dead[2m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.queue }} in {{ $labels.vhost }} has dead-lettered messages lately, or keeps some as dead."
          runbook_url: docs/guides/runbook.md#posterndeadletters

      - alert: PosternDeadLettersDropped
        expr: sum by (job, reason) (increase(postern_dead_letters_dropped_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} has dropped dead letters that no queue could take ({{ $labels.reason }})."
          runbook_url: docs/guides/runbook.md#posterndeadlettersdropped

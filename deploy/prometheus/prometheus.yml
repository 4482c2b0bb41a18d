global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # Every node, and not the load balancer: only a queue's owner exports it.
  - job_name: postern
    static_configs:
      - targets: ["postern-1:15692", "postern-2:15692", "postern-3:15692"]

  - job_name: haproxy
    static_configs:
      - targets: ["haproxy:8405"]

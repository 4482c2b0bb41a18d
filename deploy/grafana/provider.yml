apiVersion: 1
providers:
  - name: postern
    type: file
    options: { path: /etc/grafana/dashboards }

apiVersion: 1
datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    # Must equal the scrape interval, from which Grafana works out the window of a rate.
    jsonData: { timeInterval: 15s }

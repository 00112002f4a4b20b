apiVersion: 1
providers:
  - name: racksense
    folder: racksense
    type: file
    options:
      path: /etc/grafana/dashboards

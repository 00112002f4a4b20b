apiVersion: 1
datasources:
  - name: racksense
    uid: racksense
    type: grafana-clickhouse-datasource
    isDefault: true
    jsonData:
      host: clickhouse
      port: 9000
      protocol: native
      username: grafana
      defaultDatabase: racksense
    secureJsonData:
      password: $CLICKHOUSE_READER_PASSWORD

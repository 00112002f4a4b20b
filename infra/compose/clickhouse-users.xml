<!-- Grafana sends whatever SQL its users write, so its account can only read the history. -->
<clickhouse>
  <users>
    <grafana>
      <password from_env="CLICKHOUSE_READER_PASSWORD"/>
      <networks><ip>::/0</ip></networks>
      <profile>default</profile>
      <grants><query>GRANT SELECT ON racksense.*</query></grants>
    </grafana>
  </users>
</clickhouse>

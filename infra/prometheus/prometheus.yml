# For roles on Prometheus's own machine, with the ports of docs/reference/monitoring.md.
# The alerts need the job's name and the label `role`, which `up` would otherwise lack.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: racksense
    honor_labels: true
    static_configs:
      - { targets: ["127.0.0.1:8471"], labels: { role: agent } }
      - { targets: ["127.0.0.1:8472"], labels: { role: worker } }
      - { targets: ["127.0.0.1:8473"], labels: { role: history } }
      - { targets: ["127.0.0.1:8474"], labels: { role: tickets } }
      - { targets: ["127.0.0.1:8475"], labels: { role: actuator } }

# The baseline's rules. baseline.py has the grouping and the inhibitions.
# A wider alert counts the narrower ones while they are still pending, and fires first, so that it inhibits them.
groups:
  - name: fleet
    rules:
      # GPUs and hosts
      - alert: GpuHot
        expr: gpu_celsius >= 85
        for: 3m
        labels: {cause: gpu_overheat, culprit: "gpu/{{ $labels.gpu }}"}
      - alert: GpuVeryHot
        expr: gpu_celsius >= 90
        for: 3m
        labels: {cause: gpu_overheat, culprit: "gpu/{{ $labels.gpu }}"}
      - alert: GpuCorrectableErrors
        expr: increase(gpu_ecc_sbe[1h]) >= 100 and gpu_ecc_sbe >= 100  # a reset ends it
        labels: {cause: gpu_memory, culprit: "gpu/{{ $labels.gpu }}"}
      - alert: GpuDoubleBitError
        expr: gpu_ecc_dbe > 0
        labels: {cause: gpu_memory, culprit: "gpu/{{ $labels.gpu }}"}
      - alert: GpuUnreadable
        expr: gpu_unreadable == 1
        labels: {cause: gpu_lost, culprit: "gpu/{{ $labels.gpu }}"}
      - alert: GpuXid
        expr: gpu_xid{code=~"46|48|62|64|79|95|109|110|119|120|136|140|143|155|156|158"} == 1
        labels: {cause: gpu_fault, culprit: "gpu/{{ $labels.gpu }}"}
      - alert: GpuNvlinksDown
        expr: gpu_nvlinks_up < 18
        for: 1m
        labels: {cause: gpu_fault, culprit: "gpu/{{ $labels.gpu }}"}
      - alert: RackNvlinksDown
        expr: count by (rack) (ALERTS{alertname="GpuNvlinksDown"}) >= 8
        labels: {cause: nvlink_domain, culprit: "rack/{{ $labels.rack }}"}
      - alert: SwitchTrayFailed
        expr: chassis_failed == 1
        labels: {cause: nvlink_domain, culprit: "rack/{{ $labels.rack }}"}
      - alert: HostDown
        expr: up{job="host"} == 0
        for: 1m
        labels: {cause: host_silent, culprit: "host/{{ $labels.host }}"}
      - alert: HostUnheard  # It only inhibits, and goes to no receiver.
        expr: up{job="host"} == 0
      - alert: RackDown
        expr: count by (rack) (ALERTS{alertname="HostDown"}) >= 3
        for: 30s
        labels: {cause: host_silent, culprit: "rack/{{ $labels.rack }}"}
      - alert: ClusterDown
        expr: count(ALERTS{alertname="HostDown"}) >= 8
        for: 30s
        labels: {cause: host_silent, culprit: cluster/c1}
      # Cooling
      - alert: HostHot
        expr: count by (host, rack) (ALERTS{alertname="GpuHot"}) >= 3
        for: 150s
        labels: {cause: cooling, culprit: "host/{{ $labels.host }}"}
      - alert: RackHot
        expr: count by (rack) (ALERTS{alertname="HostHot"}) >= 3
        for: 1m
        labels: {cause: cooling, culprit: "rack/{{ $labels.rack }}"}
      - alert: RackInletHot
        expr: max by (rack) (inlet_celsius) > 35
        for: 2m
        labels: {cause: cooling, culprit: "rack/{{ $labels.rack }}"}
      - alert: ClusterHot
        expr: count(count by (rack) (ALERTS{alertname=~"RackHot|RackInletHot"})) >= 3
        labels: {cause: cooling, culprit: cluster/c1}
      - alert: FanFailed
        expr: fan_failed == 1
        labels: {cause: fan, culprit: "host/{{ $labels.host }}"}
      - alert: Leak
        expr: max_over_time(leak_detector_failed[3m]) == 1  # held while its host boots
        labels: {cause: leak, culprit: "host/{{ $labels.host }}"}
      # Power
      - alert: BreakerTripped
        expr: max_over_time(bank_tripped[3m]) == 1  # held while its hosts boot
        labels: {cause: breaker_trip, culprit: "breaker/{{ $labels.breaker }}"}
      - alert: BankDead
        expr: min_over_time(bank_amps[3m]) == 0 and max_over_time(bank_amps[20m]) > 1 unless bank_tripped
        labels: {cause: breaker_trip, culprit: "breaker/{{ $labels.breaker }}"}
      - alert: BankOverloaded
        expr: bank_amps / bank_rated_amps > 0.8
        for: 5m
        labels: {cause: breaker_overload, culprit: "breaker/{{ $labels.breaker }}"}
      - alert: SupplyFailed
        expr: power_supply_failed == 1
        for: 30s
        labels: {cause: power_supply, culprit: "host/{{ $labels.host }}"}
      - alert: HostPowerBrake
        expr: max by (host, circuit) (gpu_power_brake == 1)
        for: 1m
        labels: {cause: power_brake, culprit: "host/{{ $labels.host }}"}
      - alert: PduUnreachable
        expr: up{job="pdu"} == 0
        for: 5m
        labels: {cause: telemetry_lost, culprit: "pdu/{{ $labels.pdu }}"}
      # Fabric
      - alert: NicDown
        expr: nic_link_up == 0
        for: 1m
        labels: {cause: link, culprit: "nic/{{ $labels.nic }}"}
      - alert: LeafLinksDown
        expr: count by (leaf) (ALERTS{alertname="NicDown"}) >= 3
        for: 30s
        labels: {cause: link, culprit: "leaf/{{ $labels.leaf }}"}
      - alert: NicFlapping
        expr: increase(nic_link_downs[5m]) >= 3
        labels: {cause: link, culprit: "nic/{{ $labels.nic }}"}
      - alert: NicErrors
        expr: rate(nic_link_errors[2m]) > 2
        for: 2m
        labels: {cause: link, culprit: "nic/{{ $labels.nic }}"}
      - alert: NicPauseFlood
        expr: rate(nic_pause_frames_sent[2m]) > 100
        for: 2m
        labels: {cause: congestion, culprit: "nic/{{ $labels.nic }}"}
      - alert: NicPaused
        expr: irate(nic_pause_received_us[3m]) / 1e6 > 0.02
        for: 150s
        labels: {cause: congestion, culprit: "nic/{{ $labels.nic }}"}
      - alert: LeafCongested
        expr: count by (leaf) (ALERTS{alertname="NicPaused"}) >= 3
        for: 2m
        labels: {cause: congestion, culprit: "leaf/{{ $labels.leaf }}"}
      - alert: SpineCongested
        expr: avg by (spine) (irate(spine_pause_frames_sent[3m]) > bool 100) > 0.5
        for: 90s
        labels: {cause: congestion, culprit: "spine/{{ $labels.spine }}"}
      - alert: NicReordering
        expr: irate(nic_out_of_sequence[3m]) > 15
        for: 150s
        labels: {cause: load_balancing, culprit: "nic/{{ $labels.nic }}"}
      - alert: LeafReordering
        expr: count by (leaf) (ALERTS{alertname="NicReordering"}) >= 3
        for: 2m
        labels: {cause: load_balancing, culprit: "leaf/{{ $labels.leaf }}"}
      - alert: UplinksUneven
        expr: max by (leaf) (rate(uplink_sent_bytes[2m])) > 1.5 * (avg by (leaf) (rate(uplink_sent_bytes[2m])) > 1e6)
        for: 4m
        labels: {cause: load_balancing, culprit: "leaf/{{ $labels.leaf }}"}
      - alert: UplinkBgpDown
        expr: bgp_established == 0
        for: 1m
        labels: {cause: link, culprit: "leaf/{{ $labels.leaf }}"}
      - alert: LeafUnreachable
        expr: up{job="leaf"} == 0
        for: 5m
        labels: {cause: telemetry_lost, culprit: "leaf/{{ $labels.leaf }}"}
      - alert: SpineUnreachable
        expr: up{job="spine"} == 0
        for: 5m
        labels: {cause: telemetry_lost, culprit: "spine/{{ $labels.spine }}"}
      - alert: Miscabled
        expr: port_miscabled == 1
        for: 30s
        labels: {cause: miscabling, culprit: "host/{{ $labels.host }}"}

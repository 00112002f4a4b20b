apiVersion: v1
kind: Namespace
metadata:
  name: racksense-agent
  labels: { pod-security.kubernetes.io/enforce: privileged }

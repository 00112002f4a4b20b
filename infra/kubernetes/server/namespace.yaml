apiVersion: v1
kind: Namespace
metadata:
  name: racksense
  labels: { pod-security.kubernetes.io/enforce: restricted }

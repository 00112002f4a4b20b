apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: racksense
resources: [namespace.yaml, worker.yaml, history.yaml, tickets.yaml, actuator.yaml]
images:
  - { name: racksense, newName: registry.example.com/racksense, newTag: 0.1.0 }
# Its name holds a hash of the file, so a new config restarts the pods.
configMapGenerator:
  - { name: racksense, files: [racksense.toml] }

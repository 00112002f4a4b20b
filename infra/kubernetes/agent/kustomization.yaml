apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: racksense-agent
resources: [namespace.yaml, agent.yaml]
images:
  - { name: racksense-agent, newName: registry.example.com/racksense-agent, newTag: 0.1.0 }
# Its name holds a hash of the file, so a new config restarts the pods.
configMapGenerator:
  - { name: racksense, files: [racksense.toml] }

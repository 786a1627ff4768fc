# The whole of Foreshock, watching the cluster that it runs in. docs/kubernetes.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: foreshock

resources:
  - rbac.yaml
  - network.yaml
  - kafka.yaml
  - postgres.yaml
  - foreshock.yaml

images:
  - name: foreshock
    newName: registry.example/foreshock # yours, built from the Dockerfile
    newTag: latest

configMapGenerator:
  - name: settings
    literals:
      - FORESHOCK_KAFKA=kafka:9092
      - FORESHOCK_DATABASE_URL=postgresql://foreshock@postgres:5432/foreshock
      - FORESHOCK_PROBE_ADDRESS=0.0.0.0:9464
      - FORESHOCK_CONSOLE_ADDRESS=0.0.0.0:8080
      - FORESHOCK_CONSOLE_URL=http://127.0.0.1:8080 # where people reach it: here, through a port-forward
      - FORESHOCK_RETENTION_DAYS=14

patches:
  - path: common.yaml
    target:
      kind: Deployment

# Kafka has no login here, so only this namespace may reach it, or PostgreSQL.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: stores
spec:
  podSelector:
    matchExpressions:
      - { key: app.kubernetes.io/name, operator: In, values: [kafka, postgres] }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}

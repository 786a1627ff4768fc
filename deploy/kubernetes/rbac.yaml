# All that the collector may do. It can be applied by itself, for a collector that runs elsewhere.
apiVersion: v1
kind: Namespace
metadata:
  name: foreshock
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: collector
  namespace: foreshock
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: foreshock-collector
rules:
  - apiGroups: [""]
    resources: [pods, nodes] # nodes are optional
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets] # to find a pod's Deployment
    verbs: [get, list]
  - apiGroups: [batch]
    resources: [jobs] # to find a pod's CronJob
    verbs: [get, list]
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: foreshock-collector
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: foreshock-collector
subjects:
  - kind: ServiceAccount
    name: collector
    namespace: foreshock

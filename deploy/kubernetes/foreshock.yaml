# Foreshock's own processes. common.yaml adds their image, settings, probes and limits on privilege.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: collector
spec:
  strategy: { type: Recreate } # a second collector would take over from the first
  selector:
    matchLabels: { app.kubernetes.io/name: collector }
  template:
    metadata:
      labels: { app.kubernetes.io/name: collector, app.kubernetes.io/part-of: foreshock }
    spec:
      serviceAccountName: collector
      containers:
        - name: foreshock
          args: [watch, kubernetes, --alone, --cluster, kubernetes]
          ports: [{ name: http, containerPort: 9464 }]
          readinessProbe: { httpGet: { path: /readyz, port: http }, timeoutSeconds: 10 }
          resources: { requests: { cpu: 200m, memory: 512Mi }, limits: { memory: 2Gi } }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: intake
spec:
  strategy: { type: Recreate } # a new one stands by, and is not ready, while the old one works
  selector:
    matchLabels: { app.kubernetes.io/name: intake }
  template:
    metadata:
      labels: { app.kubernetes.io/name: intake, app.kubernetes.io/part-of: foreshock }
    spec:
      automountServiceAccountToken: false
      containers:
        - name: foreshock
          args: [intake]
          ports: [{ name: http, containerPort: 9464 }]
          readinessProbe: { httpGet: { path: /readyz, port: http }, timeoutSeconds: 10 }
          resources: { requests: { cpu: 200m, memory: 1Gi }, limits: { memory: 4Gi } }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 1 # up to 4, the number of partitions
  selector:
    matchLabels: { app.kubernetes.io/name: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: worker, app.kubernetes.io/part-of: foreshock }
    spec:
      automountServiceAccountToken: false
      containers:
        - name: foreshock
          args: [worker]
          ports: [{ name: http, containerPort: 9464 }]
          readinessProbe: { httpGet: { path: /readyz, port: http }, timeoutSeconds: 10 }
          resources: { requests: { cpu: 500m, memory: 1536Mi }, limits: { memory: 4Gi } }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notify
spec:
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: notify }
  template:
    metadata:
      labels: { app.kubernetes.io/name: notify, app.kubernetes.io/part-of: foreshock }
    spec:
      automountServiceAccountToken: false
      containers:
        - name: foreshock
          args: [notify, --optional]
          env:
            - name: FORESHOCK_ALERTMANAGER
              valueFrom:
                secretKeyRef: { name: foreshock, key: alertmanager, optional: true }
            - name: FORESHOCK_WEBHOOK
              valueFrom:
                secretKeyRef: { name: foreshock, key: webhook, optional: true }
            - name: FORESHOCK_SLACK
              valueFrom:
                secretKeyRef: { name: foreshock, key: slack, optional: true }
          ports: [{ name: http, containerPort: 9464 }]
          readinessProbe: { httpGet: { path: /readyz, port: http }, timeoutSeconds: 10 }
          resources: { requests: { cpu: 50m, memory: 256Mi }, limits: { memory: 1Gi } }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: console
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: console }
  template:
    metadata:
      labels: { app.kubernetes.io/name: console, app.kubernetes.io/part-of: foreshock }
    spec:
      automountServiceAccountToken: false
      containers:
        - name: foreshock
          args: [console]
          env:
            - name: FORESHOCK_CONSOLE_TOKEN
              valueFrom:
                secretKeyRef: { name: foreshock, key: console-token }
          ports: [{ name: http, containerPort: 8080 }]
          readinessProbe: { httpGet: { path: /healthz, port: http }, timeoutSeconds: 10 }
          resources: { requests: { cpu: 50m, memory: 256Mi }, limits: { memory: 1Gi } }
---
apiVersion: v1
kind: Service
metadata:
  name: console
spec:
  selector: { app.kubernetes.io/name: console }
  ports: [{ name: http, port: 8080 }]

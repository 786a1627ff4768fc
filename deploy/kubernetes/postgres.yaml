# One node, with no backup. To use your own, remove this file and set FORESHOCK_DATABASE_URL.
apiVersion: v1
kind: Service
metadata:
  name: postgres
spec:
  selector: { app.kubernetes.io/name: postgres }
  ports: [{ name: postgres, port: 5432 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
spec:
  serviceName: postgres
  selector:
    matchLabels: { app.kubernetes.io/name: postgres }
  template:
    metadata:
      labels: { app.kubernetes.io/name: postgres, app.kubernetes.io/part-of: foreshock }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: postgres
          image: postgres:18
          args: [postgres, -c, shared_buffers=512MB, -c, max_wal_size=4GB, -c, max_locks_per_transaction=1024, -c, jit=off]
          env:
            - { name: POSTGRES_USER, value: foreshock }
            - { name: POSTGRES_DB, value: foreshock }
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: { name: foreshock, key: postgres-password }
          ports: [{ name: postgres, containerPort: 5432 }]
          readinessProbe: # there is no liveness probe, which could cut a long recovery short
            exec: { command: [pg_isready, --host, 127.0.0.1, --username, foreshock] }
            timeoutSeconds: 5
          resources: { requests: { cpu: 200m, memory: 1Gi }, limits: { memory: 4Gi } }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/postgresql }
            - { name: shared-memory, mountPath: /dev/shm }
      volumes:
        - { name: shared-memory, emptyDir: { medium: Memory, sizeLimit: 512Mi } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 50Gi } }

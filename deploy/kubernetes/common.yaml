# What the Deployments of foreshock.yaml share.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      enableServiceLinks: false
      shareProcessNamespace: true # the pause container then reaps the processes that ours start
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: foreshock
          image: foreshock
          envFrom:
            - configMapRef: { name: settings }
          env:
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: { name: foreshock, key: postgres-password }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: home, mountPath: /home/foreshock }
            - { name: tmp, mountPath: /tmp }
          startupProbe: # it answers once Kafka and PostgreSQL do
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
      volumes:
        - { name: home, emptyDir: {} }
        - { name: tmp, emptyDir: {} }

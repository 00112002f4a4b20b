apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 2 # up to kafka.detector_partitions
  selector:
    matchLabels: { app.kubernetes.io/name: racksense, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: racksense, app.kubernetes.io/component: worker }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: racksense
          args: [worker]
          env:
            - { name: RACKSENSE_CONFIG, value: /etc/racksense/racksense.toml }
          envFrom:
            - secretRef: { name: kafka }
          ports:
            - { name: metrics, containerPort: 8472 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          resources:
            requests: { cpu: 500m, memory: 1Gi }
          readinessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          # Ten minutes of patience, because an outage of Kafka can fail it too.
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 30
            timeoutSeconds: 5
            failureThreshold: 20
          volumeMounts:
            - { name: config, mountPath: /etc/racksense, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: racksense } }
        - { name: tmp, emptyDir: {} }

# Three independent nodes, quiver-0.quiver to quiver-2.quiver, over which clients spread their keys.
apiVersion: v1
kind: Service
metadata:
  name: quiver
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: quiver
  ports:
    - {name: memcache, port: 11211}
    - {name: metrics, port: 9150}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: quiver
spec:
  serviceName: quiver
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: quiver
  template:
    metadata:
      labels:
        app.kubernetes.io/name: quiver
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9150"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: quiver
          # Build it from the Dockerfile beside this file, and name your own registry here.
          image: registry.example/quiver:latest
          args: ["--memory-limit=1024", "--conn-limit=1024", "--threads=2", "--metrics=0.0.0.0:9150"]
          ports:
            - {name: memcache, containerPort: 11211}
            - {name: metrics, containerPort: 9150}
          resources:
            # --memory-limit, and room for connection buffers and the runtime.
            requests: {cpu: "2", memory: 1280Mi}
            limits: {memory: 1280Mi}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 3
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 3
            initialDelaySeconds: 10
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
# Quiver asks for no login unless told to, so only labelled pods may reach the cache.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: quiver
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: quiver
  ingress:
    - from:
        - podSelector:
            matchLabels:
              quiver-client: "true"
      ports:
        - port: memcache
    - ports:
        - port: metrics

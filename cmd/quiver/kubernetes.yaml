# A cluster of three nodes behind one address, quiver:11211. Any node serves any key, and keys
# move when pods come and go, so "kubectl scale" and rolling updates keep the cache.
apiVersion: v1
kind: ConfigMap
metadata:
  name: quiver
data:
  # Name your own ZooKeeper here: its servers, separated by commas.
  QUIVER_ZOOKEEPER: "zookeeper:2181"
  # Clusters that share a ZooKeeper need different codes.
  QUIVER_SERVICE: "cache"
---
apiVersion: v1
kind: Service
metadata:
  name: quiver
spec:
  selector:
    app.kubernetes.io/name: quiver
  ports:
    - {name: memcache, port: 11211}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: quiver
spec:
  replicas: 3
  # A new pod joins before an old one leaves, so there is room for the keys that move.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  minReadySeconds: 20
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
      # After SIGTERM a node hands its keys over for up to 10 minutes, and then needs a few more to leave.
      terminationGracePeriodSeconds: 630
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: quiver
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: quiver
          # Build it from the Dockerfile beside this file, and name your own registry here.
          image: registry.example/quiver:latest
          args: ["--memory-limit=1024", "--conn-limit=1024", "--threads=2", "--metrics=0.0.0.0:9150"]
          envFrom:
            - configMapRef: {name: quiver}
          env:
            - name: QUIVER_ADVERTISE
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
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
          lifecycle:
            # The Service needs a moment to stop sending new connections. Before Kubernetes 1.30, remove this.
            preStop:
              sleep: {seconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: quiver
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: quiver
---
# Quiver asks for no login unless told to, so only labelled pods and the other nodes may reach the cache.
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
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: quiver
      ports:
        - port: memcache
    - ports:
        - port: metrics

# Three nodes on a PostgreSQL that you provide, for Kubernetes 1.31 or later.
# They wait for a Secret named postern; docs/deployment.md has the steps.
apiVersion: v1
kind: Service
metadata:
  name: postern
  labels:
    app.kubernetes.io/name: postern
spec:
  selector:
    app.kubernetes.io/name: postern
  ports:
    - { name: amqp, port: 5672 }
    - { name: native, port: 5678 }
    - { name: http, port: 7800 }
    - { name: management, port: 15672 }
---
apiVersion: v1
kind: Service
metadata:
  name: postern-nodes
  labels:
    app.kubernetes.io/name: postern
spec:
  clusterIP: None
  # No node is ready until it has found the others by these names.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: postern
  ports:
    - { name: metrics, port: 15692 }
    - { name: peer, port: 25672 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: postern
  labels:
    app.kubernetes.io/name: postern
spec:
  maxUnavailable: 1
  # While the database is away no pod is ready, and the default would then block the drain of every machine.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: postern
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postern
  labels:
    app.kubernetes.io/name: postern
spec:
  serviceName: postern-nodes
  # POSTERN_PEERS must list every replica.
  replicas: 3
  # A pod's ordinal is its node id, and ids start at 1.
  ordinals: { start: 1 }
  # The first start needs all nodes at once. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: postern
  template:
    metadata:
      labels:
        app.kubernetes.io/name: postern
    spec:
      automountServiceAccountToken: false
      # These would be variables such as POSTERN_PORT, which are no settings.
      enableServiceLinks: false
      # The pause before the stop, and then a clean stop, which gives up after 18 s.
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: postern
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: postern
      containers:
        - name: postern
          # Build deploy/Dockerfile, push it, and name it here. `.invalid` keeps a stranger's image out.
          image: registry.invalid/postern:0.1.0
          env:
            - name: POSTERN_NODE_ID
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" }
            - name: NAMESPACE
              valueFrom:
                fieldRef: { fieldPath: metadata.namespace }
            - name: POSTERN_PEERS
              value: 1=postern-1.postern-nodes:25672,2=postern-2.postern-nodes:25672,3=postern-3.postern-nodes:25672
            # With the namespace, for clients in other namespaces.
            - name: POSTERN_ADVERTISED_HOST
              value: postern-$(POSTERN_NODE_ID).postern-nodes.$(NAMESPACE).svc
            - name: POSTERN_ADMIN_USER
              value: admin
            - name: POSTERN_ADMIN_PASSWORD
              valueFrom:
                secretKeyRef: { name: postern, key: admin-password }
            - name: POSTERN_CLUSTER_SECRET
              valueFrom:
                secretKeyRef: { name: postern, key: cluster-secret }
            - name: POSTERN_DATABASE_URL
              valueFrom:
                secretKeyRef: { name: postern, key: database-url }
            - name: POSTERN_LOG_FORMAT
              value: json
          ports:
            - { name: amqp, containerPort: 5672 }
            - { name: native, containerPort: 5678 }
            - { name: http, containerPort: 7800 }
            - { name: management, containerPort: 15672 }
            - { name: metrics, containerPort: 15692 }
            - { name: peer, containerPort: 25672 }
          # Not /readyz: a restart brings back neither a database nor a majority, and drops every client.
          # /healthz answers from the first moment, so there is no startup probe.
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 3
          lifecycle:
            # The Service must forget this pod before its clients connect again.
            preStop:
              sleep: { seconds: 5 }
          # No CPU limit: a throttled node misses its lease. A memory limit must leave
          # room above message_memory, which is 512MiB by default: 1Gi does.
          resources:
            requests: { cpu: 500m, memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/postern }
  # Only the Raft log: messages are in PostgreSQL.
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }

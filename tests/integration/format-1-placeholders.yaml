# What format 1 stored for a buffer "web" of 10 units of 1 CPU.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: BUFFER_ID
  namespace: capacitybuffer-placeholders
  labels: {app.kubernetes.io/managed-by: capacity-buffer-operator, capacitybuffer.operator/buffer: BUFFER_ID}
  annotations: {capacitybuffer.operator/buffer: TENANT/web, capacitybuffer.operator/steering: ""}
spec:
  replicas: 10
  revisionHistoryLimit: 0
  selector: {matchLabels: {capacitybuffer.operator/buffer: BUFFER_ID}}
  strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 100%}}
  template:
    metadata:
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true"}
      labels:
        app.kubernetes.io/managed-by: capacity-buffer-operator
        capacitybuffer.operator/buffer: BUFFER_ID
        capacitybuffer.operator/peers: 0a1b2c3d4e5f6a7b
        capacitybuffer.operator/shape: 7b6a5f4e3d2c1b0a
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      preemptionPolicy: Never
      priorityClassName: capacitybuffer-placeholder
      terminationGracePeriodSeconds: 0
      securityContext: {runAsNonRoot: true, runAsUser: 65535, seccompProfile: {type: RuntimeDefault}}
      tolerations:
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
      containers:
        - name: pause
          image: registry.k8s.io/pause:3.10
          resources: {requests: {cpu: "1"}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}

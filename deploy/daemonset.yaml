# Build an image that has runvitals[cluster], and make the token:
#   kubectl create secret generic runvitals --from-literal=token="$(openssl rand -hex 32)"
#
# A pod that names NVIDIA's runtime cannot start on a node without it, so there are two DaemonSets,
# and each node gets one. NVIDIA's GPU Operator labels the GPU nodes. Without it, label them yourself:
#   kubectl label node NODE nvidia.com/gpu.present=true
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata:
      name: runvitals-agent
    spec:
      selector:
        matchLabels: {app: runvitals-agent}
      template:
        metadata:
          labels: {app: runvitals-agent}
        spec:
          hostNetwork: true # for the node's address and its network figures
          automountServiceAccountToken: false
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions:
                      - {key: nvidia.com/gpu.present, operator: NotIn, values: ["true"]}
          tolerations: &tolerations
            - operator: Exists
          volumes: &volumes
            - {name: shm, hostPath: {path: /dev/shm}}
          containers: &containers
            - name: agent
              image: runvitals # the one that you built
              imagePullPolicy: IfNotPresent
              volumeMounts:
                - {name: shm, mountPath: /dev/shm, readOnly: true} # the host's, not the pod's own
              command: [runvitals, agent, --scope=host, --host=0.0.0.0]
              env:
                - name: RUNVITALS_NODE
                  valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
                - name: RUNVITALS_TOKEN
                  valueFrom: {secretKeyRef: {name: runvitals, key: token}}
                # Under NVIDIA's container runtime these mount NVML, show every GPU and claim none.
                - {name: NVIDIA_VISIBLE_DEVICES, value: all}
                - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
              ports:
                - {name: agent, containerPort: 9765}
              livenessProbe:
                httpGet: {path: /healthz, port: agent}
                initialDelaySeconds: 20
              resources:
                requests: {cpu: 10m, memory: 96Mi}
                limits: {memory: 256Mi}
              securityContext:
                runAsNonRoot: true
                runAsUser: 65534
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata:
      name: runvitals-agent-nvidia
    spec:
      selector:
        matchLabels: {app: runvitals-agent-nvidia}
      template:
        metadata:
          labels: {app: runvitals-agent-nvidia}
        spec:
          # Delete this line if `kubectl get runtimeclass nvidia` finds none: NVIDIA's runtime is then
          # the nodes' default, or the GPU Operator's NRI plugin does its work.
          runtimeClassName: nvidia
          nodeSelector: {nvidia.com/gpu.present: "true"}
          hostNetwork: true
          automountServiceAccountToken: false
          tolerations: *tolerations
          volumes: *volumes
          containers: *containers

# A KubeRay cluster whose GPU nodes start from zero, and a warpwatch server that shares it.
# This file validates against KubeRay's CRD. It has not been run on Kubernetes.
#
# It needs KubeRay 1.7, a PostgreSQL database, and an image in place of example.com/warpwatch:1.
#
#   docker build --build-arg 'PACKAGES=ray[default]' --tag IMAGE . && docker push IMAGE
#   kubectl create secret generic warpwatch \
#     --from-literal=auth_token=$(openssl rand -hex 32) \
#     --from-literal=database=postgresql://USER:PASSWORD@HOST/warpwatch
#   kubectl apply -f kuberay.yaml
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: gpus
spec:
  rayVersion: "2.61.0"
  authOptions:
    mode: token
    secretName: warpwatch
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 60
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"  # Nothing is measured on the head.
    template:
      spec:
        containers:
          - name: ray-head
            image: example.com/warpwatch:1
            env:
              - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
            resources:
              limits: {cpu: "2", memory: 8Gi}
  workerGroupSpecs:
    # Add one group for each GPU model.
    - groupName: h100
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      rayStartParams:
        # warpwatch asks for GPUs by this resource. The autoscaler must know it before a pod exists.
        resources: '"{\"accelerator_type:H100\": 1}"'
      template:
        spec:
          nodeSelector:
            nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: example.com/warpwatch:1
              resources:
                limits: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8"}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: warpwatch
spec:
  serviceName: warpwatch
  selector:
    matchLabels: {app: warpwatch}
  template:
    metadata:
      labels: {app: warpwatch}
    spec:
      securityContext:
        fsGroup: 1000
      initContainers:
        - name: migrate
          image: example.com/warpwatch:1
          command: [warpwatch, db, upgrade]
          env:
            - &database
              name: WARPWATCH_DB
              valueFrom:
                secretKeyRef: {name: warpwatch, key: database}
          volumeMounts: &state
            - {name: state, mountPath: /state}
      containers:
        - name: server
          image: example.com/warpwatch:1
          command: [warpwatch, serve, --host, 0.0.0.0]
          env:
            - *database
            - name: RAY_AUTH_TOKEN
              valueFrom:
                secretKeyRef: {name: warpwatch, key: auth_token}
            - {name: WARPWATCH_RAY, value: "gpus-head-svc:6379"}
            - {name: WARPWATCH_MAX_GPUS, value: "16"}
          readinessProbe:
            httpGet: {path: /healthz, port: 8740}
          volumeMounts: *state
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: warpwatch
spec:
  selector: {app: warpwatch}
  ports:
    - {name: api, port: 8740}
    - {name: dashboard, port: 8741}

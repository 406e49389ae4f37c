# For Azure's managed Prometheus, which reads only its own kind of PodMonitor, and keeps rules outside the cluster.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - podmonitor.yaml

# For a cluster with the Prometheus Operator, such as kube-prometheus. List this folder under components.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - podmonitor.yaml
  - rule.yaml

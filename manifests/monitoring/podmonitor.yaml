apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: fhir-operator
  labels: {app.kubernetes.io/name: fhir-operator}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: fhir-operator}
  podMetricsEndpoints:
    - {port: admin, interval: 30s}

apiVersion: azmonitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: fhir-operator
  labels: {app.kubernetes.io/name: fhir-operator}
spec:
  # Azure drops series beyond these without a word, unless they are set.
  labelLimit: 63
  labelNameLengthLimit: 511
  labelValueLengthLimit: 1023
  selector:
    matchLabels: {app.kubernetes.io/name: fhir-operator}
  podMetricsEndpoints:
    - {port: admin, interval: 30s}

apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fhir-operator
spec:
  minAvailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: fhir-operator}
---
# The admin listener has no authentication, so only Prometheus may reach it. Outgoing traffic is left open,
# since where the FHIR server, the database and the queues are differs from one installation to the next.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fhir-operator
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: fhir-operator}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
        # Azure's managed Prometheus.
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {rsName: ama-metrics}
      ports: [{port: admin}]
    - from:
        - podSelector: {}
      ports: [{port: intake}]

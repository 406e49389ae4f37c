# Azure workload identity, for the FHIR server, the database and the queues. Fill in the client id here, and operator.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
configMapGenerator:
  - name: fhir-operator-settings
    behavior: replace
    files: [operator.yaml]
patches:
  - patch: |
      apiVersion: v1
      kind: ServiceAccount
      metadata:
        name: fhir-operator
        annotations:
          azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000000
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: fhir-operator
      spec:
        template:
          metadata:
            labels:
              azure.workload.identity/use: "true"

apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs: {app.kubernetes.io/name: fhir-operator}
    includeSelectors: true
resources:
  - deployment.yaml
  - service.yaml
  - policies.yaml
configMapGenerator:
  # A change of settings gives the ConfigMap a new name, and so rolls the Deployment.
  - name: fhir-operator-settings
    files: [operator.yaml]
  # The operator follows its declarations while it runs, so this one keeps its name.
  - name: fhir-operator-declarations
    files: [declarations/subscriptions.yaml, declarations/bp.yaml]
    options: {disableNameSuffixHash: true}

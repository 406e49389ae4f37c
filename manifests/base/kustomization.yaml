apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs: {app.kubernetes.io/name: fhir-operator}
    # Not includeSelectors, which would also rewrite whom a NetworkPolicy lets in.
    includeTemplates: true
resources:
  - deployment.yaml
  - service.yaml
  - policies.yaml
  - declarations.yaml
components:
  - declarations
configMapGenerator:
  # A change of settings gives the ConfigMap a new name, and so rolls the Deployment.
  - name: fhir-operator-settings
    files: [operator.yaml]

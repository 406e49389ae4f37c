# Makes these files the Deployment's declarations.
# List this folder under components, and each new file here.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: fhir-operator-declarations
    behavior: replace
    # The operator follows its declarations while it runs, so the ConfigMap keeps its name.
    options: {disableNameSuffixHash: true}
    files:
      - bp.yaml
      - subscriptions.yaml

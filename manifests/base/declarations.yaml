# A folder of manifests fills this, as a component.
apiVersion: v1
kind: ConfigMap
metadata:
  name: fhir-operator-declarations

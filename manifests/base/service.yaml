apiVersion: v1
kind: Service
metadata:
  name: fhir-operator
spec:
  selector: {app.kubernetes.io/name: fhir-operator}
  ports:
    - {name: admin, port: 9090, targetPort: admin}
    - {name: intake, port: 8080, targetPort: intake}

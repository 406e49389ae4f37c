apiVersion: v1
kind: ServiceAccount
metadata:
  name: fhir-operator
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fhir-operator
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: fhir-operator}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    spec:
      serviceAccountName: fhir-operator
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: fhir-operator}
      containers:
        - name: operator
          image: fhir-operator
          args: [run]
          env:
            # As a variable, it also serves the commands that on-call runs with kubectl exec.
            - {name: OPERATOR_CONFIG, value: /etc/operator/settings/operator.yaml}
          ports:
            - {name: admin, containerPort: 9090}
            - {name: intake, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/operator/settings, readOnly: true}
            - {name: declarations, mountPath: /etc/operator/declarations, readOnly: true}
            - {name: secrets, mountPath: /etc/operator/secrets, readOnly: true}
            - {name: cache, mountPath: /var/cache/operator}
      volumes:
        - {name: settings, configMap: {name: fhir-operator-settings}}
        - {name: declarations, configMap: {name: fhir-operator-declarations}}
        - {name: secrets, secret: {secretName: fhir-operator, defaultMode: 0440}}
        - {name: cache, emptyDir: {sizeLimit: 1Mi}}

# Written from alerts.yaml. Make changes there.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: fhir-operator
  labels: {app.kubernetes.io/name: fhir-operator}
spec:
  groups:
    - name: fhir-operator
      rules:
        - alert: FhirOperatorDown
          expr: |-
            group by (namespace) (last_over_time(fhir_operator_healthy[6h])) unless group by (namespace) (fhir_operator_healthy)
            or absent_over_time(fhir_operator_healthy[6h])
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "No operator is being scraped."
            runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#overdue
        - alert: FhirOperatorJobOverdue
          expr: max by (namespace, name) (fhir_operator_job_without_success_seconds - fhir_operator_job_overdue_after_seconds) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "The job {{ $labels.name }} has gone too long without a success."
            runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#overdue
        - alert: FhirOperatorSubscriptionDown
          expr: max by (namespace, subscription) (fhir_operator_subscription_delivering) == 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.subscription }} is not active as declared, so patients may get no messages."
            runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#missing
        - alert: FhirOperatorSubscriptionDoubled
          expr: min by (namespace, subscription) (fhir_operator_subscription_copies) > 1
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.subscription }} has several copies, so patients get each message more than once."
            runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#doubled
        - alert: FhirOperatorSilent
          expr: max by (namespace) (fhir_operator_problems{kind="silent"}) > 0
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "The server's messages do not reach the queues."
            runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#silent
        - alert: FhirOperatorMissed
          expr: max by (namespace) (fhir_operator_problems{kind="missed"}) > 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: "Some patients have missed a message, or may have."
            runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#missed
        - alert: FhirOperatorUnhandled
          expr: max by (namespace) (fhir_operator_problems{kind="unhandled"}) > 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: "Some messages have not been handled in time."
            runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#unhandled
        - alert: FhirOperatorBadCriteria
          expr: max by (namespace) (fhir_operator_problems{kind="bad-criteria"}) > 0
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "A live Subscription has criteria that break the deliveries of all."
            runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#bad-criteria
        - alert: FhirOperatorPlansUncovered
          expr: max by (namespace) (fhir_operator_plans{state="uncovered"}) > 0
          for: 70m
          labels: {severity: critical}
          annotations:
            summary: "Some active CarePlans get no reminders."
            runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#uncovered
        - alert: FhirOperatorPlansDoubled
          expr: max by (namespace) (fhir_operator_plans{state="doubled"}) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "Some active CarePlans get each reminder twice."
            runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#doubled
        - alert: FhirOperatorPlansExpiring
          expr: max by (namespace) (fhir_operator_plans{state="expiring"}) > 0
          for: 70m
          labels: {severity: warning}
          annotations:
            summary: "The due events of some CarePlans end within three days."
            runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#expiring
        - alert: FhirOperatorQueueStalled
          expr: max by (namespace) (fhir_operator_problems{kind="stalled"}) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "A main queue is not being read."
            runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#stalled
        - alert: FhirOperatorPoison
          expr: max by (namespace, queue) (fhir_operator_queue_messages{queue=~".+-poison"}) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.queue }} holds messages, which may expire in seven days."
            runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#poison
        - alert: FhirOperatorViewLagging
          expr: min by (namespace, view) (fhir_operator_view_lag_seconds) > on (namespace) group_left max by (namespace) (fhir_operator_job_overdue_after_seconds{name="sweep"})
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "The view {{ $labels.view }} is behind the server."
            runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#lagging
        - alert: FhirOperatorFailing
          expr: max by (namespace) (fhir_operator_problems{kind="failing"}) > 0
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: "A job, or the database, keeps failing."
            runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#failing
        - alert: FhirOperatorNotChecked
          expr: max by (namespace) (fhir_operator_lacking_evidence) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "Something has gone unchecked, so a problem there would not be seen."
            runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#not-checked
        - alert: FhirOperatorNeedsAPerson
          expr: max by (namespace, kind) (fhir_operator_problems{kind!~"silent|missed|unhandled|bad-criteria|stalled|poison|lagging|uncovered|expiring|doubled|overdue|failing|paused"}) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "operator status reports a problem of the kind {{ $labels.kind }}."
            runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#start-here
